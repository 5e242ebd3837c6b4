"""The slow evidence on a trained run: more baselines, controls and refits. It is stored beside the run."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from stratascope.evaluation import baselines, controls
from stratascope.evaluation.crossval import Judged
from stratascope.evaluation.experiment import Experiment
from stratascope.evaluation.parallel import one_thread_each
from stratascope.graphs import mapping
from stratascope.readers.values import need_column
from stratascope.settings import EvaluateSettings, Progress, TrainSettings, stage
from stratascope.stats.calibration import time_grid
from stratascope.stats.covariates import covariate_table
from stratascope.stats.metrics import metric_tables
from stratascope.stats.testing import INFLATION, compare_groups
from stratascope.store.run import Run
from stratascope.workflows.models import stored_judges
from stratascope.workflows.results import outcome_tests, put_metrics
from stratascope.workflows.tissues import own_tissue, usable_samples


def _batch_table(experiment: Experiment, batch: pd.Categorical, times: np.ndarray) -> pd.DataFrame | None:
    """`batch` has a value a cell."""
    tables = []
    for name in batch.categories if len(batch.categories) <= controls.MOST_BATCHES else ():
        if held_out := controls.across_batches(experiment, np.asarray(batch == name), times):
            patients, prediction = held_out
            table = metric_tables({name: prediction}, experiment.outcome[patients], times, INFLATION["cross-validated"])
            tables.append(table[0].rename(columns={"model": "batch"}).assign(patients=len(patients)))
    return pd.concat(tables) if tables else None


@one_thread_each()
def evaluate(run: Run, options: EvaluateSettings, progress: Progress) -> Run:
    (*judges, _), (*projections, _) = stored_judges(run)
    cohort, settings = run.cohort, TrainSettings.from_json(run.meta["settings"])
    (patients, outcome), inflation, seed = run.with_outcome(), INFLATION[run.held_out], settings.seed
    named = cohort.meta["covariates"] if options.covariates is None else options.covariates
    named = [need_column(name, cohort.clinical, "The clinical table") for name in named]
    covariates = covariate_table(cohort, named, run.meta["outcome"]["name"], patients.index)

    progress(0, "Building cell graphs")
    mapping.warm_up()
    samples = usable_samples(cohort, settings.min_cells)[0]
    tissue = own_tissue(cohort, samples[samples["patient_id"].isin(patients.index)])
    experiment = Experiment(tissue, np.arange(len(patients)), outcome, patients["fold"].to_numpy(int) - 1, settings)
    judged, times = Judged.of(tissue, judges), time_grid(outcome, run.meta["unit"])

    predictions = baselines.basic_predictions(judged, covariates, times, seed)
    designs = [baselines.summaries(tissue, judge, bool(cohort.markers)) for judge in judges]
    predictions |= baselines.paper_baselines(designs, judges, times, seed, stage(progress, "Baselines", 0.02, 0.2))
    predictions["mlp"], embedding = baselines.perceptron_baseline(designs, judges, times, seed)
    clusters = mapping.map_patients(embedding, predictions["mlp"].score[:, -1], settings.resolution, seed)[0]
    tables = {"mlp": pd.DataFrame({"patient_id": patients.index, "cluster": clusters})}

    progress(0.2, "Removing and cropping cells")
    cells = run.typed_cells().set_index("cell").loc[tissue.cell]
    tables["removal"] = controls.removal(tissue, judged, outcome, cells["importance"].to_numpy(), seed)
    cluster, important = patients["cluster"].to_numpy(), cells["important"].to_numpy()
    tables["crops"] = controls.crops(tissue, judged, projections, cluster, important)
    shuffled = replace(experiment, tissue=controls.shuffle_positions(tissue, seed))
    predictions["positions shuffled"] = shuffled.run(stage(progress, "Shuffled positions", 0.25, 0.3)).prediction(times)

    progress(0.3, "Holding out batches")
    batch = pd.Categorical(samples["batch"]).take(samples.index.get_indexer(tissue.sample)).remove_unused_categories()
    silhouette = controls.batch_silhouette(tissue, judged, projections, batch.codes)
    if (by_batch := _batch_table(experiment, batch, times)) is not None:
        tables["batches"] = by_batch

    tests = outcome_tests(judged.score, patients, covariates, outcome, inflation)
    tests["mlp_cluster_p"] = compare_groups(clusters, outcome, inflation)
    done = stage(progress, "Refitting on shuffled outcomes", 0.35, 1)
    tests["exact_p"], tables["refits"] = controls.refit_test(experiment, judged.score, options.refits, done)
    with run.writing_analysis("evidence") as writer:
        put_metrics(writer, predictions, tests, outcome, times, inflation, "spacey")
        for name, table in tables.items():
            writer.put(name, table)
        writer.meta |= {"settings": asdict(options), "covariates": list(covariates), "silhouette": silhouette}
    return run
