"""A stored cohort: patients, outcomes, samples and cells.

The imported file never changes. What is added later lies beside it in numbered files, and version n of the cohort is
the import with its first n additions.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from stratascope.data.outcomes import Classes, Outcome, Survival
from stratascope.data.tissue import Features
from stratascope.errors import InputError, some
from stratascope.store import tables
from stratascope.store.database import Database, Writer, batches_of
from stratascope.store.sparse import CELLS_AT_ONCE, LISTS, MarkerSums, from_lists, value_sql

_CELLS_FOR_QUANTILES = 500_000
_CELLS_FOR_HISTOGRAMS = 30_000
_DENSE_VALUES_AT_ONCE = 5_000_000


@dataclass(frozen=True)
class OutcomeInfo:
    name: str
    columns: list[str]  # the clinical columns it was made from
    unit: str | None = None
    classes: list[str] | None = None  # None for survival; of two, the second is the positive one


def among(samples: Sequence[int] | pd.Index, column: str = "sample") -> str:
    """A condition. The range lets DuckDB skip the rest of the file."""
    numbers = [int(sample) for sample in samples] or [-1]
    return f"{column} BETWEEN {min(numbers)} AND {max(numbers)} AND {column} IN ({', '.join(map(str, numbers))})"


def profiles_sql(cohort: Cohort, source: str, important: str = "false", cell_type: str = "cell_type") -> str:
    """The table `profiles`, from a join that has the cells' columns and their patient_id.

    Of a wide panel it gives the rows that `wide_profiles` sums.
    """
    keys = f"patient_id, {cell_type} AS cell_type, {important} AS important"
    if cohort.is_wide:
        return f"SELECT {keys}, {', '.join(LISTS)} FROM {source}"
    sums = "".join(f", fsum(m{n}) AS m{n}, count(m{n}) AS n{n}" for n in range(len(cohort.markers)))
    return f"SELECT {keys}, count(*) AS cells {sums} FROM {source} GROUP BY ALL ORDER BY ALL"


def wide_profiles(cohort: Cohort, batches: Iterable[pa.RecordBatch]) -> pd.DataFrame:
    return MarkerSums.of(batches, ["patient_id", "cell_type", "important"], len(cohort.markers)).as_profiles()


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
    def is_wide(self) -> bool:
        """Whether it has so many markers that they are stored sparse."""
        return "panel" in self.own_meta

    @property
    def panel(self) -> list[str]:
        """The markers that models take: all, or of a wide panel those that the import chose."""
        return self.own_meta.get("panel", self.markers)

    @cached_property
    def marker_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.markers)}

    def marker_column(self, marker: str) -> str:
        """Its name in `sample_cells`."""
        return f"m{self.marker_numbers[marker]}"

    def marker_sql(self, marker: str) -> str:
        """Its value in a row of `cells`."""
        return value_sql(self.marker_numbers[marker]) if self.is_wide else self.marker_column(marker)

    @property
    def cell_types(self) -> list[str]:
        return self.meta["cell_types"]

    @property
    def features(self) -> Features:
        return Features(self.panel, self.cell_types)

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

    def marker_pieces(
        self, columns: str, markers: Sequence[str], samples: Sequence[int] | pd.Index | None = None
    ) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
        """These columns of the cells, with their values [cells, markers], in pieces. The first is empty."""
        where = "true" if samples is None else among(samples)
        if self.is_wide and markers:
            numbers, step = [self.marker_numbers[name] for name in markers], _DENSE_VALUES_AT_ONCE // len(markers)
            for rows, values in self._sparse_pieces(columns, where, min(step, CELLS_AT_ONCE)):
                yield self._with_labels(rows), values[:, numbers].toarray()
            return
        listed = [self.marker_column(name) for name in markers]
        for piece in self.stream(f"SELECT {', '.join([columns, *listed])} FROM cells WHERE {where}"):
            yield self._with_labels(piece.drop(columns=listed)), piece[listed].to_numpy(np.float32)

    def _sparse_pieces(self, columns: str, where: str, cells: int) -> Iterator[tuple[pd.DataFrame, sparse.csr_array]]:
        sql = f"SELECT {columns}, {', '.join(LISTS)} FROM cells WHERE {where}"
        return (from_lists(batch, len(self.markers)) for batch in self.scan(sql, cells))

    def marker_matrix(self) -> np.ndarray | sparse.csr_array:
        """[cells, markers], in the order of `cell_rows`. A wide panel stays sparse."""
        if self.is_wide:
            return sparse.vstack([values for _, values in self._sparse_pieces("cell", "true", CELLS_AT_ONCE)], "csr")
        return np.concatenate([values for _, values in self.marker_pieces("cell", self.markers)])

    def sample_sums(self) -> MarkerSums:
        """Of a wide panel, for each sample."""
        batches = self.scan(f"SELECT sample, {', '.join(LISTS)} FROM cells", CELLS_AT_ONCE)
        return MarkerSums.of(batches, ["sample"], len(self.markers))

    def sample_cells(self, samples: Sequence[int] | pd.Index, wanted: Collection[str]) -> pd.DataFrame:
        """These samples' cells by number: sample, x, y, and those of the wanted columns that the cohort has."""
        wanted = set(wanted)
        columns = ["cell", "sample", "x", "y", *(name for name in ("cell_id", "cell_type") if name in wanted)]
        markers = {column: name for name in self.markers if (column := self.marker_column(name)) in wanted}
        if self.is_wide and markers:
            pieces = self.marker_pieces(", ".join(columns), list(markers.values()), samples)
            cells = pd.concat([rows.join(pd.DataFrame(values, columns=list(markers))) for rows, values in pieces])
        else:
            sql = f"SELECT {', '.join([*columns, *markers])} FROM cells WHERE {among(samples)}"
            cells = self._with_labels(self.query(sql))
        return cells.set_index("cell")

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
        sql = profiles_sql(self, source, cell_type=cell_type)
        if self.is_wide:
            return wide_profiles(self, self.scan(sql, CELLS_AT_ONCE, **others))
        _, *pieces = self.stream(sql, **others)
        return pd.concat(pieces, ignore_index=True)

    def cell_arrays(self, samples: pd.Index, markers: Sequence[str] = ()) -> dict[int, dict[str, np.ndarray]]:
        """For each of these samples: cell, cell_type, xy, and the markers as `values`."""
        counts = self.samples.loc[samples, "cells"]
        arrays = {name: np.empty(counts.sum(), np.int32) for name in ("sample", "cell", "cell_type")}
        arrays |= {"xy": np.empty((counts.sum(), 2)), "values": np.empty((counts.sum(), len(markers)), np.float32)}
        done = 0
        for piece, values in self.marker_pieces("sample, cell, cell_type, x, y", markers, samples):
            rows = slice(done, done := done + len(piece))
            for name in ("sample", "cell", "cell_type"):
                arrays[name][rows] = piece[name]
            arrays["xy"][rows], arrays["values"][rows] = piece[["x", "y"]], values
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
        sql = f"SELECT sample, avg({self.marker_sql(marker)}) AS mean FROM cells WHERE {among(samples)} GROUP BY ALL"
        return self.query(sql).set_index("sample")["mean"]

    def sample_shares(self, samples: pd.Index, cell_type: str) -> pd.Series:
        """Of each sample's cells that have a type."""
        source, table = (self.labels, "labels") if self.labels else (self, "cells")
        share = f"avg((cell_type = {self.cell_types.index(cell_type)})::INTEGER) AS share"
        sql = f"SELECT sample, {share} FROM {table} WHERE {among(samples)} AND cell_type >= 0 GROUP BY ALL"
        return source.query(sql).set_index("sample")["share"]

    def types_of(self, cells: pd.Index) -> pd.Series:
        """The codes of these cells' types in use."""
        source, table = (self.labels, "labels") if self.labels else (self, "cells")
        sql = f"SELECT cell, cell_type FROM {table} WHERE cell IN (SELECT unnest(?::INTEGER[]))"
        return source.query(sql, [cells.tolist()]).set_index("cell")["cell_type"]

    def marker_sample(self, marker: str, cell_type: str | None) -> pd.Series:
        """One marker in an even sample of the cells, or of those of one type."""
        step = self.samples["cells"].sum() // _CELLS_FOR_HISTOGRAMS + 1
        sql = f"SELECT cell, {self.marker_sql(marker)} AS value FROM cells WHERE cell % {step} = 0"
        values = self.query(sql).set_index("cell")["value"].dropna()
        if cell_type is None:
            return values
        return values[self.types_of(values.index)[values.index] == self.cell_types.index(cell_type)]

    def ids_of_cells(self, sample: int, cells: pd.Index) -> pd.Series:
        sql = f"SELECT cell, cell_id FROM cells WHERE sample = ? AND {among(cells, 'cell')}"
        return self.query(sql, [int(sample)]).set_index("cell")["cell_id"]

    def cell_ids(self, samples: pd.Index) -> pd.DataFrame:
        return self.query(f"SELECT sample, cell, cell_id FROM cells WHERE {among(samples)}")

    def cell_rows(self, markers: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Every cell with its ids, position, type and these markers, in pieces."""
        samples, types = self.samples, np.array([*self.cell_types, None])
        for piece, values in self.marker_pieces("sample, cell, cell_id, x, y, cell_type", markers):
            ids = samples.loc[piece["sample"], ["sample_id", "patient_id"]].reset_index(drop=True)
            named = piece[["cell_id", "x", "y"]].assign(cell_type=types[piece["cell_type"]])
            own = pd.DataFrame(values, columns=markers)
            yield pd.concat([ids, named if self.cell_types else named.iloc[:, :-1], own], axis=1)

    def marker_quantiles(self, marker: str, samples: pd.Index) -> pd.DataFrame:
        """For each batch, one marker's mean and its 5th, 25th, 50th, 75th and 95th percentiles.

        Of very many cells it takes an even sample.
        """
        step = self.samples.loc[samples, "cells"].sum() // _CELLS_FOR_QUANTILES + 1
        values = f"SELECT sample, {self.marker_sql(marker)} AS value FROM cells WHERE cell % {step} = 0"
        boxes = self.query(
            "SELECT coalesce(batch, 'All cells') AS batch, avg(value) AS mean, "
            f"quantile_cont(value, [.05, .25, .5, .75, .95]) AS box FROM ({values} AND {among(samples)}) "
            "JOIN samples USING (sample) WHERE value IS NOT NULL GROUP BY ALL ORDER BY batch"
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

    def scan(self, sql: str, rows: int, **others: Path) -> Iterator[pa.RecordBatch]:
        with self.writer.connection.cursor() as cursor:
            yield from batches_of(cursor, sql, rows)
