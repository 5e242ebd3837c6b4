"""A stored run: one model's outputs for one cohort, whether trained here, applied here or loaded.

Tables, each present only where the run has it:
  patients       patient_id, fold, score, reference, cluster, umap_1, umap_2; by class, score_<n> and probability_<n>
  embedding      patient_id and one column a dimension
  survival       patient_id, time, probability
  baselines      model, patient_id, output, score
  metrics        model, metric, value, ci_low, ci_high, note; `differences` has the model's less each baseline's
  cells          sample, cell, importance, important, region, contribution; for many classes, contribution_<n>
  edges          sample, source, target, importance
  profiles       patient_id, cell_type, important, cells, and each marker's sum m<n> and count n<n>
  feature_masks  patient_id, feature, mask
  trained runs   models, curves, blend, repeats, inputs
  applied runs   backdrop, shift
"""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cached_property

import pandas as pd

from stratascope.errors import InputError
from stratascope.outcomes import Outcome
from stratascope.store.cohort import Cohort, OutcomeInfo, marker_columns
from stratascope.store.database import Database, Writer, literal, writing

RUN_FILE = "run.duckdb"
_TITLE_FILE = "title.txt"


def subgroup_analysis(column: str, value: str) -> str:
    return f"subgroup-{hashlib.sha256(repr((column, value)).encode()).hexdigest()[:16]}"


class StoredRun(Database):
    """A run's file, of either model. Later analyses and the run's title lie beside it."""

    @property
    def id(self) -> str:
        return self.path.parent.name

    @property
    def title(self) -> str:
        file = self.path.with_name(_TITLE_FILE)
        return file.read_text("utf-8") if file.exists() else self.meta["title"]

    def rename(self, title: str) -> None:
        draft = self.path.with_name(f".{_TITLE_FILE}")
        draft.write_text(title, "utf-8")
        draft.replace(self.path.with_name(_TITLE_FILE))

    def metrics(self, table: str = "metrics") -> pd.DataFrame:
        """The run's metrics or differences; once it is evaluated, those of all the baselines."""
        holder = self.analysis("evidence") or self
        columns = ["model", "metric", "value", "ci_low", "ci_high", "note"]
        return holder.table(table) if holder.has(table) else pd.DataFrame(columns=columns)

    def writing_analysis(self, name: str) -> AbstractContextManager[Writer]:
        if not self.path.exists():
            raise InputError("The run was deleted while this ran.")
        return writing(self.path.with_name(f"{name}.duckdb"), replace=True)

    def analysis(self, name: str) -> Database | None:
        path = self.path.with_name(f"{name}.duckdb")
        return Database.open(path) if path.exists() else None


class Run(StoredRun):
    """The file `runs/<cohort>/<id>/run.duckdb`."""

    FOLDER = "runs"

    @cached_property
    def cohort(self) -> Cohort:
        workspace, name = self.path.parents[3], self.path.parents[1].name
        return Cohort.open(workspace / "cohorts" / f"{name}.duckdb")

    @property
    def info(self) -> OutcomeInfo | None:
        """The outcome that the run is judged against, if the cohort has it."""
        return OutcomeInfo(**self.meta["outcome"]) if self.meta["outcome"] else None

    @property
    def held_out(self) -> str:
        """'cross-validated', 'external', or 'no' where a model may have seen the outcomes."""
        return self.meta["held_out"]

    @property
    def patients(self) -> pd.DataFrame:
        return self.table("patients").set_index("patient_id")

    def with_outcome(self) -> tuple[pd.DataFrame, Outcome]:
        """The patients whose outcome is known, and that outcome."""
        if self.info is None:
            raise InputError("This run has no outcome to be compared with.")
        known, outcome = self.cohort.outcome(self.info, self.patients.index)
        return self.patients.iloc[known], outcome

    def survival(self) -> pd.DataFrame:
        """Predicted survival: a row a patient, a column a time."""
        wide = self.table("survival").pivot(index="patient_id", columns="time", values="probability")
        return wide.loc[self.patients.index]

    def subgroups(self) -> list[Database]:
        """The subgroups that were clustered again."""
        return [
            found for path in sorted(self.path.parent.glob("subgroup-*.duckdb")) if (found := self.analysis(path.stem))
        ]

    def sample_cells(self, sample: int) -> pd.DataFrame:
        """One sample's cells with whatever the run knows of them; marker number n is `m<n>`."""
        columns = f"cell, cell_id, x, y, cell_type {marker_columns(range(len(self.cohort.markers)))}"
        cells = self.cohort.query(f"SELECT {columns} FROM cells WHERE sample = ? ORDER BY cell", [int(sample)])
        if not self.has("cells"):
            return cells
        explained = self.query("SELECT * EXCLUDE (sample) FROM cells WHERE sample = ?", [int(sample)])
        return cells.merge(explained, on="cell", how="left")

    def edges(self, sample: int | None = None) -> pd.DataFrame:
        if sample is None:
            return self.query("FROM edges")
        return self.query("FROM edges WHERE sample = ?", [int(sample)])

    def typed_cells(self) -> pd.DataFrame:
        """Every explained cell's sample, number, type, importance and whether it is important, by number."""
        return self.query(
            "SELECT r.sample, cell, cell_type, importance, important "
            "FROM cells r JOIN cohort.cells c USING (cell) ORDER BY cell",
            cohort=self.cohort.path,
        )

    def importance_rows(self) -> Iterator[pd.DataFrame]:
        return self.stream(
            "SELECT sample_id, patient_id, cell_id, x, y, r.* EXCLUDE (sample, cell) FROM cells r "
            "JOIN cohort.cells c USING (cell) JOIN cohort.samples s ON s.sample = r.sample ORDER BY r.sample, cell",
            cohort=self.cohort.path,
        )

    def edge_rows(self) -> Iterator[pd.DataFrame]:
        return self.stream(
            "SELECT sample_id, a.cell_id AS source, b.cell_id AS target, importance FROM edges e "
            "JOIN cohort.cells a ON a.cell = e.source JOIN cohort.cells b ON b.cell = e.target "
            "JOIN cohort.samples s ON s.sample = e.sample ORDER BY e.sample, e.source, e.target",
            cohort=self.cohort.path,
        )


def put_profiles(writer: Writer, cohort: Cohort) -> None:
    """Sum the markers by patient, cell type and importance, so that pages never read a cohort's cells to compare it."""
    sums = "".join(f", fsum(m{n}) AS m{n}, count(m{n}) AS n{n}" for n in range(len(cohort.markers)))
    important = "important" if "cells" in writer.meta["tables"] else "false"
    explained = "JOIN cells USING (cell)" if "cells" in writer.meta["tables"] else ""
    writer.connection.execute(f"ATTACH {literal(str(cohort.path))} AS cohort (READ_ONLY)")
    writer.connection.execute(
        f"CREATE TABLE profiles AS SELECT patient_id, cell_type, {important} AS important, "
        f"count(*) AS cells {sums} FROM cohort.cells c {explained} "
        "JOIN cohort.samples s ON s.sample = c.sample SEMI JOIN patients USING (patient_id) GROUP BY ALL ORDER "
        "BY ALL; DETACH cohort"
    )
    writer.meta["tables"].append("profiles")
