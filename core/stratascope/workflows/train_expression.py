"""Train an expression model on a cohort of sections, and evaluate it."""

from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from stratascope.errors import some
from stratascope.evaluation.parallel import each, one_thread_each
from stratascope.evaluation.spot_folds import RESERVED, UNMEASURED
from stratascope.evaluation.spot_scores import estimate_fold, estimate_sections, fit_spot_fold, variant_scores, variants
from stratascope.histology.encoders import encoder_id
from stratascope.models import registry
from stratascope.models.base_settings import SpotSettings
from stratascope.models.registry import Estimator
from stratascope.progress import Progress, stage
from stratascope.settings import EvaluateSettings
from stratascope.spatial import clustering
from stratascope.store.sections import ExpressionRun
from stratascope.store.workspace import Workspace
from stratascope.workflows.section_data import kept_string, of_new_patients, plan_of, section_data, stored_model
from stratascope.workflows.spot_results import joined, put_scores, write_expression_run


def train_expression(
    workspace: Workspace, name: str, estimator: Estimator[SpotSettings], progress: Progress
) -> ExpressionRun:
    """Fit a model for each fold, which scores its held-out spots, and a final one, which is stored."""
    cohort, given = workspace.sections(name), estimator.settings
    estimator = estimator.changed(encoder=encoder_id(given.encoder), string=kept_string(workspace, given.string))
    settings = estimator.settings
    plan, digest = plan_of(cohort, settings), cohort.digest
    clustering.warm_up()
    data = section_data(workspace, cohort, settings, progress, 0.5)

    with one_thread_each():
        folds = [*range(plan.folds.max() + 1), UNMEASURED]
        *fitted, final = each(
            lambda fold: fit_spot_fold(data, plan, estimator, fold, with_baselines=fold != UNMEASURED),
            folds,
            stage(progress, "Training", 0.5, 0.9),
        )
        progress(0.9, "Scoring and mapping spots")
        new = of_new_patients(cohort, cohort, plan.folds)
        held_out = estimate_sections(data, final.model, plan.folds < 0, UNMEASURED, scorable=False, of_new_patients=new)
        scores: list[pd.DataFrame] = []
        for fold, one in enumerate(fitted):
            own = estimate_fold(data, plan, one.model, fold, other_intervals=True)
            held_out += own
            scores += one.scores(data, own)
        everyone = estimate_sections(
            data, final.model, np.ones(len(plan.folds), bool), UNMEASURED, plan.folds != RESERVED
        )

    notes = [f"Held out by {plan.kind}, in {len(fitted)} folds."]
    if finer := {plan.inner(plan.training(data, fold))[0] for fold in folds} - {plan.kind, "patient"}:
        notes.append(
            f"Too few units are left to calibrate by {plan.kind}, so intervals are calibrated by {some(finer)} "
            "and may be narrow."
        )
    title = "expression" if estimator.name == registry.DEFAULTS["expression"] else f"expression, {estimator.name}"
    meta = {"title": f"{title}, leaking" if settings.leaks else title, "kind": "trained", "hold_out": plan.kind}
    tables = {"models": pd.DataFrame({"weights": [final.model.to_bytes()]}), "genes": final.candidates}
    return write_expression_run(
        workspace,
        cohort,
        digest,
        held_out=held_out,
        final=everyone,
        scores=joined(scores),
        tables=tables | final.model.model.tables(),
        of_new_patients=new,
        meta=meta | {"notes": notes + final.model.model.notes()},
    )


def evaluate_expression(
    workspace: Workspace, run: ExpressionRun, options: EvaluateSettings, progress: Progress
) -> ExpressionRun:
    """More seeds, the model's variants and the negative control; and now the reserved hold-out is scored."""
    model = stored_model(run)
    estimator = model.estimator
    plan, scores = plan_of(run.cohort, estimator.settings), [run.table("scores")] if run.has("scores") else []
    clustering.warm_up()
    data = section_data(workspace, run.cohort, estimator.settings, progress, 0)
    for one in estimate_fold(data, plan, model, RESERVED):
        scores += one.own_scores(f"{estimator.name}, final hold-out")

    tried = variants(estimator, options.seeds, options.ablations)
    for number, (name, variant) in enumerate(tried.items()):
        data = section_data(workspace, run.cohort, variant.settings, lambda share, message: None, 0)
        done = stage(progress, f"Fitting {name}", number / len(tried), (number + 1) / len(tried))
        scores += chain(*each(partial(variant_scores, data, plan, name, variant), range(plan.folds.max() + 1), done))
    with run.writing_analysis("evidence") as writer:
        put_scores(writer, joined(scores), estimator.name)
    return run
