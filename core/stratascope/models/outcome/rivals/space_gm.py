"""SPACE-GM (Wu and others, 2022): a GIN reads the cell types of each cell's 3-hop subgraph."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from stratascope.data.outcomes import Outcome
from stratascope.data.tissue import Tissue
from stratascope.errors import InputError
from stratascope.models.graphs.batches import Batch
from stratascope.models.graphs.pooling import PooledNetwork
from stratascope.models.layers.aggregate import neighbours_on
from stratascope.models.outcome.rivals import RivalSettings
from stratascope.models.outcome.rivals.layers import GIN
from stratascope.models.outcome.rivals.model import Rival, Sizes

HOPS = 3


class SubgraphNetwork(PooledNetwork):
    """After three layers, a cell's vectors sum up its 3-hop subgraph and nothing else. So none need be cut out."""

    def __init__(self, sizes: Sizes, settings: RivalSettings) -> None:
        super().__init__()
        width = settings.width
        self.encoder = nn.Linear(sizes.types, width, bias=False)
        self.layers = nn.ModuleList(GIN(width) for _ in range(HOPS))
        self.subgraph = nn.Linear((HOPS + 1) * width, width)
        self.add_head(width, settings.dense, sizes.outputs)

    def embed_cells(self, batch: Batch) -> Tensor:
        hidden, near = [self.encoder(batch.x[:, -self.encoder.in_features :])], neighbours_on(batch.graph)
        for layer in self.layers:
            hidden.append(layer(hidden[-1], near).relu())
        return self.subgraph(torch.cat(hidden, dim=1)).relu()


class SpaceGm(Rival):
    NETWORK, REACH = SubgraphNetwork, HOPS

    @classmethod
    def fit(
        cls, tissue: Tissue, patients: np.ndarray, outcome: Outcome, settings: RivalSettings, rng: np.random.Generator
    ) -> Self:
        if not tissue.features.types:
            raise InputError("SPACE-GM reads only cell types, and these cells have none. Phenotype them first.")
        return super().fit(tissue, patients, outcome, settings, rng)
