"""Multiple-instance learning (Ilse and others, 2018): gated attention over a patient's cells, with no graph."""

import torch
from torch import Tensor, nn

from stratascope.models.graphs.batches import Batch
from stratascope.models.graphs.pooling import PooledNetwork
from stratascope.models.outcome.rivals import RivalSettings
from stratascope.models.outcome.rivals.model import Rival, Sizes

_MAX_LOGIT = 20


class AttentionNetwork(PooledNetwork):
    """The softmax is kept as two sums, so that a large patient can be pooled tile by tile."""

    def __init__(self, sizes: Sizes, settings: RivalSettings) -> None:
        super().__init__()
        width = settings.width
        self.encoder = nn.Sequential(nn.Linear(sizes.inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.content, self.gate = nn.Linear(width, width), nn.Linear(width, width)
        self.attention = nn.Linear(width, 1, bias=False)
        self.add_head(width, settings.dense, sizes.outputs)

    def embed_cells(self, batch: Batch) -> Tensor:
        """Each cell's weighted vector, and last its weight."""
        hidden = self.encoder(batch.x)
        logit = self.attention(self.content(hidden).tanh() * self.gate(hidden).sigmoid())
        weight = logit.clamp(-_MAX_LOGIT, _MAX_LOGIT).exp()
        return torch.cat([weight * hidden, weight], dim=1)

    def means(self, sums: Tensor, sizes: Tensor) -> Tensor:
        return sums[:, :-1] / sums[:, -1:]


class Mil(Rival):
    NETWORK, REACH = AttentionNetwork, 1
