"""HisToGene (Pang 2021): a transformer over a section's spots, with learned columns and rows."""

from torch import Tensor, nn

from stratascope.models.expression.rivals import SpotRivalSettings
from stratascope.models.expression.rivals.layers import Positions, RivalNetwork, Transformer
from stratascope.models.expression.rivals.model import Rival
from stratascope.models.expression.rivals.regions import Reference, Region

DEPTH = 2


class HisToGene(RivalNetwork):
    def __init__(self, components: int, genes: int, settings: SpotRivalSettings) -> None:
        super().__init__(components, genes, settings)
        width = settings.width
        self.embedding, self.positions = nn.Linear(components, width), Positions(width)
        self.transformer = Transformer(width, DEPTH)
        self.norm, self.output = nn.LayerNorm(width), nn.Linear(width, genes)

    def forward(self, region: Region, reference: Reference) -> Tensor:
        h = self.embedding(self.dropped(region.features[:, 0])) + self.positions(region)
        return self.output(self.dropped(self.norm(self.transformer(h))))


class Model(Rival):
    NETWORK = HisToGene
