"""Apply a trained expression model to other sections, adapting it to those that are measured if asked."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from stratascope.errors import InputError, some
from stratascope.evaluation.parallel import one_thread_each
from stratascope.evaluation.spot_folds import UNMEASURED, SectionData
from stratascope.evaluation.spot_scores import SectionEstimate, estimate_sections
from stratascope.progress import Progress
from stratascope.spatial import clustering
from stratascope.store.sections import ExpressionRun
from stratascope.store.workspace import Workspace
from stratascope.workflows.section_data import of_new_patients, plan_of, section_data, stored_model
from stratascope.workflows.spot_results import joined, write_expression_run

MIN_CALIBRATION_SPOTS = 10


def _adapted(
    data: SectionData, before: SectionEstimate, share: float, tune: bool
) -> tuple[SectionEstimate, SectionEstimate]:
    """One section before and after adapting to a share of its measured spots, both scored on the other spots."""
    model, rng = before.model, np.random.default_rng([before.model.estimator.settings.seed, before.section])
    used = rng.permutation(np.flatnonzero(before.scored))[: round(share * before.scored.sum())]
    if (
        len(used) < (fewest := MIN_CALIBRATION_SPOTS * (1 + tune))
        or not np.isfinite(before.part(before.measured)).any()
    ):
        raise InputError(
            f"Adapting needs {fewest} measured spots a section, with the model's genes, and that share "
            f"gives {len(used)}."
        )
    spots, (calibrating, tuning) = data.spots[before.rows], np.array_split(used, 2) if tune else (used, used[:0])
    if tune:
        model = replace(model, model=model.model.fine_tuned(spots, tuning, before.measured[tuning], rng))
    estimate = model.estimate(spots)
    model = model.recalibrated((before.measured - estimate.mean)[calibrating], estimate.sigma[calibrating])
    own, unused = data.spots.section == before.section, ~np.isin(np.arange(len(data.spots)), before.rows[used])
    return estimate_sections(data, before.model, own, UNMEASURED, unused)[0], estimate_sections(
        data, model, own, UNMEASURED, unused
    )[0]


def _by_section(parts: Iterator[pd.DataFrame]) -> list[pd.DataFrame]:
    """New sections have no folds, so each is its own unit in the bootstrap."""
    return [part.assign(fold=part["section"]) for part in parts]


def predict_expression(
    workspace: Workspace, run: ExpressionRun, name: str, calibrate: float, tune: bool, progress: Progress
) -> ExpressionRun:
    """`calibrate` is the share of each measured section that recalibrates the intervals, and with `tune` the model."""
    cohort, model = workspace.sections(name), stored_model(run)
    if model.estimator.settings.leaks:
        raise InputError("That run is the leaking ablation, which needs the expression that it is to predict.")
    if not 0 <= calibrate <= 0.9 or (tune and not calibrate):
        raise InputError("Give the share of measured spots to adapt on with --calibrate, from above 0 to 0.9.")
    trained = run.cohort.sections
    seen = cohort.sections["image"].isin(trained.loc[trained["measured"], "image"])
    if calibrate and not (cohort.sections["measured"] & ~seen).any():
        raise InputError(f"Adapting needs measured sections that the model has not seen, and '{name}' has none.")
    clustering.warm_up()
    digest, data = cohort.digest, section_data(workspace, cohort, model.estimator.settings, progress, 0.8)
    new = of_new_patients(cohort, run.cohort, plan_of(run.cohort, model.estimator.settings).folds)
    progress(0.8, "Predicting")
    with one_thread_each():
        wanted, scorable = np.ones(len(data.spots), bool), ~seen.to_numpy()[data.spots.section]
        held_out = final = estimate_sections(data, model, wanted, UNMEASURED, scorable, of_new_patients=new)
        scores = []
        if calibrate:
            pairs = [_adapted(data, one, calibrate, tune) if one.scored.any() else (one, one) for one in final]
            held_out = [after for _, after in pairs]
            scores += _by_section(
                part for before, _ in pairs for part in before.own_scores(f"{model.estimator.name}, before adapting")
            )
        scores[:0] = _by_section(
            part for one in held_out for part in (*one.own_scores(model.estimator.name), *one.part_scores())
        )
    notes = []
    if seen.any():
        notes.append(
            f"The model trained on the image of {some(cohort.sections.loc[seen, 'section_id'])}, so it is not scored."
        )
    if calibrate:
        notes.append(
            f"{'Fine-tuned and recalibrated' if tune else 'Recalibrated'} on {calibrate:.0%} of each measured "
            "section, and scored on the rest."
        )
    meta = {
        "title": f"expression, trained on {run.cohort.name}",
        "kind": "applied",
        "notes": notes,
    }
    tables = {name: run.table(name) for name in ("gene_edges", "layers") if run.has(name)}
    return write_expression_run(
        workspace,
        cohort,
        digest,
        held_out=held_out,
        final=final,
        scores=joined(scores),
        tables=tables,
        meta=meta,
        of_new_patients=new,
    )
