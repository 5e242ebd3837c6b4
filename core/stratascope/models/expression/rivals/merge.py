"""MERGE (Ganguly 2025): graph attention over neighbours, and shortcuts through clusters in space and in features."""

from itertools import product

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor, nn
from torch_geometric.nn import GATConv
from torch_geometric.utils import to_undirected

from stratascope.models.expression.rivals import HEADS, SpotRivalSettings
from stratascope.models.expression.rivals.layers import RivalNetwork
from stratascope.models.expression.rivals.model import Rival
from stratascope.models.expression.rivals.regions import Reference, Region

DEPTH = 3
NEIGHBOURS = 8
SPOTS_A_CLUSTER = 30
EDGE_DROPOUT = 0.2


def hierarchical_edges(region: Region) -> Tensor:
    """Each spot joins its two clusters' central spots, which all join each other: any two are three hops apart."""
    features, pairs, hubs = region.features[:, 0].numpy(), [], []
    for values in (region.xy, features):
        cluster = kmeans2(values.astype(float), 1 + len(region) // SPOTS_A_CLUSTER, minit="points", rng=0)[1]
        for members in (np.flatnonzero(cluster == one) for one in np.unique(cluster)):
            hubs.append(members[np.square(features[members] - features[members].mean(axis=0)).sum(axis=1).argmin()])
            pairs += [(member, hubs[-1]) for member in members]
    shortcuts = torch.tensor([*pairs, *product(hubs, hubs)]).T
    return to_undirected(torch.cat([region.edges(NEIGHBOURS), shortcuts], dim=1))


class Merge(RivalNetwork):
    def __init__(self, components: int, genes: int, settings: SpotRivalSettings) -> None:
        super().__init__(components, genes, settings)
        width = settings.width
        self.embedding = nn.Linear(components, width)
        self.convolutions = nn.ModuleList(GATConv(width, width // HEADS, HEADS) for _ in range(DEPTH))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(DEPTH))
        self.output = nn.Linear(width, genes)

    def forward(self, region: Region, reference: Reference) -> Tensor:
        edges, h = region.graph(hierarchical_edges), self.embedding(self.dropped(region.features[:, 0]))
        if self.training:
            edges = edges[:, torch.from_numpy(self.rng.random(edges.shape[1]) >= EDGE_DROPOUT)]
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            h = norm(h + convolution(h, edges).relu())
        return self.output(self.dropped(h))


class Model(Rival):
    NETWORK = Merge
