"""An undirected cell graph in compressed sparse rows, and the neighbourhood sums on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Graph:
    """Cell i's neighbours are `indices[indptr[i]:indptr[i + 1]]`, ascending. Each edge is listed from both ends."""

    indptr: np.ndarray
    indices: np.ndarray

    @classmethod
    def from_matrix(cls, adjacency: sparse.csr_array) -> Self:
        adjacency.sort_indices()
        return cls(adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int32))

    @classmethod
    def from_pairs(cls, cells: int, source: np.ndarray, target: np.ndarray) -> Self:
        ends = np.r_[source, target], np.r_[target, source]
        return cls.from_matrix(sparse.csr_array((np.ones(len(ends[0]), bool), ends), shape=(cells, cells)))

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def degree(self) -> np.ndarray:
        return np.diff(self.indptr)

    @property
    def rows(self) -> np.ndarray:
        """The cell that each entry of `indices` belongs to."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.degree)

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each edge once, from its lower cell to its higher."""
        rows = self.rows
        upper = rows < self.indices
        return rows[upper], self.indices[upper]

    @cached_property
    def pair_of_entry(self) -> np.ndarray:
        """For each entry of `indices`, its edge's position in `pairs`."""
        upper = self.rows < self.indices
        pair = np.empty(len(upper), np.int32)
        pair[upper] = np.arange(upper.sum())
        pair[~upper] = np.argsort(self.pairs[1], kind="stable")
        return pair

    def matrix(self, values: np.ndarray | None = None) -> sparse.csr_array:
        data = np.ones(len(self.indices), np.float32) if values is None else values
        return sparse.csr_array((data, self.indices, self.indptr.astype(np.int32)), shape=(len(self), len(self)))

    def among(self, keep: np.ndarray) -> Self:
        """The graph on the cells where `keep` is true."""
        return self.from_matrix(self.matrix()[keep][:, keep])

    def margin(self, start: int, stop: int, hops: int) -> np.ndarray:
        """The cells outside a range that are at most `hops` edges from it, ascending."""
        found = self.indices[self.indptr[start] : self.indptr[stop]]
        for hop in range(hops):
            margin = np.unique(found[(found < start) | (found >= stop)])
            if hop + 1 < hops:
                counts = self.indptr[margin + 1] - self.indptr[margin]
                entries = np.repeat(self.indptr[margin] - counts.cumsum() + counts, counts) + np.arange(counts.sum())
                found = np.r_[margin, self.indices[entries]]
        return margin.astype(np.int64)

    def neighbourhood_mean(self, edge_values: np.ndarray, hops: int) -> np.ndarray:
        """For each cell, the mean value of the edges (in `pairs` order) inside its k-hop subgraph."""
        step = self.matrix() + sparse.eye_array(len(self), dtype=np.float32, format="csr")
        # One complex product carries the values' sum and the edges' count.
        both, means = self.matrix(edge_values.astype(np.float32)[self.pair_of_entry] + np.complex64(1j)), []
        for start in range(0, len(self), _ROWS_AT_ONCE):
            reach = step[start : start + _ROWS_AT_ONCE]
            for _ in range(hops - 1):
                reach = reach @ step
                reach.data[:] = 1
            totals = (reach @ both).multiply(reach).sum(axis=1)
            means.append(totals.real / np.maximum(totals.imag, 1))
        return np.concatenate(means, dtype=np.float32)

    def regions(self, chosen: np.ndarray) -> np.ndarray:
        """Connected groups of chosen cells, numbered from 1, largest first; 0 for other cells."""
        region = np.zeros(len(self), np.int32)
        if chosen.any():
            component = connected_components(self.among(chosen).matrix(), directed=False)[1]
            by_size = np.argsort(-np.bincount(component), kind="stable")
            region[chosen] = np.argsort(by_size)[component] + 1
        return region
