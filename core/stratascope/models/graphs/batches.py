"""Patients' cells packed for the network: whole, as sampled patches, or a large patient tile by tile."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import torch

from stratascope.data.graph import Graph
from stratascope.data.tissue import Image, Tissue, in_chunks
from stratascope.models.layers.aggregate import neighbours_on
from stratascope.models.layers.kernels import cut_out
from stratascope.models.layers.neighbours import Neighbours
from stratascope.models.layers.tensors import DEVICE
from stratascope.models.scaling import Scaling

PATCHES = 4
CELLS_AT_ONCE = 16_000  # activations this small stay in the processor's cache
TILE_CELLS = 32_000
_NO_CELLS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Batch:
    x: torch.Tensor
    graph: Graph
    sizes: list[int]  # the cells that count, for each patient
    core: slice  # their rows. The rest are a tile's margin, which only sends messages
    entries: tuple[int, np.ndarray] | None = None  # of a tile: its image, and each entry's place in that image's graph

    @cached_property
    def near(self) -> Neighbours:
        return neighbours_on(self.graph, DEVICE)

    def by_patient(self, rows: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return (rows if self.entries is None else rows[self.core]).split(self.sizes)

    def sums(self, rows: torch.Tensor) -> torch.Tensor:
        """[patients, width], on the processor."""
        return torch.stack([part.sum(dim=0) for part in self.by_patient(rows)]).cpu()


@dataclass(frozen=True)
class Inputs:
    """A tissue as one model sees it. `reach` is how many edges away a cell can still affect another."""

    tissue: Tissue
    scaling: Scaling
    reach: int
    _scaled: dict[int, np.ndarray] = field(default_factory=dict)

    def _x(self, number: int, image: Image, rows: slice | np.ndarray) -> np.ndarray:
        if self.tissue.folder:
            return self.scaling.inputs(image, rows)
        if number not in self._scaled:
            self._scaled[number] = self.scaling.inputs(image)
        return self._scaled[number][rows]

    def joined(self, patients: Iterable[int], max_cells: int = 0, rng: np.random.Generator | None = None) -> Batch:
        """With a generator, a patient of more than `max_cells` cells gives a random patch from each quarter."""
        xs, degrees, indices, sizes, done = [], [np.zeros(1, np.int64)], [], [], 0
        for patient in patients:
            starts, length, first = [0], int(self.tissue.sizes[patient]), 0
            if rng and length > max_cells:
                stride, length = length // PATCHES, max_cells // PATCHES
                starts = (stride * np.arange(PATCHES) + rng.integers(stride - length + 1, size=PATCHES)).tolist()
            for number in self.tissue.numbers_of(patient):
                count = len(held := self.tissue.held[number])
                ranges = [(max(start - first, 0), min(start + length - first, count)) for start in starts]
                ranges, first = [(start, stop) for start, stop in ranges if start < stop], first + count
                for image in [held.load()] if ranges else ():
                    for start, stop in ranges:
                        own = cut_out(image.graph.indptr, image.graph.indices, _NO_CELLS, start, stop, _NO_CELLS, done)
                        xs.append(self._x(number, image, slice(start, stop)))
                        degrees.append(own[0])
                        indices.append(own[1])
                        done += stop - start
            sizes.append(length * len(starts))
        graph = Graph(np.cumsum(np.concatenate(degrees)), np.concatenate(indices))
        return Batch(torch.from_numpy(np.concatenate(xs)), graph, sizes, slice(0, done))

    def tile(self, number: int, start: int, stop: int) -> Batch:
        """A range of an image's cells with every cell within reach of it, so that results equal the whole image's."""
        image = self.tissue.held[number].load()
        margin = image.graph.margin(start, stop, self.reach)
        before, after = margin[margin < start], margin[margin >= stop]
        degree, indices, entries = cut_out(image.graph.indptr, image.graph.indices, before, start, stop, after, 0)
        x = torch.from_numpy(self._x(number, image, np.r_[before, start:stop, after]))
        core = slice(len(before), len(before) + stop - start)
        return Batch(x, Graph(np.r_[0, np.cumsum(degree)], indices), [stop - start], core, (number, entries))

    def portions(self, patients: np.ndarray) -> Iterator[Portion]:
        return (Portion(self, patients[rows]) for rows in in_chunks(self.tissue.sizes[patients], CELLS_AT_ONCE))

    def patches(self, patients: np.ndarray, max_cells: int, rng: np.random.Generator) -> Iterator[Batch]:
        sizes = np.minimum(self.tissue.sizes[patients], max_cells)
        return (self.joined(patients[rows], max_cells, rng) for rows in in_chunks(sizes, CELLS_AT_ONCE))


@dataclass(frozen=True)
class Portion:
    """A few whole patients as one batch, or one large patient as tiles. It can be gone through again and again."""

    inputs: Inputs
    patients: np.ndarray

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.inputs.tissue.sizes[self.patients]

    @cached_property
    def ends(self) -> np.ndarray:
        """Each patient's number of entries, which is twice their edges."""
        images = self.inputs.tissue.images
        return np.array([sum(len(image.graph.indices) for image in images([patient])) for patient in self.patients])

    @cached_property
    def _whole(self) -> Batch | None:
        return self.inputs.joined(self.patients) if len(self.patients) > 1 or self.sizes[0] <= TILE_CELLS else None

    def __iter__(self) -> Iterator[Batch]:
        if self._whole:
            yield self._whole
            return
        for number in self.inputs.tissue.numbers_of(self.patients[0]):
            count = len(self.inputs.tissue.held[number])
            edges = np.linspace(0, count, -(-count // TILE_CELLS) + 1).astype(int).tolist()
            yield from (self.inputs.tile(number, start, end) for start, end in pairwise(edges))

    @cached_property
    def _pairs_by_image(self) -> dict[int, np.ndarray]:
        graphs = [image.graph for image in self.inputs.tissue.images(self.patients)]
        firsts = accumulate((len(graph.indices) // 2 for graph in graphs), initial=0)
        numbers = self.inputs.tissue.numbers_of(self.patients[0])
        return {n: graph.pair_of_entry + first for n, graph, first in zip(numbers, graphs, firsts, strict=False)}

    def pair_of_entry(self, batch: Batch) -> np.ndarray:
        """For each of a batch's entries, its edge's position among all these patients' `pairs`."""
        if batch.entries is None:
            return batch.graph.pair_of_entry
        return self._pairs_by_image[batch.entries[0]][batch.entries[1]]
