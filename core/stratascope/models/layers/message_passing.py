"""Message-passing layers, all called as `layer(x, neighbours, edge_mask)` with x [cells, width].

Each equals PyTorch Geometric's, rearranged so that cells are projected once rather than once an edge. Weights stay on
the processor and visit a GPU where they are used: they are tiny, and so nothing else need know of the device.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from stratascope.models.layers.kernels import LEAK
from stratascope.models.layers.neighbours import Neighbours

_VARIANCE_FLOOR = 1e-5  # PyTorch Geometric's
_SHIFTING = ("max", "min", "mean")  # adding to every message adds as much to these


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return nn.functional.linear(x, weight.to(x.device), None if bias is None else bias.to(x.device))


class PNALayer(nn.Module):
    """`PNAConv` with one tower.

        out[i] = lin(post([x[i], scalers(aggregators over j of pre([x[i], x[j]]))]))

    `pre` is linear, so its message is own[i] + sent[j]. `post` and `lin` are multiplied together before they meet the
    cells; and where `own` passes through the aggregators unchanged, so is its projection.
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

    def forward(self, x: Tensor, near: Neighbours, edge_mask: Tensor | None = None) -> Tensor:
        own_weight, sent_weight = self.pre.weight.chunk(2, dim=1)
        direct, *blocks = (self.lin.weight @ self.post.weight).split(x.shape[1], dim=1)
        bias, sent = self.lin(self.post.bias), linear(x, sent_weight)
        if edge_mask is None and tuple(self.scalers) == ("identity",) and set(self.aggregators) <= set(_SHIFTING):
            through, own = torch.stack(blocks).sum(dim=0), None
            out = linear(x, direct + through @ own_weight, bias + through @ self.pre.bias)
            if len(near.isolated):  # these get no message, and so no `own`
                lone = linear(x.index_select(0, near.isolated), own_weight, self.pre.bias)
                out = out.index_add_(0, near.isolated, linear(lone, -through))
        else:
            out, own = linear(x, direct, bias), linear(x, own_weight, self.pre.bias)
        aggregates, block = [_aggregate(name, own, sent, near, edge_mask) for name in self.aggregators], iter(blocks)
        for scaler in self.scalers:
            for aggregate in aggregates:
                scaled = aggregate if scaler == "identity" else aggregate * self._scale(scaler, near.degree())
                out = out.addmm_(scaled, next(block).T.to(x.device))
        return out

    def _scale(self, scaler: str, degree: Tensor) -> Tensor:
        match scaler:
            case "amplification":
                return degree.log1p() / self.mean_log_degree.item()
            case "attenuation":
                return self.mean_log_degree.item() / degree.clamp(min=1).log1p()
            case "linear":
                return degree / self.mean_degree.item()
        return self.mean_degree.item() / degree.clamp(min=1)


def _aggregate(name: str, own: Tensor | None, sent: Tensor, near: Neighbours, mask: Tensor | None) -> Tensor:
    if name == "max":
        return near.max(sent, own, mask)
    if name == "min":
        return -near.max(-sent, None if own is None else -own, mask)
    count = near.degree().clamp(min=1)
    if own is None:
        return near.sum(sent) / count
    total = torch.addcmul(near.sum(sent, mask), own, near.degree(mask))
    if name in ("sum", "mean"):
        return total if name == "sum" else total / count
    squared = None if mask is None else mask.square()
    squares = own * (own * near.degree(squared) + 2 * near.sum(sent, squared))
    variance = (squares + near.sum(sent.square(), squared)) / count - (total / count).square()
    if name == "var":
        return variance
    return variance.clamp(min=_VARIANCE_FLOOR).sqrt() * (variance > _VARIANCE_FLOOR)


def _glorot(*shape: int) -> nn.Parameter:
    return nn.Parameter((2 * torch.rand(shape) - 1) * (6 / (shape[-2] + shape[-1])) ** 0.5)


def _attend(near: Neighbours, scores: Tensor, sent: Tensor, mask: Tensor | None, heads: int) -> Tensor:
    """One head's part of the mean over heads."""
    shares = near.softmax(scores) / heads
    return near.sum(sent, shares if mask is None else shares * mask, directed=True)


class GATLayer(nn.Module):
    """`GATConv`, with its heads averaged: attention is leaky_relu(a . W x[i] + b . W x[j])."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.weight, self.attention = _glorot(heads, width, width), _glorot(heads, 2, width)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor, near: Neighbours, edge_mask: Tensor | None = None) -> Tensor:
        (near, mask), out = near.with_loops(edge_mask), self.bias.to(x.device)
        for weight, attention in zip(self.weight, self.attention, strict=True):
            scores = leaky_relu(near.ends(*linear(x, attention @ weight).unbind(1)), LEAK)
            out = out + _attend(near, scores, linear(x, weight), mask, len(self.weight))
        return out


class GATv2Layer(nn.Module):
    """`GATv2Conv`, with its heads averaged: attention is a . leaky_relu(R x[i] + L x[j])."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.own, self.sent = (nn.ModuleList(nn.Linear(width, width) for _ in range(heads)) for _ in range(2))
        self.attention, self.bias = _glorot(heads, 1, width), nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor, near: Neighbours, edge_mask: Tensor | None = None) -> Tensor:
        (near, mask), out = near.with_loops(edge_mask), self.bias.to(x.device)
        for *projections, attention in zip(self.own, self.sent, self.attention.to(x.device), strict=True):
            own, sent = (linear(x, *projection.parameters()) for projection in projections)
            out = out + _attend(near, near.leaky_dots(own, sent, attention), sent, mask, len(self.attention))
        return out


class TransformerLayer(nn.Module):
    """`TransformerConv`, with its heads averaged. Keys are folded into the queries, and their bias cancels."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.query, self.value = (nn.ModuleList(nn.Linear(width, width) for _ in range(heads)) for _ in range(2))
        self.key, self.skip = _glorot(heads, width, width), nn.Linear(width, width)

    def forward(self, x: Tensor, near: Neighbours, edge_mask: Tensor | None = None) -> Tensor:
        out = linear(x, self.skip.weight, self.skip.bias)
        for query, key, value in zip(self.query, self.key / x.shape[1] ** 0.5, self.value, strict=True):
            asked = linear(x, *(key.T @ part for part in query.parameters()))
            out = out + _attend(near, near.dots(asked, x), linear(x, *value.parameters()), edge_mask, len(self.key))
        return out


ATTENTION_LAYERS = {"gat": GATLayer, "gatv2": GATv2Layer, "transformer": TransformerLayer}
