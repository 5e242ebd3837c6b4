"""Message-passing layers, all called as `layer(x, graph, edge_mask)` with x [cells, width]."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from stratascope.graphs.aggregate import neighbour_max, neighbour_sum, weighted_degree
from stratascope.graphs.graph import Graph

_VARIANCE_FLOOR = 1e-5  # PyTorch Geometric's


class PNALayer(nn.Module):
    """PyTorch Geometric's `PNAConv` with one tower, rearranged for speed.

        out[i] = lin(post([x[i], scalers(aggregators over j of pre([x[i], x[j]]))]))

    `pre` is linear, so its message is own[i] + sent[j], and each cell is projected once rather than once an edge.
    `post` and `lin` are multiplied together before they meet the cells.
    """

    def __init__(
        self, inputs: int, outputs: int, aggregators: Sequence[str], scalers: Sequence[str], degrees: np.ndarray
    ) -> None:
        super().__init__()
        self.aggregators, self.scalers = aggregators, scalers
        self.pre = nn.Linear(2 * inputs, inputs)
        self.post = nn.Linear((len(aggregators) * len(scalers) + 1) * inputs, outputs)
        self.lin = nn.Linear(outputs, outputs)
        self.mean_degree = nn.Buffer(torch.tensor(degrees.mean(), dtype=torch.float32))
        self.mean_log_degree = nn.Buffer(torch.tensor(np.log1p(degrees).mean(), dtype=torch.float32))

    def forward(self, x: Tensor, graph: Graph, edge_mask: Tensor | None = None) -> Tensor:
        own_weight, sent_weight = self.pre.weight.chunk(2, dim=1)
        own, sent = linear(x, own_weight, self.pre.bias), linear(x, sent_weight)
        aggregates = [_aggregate(name, own, sent, graph, edge_mask) for name in self.aggregators]
        blocks = iter((self.lin.weight @ self.post.weight).split(x.shape[1], dim=1))
        out = linear(x, next(blocks), self.lin(self.post.bias))
        for scaler in self.scalers:
            for aggregate in aggregates:
                scaled = aggregate if scaler == "identity" else aggregate * self._scale(scaler, graph)
                out = out.addmm_(scaled, next(blocks).T)
        return out

    def _scale(self, scaler: str, graph: Graph) -> Tensor:
        degree = weighted_degree(graph)
        match scaler:
            case "amplification":
                return degree.log1p() / self.mean_log_degree
            case "attenuation":
                return self.mean_log_degree / degree.clamp(min=1).log1p()
            case "linear":
                return degree / self.mean_degree
        return self.mean_degree / degree.clamp(min=1)


def _aggregate(name: str, own: Tensor, sent: Tensor, graph: Graph, mask: Tensor | None) -> Tensor:
    if name == "max":
        return neighbour_max(own, sent, graph, mask)
    if name == "min":
        return -neighbour_max(-own, -sent, graph, mask)
    total = torch.addcmul(neighbour_sum(sent, graph, mask), own, weighted_degree(graph, mask))
    if name == "sum":
        return total
    count = weighted_degree(graph).clamp(min=1)
    if name == "mean":
        return total / count
    squared = None if mask is None else mask.square()
    squares = own * (own * weighted_degree(graph, squared) + 2 * neighbour_sum(sent, graph, squared))
    variance = (squares + neighbour_sum(sent.square(), graph, squared)) / count - (total / count).square()
    if name == "var":
        return variance
    return variance.clamp(min=_VARIANCE_FLOOR).sqrt() * (variance > _VARIANCE_FLOOR)


class AttentionLayer(nn.Module):
    """PyTorch Geometric's GAT, GATv2 or Transformer layer, with its heads averaged."""

    def __init__(self, kind: str, width: int, heads: int) -> None:
        from torch_geometric.nn import GATConv, GATv2Conv, TransformerConv  # seconds to import, so only on use

        super().__init__()
        self.attends_to_self = kind != "transformer"  # that one has a skip connection instead
        if self.attends_to_self:
            conv = GATConv if kind == "gat" else GATv2Conv
            self.conv = conv(width, width, heads, concat=False, add_self_loops=False)
        else:
            self.conv = TransformerConv(width, width, heads, concat=False)

    def forward(self, x: Tensor, graph: Graph, edge_mask: Tensor | None = None) -> Tensor:
        edges = torch.from_numpy(np.stack([graph.indices, graph.rows])).long()
        if self.attends_to_self:
            edges = torch.cat([edges, torch.arange(len(x)).expand(2, -1)], dim=1)
        if edge_mask is None:
            return self.conv(x, edges)
        mask = torch.cat([edge_mask, torch.ones(edges.shape[1] - len(edge_mask))])[:, None, None]
        with self.conv.register_message_forward_hook(lambda _conv, _inputs, messages: messages * mask):
            return self.conv(x, edges)
