"""Train SpaCEy on a cohort, and store everything that the pages need."""

from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from stratascope.errors import InputError, counted
from stratascope.evaluation.baselines import basic_predictions
from stratascope.evaluation.crossval import Judged, Task, align, score_each
from stratascope.evaluation.experiment import Experiment
from stratascope.evaluation.nested import fit_calibrated
from stratascope.evaluation.parallel import one_thread_each
from stratascope.graphs import mapping
from stratascope.outcomes import Outcome, assign_folds
from stratascope.readers.copies import copies_within, describe_copies
from stratascope.readers.values import need_column
from stratascope.settings import Progress, TrainSettings, stage
from stratascope.stats.calibration import time_grid
from stratascope.stats.covariates import covariate_table
from stratascope.stats.groups import in_order
from stratascope.stats.metrics import measure, resamples
from stratascope.store.cohort import Cohort, OutcomeInfo
from stratascope.store.run import Run
from stratascope.store.workspace import Workspace
from stratascope.workflows.models import explanation_tables, model_tables, reference_columns, with_patients
from stratascope.workflows.results import Results, long_table, write_run
from stratascope.workflows.tissues import loaded_tissue, own_features, usable_samples

MOST_GIVEN_FOLDS = 20


def _folds(cohort: Cohort, patient_ids: pd.Index, outcome: Outcome, settings: TrainSettings, repeat: int) -> np.ndarray:
    if settings.fold_column is None:
        folds = assign_folds(outcome, settings.folds, np.random.default_rng([settings.seed, repeat]))
    else:
        column = need_column(settings.fold_column, cohort.clinical, "The clinical table")
        folds = in_order(cohort.clinical.loc[patient_ids, column].astype(object)).cat.codes.to_numpy(int)
        if folds.min() < 0 or not 0 < folds.max() < MOST_GIVEN_FOLDS:
            raise InputError(f"To give the folds, '{column}' needs 2 to {MOST_GIVEN_FOLDS} values and none missing.")
    if not all(outcome[folds != fold].can_be_fitted() for fold in np.unique(folds)):
        raise InputError("With one fold held out, too few patients, events or classes are left. Use more folds.")
    return folds


def _refuse_copies(cohort: Cohort) -> None:
    """Imports of format 1 did not look for them."""
    if not cohort.meta.get("free_of_copies") and len(copies := copies_within(cohort).query("not is_harmless")):
        raise InputError(
            f"{describe_copies(copies)} A model would be tested on tissue that it trained on. Import the cohort "
            "again, with --copies first."
        )


@one_thread_each()
def train(
    workspace: Workspace,
    cohort_name: str,
    outcome_name: str | None,
    settings: TrainSettings,
    progress: Progress,
    keep_in: Path | None = None,
) -> Run:
    """With `keep_in`, a training that was interrupted goes on from its finished folds."""
    cohort = workspace.cohort(cohort_name)
    info, digest = cohort.outcome_info(outcome_name), cohort.digest
    samples, patient_ids, notes = usable_samples(cohort, settings.min_cells)
    known, outcome = cohort.outcome(info, patient_ids)
    try:
        outcome.check_trainable()
    except InputError as error:
        raise InputError(" ".join([str(error), *notes])) from error
    _refuse_copies(cohort)
    covariate_table(cohort, cohort.meta["covariates"], info.name, patient_ids)  # any refusal comes before the work
    splits = [_folds(cohort, patient_ids[known], outcome, settings, repeat) for repeat in range(settings.repeats)]
    if unknown := len(patient_ids) - len(known):
        notes.append(f"The final model scores {counted(unknown, 'patient')} without this outcome.")
    if keep_in:
        (keep_in := keep_in / digest[:16]).mkdir(parents=True, exist_ok=True)

    with loaded_tissue(
        cohort, samples, *own_features(cohort), stage(progress, "Building cell graphs", 0, 0.05)
    ) as tissue:
        experiment = Experiment(tissue, known, outcome, splits[0], settings)
        return write_run(workspace, _trained(cohort, info, patient_ids, experiment, splits, notes, progress, keep_in))


def _trained(
    cohort: Cohort,
    info: OutcomeInfo,
    patient_ids: pd.Index,
    experiment: Experiment,
    splits: list[np.ndarray],
    notes: list[str],
    progress: Progress,
    keep_in: Path | None,
) -> Results:
    tissue, known, outcome, settings = experiment.tissue, experiment.patients, experiment.outcome, experiment.settings
    covariates = covariate_table(cohort, cohort.meta["covariates"], info.name, patient_ids)
    everyone, times = np.arange(len(patient_ids)), time_grid(outcome, info.unit)
    if not tissue.folder:  # a large cohort needs the memory more than the time
        mapping.warm_up()
    share = 0.5 / (settings.repeats * settings.seeds)
    tasks = [*experiment.tasks(), Task("final", tissue, known, outcome, [settings.seed])]
    done = stage(progress, "Training", 0.05, 0.05 + share)
    *all_judges, final = fit_calibrated(tasks, experiment.fold_of, known, settings, done, keep_in)
    all_judges.append(replace(final, patients=np.setdiff1d(everyone, known)))
    views = score_each([(judge.model, tissue) for judge in all_judges])
    all_projections = align(views, all_judges)
    judges, projections = with_patients(all_judges, all_projections)
    judged = Judged(judges, [view[j.patients] for view, j in zip(views, all_judges, strict=True) if len(j.patients)])
    predictions = basic_predictions(judged, covariates, times, settings.seed)

    repeats = []
    for number, (repeat, seed) in enumerate(product(range(settings.repeats), range(settings.seeds))):
        prediction = predictions["spacey"][known]
        if number:
            done = stage(progress, "Training again", 0.05 + number * share, 0.05 + (number + 1) * share)
            again = replace(experiment, folds=splits[repeat]).run(done, keep_in, repeat=repeat, seed=seed)
            prediction = again.prediction(times)
        measures = measure(prediction, outcome, times, resamples(len(known), 0), info.unit)
        repeats.append({"repeat": repeat + 1, "seed": seed + 1, **{name: value[0] for name, value in measures.items()}})

    features = cohort.markers or cohort.cell_types
    inputs = long_table(views[-1].input_means, patient_ids, features, "feature", "mean")
    tables = model_tables(all_judges, all_projections, patient_ids) | {
        "repeats": pd.DataFrame(repeats),
        "inputs": inputs,
    }

    progress(0.55, "Mapping patients")
    embedding = judged.embedding(projections)
    cluster, xy = mapping.map_patients(embedding, judged.score[:, -1], settings.resolution, settings.seed)
    if tissue.folder:
        mapping.release()
    columns = {"fold": pd.Series(splits[0] + 1, patient_ids[known], "Int64"), **reference_columns(judged.reference)}
    patients = pd.DataFrame(columns | {"cluster": cluster, "umap_1": xy[:, 0], "umap_2": xy[:, 1]}, patient_ids)
    meta = {"title": info.name, "kind": "trained", "model": "spacey", "classes": info.classes, "notes": notes}
    return Results(
        cohort=cohort,
        cohort_digest=cohort.digest,
        info=info,
        held_out="cross-validated",
        meta=meta | {"settings": asdict(settings), "unit": info.unit},
        patients=patients,
        predictions=predictions,
        times=times,
        embedding=embedding,
        tables=tables,
        explanations=explanation_tables(
            tissue, judges, patient_ids, features, stage(progress, "Explaining", 0.6, 0.97)
        ),
    )
