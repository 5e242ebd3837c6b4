"""Differentiable reductions over neighbours, by compiled loops that never build a tensor with a row an edge."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from stratascope.data.graph import Graph
from stratascope.models.layers import kernels
from stratascope.models.layers.kernels import reducers
from stratascope.models.layers.neighbours import Neighbours


def _array(tensor: Tensor | None) -> Any:
    return None if tensor is None else tensor.detach().contiguous().numpy()


def _run(kernel: Any, graph: Graph, inputs: list[Tensor | None], shape: tuple[int, ...]) -> Tensor:
    out = torch.empty(shape)
    kernel(graph.indptr, graph.indices, *map(_array, inputs), out.numpy())
    return out


def _total(graph: Graph, weight: Tensor | None, values: Tensor) -> Tensor:
    return _run(reducers(values.shape[1]).total, graph, [weight, values], values.shape)


def _dots(graph: Graph, left: Tensor, right: Tensor) -> Tensor:
    return _run(reducers(left.shape[1]).edge_dots, graph, [left, right], graph.indices.shape)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sent: Tensor, weight: Tensor | None, own: CompiledNeighbours, directed: bool) -> Tensor:
        ctx.own, ctx.directed = own, directed
        ctx.save_for_backward(sent, weight)
        return _total(own.graph, weight, sent)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (sent, weight), graph, grad = ctx.saved_tensors, ctx.own.graph, grads[0].contiguous()
        to_weight = _dots(graph, grad, sent) if ctx.needs_input_grad[1] else None
        weight = ctx.own.reversed(weight) if ctx.directed else weight
        return _total(graph, weight, grad) if ctx.needs_input_grad[0] else None, to_weight, None, None


class _Max(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sent: Tensor, own: Tensor | None, weight: Tensor | None, graph: Graph) -> Tensor:
        ctx.graph, ctx.winner = graph, torch.empty(sent.shape, dtype=torch.int32)
        ctx.save_for_backward(*((None, None, None) if weight is None else (own, sent, weight)))
        return _run(reducers(sent.shape[1]).largest, graph, [weight, own, sent, ctx.winner], sent.shape)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (own, sent, weight), grad = ctx.saved_tensors, grads[0].contiguous()
        loops, to_own, to_weight = reducers(grad.shape[1]), None, None
        if ctx.needs_input_grad[1]:
            to_own = torch.empty_like(grad)
        if ctx.needs_input_grad[2]:
            to_weight = _run(loops.largest_weight_backward, ctx.graph, [own, sent, ctx.winner, grad], weight.shape)
        to_sent = _run(loops.largest_backward, ctx.graph, [weight, ctx.winner, grad, to_own], grad.shape)
        return to_sent, to_own, to_weight, None


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, own: CompiledNeighbours) -> Tensor:
        ctx.own = own
        ctx.save_for_backward(left, right)
        return _dots(own.graph, left, right)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (left, right), graph = ctx.saved_tensors, ctx.own.graph
        return _total(graph, grads[0], right), _total(graph, ctx.own.reversed(grads[0]), left), None


class _LeakyDots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, along: Tensor, own: CompiledNeighbours) -> Tensor:
        ctx.own = own
        ctx.save_for_backward(left, right, along)
        return _run(reducers(left.shape[1]).leaky_dots, own.graph, [left, right, along], own.graph.indices.shape)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (left, right, along), graph = ctx.saved_tensors, ctx.own.graph
        slopes, to_along = reducers(left.shape[1]).leaky_slopes, torch.zeros_like(along)
        to_left = _run(slopes, graph, [left, right, along, grads[0], to_along], left.shape)
        to_right = _run(slopes, graph, [right, left, along, ctx.own.reversed(grads[0]), to_along], left.shape)
        return to_left, to_right, to_along, None


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, graph: Graph) -> Tensor:
        ctx.graph = graph
        ctx.save_for_backward(shares := _run(kernels.softmax, graph, [scores], scores.shape))
        return shares

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return _run(kernels.softmax_backward, ctx.graph, [*ctx.saved_tensors, grads[0]], grads[0].shape), None


class CompiledNeighbours(Neighbours):
    """The same operations for the processor. The graph is symmetric, so no backward pass scatters."""

    @cached_property
    def _reverse(self) -> Tensor:
        return torch.from_numpy(kernels.reverse_entries(self.graph.indptr, self.graph.indices))

    def reversed(self, values: Tensor) -> Tensor:
        """For each entry (i, j), the value of (j, i)."""
        return values.index_select(0, self._reverse)

    def sum(self, sent: Tensor, weight: Tensor | None = None, *, directed: bool = False) -> Tensor:
        return _Sum.apply(sent, weight, self, directed)

    def max(self, sent: Tensor, own: Tensor | None = None, weight: Tensor | None = None) -> Tensor:
        return _Max.apply(sent, own, weight, self.graph)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        return _Dots.apply(left, right, self)

    def leaky_dots(self, left: Tensor, right: Tensor, along: Tensor) -> Tensor:
        return _LeakyDots.apply(left, right, along, self)

    def softmax(self, scores: Tensor) -> Tensor:
        return _Softmax.apply(scores, self.graph)


def neighbours_on(graph: Graph, device: torch.device | None = None) -> Neighbours:
    if device is None or device.type == "cpu":
        return CompiledNeighbours(graph, torch.device("cpu"))
    return Neighbours(graph, device)
