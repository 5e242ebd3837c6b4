"""Compiled loops over a CSR graph.

Graphs are symmetric, so each backward pass gathers from neighbours too and nothing scatters.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from stratascope.graphs.lanes import filled, lane_sum, row, set_row, where

compiled = njit(cache=True, nogil=True)
Array = np.ndarray


class Reducers(NamedTuple):
    """Loops over messages `weight[edge] * (own[i] + sent[j])`; a weight of None means 1."""

    total: Callable[..., None]
    edge_dots: Callable[..., None]
    largest: Callable[..., None]
    largest_backward: Callable[..., None]
    largest_weight_backward: Callable[..., None]


@cache
def reducers(width: int) -> Reducers:
    """Compiled once a width, for float32."""

    @compiled
    def total(indptr: Array, indices: Array, weight: Array | None, sent: Array, out: Array) -> None:
        for i in range(len(out)):
            running = filled(np.float32(0), width)
            for edge in range(indptr[i], indptr[i + 1]):
                message = row(sent, indices[edge], width)
                running = running + (message if weight is None else message * filled(weight[edge], width))
            set_row(out, i, running)

    @compiled
    def edge_dots(indptr: Array, indices: Array, left: Array, right: Array, out: Array) -> None:
        for i in range(len(left)):
            for edge in range(indptr[i], indptr[i + 1]):
                out[edge] = lane_sum(row(left, i, width) * row(right, indices[edge], width))

    @compiled
    def largest(
        indptr: Array, indices: Array, weight: Array | None, own: Array, sent: Array, out: Array, winner: Array
    ) -> None:
        for i in range(len(out)):
            best = filled(np.float32(-np.inf if indptr[i + 1] > indptr[i] else 0), width)
            best_cell = filled(np.int32(-1), width)
            for edge in range(indptr[i], indptr[i + 1]):
                message = row(own, i, width) + row(sent, indices[edge], width)
                if weight is not None:
                    message = message * filled(weight[edge], width)
                wins = message > best
                best_cell = where(wins, filled(indices[edge], width), best_cell)
                best = where(wins, message, best)
            set_row(out, i, best)
            set_row(winner, i, best_cell)

    @compiled
    def largest_backward(
        indptr: Array, indices: Array, weight: Array | None, winner: Array, grad: Array, to_own: Array, to_sent: Array
    ) -> None:
        zero = filled(np.float32(0), width)
        for i in range(len(grad)):
            as_own = as_sent = zero
            for edge in range(indptr[i], indptr[i + 1]):
                j = indices[edge]
                scale = filled(np.float32(1) if weight is None else weight[edge], width)
                as_own = where(row(winner, i, width) == filled(j, width), scale, as_own)
                won_there = row(winner, j, width) == filled(np.int32(i), width)
                as_sent = as_sent + where(won_there, scale * row(grad, j, width), zero)
            set_row(to_own, i, as_own * row(grad, i, width))
            set_row(to_sent, i, as_sent)

    @compiled
    def largest_weight_backward(
        indptr: Array, indices: Array, own: Array, sent: Array, winner: Array, grad: Array, out: Array
    ) -> None:
        zero = filled(np.float32(0), width)
        for i in range(len(grad)):
            for edge in range(indptr[i], indptr[i + 1]):
                j = indices[edge]
                effect = row(grad, i, width) * (row(own, i, width) + row(sent, j, width))
                out[edge] = lane_sum(where(row(winner, i, width) == filled(j, width), effect, zero))

    return Reducers(total, edge_dots, largest, largest_backward, largest_weight_backward)


@compiled
def join_ranges(indptr: Array, indices: Array, starts: Array, stops: Array) -> tuple[Array, Array, Array]:
    """Ranges of cells side by side, each with the edges that stay inside it: cells, indptr, indices."""
    cells = np.empty((stops - starts).sum(), np.int64)
    new_indptr = np.zeros(len(cells) + 1, np.int64)
    new_indices = np.empty((indptr[stops] - indptr[starts]).sum(), np.int32)
    row = entries = 0
    for r in range(len(starts)):
        shift = row - starts[r]
        for i in range(starts[r], stops[r]):
            for edge in range(indptr[i], indptr[i + 1]):
                if starts[r] <= indices[edge] < stops[r]:
                    new_indices[entries] = indices[edge] + shift
                    entries += 1
            cells[row] = i
            row += 1
            new_indptr[row] = entries
    return cells, new_indptr, new_indices[:entries]
