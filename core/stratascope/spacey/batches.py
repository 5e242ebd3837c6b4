"""Patients' cells, whole or as sampled patches, packed for the network."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from stratascope.graphs.graph import Graph
from stratascope.graphs.kernels import join_ranges
from stratascope.graphs.tissue import Tissue

PATCHES = 4
CELLS_AT_ONCE = 16_000  # activations this small stay in the processor's cache


@dataclass(frozen=True)
class Batch:
    x: torch.Tensor
    graph: Graph
    sizes: list[int]  # cells a patient


def make_batch(
    x: np.ndarray, tissue: Tissue, patients: np.ndarray, most_cells: int, rng: np.random.Generator | None
) -> Batch:
    """Patients with more than `most_cells` cells give a random patch from each quarter of their tissue."""
    starts, stops, sizes = [], [], []
    for cells in map(tissue.cells_of, patients):
        count = cells.stop - cells.start
        if rng is None or count <= most_cells:
            first, length = np.array([cells.start]), count
        else:
            stride, length = count // PATCHES, most_cells // PATCHES
            first = cells.start + stride * np.arange(PATCHES) + rng.integers(stride - length + 1, size=PATCHES)
        starts.append(first)
        stops.append(first + length)
        sizes.append(int(length * len(first)))
    rows, indptr, indices = join_ranges(
        tissue.graph.indptr, tissue.graph.indices, np.concatenate(starts), np.concatenate(stops)
    )
    return Batch(torch.from_numpy(x.take(rows, axis=0)), Graph(indptr, indices), sizes)


def in_batches(
    x: np.ndarray, tissue: Tissue, patients: np.ndarray, most_cells: int = 0, rng: np.random.Generator | None = None
) -> Iterator[Batch]:
    """These patients in order, a few at a time: whole, unless a generator is given to sample patches."""
    sizes = np.diff(tissue.bounds)[patients]
    group = np.cumsum(np.minimum(sizes, most_cells) if rng else sizes) // CELLS_AT_ONCE
    for some in np.split(patients, np.flatnonzero(np.diff(group)) + 1):
        yield make_batch(x, tissue, some, most_cells, rng)
