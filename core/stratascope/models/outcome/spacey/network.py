"""The graph network: encode cells, pass messages, take each patient's mean, and score it."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from stratascope.models.layers.message_passing import ATTENTION_LAYERS, PNALayer, linear
from stratascope.models.layers.neighbours import Neighbours
from stratascope.models.layers.tensors import DEVICE, seeded
from stratascope.models.outcome.spacey import TrainSettings
from stratascope.models.outcome.spacey.batches import Batch, Portion


class Network(nn.Module):
    """Means over many cells differ little between patients, so the head sees them standardised over patients."""

    def __init__(self, features: int, outputs: int, settings: TrainSettings, degrees: np.ndarray, seed: int) -> None:
        super().__init__()
        width = settings.width
        with seeded(seed):
            self.encoder = nn.Linear(features, width)
            self.layers = nn.ModuleList(
                PNALayer(width, width, settings.aggregators, settings.scalers, degrees)
                if settings.layer == "pna"
                else ATTENTION_LAYERS[settings.layer](width, settings.heads)
                for _ in range(settings.depth)
            )
            self.dense = nn.Linear(width, settings.dense)
            self.output = nn.Linear(settings.dense, outputs)
        self.input_gain = nn.Buffer(torch.ones(features))
        self.reference = nn.Buffer(torch.zeros(width))
        self.spread = nn.Buffer(torch.ones(width))

    def cells(self, x: Tensor, near: Neighbours, edge_mask: Tensor | None = None) -> Tensor:
        """[cells, features] to [cells, width]."""
        hidden = linear(x.to(DEVICE), self.encoder.weight * self.input_gain, self.encoder.bias).relu_()
        for layer in self.layers:
            hidden = layer(hidden, near, edge_mask).relu_()
        return hidden

    def sums(self, batch: Batch) -> Tensor:
        """[patients, width]."""
        return torch.stack([part.sum(dim=0) for part in batch.by_patient(self.cells(batch.x, batch.near))]).cpu()

    def pool(self, batch: Batch) -> Tensor:
        return self.sums(batch) / torch.tensor(batch.sizes)[:, None]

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
def pool_whole(networks: Sequence[Network], portions: Iterable[Portion]) -> Tensor:
    """[networks, patients, width]."""
    means = []
    for portion in portions:
        sums = torch.stack([torch.stack([network.sums(batch) for network in networks]) for batch in portion])
        means.append(sums.sum(dim=0) / torch.from_numpy(portion.sizes)[:, None])
    return torch.cat(means, dim=1)


def _spread(pooled: Tensor) -> Tensor:
    variance = pooled.var(dim=0, correction=0)
    return (variance + 0.05 * variance.mean() + 1e-12).sqrt()  # the floor keeps nearly dead channels quiet
