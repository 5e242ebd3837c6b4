"""The gene graph's gated messages, by compiled loops that keep no message for each edge.

A gene's `parts` [genes, 2, width + 2, spots] hold, for each source of edges: what it sends, then its half of the gate's
logit as a receiver, and its half as a sender. The loops see each array as rows of `_LANES` spots.
"""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from stratascope.models.layers.kernels import compiled
from stratascope.models.layers.lanes import filled, row, set_row

Array = np.ndarray
_LANES = 8
_inlined = njit(inline="always")


@_inlined
def _starts(edges: Array, edge: int, width: int, blocks: int) -> tuple[int, int, int, int]:
    """The first rows of an edge's total, of what it sends, and of the receiver's and the sender's half of its logit."""
    receiver, sender, source = edges[0, edge], edges[1, edge], edges[2, edge]
    sent = (2 * sender + source) * (width + 2)
    own = (2 * receiver + source) * (width + 2) + width
    return receiver * width * blocks, sent * blocks, own * blocks, (sent + width + 1) * blocks


@compiled
def _logits(edges: Array, width: int, blocks: int, parts: Array, out: Array) -> None:
    for edge in range(edges.shape[1]):
        _, _, own, other = _starts(edges, edge, width, blocks)
        for block in range(blocks):
            set_row(out, edge * blocks + block, row(parts, own + block, _LANES) + row(parts, other + block, _LANES))


@_inlined
def _add(matrix: Array, index: int, values: Any) -> None:
    set_row(matrix, index, row(matrix, index, _LANES) + values)


@compiled
def _send(edges: Array, width: int, blocks: int, weights: Array, parts: Array, gates: Array, out: Array) -> None:
    for edge, weight in enumerate(weights):
        total, sent, _, _ = _starts(edges, edge, width, blocks)
        for block in range(blocks):
            gate = row(gates, edge * blocks + block, _LANES) * filled(weight, _LANES)
            for at in range(block, width * blocks, blocks):
                _add(out, total + at, gate * row(parts, sent + at, _LANES))


@compiled
def _send_back(
    edges: Array, width: int, blocks: int, weights: Array, parts: Array, gates: Array, grad: Array, out: Array
) -> None:
    one, minus = filled(np.float32(1), _LANES), filled(np.float32(-1), _LANES)
    for edge, weight in enumerate(weights):
        total, sent, own, other = _starts(edges, edge, width, blocks)
        for block in range(blocks):
            sigmoid, to_gate = row(gates, edge * blocks + block, _LANES), filled(np.float32(0), _LANES)
            gate = sigmoid * filled(weight, _LANES)
            for at in range(block, width * blocks, blocks):
                slope = row(grad, total + at, _LANES)
                to_gate = to_gate + slope * row(parts, sent + at, _LANES)
                _add(out, sent + at, gate * slope)
            to_logit = to_gate * gate * (one + minus * sigmoid)
            _add(out, own + block, to_logit)
            _add(out, other + block, to_logit)


def _run(kernel: Any, edges: Tensor, parts: Tensor, *arrays: Tensor) -> None:
    width, blocks = parts.shape[2] - 2, parts.shape[3] // _LANES
    kernel(edges.numpy(), width, blocks, *(array.detach().contiguous().numpy() for array in arrays))


class _GatedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, parts: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        genes, _, rows, spots = parts.shape
        gates, total = torch.empty(len(weights), spots), torch.zeros(genes, rows - 2, spots)
        _run(_logits, edges, parts, parts, gates)
        _run(_send, edges, parts, weights, parts, gates.sigmoid_(), total)
        ctx.save_for_backward(parts, edges, weights, gates)
        return total

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        parts, edges, weights, gates = ctx.saved_tensors
        _run(_send_back, edges, parts, weights, parts, gates, grads[0], to_parts := torch.zeros(parts.shape))
        return to_parts, None, None


def gated_sum(parts: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
    """[genes, width, spots]. `edges` has the rows: receiving gene, sending gene, source."""
    if lacking := -parts.shape[3] % _LANES:
        return gated_sum(torch.nn.functional.pad(parts, (0, lacking)), edges, weights)[..., :-lacking]
    return _GatedSum.apply(parts, edges, weights)
