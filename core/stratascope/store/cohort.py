"""A stored cohort: patients, outcomes, samples and cells.

In `cells`, marker number n is the column `m<n>`, `cell_type` indexes the cohort's types, and `cell` numbers the rows
of the imported files.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stratascope.errors import InputError, some
from stratascope.outcomes import Classes, Outcome, Survival
from stratascope.store.database import Database, Writer

_CELLS_FOR_QUANTILES = 500_000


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


class Cohort(Database):
    FOLDER = "cohorts"

    @property
    def name(self) -> str:
        return self.path.stem

    def beside(self, kind: str) -> Path:
        """The folder of this cohort's saved groups or underlays."""
        return self.path.parents[1] / kind / self.name / self.identity

    @property
    def markers(self) -> list[str]:
        return self.meta["markers"]

    @property
    def cell_types(self) -> list[str]:
        return self.meta["cell_types"]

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
            raise InputError(f"The cohort '{self.name}' has no outcome. Import it with --survival or --label.")
        unknown = f"There is no outcome '{name}'. " if name else ""
        raise InputError(f"{unknown}Name one of the outcomes of '{self.name}' with --outcome: {some(self.outcomes)}.")

    def outcome_rows(self, name: str) -> pd.DataFrame:
        """time, event and label for each patient whose outcome is known."""
        rows = self.table("outcomes")
        return rows[rows["outcome"] == name].set_index("patient_id")

    def outcome(self, info: OutcomeInfo, patient_ids: pd.Index) -> tuple[np.ndarray, Outcome]:
        """The positions of those patients whose outcome is known, and that outcome."""
        rows = self.outcome_rows(info.name).reindex(patient_ids)
        if info.classes is None:
            known = np.flatnonzero(rows["time"].notna())
            return known, Survival(rows["time"].iloc[known].to_numpy(float), rows["event"].iloc[known].to_numpy(bool))
        label = pd.Index(info.classes).str.casefold().get_indexer(rows["label"].astype("string").str.casefold())
        return np.flatnonzero(label >= 0), Classes(label[label >= 0], tuple(info.classes))

    def cell_arrays(self, samples: pd.Index, markers: Sequence[str] = ()) -> dict[int, dict[str, np.ndarray]]:
        """For each of these samples: cell, cell_type, xy, and the markers as `values`."""
        numbers, counts = [self.markers.index(marker) for marker in markers], self.samples.loc[samples, "cells"]
        arrays = {name: np.empty(counts.sum(), np.int32) for name in ("sample", "cell", "cell_type")}
        arrays |= {"xy": np.empty((counts.sum(), 2)), "values": np.empty((counts.sum(), len(numbers)), np.float32)}
        done = 0
        for piece in self.stream(
            f"SELECT sample, cell, cell_type, x, y {marker_columns(numbers)} FROM cells WHERE {among(samples)}"
        ):
            rows = slice(done, done := done + len(piece))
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

    def ids_of_cells(self, sample: int, cells: pd.Index) -> pd.Series:
        sql = f"SELECT cell, cell_id FROM cells WHERE sample = ? AND {among(cells, 'cell')}"
        return self.query(sql, [int(sample)]).set_index("cell")["cell_id"]

    def cell_ids(self, samples: pd.Index) -> pd.DataFrame:
        return self.query(f"SELECT sample, cell, cell_id FROM cells WHERE {among(samples)}")

    def cell_rows(self) -> Iterator[pd.DataFrame]:
        """Every cell with its ids, position, type and markers, in pieces."""
        samples, types = self.samples, np.array([*self.cell_types, None])
        columns = marker_columns(range(len(self.markers)))
        for piece in self.stream(f"SELECT sample, cell_id, x, y, cell_type {columns} FROM cells"):
            ids = samples.loc[piece["sample"], ["sample_id", "patient_id"]].reset_index(drop=True)
            named = piece[["cell_id", "x", "y"]].assign(cell_type=types[piece["cell_type"]])
            markers = piece.iloc[:, 5:].set_axis(self.markers, axis=1)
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
    def meta(self) -> dict[str, Any]:
        return self.writer.meta

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> pd.DataFrame:
        return self.writer.connection.execute(sql, parameters).df()

    def stream(self, sql: str, **others: Path) -> Iterator[pd.DataFrame]:
        yield self.query(sql)
