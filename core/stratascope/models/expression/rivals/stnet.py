"""ST-Net (He 2020): each spot from its own crop alone, by densely connected layers and one linear output."""

import torch
from torch import Tensor, nn

from stratascope.models.expression.rivals import SpotRivalSettings
from stratascope.models.expression.rivals.layers import RivalNetwork
from stratascope.models.expression.rivals.model import Rival
from stratascope.models.expression.rivals.regions import Reference, Region

DEPTH = 2


class StNet(RivalNetwork):
    def __init__(self, components: int, genes: int, settings: SpotRivalSettings) -> None:
        super().__init__(components, genes, settings)
        width = settings.width
        self.layers = nn.ModuleList(nn.Linear(components + depth * width, width) for depth in range(DEPTH))
        self.output = nn.Linear(components + DEPTH * width, genes)
        nn.init.zeros_(self.output.weight)  # so that it starts from each gene's mean
        nn.init.zeros_(self.output.bias)

    def forward(self, region: Region, reference: Reference) -> Tensor:
        h = region.features[:, 0]
        for layer in self.layers:
            h = torch.cat([h, layer(self.dropped(h)).relu()], dim=1)
        return self.output(self.dropped(h))


class Model(Rival):
    NETWORK = StNet
