"""The gene graph's gated messages, by compiled loops that keep no tensor with a row an edge."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from stratascope.models.layers.kernels import compiled

Array = np.ndarray


@compiled
def _send(receivers: Array, senders: Array, gate: Array, sent: Array, out: Array) -> None:
    for edge in range(len(gate)):
        own, target, source = gate[edge], out[receivers[edge]], sent[senders[edge]]
        for channel in range(sent.shape[1]):
            for spot in range(len(own)):
                target[channel, spot] += own[spot] * source[channel, spot]


@compiled
def _gate_slopes(receivers: Array, senders: Array, grad: Array, sent: Array, out: Array) -> None:
    for edge in range(len(out)):
        own, target, source = out[edge], grad[receivers[edge]], sent[senders[edge]]
        for channel in range(sent.shape[1]):
            for spot in range(len(own)):
                own[spot] += target[channel, spot] * source[channel, spot]


def _run(kernel: Any, shape: tuple[int, ...], *inputs: Tensor) -> Tensor:
    kernel(*(tensor.detach().contiguous().numpy() for tensor in inputs), (out := torch.zeros(shape)).numpy())
    return out


class _GatedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gate: Tensor, sent: Tensor, receivers: Tensor, senders: Tensor, genes: int) -> Tensor:
        ctx.save_for_backward(gate, sent, receivers, senders)
        return _run(_send, (genes, *sent.shape[1:]), receivers, senders, gate, sent)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        gate, sent, receivers, senders = ctx.saved_tensors
        to_gate = _run(_gate_slopes, gate.shape, receivers, senders, grads[0], sent)
        return to_gate, _run(_send, sent.shape, senders, receivers, gate, grads[0]), None, None, None


def gated_sum(gate: Tensor, sent: Tensor, receivers: Tensor, senders: Tensor, genes: int) -> Tensor:
    """[genes, width, spots]: each edge's `sent` [senders, width, spots] times its gate [edges, spots], summed."""
    return _GatedSum.apply(gate, sent, receivers, senders, genes)
