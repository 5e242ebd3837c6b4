"""A stored cohort: patients, outcomes, samples and cells.

The imported file never changes. What is added later lies beside it in numbered files, and version n of the cohort is
the import with its first n additions.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from stratascope.data.outcomes import Classes, Outcome, Survival
from stratascope.data.tissue import Features
from stratascope.errors import InputError, some
from stratascope.store import tables
from stratascope.store.database import Database, Writer

_CELLS_FOR_QUANTILES = 500_000
_CELLS_FOR_HISTOGRAMS = 30_000


@dataclass(frozen=True)
class OutcomeInfo:
    name: str
    columns: list[str]  # the clinical columns it was made from
    unit: str | None = None
    classes: list[str] | None = None  # None for survival; of two, the second is the positive one


def marker_columns(numbers: Sequence[int] | range) -> str:
    return "".join(f", m{number}" for number in numbers)


def among(samples: Sequence[int] | pd.Index, column: str = "sample") -> str:
    """A condition. The range lets DuckDB skip the rest of the file."""
    numbers = [int(sample) for sample in samples] or [-1]
    return f"{column} BETWEEN {min(numbers)} AND {max(numbers)} AND {column} IN ({', '.join(map(str, numbers))})"


def profiles_sql(markers: int, source: str, important: str = "false", cell_type: str = "cell_type") -> str:
    """The table `profiles`, from a join that has the cells' columns and their patient_id."""
    sums = "".join(f", fsum(m{n}) AS m{n}, count(m{n}) AS n{n}" for n in range(markers))
    return (
        f"SELECT patient_id, {cell_type} AS cell_type, {important} AS important, count(*) AS cells {sums} "
        f"FROM {source} GROUP BY ALL ORDER BY ALL"
    )


class Addition(Database):
    """Newer clinical columns and outcomes, or newer cell types. Its description overrides the cohort's."""

    TABLES = tables.ADDITION
    OVERRIDES = ("outcomes", "covariates", "survival_columns", "cell_types", "notes", "warnings")


@dataclass(frozen=True)
class Cohort(Database):
    FOLDER = "cohorts"
    TABLES = tables.COHORT

    version: int = field(default=0, kw_only=True)

    def at(self, version: int) -> Self:
        return self.open(self.path, version=version)

    def latest(self) -> Self:
        return self.at(max((int(path.stem) for path in self.beside("additions").glob("*.duckdb")), default=0))

    def addition_path(self, number: int) -> Path:
        return self.beside("additions") / f"{number}.duckdb"

    @cached_property
    def additions(self) -> list[Addition]:
        """Oldest first."""
        return [Addition.open(self.addition_path(number + 1)) for number in range(self.version)]

    def _added(self, table: str) -> Addition | None:
        return next((addition for addition in reversed(self.additions) if addition.has(table)), None)

    @property
    def labels(self) -> Addition | None:
        """The file whose cell types are in use, if they are not the import's."""
        return self._added("labels")

    @property
    def meta(self) -> dict[str, Any]:
        newer = [{key: own.meta[key] for key in own.OVERRIDES if key in own.meta} for own in self.additions]
        return reduce(or_, newer, self.own_meta)

    def table(self, name: str) -> pd.DataFrame:
        return addition.table(name) if (addition := self._added(name)) else super().table(name)

    @property
    def name(self) -> str:
        return self.path.stem

    def beside(self, kind: str) -> Path:
        """The folder of this cohort's additions, saved groups or underlays."""
        return self.path.parents[1] / kind / self.name / self.identity

    @property
    def markers(self) -> list[str]:
        return self.meta["markers"]

    @property
    def cell_types(self) -> list[str]:
        return self.meta["cell_types"]

    @property
    def features(self) -> Features:
        return Features(self.markers, self.cell_types)

    @property
    def outcomes(self) -> dict[str, OutcomeInfo]:
        return {info["name"]: OutcomeInfo(**info) for info in self.meta["outcomes"]}

    @property
    def survival_columns(self) -> set[str]:
        """The clinical columns that any survival outcome was made from, even one that a pack left behind."""
        own = {column for info in self.outcomes.values() if info.classes is None for column in info.columns}
        return own | set(self.meta.get("survival_columns", ()))

    @property
    def clinical(self) -> pd.DataFrame:
        return self.table("patients").set_index("patient_id")

    @property
    def samples(self) -> pd.DataFrame:
        """Indexed by sample number: sample_id, patient_id, batch, cells."""
        return self.table("samples").set_index("sample")

    def samples_of(self, patient_ids: Sequence[str] | pd.Index) -> pd.DataFrame:
        return self.samples.loc[lambda samples: samples["patient_id"].isin(patient_ids)]

    def outcome_info(self, name: str | None) -> OutcomeInfo:
        """The named outcome; with no name, the only one."""
        matches = [info for key, info in self.outcomes.items() if name is None or key.casefold() == name.casefold()]
        if name in self.outcomes or len(matches) == 1:
            return self.outcomes.get(name or "", matches[0])
        if not self.outcomes:
            raise InputError(
                f"The cohort '{self.name}' has no outcome. Name one with add-columns and --survival or --label."
            )
        unknown = f"There is no outcome '{name}'. " if name else ""
        raise InputError(f"{unknown}Name one of the outcomes of '{self.name}' with --outcome: {some(self.outcomes)}.")

    def outcome_rows(self, name: str) -> pd.DataFrame:
        """time, event and label for each patient whose outcome is known."""
        rows = self.table("outcomes")
        return rows[rows["outcome"] == name].set_index("patient_id")

    def outcome_has_changed(self, name: str) -> bool:
        """Whether any patient's outcome is now other than in this version."""
        now = self.latest()
        return now.version != self.version and not (
            self.outcome_rows(name).sort_index().equals(now.outcome_rows(name).sort_index())
        )

    def outcome(self, info: OutcomeInfo, patient_ids: pd.Index) -> tuple[np.ndarray, Outcome]:
        """The positions of those patients whose outcome is known, and that outcome."""
        rows = self.outcome_rows(info.name).reindex(patient_ids)
        if info.classes is None:
            known = np.flatnonzero(rows["time"].notna())
            return known, Survival(rows["time"].iloc[known].to_numpy(float), rows["event"].iloc[known].to_numpy(bool))
        label = pd.Index(info.classes).str.casefold().get_indexer(rows["label"].astype("string").str.casefold())
        return np.flatnonzero(label >= 0), Classes(label[label >= 0], tuple(info.classes))

    def _with_labels(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Rows that have a sample and a cell, with the cell types that are in use."""
        if self.labels is None or cells.empty or "cell_type" not in cells:
            return cells
        labels = self.labels.query(f"SELECT cell, cell_type FROM labels WHERE {among(cells['sample'].unique())}")
        return cells.assign(cell_type=cells["cell"].map(labels.set_index("cell")["cell_type"]))

    def sample_cells(self, samples: Sequence[int] | pd.Index, wanted: Collection[str]) -> pd.DataFrame:
        """These samples' cells by number: sample, x, y, and those of the wanted columns that the cohort has."""
        offered = ["cell_id", "cell_type", *(f"m{n}" for n in range(len(self.markers)))]
        columns = ", ".join(["cell", "sample", "x", "y", *(name for name in offered if name in wanted)])
        return self._with_labels(self.query(f"SELECT {columns} FROM cells WHERE {among(samples)}")).set_index("cell")

    @cached_property
    def profiles(self) -> pd.DataFrame:
        """As a run's table of that name, with no cell important. It reads every cell, once."""
        source, cell_type, others = "cells c JOIN samples USING (sample)", "c.cell_type", {}
        if self.labels:
            source, cell_type, others = (
                f"{source} JOIN added.labels l USING (cell)",
                "l.cell_type",
                {"added": self.labels.path},
            )
        _, *pieces = self.stream(profiles_sql(len(self.markers), source, cell_type=cell_type), **others)
        return pd.concat(pieces, ignore_index=True)

    def cell_arrays(self, samples: pd.Index, markers: Sequence[str] = ()) -> dict[int, dict[str, np.ndarray]]:
        """For each of these samples: cell, cell_type, xy, and the markers as `values`."""
        numbers, counts = [self.markers.index(marker) for marker in markers], self.samples.loc[samples, "cells"]
        arrays = {name: np.empty(counts.sum(), np.int32) for name in ("sample", "cell", "cell_type")}
        arrays |= {"xy": np.empty((counts.sum(), 2)), "values": np.empty((counts.sum(), len(numbers)), np.float32)}
        done = 0
        for piece in self.stream(
            f"SELECT sample, cell, cell_type, x, y {marker_columns(numbers)} FROM cells WHERE {among(samples)}"
        ):
            piece, rows = self._with_labels(piece), slice(done, done := done + len(piece))
            for name in ("sample", "cell", "cell_type"):
                arrays[name][rows] = piece[name]
            arrays["xy"][rows], arrays["values"][rows] = piece[["x", "y"]], piece.iloc[:, 5:]
        owner = arrays.pop("sample")
        if len(samples) == 1:
            return {samples[0]: arrays}
        parts = np.split(np.argsort(samples.get_indexer(owner), kind="stable"), counts.cumsum().to_numpy()[:-1])
        return {
            sample: {name: arrays[name][own] for name in arrays} for sample, own in zip(samples, parts, strict=True)
        }

    def extent(self, sample: int) -> tuple[float, ...]:
        """Left, top, right and bottom."""
        sql = "SELECT min(x), min(y), max(x), max(y) FROM cells WHERE sample = ?"
        return tuple(self.query(sql, [int(sample)]).iloc[0])

    def sample_means(self, samples: pd.Index, marker: str) -> pd.Series:
        sql = (
            f"SELECT sample, avg(m{self.markers.index(marker)}) AS mean FROM cells WHERE {among(samples)} GROUP BY ALL"
        )
        return self.query(sql).set_index("sample")["mean"]

    def types_of(self, cells: pd.Index) -> pd.Series:
        """The codes of these cells' types in use."""
        source, table = (self.labels, "labels") if self.labels else (self, "cells")
        sql = f"SELECT cell, cell_type FROM {table} WHERE cell IN (SELECT unnest(?::INTEGER[]))"
        return source.query(sql, [cells.tolist()]).set_index("cell")["cell_type"]

    def marker_sample(self, marker: str, cell_type: str | None) -> pd.Series:
        """One marker in an even sample of the cells, or of those of one type."""
        column, step = f"m{self.markers.index(marker)}", self.samples["cells"].sum() // _CELLS_FOR_HISTOGRAMS + 1
        values = (
            self.query(f"SELECT cell, {column} FROM cells WHERE cell % {step} = 0").set_index("cell")[column].dropna()
        )
        if cell_type is None:
            return values
        return values[self.types_of(values.index)[values.index] == self.cell_types.index(cell_type)]

    def ids_of_cells(self, sample: int, cells: pd.Index) -> pd.Series:
        sql = f"SELECT cell, cell_id FROM cells WHERE sample = ? AND {among(cells, 'cell')}"
        return self.query(sql, [int(sample)]).set_index("cell")["cell_id"]

    def cell_ids(self, samples: pd.Index) -> pd.DataFrame:
        return self.query(f"SELECT sample, cell, cell_id FROM cells WHERE {among(samples)}")

    def cell_rows(self) -> Iterator[pd.DataFrame]:
        """Every cell with its ids, position, type and markers, in pieces."""
        samples, types = self.samples, np.array([*self.cell_types, None])
        columns = marker_columns(range(len(self.markers)))
        for piece in map(
            self._with_labels, self.stream(f"SELECT sample, cell, cell_id, x, y, cell_type {columns} FROM cells")
        ):
            ids = samples.loc[piece["sample"], ["sample_id", "patient_id"]].reset_index(drop=True)
            named = piece[["cell_id", "x", "y"]].assign(cell_type=types[piece["cell_type"]])
            markers = piece.iloc[:, 6:].set_axis(self.markers, axis=1)
            yield pd.concat([ids, named if self.cell_types else named.iloc[:, :-1], markers], axis=1)

    def marker_quantiles(self, marker: str, samples: pd.Index) -> pd.DataFrame:
        """For each batch, one marker's mean and its 5th, 25th, 50th, 75th and 95th percentiles.

        Of very many cells it takes an even sample.
        """
        column, step = (
            f"m{self.markers.index(marker)}",
            self.samples.loc[samples, "cells"].sum() // _CELLS_FOR_QUANTILES + 1,
        )
        boxes = self.query(
            f"SELECT coalesce(batch, 'All cells') AS batch, avg({column}) AS mean, "
            f"quantile_cont({column}, [.05, .25, .5, .75, .95]) AS box "
            f"FROM cells JOIN samples USING (sample) WHERE {column} IS NOT NULL AND {among(samples)} AND cell % "
            f"{step} = 0 "
            "GROUP BY ALL ORDER BY batch"
        )
        return boxes[["batch", "mean"]].join(
            pd.DataFrame(boxes["box"].tolist(), columns=["p5", "p25", "p50", "p75", "p95"])
        )


@dataclass(frozen=True)
class DraftCohort(Cohort):
    """A cohort that is still being written, read through its writer."""

    writer: Writer

    @property
    def own_meta(self) -> dict[str, Any]:
        return self.writer.meta

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> pd.DataFrame:
        return self.writer.connection.execute(sql, parameters).df()

    def stream(self, sql: str, **others: Path) -> Iterator[pd.DataFrame]:
        yield self.query(sql)
