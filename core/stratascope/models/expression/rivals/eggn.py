"""EGGN (Yang 2024): a graph of neighbouring spots, and of exemplars: the training spots that look most like each."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import SAGEConv

from stratascope.models.expression.rivals import SpotRivalSettings
from stratascope.models.expression.rivals.layers import RivalNetwork, nearest
from stratascope.models.expression.rivals.model import Rival
from stratascope.models.expression.rivals.regions import Reference, Region

DEPTH = 2
EXEMPLARS = 6
NEIGHBOURS = 5


class Eggn(RivalNetwork):
    LOOKS_UP = True

    def __init__(self, components: int, genes: int, settings: SpotRivalSettings) -> None:
        super().__init__(components, genes, settings)
        width = settings.width
        self.embedding, self.of_expression = nn.Linear(components, width), nn.Linear(genes, width)
        self.convolutions = nn.ModuleList(SAGEConv(width, width) for _ in range(DEPTH))
        self.bridges = nn.ModuleList(nn.Linear(width, width) for _ in range(DEPTH))
        self.norm, self.output = nn.LayerNorm(width), nn.Linear(width, genes)

    def forward(self, region: Region, reference: Reference) -> Tensor:
        own = region.features[:, 0]
        distances = torch.cdist(own, reference.features)
        # A training spot is never its own exemplar, which would hand it the answer.
        is_itself = distances < 0.01 * own.norm(dim=1, keepdim=True)
        exemplars = nearest(distances.masked_fill(is_itself, torch.inf), min(EXEMPLARS, len(reference) - 1))
        looks = self.embedding(reference.features)[exemplars]  # [spots, exemplars, width]
        profiles, h = self.of_expression(reference.expression)[exemplars], self.embedding(self.dropped(own))
        for convolution, bridge in zip(self.convolutions, self.bridges, strict=True):
            trust = bridge(h[:, None] - looks).sigmoid()
            h = convolution(h + (trust * profiles).mean(dim=1), region.edges(NEIGHBOURS)).relu()
        return self.output(self.dropped(self.norm(h)))


class Model(Rival):
    NETWORK = Eggn
