"""THItoGene (Jia 2024): dynamic weights, capsules routed by attention, a transformer, and graph attention."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv

from stratascope.models.expression.rivals import HEADS, SpotRivalSettings
from stratascope.models.expression.rivals.layers import Positions, RivalNetwork, Transformer
from stratascope.models.expression.rivals.model import Rival
from stratascope.models.expression.rivals.regions import Reference, Region

KERNELS = 4
NEIGHBOURS = 4


def squashed(capsules: Tensor) -> Tensor:
    """Efficient-CapsNet's: the direction stays, and the length comes under 1."""
    length = capsules.norm(dim=-1, keepdim=True) + 1e-6
    return (1 - (-length).exp()) * capsules / length


class THItoGene(RivalNetwork):
    def __init__(self, components: int, genes: int, settings: SpotRivalSettings) -> None:
        super().__init__(components, genes, settings)
        width = settings.width
        self.kernels, self.choice = nn.Linear(components, KERNELS * width), nn.Linear(components, KERNELS)
        size = width // HEADS
        self.votes = nn.Parameter(torch.randn(HEADS, HEADS, size, size) / size**0.5)
        self.positions, self.transformer = Positions(width), Transformer(width, 1)
        self.attention = GATConv(width, size, HEADS, residual=True)
        self.norm, self.output = nn.LayerNorm(width), nn.Linear(width, genes)

    def forward(self, region: Region, reference: Reference) -> Tensor:
        features = self.dropped(region.features[:, 0])
        by_kernel = self.kernels(features).unflatten(1, (KERNELS, -1))
        primary = squashed(
            (self.choice(features).softmax(dim=1)[..., None] * by_kernel).sum(dim=1).unflatten(1, (HEADS, -1))
        )
        votes = torch.einsum("spi,pcio->spco", primary, self.votes)  # spot, primary capsule, capsule, size
        agreement = (votes * votes.sum(dim=1, keepdim=True)).sum(dim=3, keepdim=True) / votes.shape[3] ** 0.5
        capsules = (agreement.softmax(dim=2) * votes).sum(dim=1).flatten(1)
        h = self.transformer(capsules * votes.shape[3] ** 0.5 + self.positions(region))
        return self.output(self.dropped(self.norm(self.attention(h, region.edges(NEIGHBOURS)))))


class Model(Rival):
    NETWORK = THItoGene
