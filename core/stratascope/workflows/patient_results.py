"""A model's outputs, measured against the outcome and stored as a run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from stratascope.data.cautions import Caution
from stratascope.data.outcomes import Outcome, Survival
from stratascope.data.tissue import Image
from stratascope.stats.batches import patient_batches
from stratascope.stats.calibration import default_horizon
from stratascope.stats.covariates import added_value, covariate_table
from stratascope.stats.metrics import COLUMNS, WITHIN_BATCHES, Prediction, metric_tables
from stratascope.stats.significance import INFLATION, Inflation, Test, compare_groups, score_test
from stratascope.store.cohort import Cohort, OutcomeInfo
from stratascope.store.database import Writer
from stratascope.store.run import Run, put_summaries
from stratascope.store.workspace import Workspace
from stratascope.workflows.run_files import writing_run

_WRITING_MEMORY = "400MB"  # explanations are computed meanwhile


@dataclass(frozen=True, kw_only=True)
class Results:
    cohort: Cohort
    cohort_digest: str
    info: OutcomeInfo | None  # the outcome to measure against
    held_out: str
    meta: dict[str, Any]  # title, kind, model, classes and notes at least
    cautions: Sequence[Caution] = ()
    patients: pd.DataFrame  # indexed by id; fold, reference, cluster and umap where known
    predictions: Mapping[str, Prediction]  # the model's first
    times: np.ndarray
    embedding: np.ndarray | None
    tables: dict[str, pd.DataFrame]
    explanations: Iterable[dict[str, pd.DataFrame]]  # more tables in pieces, which may be computed as they are written


def cell_tables(
    image: Image,
    importance: np.ndarray,
    important: np.ndarray,
    contribution: np.ndarray | None,
    edges: np.ndarray,
    by_reason: np.ndarray | None = None,
) -> dict[str, pd.DataFrame]:
    """`edges` has a value for each of `image.graph.pairs`. Of many classes, `contribution` is the last one's."""
    cells = {"cell": image.cell, "importance": importance.astype(np.float32)}
    cells |= {"important": important, "region": image.graph.regions(important)}
    if contribution is not None:
        cells["contribution"] = contribution[:, -1].astype(np.float32)
        if contribution.shape[1] > 1:
            cells |= {f"contribution_{n}": column.astype(np.float32) for n, column in enumerate(contribution.T)}
    if by_reason is not None:
        cells |= {f"reason_{rank}": column for rank, column in enumerate(by_reason.T, 1)}
    (source, target), sample, order = image.graph.pairs, {"sample": np.int32(image.sample)}, np.argsort(image.cell)
    ends = {"source": image.cell[source], "target": image.cell[target], "importance": edges.astype(np.float32)}
    return {
        "cells": pd.DataFrame(sample | {name: cells[name][order] for name in cells}),
        "edges": pd.DataFrame(sample | ends),
    }


def joined_tables(parts: Sequence[dict[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    return {name: pd.concat([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True)
class Measures:
    """The patients whose outcome is known, and what their predictions are measured against."""

    patients: pd.DataFrame  # indexed by id, with their cluster where known
    outcome: Outcome
    covariates: pd.DataFrame
    batch: np.ndarray | None
    inflation: Inflation
    times: np.ndarray
    unit: str | None

    def tests(self, score: np.ndarray | None) -> dict[str, Test]:
        """Of the clusters, the score [patients, outputs], and its value beyond the covariates, as each applies."""
        outcome, inflation, tests = self.outcome, self.inflation, {}
        if "cluster" in self.patients:
            tests["cluster_p"] = compare_groups(self.patients["cluster"].to_numpy(), outcome, inflation, self.batch)
        if score is not None:
            tests["score_p"] = score_test(score, outcome, inflation, batch=self.batch)
            if not self.covariates.columns.empty:
                tests["added_p"] = added_value(score, outcome, inflation, self.covariates, self.batch)
        return tests

    def put(self, writer: Writer, model: str, predictions: Mapping[str, Prediction], tests: Mapping[str, Test]) -> None:
        """Write `metrics` and `differences`. `model` names the first of the predictions, whose tests these are."""
        metrics, differences = metric_tables(
            predictions, self.outcome.within(self.batch), self.times, self.inflation, self.unit
        )
        notes = {name: self._note(test) for name, test in tests.items()}
        rows = [(model, name, test.p, np.nan, np.nan, notes[name]) for name, test in tests.items()]
        writer.put("metrics", pd.concat([metrics, pd.DataFrame(rows, columns=COLUMNS).astype(metrics.dtypes)]))
        writer.put("differences", differences)
        writer.meta |= {"tests": {name: test.to_json() for name, test in tests.items()}}
        writer.meta |= {"covariates": list(self.covariates)}
        if isinstance(self.outcome, Survival):
            writer.meta["horizon"] = default_horizon(self.outcome, self.times, self.unit)

    def _note(self, test: Test) -> str | None:
        """Names of columns stay out of it, since it travels in packs."""
        if test.withheld:
            return test.withheld.reason
        parts = [WITHIN_BATCHES] if test.within_batches else []
        if test.patients is not None and test.patients < len(self.outcome):
            parts.append(f"in {test.patients:,} of the {len(self.outcome):,} patients")
        return ", ".join(parts) or None


def _put_measures(writer: Writer, results: Results, info: OutcomeInfo) -> None:
    cohort, model = results.cohort, results.meta["model"]
    known, outcome = cohort.outcome(info, results.patients.index)
    patients = results.patients.iloc[known]
    measures = Measures(
        patients,
        outcome,
        covariate_table(cohort.clinical.loc[patients.index], cohort.meta["covariates"], info.columns),
        patient_batches(cohort.samples, patients.index),
        INFLATION[results.held_out],
        results.times,
        results.meta["unit"],
    )
    predictions = {name: prediction[known] for name, prediction in results.predictions.items()}
    measures.put(writer, model, predictions, measures.tests(predictions[model].score if predictions else None))


def put_baselines(writer: Writer, predictions: Mapping[str, Prediction], ids: pd.Index) -> None:
    """The scores of all but the first, and for many classes their probabilities."""
    tables = []
    for model, prediction in list(predictions.items())[1:]:
        outputs = range(prediction.score.shape[1])
        table = long_table(prediction.score, ids, outputs, "output", "score")
        if len(outputs) > 1 and prediction.forecast is not None:
            table["probability"] = prediction.forecast.ravel()
        table.insert(0, "model", model)
        tables.append(table.dropna(subset="score"))
    if tables:
        writer.put("baselines", pd.concat(tables))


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
        own = next(iter(results.predictions.values()))
        patients["score"] = own.score[:, -1]
        if own.score.shape[1] > 1:
            patients[[f"score_{n}" for n in range(own.score.shape[1])]] = own.score
        if own.forecast is not None and results.meta["classes"]:
            patients[[f"probability_{n}" for n in range(own.forecast.shape[1])]] = own.forecast
            if own.score.shape[1] > 1:
                writer.meta["risk_column"] = f"probability_{own.score.shape[1] - 1}"
        elif own.forecast is not None:
            writer.put("survival", long_table(own.forecast, ids, results.times, "time", "probability"))
        put_baselines(writer, results.predictions, ids)
    writer.put("patients", patients.reset_index())
    if results.embedding is not None:
        names = [f"embedding_{n + 1}" for n in range(results.embedding.shape[1])]
        writer.put("embedding", pd.DataFrame(results.embedding, ids, names).reset_index())


def write_run(workspace: Workspace, results: Results) -> Run:
    cohort, info = results.cohort, results.info
    if info and not len(cohort.outcome(info, results.patients.index)[0]):
        info = None
    with writing_run(workspace, cohort, results.cohort_digest, results.cautions, memory=_WRITING_MEMORY) as (
        writer,
        path,
    ):
        _put_patients(writer, results)
        for tables in chain([results.tables], results.explanations):
            for name, table in tables.items():
                writer.put(name, table)
        workspace.check_unchanged(cohort, results.cohort_digest)
        if info:
            _put_measures(writer, results, info)
        if len(cohort.samples):
            put_summaries(writer, cohort)
        writer.meta |= results.meta | {"outcome": asdict(info) if info else None, "held_out": results.held_out}
    return Run(path)
