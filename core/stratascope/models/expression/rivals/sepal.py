"""SEPAL (Mejia 2023): a spot's difference from each gene's mean by its crop, then a correction from its local graph."""

import numpy as np
from torch import Tensor, nn
from torch_geometric.nn import GraphConv

from stratascope.models.expression.rivals import SpotRivalSettings
from stratascope.models.expression.rivals.layers import RivalNetwork
from stratascope.models.expression.rivals.model import Rival
from stratascope.models.expression.rivals.regions import Reference, Region

DEPTH = 2
NEIGHBOURS = 6


class Sepal(RivalNetwork):
    def __init__(self, components: int, genes: int, settings: SpotRivalSettings) -> None:
        super().__init__(components, genes, settings)
        width = settings.width
        self.local, self.embedding = nn.Linear(components, genes), nn.Linear(components, width)
        self.convolutions = nn.ModuleList(GraphConv(width, width, "mean") for _ in range(DEPTH))
        self.correction = nn.Linear(width, genes)
        for weights in (*self.local.parameters(), *self.correction.parameters()):
            nn.init.zeros_(weights)

    def stages(self, region: Region) -> tuple[Tensor, Tensor]:
        """The local prediction, and the corrected one, whose error does not reach the first stage."""
        features = self.dropped(region.features[:, 0])
        local, h = self.local(features), self.embedding(features)
        for convolution in self.convolutions:
            h = convolution(h, region.edges(NEIGHBOURS)).relu()
        return local, local.detach() + self.correction(self.dropped(h))

    def forward(self, region: Region, reference: Reference) -> Tensor:
        return self.stages(region)[1]

    def loss(self, region: Region, reference: Reference, rows: np.ndarray, targets: Tensor) -> Tensor:
        local, corrected = (nn.functional.mse_loss(stage[rows], targets) for stage in self.stages(region))
        return local + corrected


class Model(Rival):
    NETWORK = Sepal
