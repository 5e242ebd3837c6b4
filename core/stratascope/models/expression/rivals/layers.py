"""The rivals' common base, and the layers that several of them use."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from stratascope.models.expression.rivals import HEADS, SpotRivalSettings
from stratascope.models.expression.rivals.regions import GRID_SIDE, Reference, Region
from stratascope.models.layers.tensors import dropped


class RivalNetwork(nn.Module):
    """`forward(region, reference)` gives the standardised expression [spots, genes] of a region's spots."""

    LOOKS_UP: ClassVar[bool] = False  # whether it needs a reference

    def __init__(self, components: int, genes: int, settings: SpotRivalSettings) -> None:
        super().__init__()
        self.dropout = settings.dropout
        # Folds train in threads, so none may draw from torch's global generator.
        self.rng = np.random.default_rng(int(torch.randint(2**31, ())))

    def dropped(self, values: Tensor) -> Tensor:
        return dropped(values, self.dropout, self.rng) if self.training else values

    def loss(self, region: Region, reference: Reference, rows: np.ndarray, targets: Tensor) -> Tensor:
        """`targets` are of the region's `rows`."""
        return nn.functional.mse_loss(self(region, reference)[rows], targets)


class Positions(nn.Module):
    """A learned vector for each column, plus one for each row."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.columns, self.rows = (nn.Parameter(torch.zeros(GRID_SIDE, width)) for _ in range(2))

    def forward(self, region: Region) -> Tensor:
        column, row = region.grid.T
        return self.columns[column] + self.rows[row]


class Transformer(nn.Sequential):
    """Every spot of [spots, width] attends to every other."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__(
            *(nn.TransformerEncoderLayer(width, HEADS, 2 * width, 0, "gelu", norm_first=True) for _ in range(depth))
        )


def nearest(distances: Tensor, count: int) -> Tensor:
    """For each row, the columns of its least distances."""
    return distances.topk(min(count, distances.shape[1]), largest=False).indices
