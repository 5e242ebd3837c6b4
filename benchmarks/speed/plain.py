"""SpaCEy's network in plain PyTorch Geometric."""

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import GATConv, GATv2Conv, PNAConv, TransformerConv, global_mean_pool


def edges_of(graph):
    return torch.from_numpy(np.stack([graph.indices, graph.rows])).long()


def as_data(image, x):
    return Data(torch.from_numpy(x), edges_of(image.graph))


def conv(kind, width, degrees):
    if kind == "pna":
        return PNAConv(width, width, ["max"], ["identity"], torch.from_numpy(np.bincount(degrees)))
    return {"gat": GATConv, "gatv2": GATv2Conv, "transformer": TransformerConv}[kind](width, width)


class Network(nn.Module):
    def __init__(self, kind, features, width, dense, degrees):
        super().__init__()
        self.encoder, self.convs = (
            nn.Linear(features, width),
            nn.ModuleList(conv(kind, width, degrees) for _ in range(2)),
        )
        self.head = nn.Sequential(nn.Linear(width, dense), nn.ReLU(), nn.Linear(dense, 1))

    def forward(self, x, edge_index, batch=None):
        hidden = self.encoder(x).relu()
        for layer in self.convs:
            hidden = layer(hidden, edge_index).relu()
        return self.head(global_mean_pool(hidden, batch))

    @classmethod
    @torch.no_grad()
    def like(cls, ours, degrees):
        """With the weights of one of our trained networks."""
        twin = cls("pna", ours.encoder.in_features, ours.dense.in_features, ours.dense.out_features, degrees)
        pairs = [(twin.encoder, ours.encoder), (twin.head[0], ours.dense), (twin.head[2], ours.output)]
        for their, own in zip(twin.convs, ours.layers, strict=True):
            pairs += [(their.pre_nns[0][0], own.pre), (their.post_nns[0][0], own.post), (their.lin, own.lin)]
        for their, own in pairs:
            their.load_state_dict(own.state_dict())
        twin.encoder.weight *= ours.input_gain
        twin.head[0].weight /= ours.spread
        twin.head[0].bias -= twin.head[0].weight @ ours.reference
        return twin


class Mean(nn.ModuleList):
    def forward(self, x, edge_index):
        return sum(network(x, edge_index) for network in self) / len(self)


def explained(model, data):
    """The edge mask of 200 steps of GNNExplainer."""
    task = {"mode": "regression", "task_level": "graph", "return_type": "raw"}
    explainer = Explainer(model.requires_grad_(False), GNNExplainer(200), "model", task, "common_attributes", "object")
    return explainer(data.x, data.edge_index).edge_mask.numpy()
