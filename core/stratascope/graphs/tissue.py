"""A cohort's cells and their graph, as flat arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from stratascope.graphs.graph import Graph

BAND_HEIGHT_IN_CELLS = 24


@dataclass(frozen=True)
class Tissue:
    """Cells in order of patient, then sample, then position, so that any range of cells is a patch of tissue.

    A patient is one graph with a component for each sample. Patients are numbered from 0, and none is empty.
    """

    values: np.ndarray  # [cells, features], as imported; NaN where missing
    xy: np.ndarray
    graph: Graph
    patient: np.ndarray
    sample: np.ndarray  # the store's number of each cell's sample
    cell: np.ndarray  # the store's number of each cell
    cell_type: np.ndarray  # codes; -1 where unknown

    @cached_property
    def bounds(self) -> np.ndarray:
        """Patient p's cells are `bounds[p]:bounds[p + 1]`."""
        return np.r_[0, np.cumsum(np.bincount(self.patient))]

    @property
    def patients(self) -> int:
        return len(self.bounds) - 1

    def cells_of(self, patient: int) -> slice:
        return slice(self.bounds[patient], self.bounds[patient + 1])

    def samples(self) -> Iterator[slice]:
        return runs_of(self.sample)

    def graph_of(self, cells: slice) -> Graph:
        """The graph of whole samples, with their cells numbered from 0."""
        indptr = self.graph.indptr[cells.start : cells.stop + 1]
        return Graph(indptr - indptr[0], self.graph.indices[indptr[0] : indptr[-1]] - np.int32(cells.start))

    def among(self, keep: np.ndarray) -> tuple[Self, np.ndarray]:
        """The cells where `keep` is true, and the old numbers of the patients that are left."""
        left, patient = np.unique(self.patient[keep], return_inverse=True)
        kept = {name: getattr(self, name)[keep] for name in ("values", "xy", "sample", "cell", "cell_type")}
        return replace(self, graph=self.graph.among(keep), patient=patient, **kept), left


def runs_of(labels: np.ndarray) -> Iterator[slice]:
    """The stretches over which a label stays the same."""
    edges = np.r_[0, np.flatnonzero(labels[1:] != labels[:-1]) + 1, len(labels)].tolist()
    return map(slice, edges[:-1], edges[1:]) if len(labels) else iter(())


def patch_order(xy: np.ndarray, values: np.ndarray) -> np.ndarray:
    """One sample's cells along a path that snakes through it in bands, whatever order they came in."""
    x, y = xy.T
    bands = max(1, round(np.sqrt(len(xy)) / BAND_HEIGHT_IN_CELLS))
    band = np.minimum(((y - y.min()) / (np.ptp(y) or 1) * bands).astype(int), bands - 1)
    among_twins = np.nan_to_num(values) @ np.sqrt(np.arange(2, values.shape[1] + 2))
    return np.lexsort((among_twins, y, np.where(band % 2, -x, x), band))
