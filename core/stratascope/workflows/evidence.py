"""The slow evidence on a trained run: more baselines, controls and refits. It is stored beside the run."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from stratascope.evaluation import baselines, controls
from stratascope.evaluation.crossval import Judged
from stratascope.evaluation.experiment import Experiment
from stratascope.evaluation.parallel import one_thread_each
from stratascope.graphs import mapping
from stratascope.graphs.tissue import Tissue, in_chunks
from stratascope.readers.values import need_column
from stratascope.settings import EvaluateSettings, Progress, TrainSettings, stage
from stratascope.stats.calibration import time_grid
from stratascope.stats.covariates import covariate_table, patient_batches
from stratascope.stats.metrics import metric_tables
from stratascope.stats.testing import INFLATION, compare_groups
from stratascope.store.run import Run
from stratascope.workflows.models import stored_judges
from stratascope.workflows.results import Measures, put_baselines
from stratascope.workflows.tissues import loaded_tissue, own_features, usable_samples

_CELLS_A_READ = 1_000_000


def _batch_table(
    experiment: Experiment, batch: pd.Categorical, times: np.ndarray, unit: str | None
) -> pd.DataFrame | None:
    """`batch` has a value an image."""
    tables = []
    for name in batch.categories if len(batch.categories) <= controls.MOST_BATCHES else ():
        if held_out := controls.across_batches(experiment, np.asarray(batch == name), times):
            patients, prediction = held_out
            table = metric_tables(
                {name: prediction}, experiment.outcome[patients], times, INFLATION["cross-validated"], unit
            )
            tables.append(table[0].rename(columns={"model": "batch"}).assign(patients=len(patients)))
    return pd.concat(tables) if tables else None


@one_thread_each()
def evaluate(run: Run, options: EvaluateSettings, progress: Progress) -> Run:
    cohort, patient_ids = run.cohort, run.with_outcome()[0].index
    named = cohort.meta["covariates"] if options.covariates is None else options.covariates
    named = [need_column(name, cohort.clinical, "The clinical table") for name in named]
    covariates = covariate_table(cohort, named, run.meta["outcome"]["name"], patient_ids)
    mapping.warm_up()
    samples = usable_samples(cohort, run.meta["settings"]["min_cells"])[0].loc[
        lambda rows: rows["patient_id"].isin(patient_ids)
    ]
    with loaded_tissue(
        cohort, samples, *own_features(cohort), stage(progress, "Building cell graphs", 0, 0.02)
    ) as tissue:
        _gather_evidence(run, tissue, covariates, options, progress)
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
    run: Run, tissue: Tissue, covariates: pd.DataFrame, options: EvaluateSettings, progress: Progress
) -> None:
    (*judges, _), (*projections, _) = stored_judges(run)
    cohort, settings = run.cohort, TrainSettings.from_json(run.meta["settings"])
    (patients, outcome), inflation, seed = run.with_outcome(), INFLATION[run.held_out], settings.seed
    folds, batches = patients["fold"].to_numpy(int) - 1, patient_batches(cohort.samples, patients.index)
    experiment = Experiment(tissue, np.arange(len(patients)), outcome, folds, settings, batches)
    judged, times = Judged.of(tissue, judges), time_grid(outcome, unit := run.meta["unit"])
    predictions = baselines.basic_predictions(judged, covariates, times, seed)
    designs = [baselines.summaries(tissue, judge, bool(cohort.markers)) for judge in judges]
    predictions |= baselines.paper_baselines(designs, judges, times, seed, stage(progress, "Baselines", 0.02, 0.2))
    predictions["mlp"], embedding = baselines.perceptron_baseline(designs, judges, times, seed)
    clusters = mapping.map_patients(embedding, predictions["mlp"].score[:, -1], settings.resolution, seed)[0]
    tables = {"mlp": pd.DataFrame({"patient_id": patients.index, "cluster": clusters})}

    progress(0.2, "Removing and cropping cells")
    importance, important = _stored_importance(run, tissue)
    tables["removal"] = controls.removal(tissue, judged, outcome, importance, seed)
    tables["crops"] = controls.crops(tissue, judged, projections, patients["cluster"].to_numpy(), important)
    shuffled = replace(experiment, tissue=controls.shuffle_positions(tissue, seed))
    predictions["positions shuffled"] = shuffled.run(stage(progress, "Shuffled positions", 0.25, 0.3)).prediction(times)

    progress(0.3, "Holding out batches")
    batch = pd.Categorical(cohort.samples.loc[tissue.samples, "batch"])
    silhouette = controls.batch_silhouette(tissue, judged, projections, batch.codes)
    if (by_batch := _batch_table(experiment, batch, times, unit)) is not None:
        tables["batches"] = by_batch

    measures = Measures(patients, outcome, covariates, batches, inflation, times, unit)
    tests = measures.tests(judged.score)
    tests["mlp_cluster_p"] = compare_groups(clusters, outcome, inflation, batches)
    done = stage(progress, "Refitting on shuffled outcomes", 0.35, 1)
    tests["exact_p"], tables["refits"] = controls.refit_test(experiment, judged.score, options.refits, done)
    with run.writing_analysis("evidence") as writer:
        measures.put(writer, "spacey", predictions, tests)
        put_baselines(writer, predictions, patients.index)
        for name, table in tables.items():
            writer.put(name, table)
        writer.meta |= {"settings": asdict(options), "silhouette": silhouette}
