"""The slow evidence on a trained run: more baselines, controls and refits. It is stored beside the run."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from stratascope.data.tissue import Tissue, in_chunks
from stratascope.evaluation import controls
from stratascope.evaluation.baselines import registered_baselines, with_clinical_baselines
from stratascope.evaluation.cross_validation import OutOfFold
from stratascope.evaluation.experiment import Experiment
from stratascope.evaluation.parallel import one_thread_each
from stratascope.progress import Progress, stage
from stratascope.readers.values import need_column
from stratascope.settings import EvaluateSettings
from stratascope.spatial import clustering
from stratascope.stats.calibration import time_grid
from stratascope.stats.covariates import covariate_table
from stratascope.stats.metrics import metric_tables
from stratascope.stats.significance import INFLATION, compare_groups
from stratascope.store.run import Run
from stratascope.workflows.patient_results import Measures, put_baselines
from stratascope.workflows.stored_folds import estimator_of, stored_folds
from stratascope.workflows.tissues import loaded_tissue, model_features, usable_samples

_CELLS_A_READ = 1_000_000


def _batch_table(
    experiment: Experiment, batch: pd.Categorical, times: np.ndarray, unit: str | None
) -> pd.DataFrame | None:
    """`batch` has a value an image."""
    tables = []
    for name in batch.categories if len(batch.categories) <= controls.MAX_BATCHES else ():
        if held_out := controls.across_batches(experiment, np.asarray(batch == name), times):
            patients, prediction = held_out
            table = metric_tables(
                {name: prediction}, experiment.outcome[patients], times, INFLATION["cross-validated"], unit
            )
            tables.append(table[0].rename(columns={"model": "batch"}).assign(patients=len(patients)))
    return pd.concat(tables) if tables else None


@one_thread_each()
def evaluate(run: Run, options: EvaluateSettings, progress: Progress) -> Run:
    """The outcome and the cells are as the run used them. The covariates are read anew."""
    cohort, latest, patient_ids = run.cohort, run.cohort.latest(), run.with_outcome()[0].index
    named = latest.meta["covariates"] if options.covariates is None else options.covariates
    named = [need_column(name, latest.clinical, "The clinical table") for name in named]
    covariates = covariate_table(latest.clinical.loc[patient_ids], named, run.meta["outcome"]["columns"])
    clustering.warm_up()
    samples = usable_samples(cohort, run.meta["settings"]["min_cells"])[0]
    samples = samples[samples["patient_id"].isin(patient_ids)]
    features = model_features(cohort, estimator_of(run).settings)
    with loaded_tissue(cohort, samples, features, stage(progress, "Building cell graphs", 0, 0.02)) as tissue:
        _gather_evidence(run, tissue, covariates, latest.version, options, progress)
    return run


def _stored_importance(run: Run, tissue: Tissue) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For each image, its cells' importance, and whether they are important."""
    importance, important = [], []
    for numbers in in_chunks(np.array([len(image) for image in tissue.held]), _CELLS_A_READ):
        part = tissue.picked(numbers)[0]
        cells = run.sample_cells(part.samples, ["importance", "important"])
        for own in (cells.loc[image.cell] for image in part.images()):
            importance.append(own["importance"].to_numpy())
            important.append(own["important"].to_numpy())
    return importance, important


def _gather_evidence(
    run: Run,
    tissue: Tissue,
    covariates: pd.DataFrame,
    cohort_version: int,
    options: EvaluateSettings,
    progress: Progress,
) -> None:
    cohort, estimator, inflation = run.cohort, estimator_of(run), INFLATION[run.held_out]
    (patients, outcome), seed, unit = run.with_outcome(), estimator.settings.seed, run.meta["unit"]
    folds, batches = patients["fold"].to_numpy(int) - 1, run.batches(patients.index)
    experiment = Experiment(estimator, tissue, np.arange(len(patients)), outcome.within(batches), folds)
    result, times = OutOfFold.of(tissue, stored_folds(run)), time_grid(outcome, unit)
    measures = Measures(patients, outcome, covariates, batches, inflation, times, unit)
    tests, tables = measures.tests(result.score), {}

    baselines = registered_baselines(experiment, stage(progress, "Baselines", 0.02, 0.2))
    predictions = with_clinical_baselines(estimator.name, result, covariates, times, seed)
    predictions |= {name: baseline.prediction(times) for name, baseline in baselines.items() if name not in predictions}
    if (mlp := baselines.get("mlp")) and (embedding := mlp.embedding) is not None:
        clusters = clustering.map_patients(embedding, mlp.score[:, -1], estimator.settings.resolution, seed)[0]
        tables["mlp"] = pd.DataFrame({"patient_id": patients.index, "cluster": clusters})
        tests["mlp_cluster_p"] = compare_groups(clusters, outcome, inflation, batches)

    if run.has("cells"):
        progress(0.2, "Removing and cropping cells")
        importance, important = _stored_importance(run, tissue)
        cluster = patients["cluster"].to_numpy() if "cluster" in patients else None
        tables["removal"] = controls.removal(tissue, result, experiment.outcome, importance, seed)
        tables["crops"] = controls.crops(tissue, result, cluster, important)

    shuffled = replace(experiment, tissue=controls.shuffle_positions(tissue, seed))
    predictions["positions shuffled"] = shuffled.run(stage(progress, "Shuffled positions", 0.25, 0.3)).prediction(times)

    progress(0.3, "Holding out batches")
    batch = pd.Categorical(cohort.samples.loc[tissue.samples, "batch"])
    silhouette = controls.batch_silhouette(tissue, result, batch.codes)
    if (by_batch := _batch_table(experiment, batch, times, unit)) is not None:
        tables["batches"] = by_batch

    done = stage(progress, "Refitting on shuffled outcomes", 0.35, 1)
    tests["exact_p"], tables["refits"] = controls.refit_test(experiment, result.score, options.refits, done)

    with run.writing_analysis("evidence") as writer:
        measures.put(writer, estimator.name, predictions, tests)
        put_baselines(writer, predictions, patients.index)
        for name, table in tables.items():
            writer.put(name, table)
        writer.meta |= {"settings": asdict(options), "silhouette": silhouette, "cohort_version": cohort_version}
