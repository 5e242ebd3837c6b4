"""From a vector for each cell to a patient's score."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from stratascope.models.graphs.batches import Batch, Portion


class PooledNetwork(nn.Module, ABC):
    """Means over many cells differ little between patients, so the head sees them standardised over patients."""

    def add_head(self, width: int, dense: int, outputs: int) -> None:
        self.dense = nn.Linear(width, dense)
        self.output = nn.Linear(dense, outputs)
        self.reference = nn.Buffer(torch.zeros(width))
        self.spread = nn.Buffer(torch.ones(width))

    @abstractmethod
    def embed_cells(self, batch: Batch) -> Tensor:
        """[cells, width]."""

    def sums(self, batch: Batch) -> Tensor:
        """[patients, width]."""
        return batch.sums(self.embed_cells(batch))

    def means(self, sums: Tensor, sizes: Tensor) -> Tensor:
        return sums / sizes[:, None]

    def pool(self, batch: Batch) -> Tensor:
        return self.means(self.sums(batch), torch.tensor(batch.sizes))

    def pool_in_training(self, batch: Batch, rng: np.random.Generator) -> tuple[Tensor, Tensor | float]:
        """Also gives any loss that needs no outcome."""
        return self.pool(batch), 0

    def training_scores(self, pooled: Tensor, keep: Tensor) -> Tensor:
        """Scores standardised within the batch; `keep` is the scaled dropout mask of the dense layer."""
        return self.output(self.dense((pooled - pooled.mean(dim=0)) / _spread(pooled)).relu() * keep)

    @torch.no_grad()
    def centre_on(self, pooled: Tensor) -> None:
        """Make these training patients the reference, with a mean score of 0."""
        self.reference.copy_(pooled.mean(dim=0))
        self.spread.copy_(_spread(pooled))
        self.output.bias.sub_(self.score(pooled).mean(dim=0))

    def _before_relu(self, pooled: Tensor) -> Tensor:
        return self.dense((pooled - self.reference) / self.spread)

    @torch.no_grad()
    def embed(self, pooled: Tensor) -> Tensor:
        return self._before_relu(pooled).relu()

    @torch.no_grad()
    def score(self, pooled: Tensor) -> Tensor:
        return self.output(self.embed(pooled))

    @torch.no_grad()
    def slopes(self, pooled: Tensor) -> Tensor:
        """[width, outputs]: the head's gradient, integrated exactly from the reference to one patient's mean.

        Along that line each dense unit is active for a share of the way, and linear while it is.
        """
        start, end = self._before_relu(self.reference), self._before_relu(pooled)
        crossing = (end.relu() - start.relu()) / (end - start)
        active = torch.where((start > 0) == (end > 0), (start > 0).float(), crossing)
        return (self.dense.weight / self.spread).T @ (self.output.weight * active).T


@torch.no_grad()
def pool_whole(networks: Sequence[PooledNetwork], portions: Iterable[Portion]) -> Tensor:
    """[networks, patients, width]."""
    means = []
    for portion in portions:
        sums = torch.stack([torch.stack([network.sums(batch) for network in networks]) for batch in portion])
        sizes = torch.from_numpy(portion.sizes)
        means.append(torch.stack([net.means(own, sizes) for net, own in zip(networks, sums.sum(dim=0), strict=True)]))
    return torch.cat(means, dim=1)


def score_and_embed(networks: Sequence[PooledNetwork], pooled: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The networks' mean score, and their dense layers side by side."""
    pairs = list(zip(networks, pooled, strict=True))
    score = np.mean([network.score(means).numpy() for network, means in pairs], axis=0)
    return score, np.hstack([network.embed(means).numpy() for network, means in pairs])


def _spread(pooled: Tensor) -> Tensor:
    variance = pooled.var(dim=0, correction=0)
    return (variance + 0.05 * variance.mean() + 1e-12).sqrt()  # the floor keeps nearly dead channels quiet
