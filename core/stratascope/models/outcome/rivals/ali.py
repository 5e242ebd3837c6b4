"""Ali and others (2025): a GCN or GIN with mean pooling, which also learns the make-up of each region's neighbours."""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from torch import Tensor, nn

from stratascope.data.graph import Graph
from stratascope.models.graphs.batches import Batch
from stratascope.models.graphs.pooling import PooledNetwork
from stratascope.models.layers.aggregate import neighbours_on
from stratascope.models.outcome.rivals import AliSettings
from stratascope.models.outcome.rivals.layers import GCN, GIN
from stratascope.models.outcome.rivals.model import Rival, Sizes

DEPTH = 2
CELLS_A_REGION = 50


def regions_of(graph: Graph, rng: np.random.Generator) -> np.ndarray:
    """For each cell, the number of the nearest of a few random cells; -1 where none can be reached."""
    seeds = np.sort(rng.choice(len(graph), len(graph) // CELLS_A_REGION + 1, replace=False))
    nearest = dijkstra(graph.matrix(), indices=seeds, return_predecessors=True, min_only=True)[2]
    return np.where(nearest < 0, -1, np.searchsorted(seeds, nearest))


def neighbours_make_up(graph: Graph, region: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The regions that touch another, and for each the mean of `x` over the regions that it touches."""
    inside = np.flatnonzero(region >= 0)
    member = sparse.csr_array((np.ones(len(inside), np.float32), (region[inside], inside)), (region.max() + 1, len(x)))
    touching = member @ graph.matrix() @ member.T
    touching = (touching - sparse.diags_array(touching.diagonal())) > 0
    cells = touching @ member.sum(axis=1)
    kept = np.flatnonzero(cells)
    return kept, (touching @ (member @ x))[kept] / cells[kept, None]


class SelfSupervisedNetwork(PooledNetwork):
    def __init__(self, sizes: Sizes, settings: AliSettings) -> None:
        super().__init__()
        width, self.self_supervision = settings.width, settings.self_supervision
        self.encoder = nn.Linear(sizes.inputs, width)
        self.layers = nn.ModuleList((GIN if settings.convolution == "gin" else GCN)(width) for _ in range(DEPTH))
        self.make_up = nn.Linear(width, sizes.types or sizes.inputs)
        self.add_head(width, settings.dense, sizes.outputs)

    def embed_cells(self, batch: Batch) -> Tensor:
        hidden, near = self.encoder(batch.x).relu(), neighbours_on(batch.graph)
        for layer in self.layers:
            hidden = layer(hidden, near).relu()
        return hidden

    def pool_in_training(self, batch: Batch, rng: np.random.Generator) -> tuple[Tensor, Tensor | float]:
        hidden, region = self.embed_cells(batch), regions_of(batch.graph, rng)
        kept, wanted = neighbours_make_up(batch.graph, region, batch.x[:, -self.make_up.out_features :].numpy())
        sums = hidden.new_zeros(region.max() + 2, hidden.shape[1]).index_add(
            0, torch.from_numpy(region + 1).long(), hidden
        )
        by_region = sums[kept + 1] / torch.from_numpy(np.bincount(region + 1)[kept + 1, None])
        error = (self.make_up(by_region) - torch.from_numpy(wanted)).square().sum() / max(len(kept), 1)
        return self.means(batch.sums(hidden), torch.tensor(batch.sizes)), self.self_supervision * error


class Ali(Rival):
    NETWORK, REACH = SelfSupervisedNetwork, DEPTH
