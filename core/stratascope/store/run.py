"""A stored run: one model's outputs for one cohort, whether trained here, applied here or loaded."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property

import numpy as np
import pandas as pd

from stratascope.data.cautions import Caution, Code
from stratascope.data.outcomes import Outcome
from stratascope.errors import InputError, listed
from stratascope.stats.batches import patient_batches
from stratascope.store import tables
from stratascope.store.cohort import Cohort, OutcomeInfo, among, profiles_sql, wide_profiles
from stratascope.store.database import Database, Writer, batches_of, literal, writing
from stratascope.store.files import write_whole
from stratascope.store.sparse import CELLS_AT_ONCE

RUN_FILE = "run.duckdb"
_TITLE_FILE = "title.txt"
_TILES_A_SIDE = 5


def subgroup_analysis(column: str, value: str) -> str:
    return f"subgroup-{hashlib.sha256(repr((column, value)).encode()).hexdigest()[:16]}"


def reads_covariates(models: pd.Series) -> pd.Series:
    """True for the names of the baselines that were fitted to clinical columns."""
    return models.str.fullmatch("clinical( and .+)?")


class Analysis(Database):
    """A file beside a run."""

    TABLES = tables.ANALYSIS


class StoredRun(Database):
    """A run's file, of either model. Later analyses and the run's title lie beside it."""

    @property
    def id(self) -> str:
        return self.path.parent.name

    @property
    def title(self) -> str:
        file = self.path.with_name(_TITLE_FILE)
        return file.read_text("utf-8") if file.exists() else self.meta["title"]

    def _cohort_among[AnyCohort: Database](self, kind: type[AnyCohort]) -> AnyCohort:
        name = self.path.parents[1].name
        path = self.path.parents[3] / kind.FOLDER / f"{name}.duckdb"
        if not path.exists() or kind.open(path).identity != self.meta["cohort"]:
            raise InputError(f"The run {self.id} is of an earlier cohort '{name}', whose file is gone.")
        return kind.open(path)

    def rename(self, title: str) -> None:
        write_whole(self.path.with_name(_TITLE_FILE), title)

    @property
    def measured(self) -> Database:
        """The file with the run's present metrics and tests: its evaluation's, once it has one."""
        return self.analysis("evidence") or self

    def metrics(self, table: str = "metrics") -> pd.DataFrame:
        """The run's metrics or differences; once it is evaluated, those of all the baselines."""
        holder = self.measured
        columns = ["model", "metric", "value", "ci_low", "ci_high", "note"]
        return holder.table(table) if holder.has(table) else pd.DataFrame(columns=columns)

    def writing_analysis(self, name: str) -> AbstractContextManager[Writer]:
        if not self.path.exists():
            raise InputError("The run was deleted while this ran.")
        return writing(self.path.with_name(f"{name}.duckdb"), self.path.parents[3], Analysis.TABLES, replace=True)

    def analysis(self, name: str) -> Database | None:
        path = self.path.with_name(f"{name}.duckdb")
        return Analysis.open(path) if path.exists() else None


class Run(StoredRun):
    """The file `runs/<cohort>/<id>/run.duckdb`."""

    FOLDER = "runs"
    TABLES = tables.RUN

    @cached_property
    def cohort(self) -> Cohort:
        """As it was when the run was made."""
        return self._cohort_among(Cohort).at(self.meta.get("cohort_version", 0))

    @property
    def measured_cohort(self) -> Cohort:
        """As it was when the run's covariates were read, which an evaluation does again."""
        return self.cohort.at(self.measured.meta.get("cohort_version", self.cohort.version))

    @property
    def clinical(self) -> pd.DataFrame:
        """The cohort's newest columns, but the run's covariates as it used them."""
        clinical = self.cohort.latest().clinical
        clinical[self.covariates] = self.measured_cohort.clinical[self.covariates]
        return clinical

    @property
    def cautions(self) -> list[Caution]:
        changes = self._changes(self.cohort.latest())
        return [*super().cautions, *([Caution(Code.CHANGED_SINCE, {"changes": listed(changes)})] if changes else [])]

    def outcome_has_changed(self) -> bool:
        """Whether any patient's outcome is now other than the run used."""
        return self.info is not None and self.cohort.outcome_has_changed(self.info.name)

    def _changes(self, now: Cohort) -> list[str]:
        """Of the values that the run used, those that are now otherwise."""
        if now.version == self.cohort.version:
            return []
        then, columns = self.measured_cohort.clinical, now.clinical
        changes = [f"the outcome '{self.meta['outcome']['name']}'"] if self.outcome_has_changed() else []
        changes += [f"the column '{name}'" for name in self.covariates if not then[name].equals(columns[name])]
        return changes + (["its cell types"] if now.labels != self.cohort.labels else [])

    @property
    def info(self) -> OutcomeInfo | None:
        """The outcome that the run is measured against, if the cohort has it."""
        return OutcomeInfo(**self.meta["outcome"]) if self.meta["outcome"] else None

    @property
    def held_out(self) -> str:
        """'cross-validated', 'external', or 'no' where a model may have seen the outcomes."""
        return self.meta["held_out"]

    @property
    def patients(self) -> pd.DataFrame:
        return self.table("patients").set_index("patient_id")

    def with_outcome(self, ids: pd.Index | None = None) -> tuple[pd.DataFrame, Outcome]:
        """The patients, or those of them, whose outcome is known, and that outcome."""
        if self.info is None:
            raise InputError("This run has no outcome to be compared with.")
        patients = self.patients if ids is None else self.patients.loc[ids]
        known, outcome = self.cohort.outcome(self.info, patients.index)
        return patients.iloc[known], outcome

    def batches(self, ids: pd.Index) -> np.ndarray | None:
        return patient_batches(self.cohort.samples, ids)

    @property
    def covariates(self) -> list[str]:
        """The one set that the run is measured against: its evaluation's, or else the import's."""
        return self.covariates_of(self.measured)

    def covariates_of(self, holder: Database) -> list[str]:
        named = holder.meta.get("covariates", self.cohort.meta["covariates"])
        return [name for name in named if not (self.info and name in self.info.columns)]

    def baselines(self) -> pd.DataFrame | None:
        """Those of `metrics`, as far as their scores are stored."""
        if self.measured.has("baselines"):
            return self.measured.table("baselines")
        if not self.has("baselines"):
            return None
        table = self.table("baselines")  # evaluations of format 1 kept no scores
        return table if self.covariates == self.covariates_of(self) else table[~reads_covariates(table["model"])]

    def outputs(self, kind: str) -> dict[str, pd.DataFrame]:
        """The 'score' or 'probability' [patients, outputs] of the model and of each baseline, where it is stored."""
        by_class = self.patients.filter(regex=rf"^{kind}_\d+$")
        found = {self.meta["model"]: by_class if by_class.size else self.patients.filter([kind])}
        if (baselines := self.baselines()) is not None and kind in baselines:
            for model, rows in baselines.dropna(subset=kind).groupby("model", sort=False):
                found[model] = rows.pivot(index="patient_id", columns="output", values=kind)
        return {model: table for model, table in found.items() if table.size}

    @property
    def risk(self) -> pd.Series:
        """What risk groups go by: the score, or of many classes the last one's probability."""
        return self.patients[self.meta.get("risk_column", "score")]

    def survival(self) -> pd.DataFrame:
        """Predicted survival: a row a patient, a column a time."""
        return self._survival.copy()

    @cached_property
    def _survival(self) -> pd.DataFrame:
        wide = self.table("survival").pivot(index="patient_id", columns="time", values="probability")
        return wide.loc[self.patients.index]

    def subgroups(self) -> list[Database]:
        """The subgroups that were clustered again."""
        return [
            found for path in sorted(self.path.parent.glob("subgroup-*.duckdb")) if (found := self.analysis(path.stem))
        ]

    @cached_property
    def cell_columns(self) -> list[str]:
        return list(self.query("FROM cells LIMIT 0")) if self.has("cells") else []

    def risk_cuts(self) -> pd.DataFrame:
        """For each patient, the two values of `risk` that part the groups. Loaded outputs give their own tertiles."""
        if self.has("cuts"):
            return self.table("cuts").set_index("patient_id")
        low, high = self.risk.quantile([1 / 3, 2 / 3])
        return pd.DataFrame({"low": low, "high": high}, self.patients.index)

    def sample_cells(self, samples: Sequence[int] | pd.Index, wanted: Collection[str]) -> pd.DataFrame:
        """As `Cohort.sample_cells`, with those of the wanted columns that the run has too."""
        return self.explaining(self.cohort.sample_cells(samples, wanted), wanted)

    def explaining(self, cells: pd.DataFrame, wanted: Collection[str]) -> pd.DataFrame:
        """Rows of `Cohort.sample_cells`, joined to those of the wanted columns that the run has."""
        if not (explained := [name for name in self.cell_columns[2:] if name in wanted]):
            return cells
        sql = f"SELECT cell, {', '.join(explained)} FROM cells WHERE {among(cells['sample'].unique())}"
        return cells.join(self.query(sql).set_index("cell"))

    def regions(self, sample: int | None = None, most: int = 1) -> pd.DataFrame:
        """One sample's weightiest regions, or else those of each."""
        where = "" if sample is None else f"WHERE sample = {int(sample)}"
        rank = "row_number() OVER (PARTITION BY sample ORDER BY importance DESC, region)"
        return self.query(
            f"FROM regions {where} QUALIFY {rank} <= {int(most)} ORDER BY sample, importance DESC, region"
        )

    def reasons(self, patient_id: str) -> pd.DataFrame:
        """The patient's score by name, indexed by rank; no row where the model gives none."""
        if not self.has("reasons"):
            return pd.DataFrame()
        return self.table("reasons").loc[lambda rows: rows["patient_id"] == patient_id].set_index("rank").sort_index()

    def tile_contributions(self, patient_id: str) -> pd.DataFrame:
        """The cells, and their summed contribution, in each tile of a grid over each of the patient's images."""
        if "contribution" not in self.cell_columns:
            return pd.DataFrame()
        cells = self.sample_cells(self.cohort.samples_of([patient_id]).index, ["contribution"]).dropna()
        place = (cells.groupby("sample")[["x", "y"]].rank(pct=True) * _TILES_A_SIDE * (1 - 1e-9)).astype(int)
        return cells.groupby(["sample", place["x"], place["y"]])["contribution"].agg(cells="size", contribution="sum")

    def edges(self, samples: Sequence[int] | pd.Index) -> pd.DataFrame:
        return self.query(f"SELECT source, target FROM edges WHERE {among(samples)}")

    def importance_rows(self) -> Iterator[pd.DataFrame]:
        """Without the reasons' columns, which mean something else in each patient."""
        columns = ", ".join(f"r.{name}" for name in self.cell_columns[2:] if not name.startswith("reason_"))
        return self.stream(
            f"SELECT sample_id, patient_id, cell_id, x, y, {columns} FROM cells r "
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


def put_summaries(writer: Writer, cohort: Cohort) -> None:
    """Write `profiles` and `regions`, so that pages never read a cohort's cells to compare it."""
    explained, cell_type = "cells" in writer.meta["tables"], "c.cell_type"
    source = "cohort.cells c JOIN cohort.samples s USING (sample) SEMI JOIN patients USING (patient_id)"
    writer.connection.execute(f"ATTACH {literal(str(cohort.path))} AS cohort (READ_ONLY)")
    if explained:
        source += " JOIN cells r ON r.cell = c.cell"
    if cohort.labels:
        writer.connection.execute(f"ATTACH {literal(str(cohort.labels.path))} AS added (READ_ONLY)")
        source, cell_type = f"{source} JOIN added.labels l ON l.cell = c.cell", "l.cell_type"
    profiles = profiles_sql(cohort, source, "important" if explained else "false", cell_type)
    if cohort.is_wide:
        writer.put("profiles", wide_profiles(cohort, batches_of(writer.connection, profiles, CELLS_AT_ONCE)))
    else:
        writer.connection.execute(f"CREATE TABLE profiles AS {profiles}")
        writer.meta["tables"].append("profiles")
    if explained:
        signed = "fsum(contribution)" if "contribution" in writer.connection.table("cells").columns else "NULL::DOUBLE"
        writer.connection.execute(
            "CREATE TABLE regions AS SELECT r.sample, region, count(*) AS cells, fsum(importance) AS importance, "
            f'{signed} AS contribution, min(x) AS "left", min(y) AS top, max(x) AS "right", max(y) AS bottom '
            "FROM cells r JOIN cohort.cells c USING (cell) WHERE region > 0 GROUP BY ALL ORDER BY ALL"
        )
        writer.meta["tables"].append("regions")
    writer.connection.execute("DETACH cohort; DETACH DATABASE IF EXISTS added")
