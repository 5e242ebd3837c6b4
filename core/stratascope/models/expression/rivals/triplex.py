"""TRIPLEX (Chung 2024): the spot, its surroundings and the whole section, fused by attention."""

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import SAGEConv, TransformerConv

from stratascope.models.expression.rivals import HEADS, SpotRivalSettings
from stratascope.models.expression.rivals.layers import RivalNetwork, Transformer
from stratascope.models.expression.rivals.model import Rival
from stratascope.models.expression.rivals.regions import Reference, Region

DISTILLATION = 0.3
NEIGHBOURS = 8


class Triplex(RivalNetwork):
    def __init__(self, components: int, genes: int, settings: SpotRivalSettings) -> None:
        super().__init__(components, genes, settings)
        width = settings.width
        self.of_spot, self.of_surroundings, self.of_section = (nn.Linear(components, width) for _ in range(3))
        self.near = TransformerConv(width, width // HEADS, HEADS)
        self.position, self.transformer = SAGEConv(width, width), Transformer(width, 1)
        self.fusion, self.norm = nn.MultiheadAttention(width, HEADS), nn.LayerNorm(width)
        self.outputs = nn.ModuleList(nn.Linear(width, genes) for _ in range(4))

    def predictions(self, region: Region) -> list[Tensor]:
        """The fused one, and then each resolution's own."""
        features, edges = self.dropped(region.features), region.edges(NEIGHBOURS)
        spot = self.of_spot(features[:, 0]).relu()
        surroundings = self.near(self.of_surroundings(features[:, -1]), edges).relu()
        # Position enters by a convolution over neighbours, so a section may have any shape.
        section = self.transformer((h := self.of_section(features[:, 0])) + self.position(h, edges))
        local = torch.stack([spot, surroundings])
        fused = self.norm(section + self.fusion(section[None], local, local, need_weights=False)[0][0])
        tokens = fused, spot, surroundings, section
        return [output(self.dropped(token)) for output, token in zip(self.outputs, tokens, strict=True)]

    def forward(self, region: Region, reference: Reference) -> Tensor:
        return self.predictions(region)[0]

    def loss(self, region: Region, reference: Reference, rows: np.ndarray, targets: Tensor) -> Tensor:
        """Each resolution also learns from the fused prediction."""
        fused, *alone = (predicted[rows] for predicted in self.predictions(region))
        taught = torch.lerp(targets, fused.detach(), DISTILLATION)
        return nn.functional.mse_loss(fused, targets) + sum(nn.functional.mse_loss(own, taught) for own in alone)


class Model(Rival):
    NETWORK = Triplex
