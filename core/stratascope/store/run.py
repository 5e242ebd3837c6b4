"""A stored run: one model's outputs for one cohort, whether trained here, applied here or loaded.

Tables, each present only where the run has it:
  patients       patient_id, fold, score, reference, cluster, umap_1, umap_2
  embedding      patient_id and one column a dimension
  class_scores   patient_id, class, score, reference, probability
  survival       patient_id, time, probability
  scores         model, patient_id, output, score: the baselines and the model's parts
  metrics        model, metric, value, ci_low, ci_high, note
  cells          sample, cell, importance, important, region, contribution, and contribution_<n> for many classes
  edges          sample, source, target, importance
  profiles       patient_id, cell_type, important, cells, and each marker's sum m<n> and count n<n>
  feature_masks  patient_id, feature, mask
  curves, blend, repeats, trials, shift, models
"""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import pandas as pd

from stratascope.outcomes import Outcome
from stratascope.store.cohort import Cohort, OutcomeInfo, marker_columns
from stratascope.store.database import Database, Writer, literal

RUN_FILE = "run.duckdb"
_TITLE_FILE = "title.txt"


class Run(Database):
    """The file `runs/<cohort>/<id>/run.duckdb`. Later analyses and the run's title lie beside it."""

    @property
    def id(self) -> str:
        return self.path.parent.name

    @cached_property
    def cohort(self) -> Cohort:
        workspace, name = self.path.parents[3], self.path.parents[1].name
        return Cohort(workspace / "cohorts" / f"{name}.duckdb")

    @property
    def title(self) -> str:
        file = self.path.with_name(_TITLE_FILE)
        return file.read_text("utf-8") if file.exists() else self.meta["title"]

    def rename(self, title: str) -> None:
        draft = self.path.with_name(f".{_TITLE_FILE}")
        draft.write_text(title, "utf-8")
        draft.replace(self.path.with_name(_TITLE_FILE))

    @property
    def info(self) -> OutcomeInfo | None:
        """The outcome that the run is judged against, if the cohort has it."""
        return self.cohort.outcomes.get(self.meta["outcome"])

    @property
    def held_out(self) -> str:
        """'cross-validated', 'external', or 'no' where a model may have seen the outcomes."""
        return self.meta["held_out"]

    @property
    def patients(self) -> pd.DataFrame:
        return self.table("patients").set_index("patient_id")

    def with_outcome(self) -> tuple[pd.DataFrame, Outcome]:
        """The patients whose outcome is known, and that outcome."""
        patients = self.patients
        known = patients[patients.index.isin(self.cohort.outcome_rows(self.meta["outcome"]).index)]
        return known, self.cohort.outcome(self.meta["outcome"], known.index)

    def analysis_path(self, name: str) -> Path:
        return self.path.with_name(f"{name}.duckdb")

    def analysis(self, name: str) -> Database | None:
        path = self.analysis_path(name)
        return Database(path) if path.exists() else None

    def model_bytes(self, name: str) -> bytes:
        return bytes(self.query("SELECT weights FROM models WHERE name = ?", [name]).iat[0, 0])

    def sample_cells(self, sample: int) -> pd.DataFrame:
        """One sample's cells with whatever the run knows of them; marker number n is `m<n>`."""
        columns = f"cell, cell_id, x, y, cell_type {marker_columns(range(len(self.cohort.markers)))}"
        cells = self.cohort.query(f"SELECT {columns} FROM cells WHERE sample = ?", [int(sample)])
        if not self.has("cells"):
            return cells
        explained = self.query("SELECT * EXCLUDE (sample) FROM cells WHERE sample = ?", [int(sample)])
        return cells.merge(explained, on="cell", how="left")

    def edges(self, sample: int | None = None) -> pd.DataFrame:
        if sample is None:
            return self.query("FROM edges")
        return self.query("FROM edges WHERE sample = ?", [int(sample)])

    def typed_cells(self) -> pd.DataFrame:
        """Every explained cell's sample, number, type, importance and whether it is important."""
        return self.query(
            "SELECT r.sample, cell, cell_type, importance, important "
            "FROM cells r JOIN cohort.cells c USING (cell) ORDER BY r.sample, cell",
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
    sums = "".join(f", sum(m{n}) AS m{n}, count(m{n}) AS n{n}" for n in range(len(cohort.markers)))
    writer.connection.execute(f"ATTACH {literal(str(cohort.path))} AS cohort (READ_ONLY)")
    writer.connection.execute(
        "CREATE TABLE profiles AS SELECT patient_id, cell_type, coalesce(important, false) AS important, "
        f"count(*) AS cells {sums} FROM cells r JOIN cohort.cells USING (cell) "
        "JOIN cohort.samples s ON s.sample = r.sample GROUP BY ALL ORDER BY ALL; DETACH cohort"
    )
    writer.meta["tables"].append("profiles")
