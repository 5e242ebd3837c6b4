"""Train an outcome model on a cohort, and store everything that the pages need."""

from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from stratascope.data.outcomes import Outcome, assign_folds
from stratascope.errors import InputError, counted
from stratascope.evaluation.baselines import with_clinical_baselines
from stratascope.evaluation.cross_validation import OutOfFold
from stratascope.evaluation.experiment import Experiment
from stratascope.evaluation.parallel import one_thread_each
from stratascope.models import registry
from stratascope.models.base_settings import OutcomeSettings
from stratascope.models.registry import Estimator
from stratascope.progress import Progress, stage
from stratascope.readers.copies import refuse_copies
from stratascope.readers.values import need_column
from stratascope.selection.divisions import in_order
from stratascope.spatial import clustering
from stratascope.spatial.clustering import map_columns
from stratascope.stats.batches import patient_batches
from stratascope.stats.calibration import time_grid
from stratascope.stats.covariates import covariate_table
from stratascope.stats.metrics import measure, resamples
from stratascope.store.cohort import Cohort, OutcomeInfo
from stratascope.store.derived import measuring_key
from stratascope.store.run import Run
from stratascope.store.workspace import Workspace
from stratascope.workflows.patient_results import Results, long_table, write_run
from stratascope.workflows.stored_folds import explanation_tables, model_tables, reference_columns, risk_cuts
from stratascope.workflows.tissues import loaded_tissue, model_features, usable_samples

MAX_GIVEN_FOLDS = 20


def _folds(
    cohort: Cohort, patient_ids: pd.Index, outcome: Outcome, settings: OutcomeSettings, repeat: int
) -> np.ndarray:
    if settings.fold_column is None:
        folds = assign_folds(outcome, settings.folds, np.random.default_rng([settings.seed, repeat]))
    else:
        column = need_column(settings.fold_column, cohort.clinical, "The clinical table")
        folds = in_order(cohort.clinical.loc[patient_ids, column].astype(object)).cat.codes.to_numpy(int)
        if folds.min() < 0 or not 0 < folds.max() < MAX_GIVEN_FOLDS:
            raise InputError(f"To give the folds, '{column}' needs 2 to {MAX_GIVEN_FOLDS} values and none missing.")
    if not all(outcome[folds != fold].can_be_fitted() for fold in np.unique(folds)):
        raise InputError("With one fold held out, too few patients, events or classes are left. Use more folds.")
    return folds


@one_thread_each()
def train(
    workspace: Workspace,
    cohort_name: str,
    outcome_name: str | None,
    estimator: Estimator[OutcomeSettings],
    progress: Progress,
    keep_in: Path | None = None,
) -> Run:
    """With `keep_in`, a training that was interrupted goes on from its finished folds."""
    cohort, settings = workspace.cohort(cohort_name), estimator.settings
    info, digest = cohort.outcome_info(outcome_name), cohort.digest
    samples, patient_ids, notes = usable_samples(cohort, settings.min_cells)
    known, outcome = cohort.outcome(info, patient_ids)
    try:
        outcome.check_trainable()
    except InputError as error:
        raise InputError(" ".join([str(error), *notes])) from error
    if not isinstance(outcome, estimator.spec.outcomes):
        raise InputError(f"The model '{estimator.name}' cannot be fitted to an outcome such as '{info.name}'.")
    refuse_copies(cohort)
    outcome = outcome.within(patient_batches(cohort.samples, patient_ids[known]))
    covariates = covariate_table(cohort.clinical.loc[patient_ids], cohort.meta["covariates"], info.columns)
    splits = [_folds(cohort, patient_ids[known], outcome, settings, repeat) for repeat in range(settings.repeats)]
    if unknown := len(patient_ids) - len(known):
        notes.append(f"The final model scores {counted(unknown, 'patient')} without this outcome.")
    features = model_features(cohort, settings)
    if keep_in:
        (keep_in := keep_in / f"{digest[:16]}-{cohort.version}-{measuring_key(cohort)}").mkdir(
            parents=True, exist_ok=True
        )
    with loaded_tissue(cohort, samples, features, stage(progress, "Building cell graphs", 0, 0.05)) as tissue:
        experiment = Experiment(estimator, tissue, known, outcome, splits[0])
        return write_run(workspace, _trained(cohort, info, covariates, experiment, splits, notes, progress, keep_in))


def _trained(
    cohort: Cohort,
    info: OutcomeInfo,
    covariates: pd.DataFrame,
    experiment: Experiment,
    splits: list[np.ndarray],
    notes: list[str],
    progress: Progress,
    keep_in: Path | None,
) -> Results:
    """`covariates` has a row for each of the tissue's patients, and `splits` the folds of each repeat."""
    estimator, tissue, known, outcome = experiment.estimator, experiment.tissue, experiment.patients, experiment.outcome
    settings, patient_ids, times = estimator.settings, covariates.index, time_grid(outcome, info.unit)
    if not tissue.folder:  # a large cohort needs the memory more than the time
        clustering.warm_up()

    share = 0.5 / (settings.repeats * settings.seeds)
    done = stage(progress, "Training", 0.05, 0.05 + share)
    *folds, final = experiment.fit([*experiment.tasks(), experiment.final_task], done, keep_in)
    folds.append(replace(final, test=np.setdiff1d(np.arange(tissue.patients), known)))
    result, folds, of_everyone = OutOfFold.aligning(tissue, folds)
    predictions = with_clinical_baselines(estimator.name, result, covariates, times, settings.seed)

    repeats = []
    for number, (repeat, seed) in enumerate(product(range(settings.repeats), range(settings.seeds))):
        prediction = predictions[estimator.name][known]
        if number:
            done = stage(progress, "Training again", 0.05 + number * share, 0.05 + (number + 1) * share)
            again = replace(experiment, folds=splits[repeat]).run(done, keep_in, repeat=repeat, seed=seed)
            prediction = again.prediction(times)
        measures = measure(prediction, outcome, times, resamples(len(known), 0), info.unit)
        repeats.append({"repeat": repeat + 1, "seed": seed + 1, **{name: value[0] for name, value in measures.items()}})

    tables = model_tables(estimator, folds, patient_ids)
    tables |= {"repeats": pd.DataFrame(repeats), "cuts": risk_cuts(result.folds, patient_ids)}
    if (input_means := of_everyone[-1].input_means) is not None:
        tables["inputs"] = long_table(input_means, patient_ids, tissue.features.names, "feature", "mean")

    columns = {"fold": pd.Series(splits[0] + 1, patient_ids[known], "Int64"), **reference_columns(result.reference)}
    if (embedding := result.embedding) is not None:
        progress(0.55, "Mapping patients")
        columns |= map_columns(
            *clustering.map_patients(embedding, result.score[:, -1], settings.resolution, settings.seed)
        )
    if tissue.folder or embedding is None:
        clustering.release()
    title = info.name if estimator.name == registry.DEFAULTS["outcome"] else f"{info.name}, {estimator.name}"
    meta = {"title": title, "kind": "trained", "model": estimator.name, "classes": info.classes, "notes": notes}
    return Results(
        cohort=cohort,
        cohort_digest=cohort.digest,
        info=info,
        held_out="cross-validated",
        meta=meta | {"settings": asdict(settings), "unit": info.unit},
        patients=pd.DataFrame(columns, patient_ids),
        predictions=predictions,
        times=times,
        embedding=embedding,
        tables=tables,
        explanations=explanation_tables(
            tissue, result.folds, patient_ids, tissue.features.inputs, stage(progress, "Explaining", 0.6, 0.97)
        ),
    )
