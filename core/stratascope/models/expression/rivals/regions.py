"""What a rival reads in one step: a section, or a part of a large one."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor

from stratascope.data.spots import Spots, neighbour_matrix

MAX_SPOTS = 1000  # attention grows with the square
GRID_MICRONS = 200
GRID_SIDE = 64


@dataclass(frozen=True)
class Region:
    rows: np.ndarray  # among all spots
    section: int
    features: Tensor  # [spots, crops, components]
    xy: np.ndarray
    _graphs: dict[Hashable, Tensor] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.rows)

    def graph(self, build: Callable[..., Tensor], *arguments: int) -> Tensor:
        """`build(self, *arguments)`, which is kept for the later steps."""
        if (key := (build, *arguments)) not in self._graphs:
            self._graphs[key] = build(self, *arguments)
        return self._graphs[key]

    def edges(self, neighbours: int) -> Tensor:
        """[2, edges] as PyTorch Geometric has them: to each spot from its nearest."""
        return self.graph(_from_nearest, neighbours)

    @property
    def grid(self) -> Tensor:
        """[spots, 2]: each one's column and row, from the region's corner."""
        return torch.from_numpy((self.xy - self.xy.min(axis=0)) // GRID_MICRONS % GRID_SIDE).long()


def _from_nearest(region: Region, count: int) -> Tensor:
    own, other = neighbour_matrix(region.xy, np.zeros(len(region), int), count).nonzero()
    return torch.from_numpy(np.stack([other, own])).long()


def _halved(rows: np.ndarray, xy: np.ndarray) -> Iterator[np.ndarray]:
    if len(rows) <= MAX_SPOTS:
        yield rows
        return
    along = xy[rows, np.ptp(xy[rows], axis=0).argmax()]
    for half in np.array_split(rows[np.argsort(along, kind="stable")], 2):
        yield from _halved(half, xy)


def regions_of(spots: Spots, features: np.ndarray) -> list[Region]:
    return [
        Region(rows, section, torch.from_numpy(features[rows]), spots.xy[rows])
        for section in np.unique(spots.section)
        for rows in _halved(np.flatnonzero(spots.section == section), spots.xy)
    ]


@dataclass(frozen=True)
class Reference:
    """Training spots that a rival may look up."""

    features: Tensor  # [spots, components], of the first crop
    expression: Tensor  # [spots, genes], standardised

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.features[rows], self.expression[rows])
