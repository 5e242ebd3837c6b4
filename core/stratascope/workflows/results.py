"""A model's outputs, measured against the outcome and stored as a run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from stratascope.graphs.tissue import Image
from stratascope.outcomes import Outcome, Survival
from stratascope.stats.calibration import default_horizon
from stratascope.stats.covariates import covariate_design, covariate_table
from stratascope.stats.metrics import COLUMNS, Prediction, metric_tables
from stratascope.stats.testing import INFLATION, Inflation, Test, compare_groups, score_test
from stratascope.store.cohort import Cohort, OutcomeInfo
from stratascope.store.database import Writer, writing
from stratascope.store.run import Run, put_summaries
from stratascope.store.workspace import Workspace

_WRITING_MEMORY = "400MB"  # explanations are computed meanwhile
_PACKAGES = (
    "stratascope",
    "torch",
    "torch-geometric",
    "numpy",
    "scipy",
    "numba",
    "scanpy",
    "squidpy",
    "umap-learn",
    "transformers",
)


@dataclass(frozen=True, kw_only=True)
class Results:
    cohort: Cohort
    cohort_digest: str
    info: OutcomeInfo | None  # the outcome to judge against
    held_out: str
    meta: dict[str, Any]  # title, kind, model, classes and notes at least
    patients: pd.DataFrame  # indexed by id; fold, reference, cluster and umap where known
    predictions: Mapping[str, Prediction]  # the model's first
    times: np.ndarray
    embedding: np.ndarray | None
    tables: dict[str, pd.DataFrame]
    explanations: Iterable[dict[str, pd.DataFrame]]  # more tables in pieces, which may be computed as they are written


def package_versions() -> dict[str, str]:
    return {package: version(package) for package in _PACKAGES}


def cell_tables(
    image: Image, importance: np.ndarray, important: np.ndarray, contribution: np.ndarray | None, edges: np.ndarray
) -> dict[str, pd.DataFrame]:
    """`edges` has a value for each of `image.graph.pairs`. Of many classes, `contribution` is the last one's."""
    cells = {"cell": image.cell, "importance": importance.astype(np.float32)}
    cells |= {"important": important, "region": image.graph.regions(important)}
    if contribution is not None:
        cells["contribution"] = contribution[:, -1].astype(np.float32)
        if contribution.shape[1] > 1:
            cells |= {f"contribution_{n}": column.astype(np.float32) for n, column in enumerate(contribution.T)}
    (source, target), sample, order = image.graph.pairs, {"sample": np.int32(image.sample)}, np.argsort(image.cell)
    ends = {"source": image.cell[source], "target": image.cell[target], "importance": edges.astype(np.float32)}
    return {
        "cells": pd.DataFrame(sample | {name: cells[name][order] for name in cells}),
        "edges": pd.DataFrame(sample | ends),
    }


def joined_tables(parts: Sequence[dict[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    return {name: pd.concat([part[name] for part in parts]) for name in parts[0]}


def put_metrics(
    writer: Writer,
    predictions: Mapping[str, Prediction],
    tests: Mapping[str, Test],
    outcome: Outcome,
    times: np.ndarray,
    inflation: Inflation,
    model: str,
) -> None:
    metrics, differences = metric_tables(predictions, outcome, times, inflation)
    rows = [(model, name, test.p, np.nan, np.nan, test.withheld) for name, test in tests.items()]
    writer.put("metrics", pd.concat([metrics, pd.DataFrame(rows, columns=COLUMNS).astype(metrics.dtypes)]))
    writer.put("differences", differences)
    writer.meta["tests"] = {name: asdict(test) for name, test in tests.items()}


def outcome_tests(
    score: np.ndarray | None,
    patients: pd.DataFrame,
    covariates: pd.DataFrame,
    outcome: Outcome,
    inflation: Inflation,
) -> dict[str, Test]:
    tests = {}
    if "cluster" in patients:
        tests["cluster_p"] = compare_groups(patients["cluster"].to_numpy(), outcome, inflation)
    if score is not None:
        tests["score_p"] = score_test(score, outcome, inflation)
        if not covariates.columns.empty:
            tests["added_p"] = score_test(score, outcome, inflation, covariate_design(covariates))
    return tests


def _put_measures(writer: Writer, results: Results, info: OutcomeInfo) -> None:
    known, outcome = results.cohort.outcome(info, results.patients.index)
    patients, inflation, model = results.patients.iloc[known], INFLATION[results.held_out], results.meta["model"]
    predictions = {name: prediction[known] for name, prediction in results.predictions.items()}
    covariates = covariate_table(results.cohort, results.cohort.meta["covariates"], info.name, patients.index)
    tests = outcome_tests(predictions[model].score if predictions else None, patients, covariates, outcome, inflation)
    put_metrics(writer, predictions, tests, outcome, results.times, inflation, model)
    writer.meta["horizon"] = default_horizon(outcome, results.times) if isinstance(outcome, Survival) else None


def long_table(
    values: np.ndarray, ids: pd.Index, columns: Sequence[Any] | np.ndarray, key: str, value: str
) -> pd.DataFrame:
    """[patients, columns] as rows of patient_id, key and value."""
    return pd.DataFrame(
        {"patient_id": ids.repeat(len(columns)), key: np.tile(columns, len(ids)), value: values.ravel()}
    )


def _put_patients(writer: Writer, results: Results) -> None:
    patients, ids = results.patients.copy(), results.patients.index
    if results.predictions:
        (_, own), *baselines = results.predictions.items()
        patients["score"] = own.score[:, -1]
        if own.score.shape[1] > 1:
            patients[[f"score_{n}" for n in range(own.score.shape[1])]] = own.score
        if own.forecast is not None and results.meta["classes"]:
            patients[[f"probability_{n}" for n in range(own.forecast.shape[1])]] = own.forecast
        elif own.forecast is not None:
            writer.put("survival", long_table(own.forecast, ids, results.times, "time", "probability"))
        outputs = range(own.score.shape[1])
        if scores := [
            long_table(one.score, ids, outputs, "output", "score").assign(model=name) for name, one in baselines
        ]:
            writer.put("baselines", pd.concat(scores)[["model", "patient_id", "output", "score"]])
    writer.put("patients", patients.reset_index())
    if results.embedding is not None:
        names = [f"embedding_{n + 1}" for n in range(results.embedding.shape[1])]
        writer.put("embedding", pd.DataFrame(results.embedding, ids, names).reset_index())


def write_run(workspace: Workspace, results: Results) -> Run:
    cohort, info = results.cohort, results.info
    if info and not len(cohort.outcome(info, results.patients.index)[0]):
        info = None
    with writing(
        path := workspace.new_run_path(cohort, results.cohort_digest), workspace.folder, memory=_WRITING_MEMORY
    ) as writer:
        _put_patients(writer, results)
        for tables in chain([results.tables], results.explanations):
            for name, table in tables.items():
                writer.put(name, table)
        workspace.check_unchanged(cohort, results.cohort_digest)
        if info:
            _put_measures(writer, results, info)
        if len(cohort.samples):
            put_summaries(writer, cohort)
        writer.meta |= results.meta | {
            "outcome": asdict(info) if info else None,
            "held_out": results.held_out,
            "cohort": cohort.identity,
            "cohort_sha256": results.cohort_digest,
            "versions": package_versions(),
        }
    return Run(path)
