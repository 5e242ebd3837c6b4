"""Differentiable reductions over neighbours that never build a tensor with a row an edge.

`weight` has one value for each entry of `graph.indices` and must be the same in an edge's two directions.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from stratascope.graphs.graph import Graph
from stratascope.graphs.kernels import reducers


def _array(tensor: Tensor | None) -> Any:
    return None if tensor is None else tensor.detach().contiguous().numpy()


def _total(values: Tensor, graph: Graph, weight: Tensor | None) -> Tensor:
    out = values.new_empty(values.shape)
    reducers(values.shape[1]).total(graph.indptr, graph.indices, _array(weight), _array(values), out.numpy())
    return out


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sent: Tensor, graph: Graph, weight: Tensor | None) -> Tensor:
        ctx.graph = graph
        ctx.save_for_backward(sent, weight)
        return _total(sent, graph, weight)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (sent, weight), graph, grad = ctx.saved_tensors, ctx.graph, grads[0].contiguous()
        to_weight = None
        if ctx.needs_input_grad[2]:
            to_weight = torch.empty_like(weight)
            dots = reducers(sent.shape[1]).edge_dots
            dots(graph.indptr, graph.indices, _array(grad), _array(sent), to_weight.numpy())
        return _total(grad, graph, weight), None, to_weight


class _Max(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, own: Tensor, sent: Tensor, graph: Graph, weight: Tensor | None) -> Tensor:
        out = sent.new_empty(sent.shape)
        ctx.graph, ctx.winner = graph, np.empty(sent.shape, np.int32)
        ctx.save_for_backward(*((None, None, None) if weight is None else (own, sent, weight)))
        largest = reducers(sent.shape[1]).largest
        largest(graph.indptr, graph.indices, _array(weight), _array(own), _array(sent), out.numpy(), ctx.winner)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (own, sent, weight), grad = ctx.saved_tensors, grads[0].contiguous()
        loops, csr = reducers(grad.shape[1]), (ctx.graph.indptr, ctx.graph.indices)
        to_own, to_sent, to_weight = torch.empty_like(grad), torch.empty_like(grad), None
        loops.largest_backward(*csr, _array(weight), ctx.winner, _array(grad), to_own.numpy(), to_sent.numpy())
        if ctx.needs_input_grad[3]:
            to_weight = torch.empty_like(weight)
            loops.largest_weight_backward(*csr, _array(own), _array(sent), ctx.winner, _array(grad), to_weight.numpy())
        return to_own, to_sent, None, to_weight


def neighbour_sum(sent: Tensor, graph: Graph, weight: Tensor | None = None) -> Tensor:
    """out[i] = sum over neighbours j of weight[i, j] * sent[j]."""
    return _Sum.apply(sent, graph, weight)


def neighbour_max(own: Tensor, sent: Tensor, graph: Graph, weight: Tensor | None = None) -> Tensor:
    """out[i] = max over neighbours j of weight[i, j] * (own[i] + sent[j]); 0 for a cell with none."""
    return _Max.apply(own, sent, graph, weight)


def weighted_degree(graph: Graph, weight: Tensor | None = None) -> Tensor:
    """[cells, 1]: the sum of each cell's edge weights."""
    if weight is None:
        return torch.from_numpy(graph.degree).float()[:, None]
    return neighbour_sum(torch.ones(len(graph), 1), graph, weight)
