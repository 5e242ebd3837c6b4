"""SpaCEy's graph network: encode cells, and pass messages between them."""

import numpy as np
import torch
from torch import Tensor, nn

from stratascope.models.graphs.batches import Batch
from stratascope.models.graphs.pooling import PooledNetwork
from stratascope.models.layers.message_passing import ATTENTION_LAYERS, PNALayer, linear
from stratascope.models.layers.neighbours import Neighbours
from stratascope.models.layers.tensors import DEVICE, seeded
from stratascope.models.outcome.spacey import TrainSettings


class Network(PooledNetwork):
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
            self.add_head(width, settings.dense, outputs)
        self.input_gain = nn.Buffer(torch.ones(features))

    def cells(self, x: Tensor, near: Neighbours, edge_mask: Tensor | None = None) -> Tensor:
        """[cells, features] to [cells, width]."""
        hidden = linear(x.to(DEVICE), self.encoder.weight * self.input_gain, self.encoder.bias).relu_()
        for layer in self.layers:
            hidden = layer(hidden, near, edge_mask).relu_()
        return hidden

    def embed_cells(self, batch: Batch) -> Tensor:
        return self.cells(batch.x, batch.near)
