"""A wide panel in the store: each cell lists the markers that are not 0 in it, and their values."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

LISTS = {"marker_numbers": "USMALLINT[]", "marker_values": "FLOAT[]"}
CELLS_AT_ONCE = 10_000


def as_lists(values: sparse.csr_array) -> list[pa.Array]:
    """The columns `LISTS` for [cells, markers]."""
    offsets = pa.array(values.indptr, pa.int32())
    parts = values.indices.astype(np.uint16), values.data.astype(np.float32, copy=False)
    return [pa.ListArray.from_arrays(offsets, part) for part in parts]


def from_lists(batch: pa.RecordBatch, markers: int) -> tuple[pd.DataFrame, sparse.csr_array]:
    """The other columns, and [cells, markers] with NaN where a value is missing."""
    numbers, values = (batch[name] for name in LISTS)
    starts = np.r_[0, np.cumsum(numbers.value_lengths().to_numpy())].astype(np.int32)
    parts = values.flatten().to_numpy(), numbers.flatten().to_numpy().astype(np.int32), starts
    matrix = sparse.csr_array(parts, (len(batch), markers))
    if len(matrix.data) and matrix.indices.max() >= markers:  # scipy would write out of bounds
        raise ValueError("a cell has a marker that the cohort lacks")
    return batch.drop_columns(list(LISTS)).to_pandas(), matrix


def value_sql(number: int) -> str:
    place = f"list_position(marker_numbers, {number}::USMALLINT)"
    return f"nullif(coalesce(marker_values[{place}], 0), 'NaN'::FLOAT)"


@dataclass(frozen=True)
class MarkerSums:
    """Every marker's sum within groups of cells."""

    groups: pd.DataFrame  # the keys, and the number of `cells`
    sums: np.ndarray  # [groups, markers]
    counts: np.ndarray  # of the values that are not missing
    squares: np.ndarray  # [markers], over all groups

    @classmethod
    def of(cls, batches: Iterable[pa.RecordBatch], keys: Sequence[str], markers: int) -> Self:
        """The batches have the keys and `LISTS`."""
        totals = defaultdict[tuple[object, ...], np.ndarray](lambda: np.zeros((2, markers), np.float32))
        cells, squares = defaultdict[tuple[object, ...], int](int), np.zeros(markers)
        for batch in filter(len, batches):
            rows, values = from_lists(batch, markers)
            is_missing = np.isnan(values.data)
            known = np.where(is_missing, 0, values.data).astype(float)
            squares += np.bincount(values.indices, known**2, markers)
            group, names = pd.MultiIndex.from_frame(rows[list(keys)]).factorize()
            slot, shape = group.repeat(np.diff(values.indptr)) * markers + values.indices, (len(names), markers)
            sums = np.bincount(slot, known, len(names) * markers).reshape(shape)
            missing = np.bincount(slot[is_missing], minlength=sums.size).reshape(shape)
            for name, size, *own in zip(names, np.bincount(group), sums, missing, strict=True):
                cells[name] += int(size)
                totals[name] += own
        order = sorted(totals)
        groups = pd.DataFrame(order, columns=keys).assign(cells=np.array([cells[name] for name in order], int))
        sums, missing = np.reshape([totals.pop(name) for name in order], (-1, 2, markers)).swapaxes(0, 1)
        return cls(groups, sums, np.subtract(groups[["cells"]].to_numpy(), missing, out=missing), squares)

    def as_profiles(self) -> pd.DataFrame:
        return self.groups.assign(sums=list(self.sums), counts=list(self.counts))
