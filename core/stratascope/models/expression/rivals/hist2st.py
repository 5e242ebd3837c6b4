"""Hist2ST (Zeng 2022): a transformer over the section, then GraphSAGE layers whose outputs an LSTM joins."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import SAGEConv

from stratascope.models.expression.rivals import SpotRivalSettings
from stratascope.models.expression.rivals.layers import Positions, RivalNetwork, Transformer
from stratascope.models.expression.rivals.model import Rival
from stratascope.models.expression.rivals.regions import Reference, Region

GRAPH_DEPTH = 3
NEIGHBOURS = 4


class Hist2St(RivalNetwork):
    def __init__(self, components: int, genes: int, settings: SpotRivalSettings) -> None:
        super().__init__(components, genes, settings)
        width = settings.width
        self.embedding, self.positions = nn.Linear(components, width), Positions(width)
        self.transformer = Transformer(width, 1)
        self.convolutions = nn.ModuleList(SAGEConv(width, width) for _ in range(GRAPH_DEPTH))
        self.lstm, self.norm, self.output = nn.LSTM(width, width), nn.LayerNorm(width), nn.Linear(width, genes)

    def forward(self, region: Region, reference: Reference) -> Tensor:
        h = self.transformer(self.embedding(self.dropped(region.features[:, 0])) + self.positions(region))
        by_depth = []
        for convolution in self.convolutions:
            by_depth.append(h := convolution(h, region.edges(NEIGHBOURS)).relu())
        joined = self.lstm(torch.stack(by_depth))[0].mean(dim=0)
        return self.output(self.dropped(self.norm(joined)))


class Model(Rival):
    NETWORK = Hist2St
