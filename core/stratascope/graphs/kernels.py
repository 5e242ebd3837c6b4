"""Compiled loops over a CSR graph.

Graphs are symmetric, so each backward pass gathers from neighbours too and nothing scatters.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

compiled = njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"})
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
    """Compiled once a width: with a constant trip count, each channel loop becomes a few vector instructions."""

    @compiled
    def total(indptr: Array, indices: Array, weight: Array | None, sent: Array, out: Array) -> None:
        running = np.empty(width, sent.dtype)
        for i in range(len(out)):
            for c in range(width):
                running[c] = 0
            for edge in range(indptr[i], indptr[i + 1]):
                j = np.uint32(indices[edge])
                for c in range(width):
                    running[c] += sent[j, c] if weight is None else weight[edge] * sent[j, c]
            for c in range(width):
                out[i, c] = running[c]

    @compiled
    def edge_dots(indptr: Array, indices: Array, left: Array, right: Array, out: Array) -> None:
        for i in range(len(left)):
            for edge in range(indptr[i], indptr[i + 1]):
                j = np.uint32(indices[edge])
                dot = np.float32(0)
                for c in range(width):
                    dot += left[i, c] * right[j, c]
                out[edge] = dot

    @compiled
    def largest(
        indptr: Array, indices: Array, weight: Array | None, own: Array, sent: Array, out: Array, winner: Array
    ) -> None:
        best = np.empty(width, sent.dtype)
        best_cell = np.empty(width, np.int32)
        for i in range(len(out)):
            start = np.float32(-np.inf if indptr[i + 1] > indptr[i] else 0)
            for c in range(width):
                best[c] = start
                best_cell[c] = -1
            for edge in range(indptr[i], indptr[i + 1]):
                cell = indices[edge]
                j = np.uint32(cell)
                for c in range(width):
                    message = own[i, c] + sent[j, c]
                    if weight is not None:
                        message *= weight[edge]
                    wins = message > best[c]
                    best_cell[c] = cell if wins else best_cell[c]
                    best[c] = message if wins else best[c]
            for c in range(width):
                out[i, c] = best[c]
                winner[i, c] = best_cell[c]

    @compiled
    def largest_backward(
        indptr: Array, indices: Array, weight: Array | None, winner: Array, grad: Array, to_own: Array, to_sent: Array
    ) -> None:
        as_own = np.empty(width, grad.dtype)
        as_sent = np.empty(width, grad.dtype)
        for i in range(len(grad)):
            for c in range(width):
                as_own[c] = 0
                as_sent[c] = 0
            for edge in range(indptr[i], indptr[i + 1]):
                cell = indices[edge]
                j = np.uint32(cell)
                scale = np.float32(1) if weight is None else weight[edge]
                for c in range(width):
                    as_own[c] += scale * np.float32(winner[i, c] == cell)
                    as_sent[c] += scale * np.float32(winner[j, c] == np.int32(i)) * grad[j, c]
            for c in range(width):
                to_own[i, c] = as_own[c] * grad[i, c]
                to_sent[i, c] = as_sent[c]

    @compiled
    def largest_weight_backward(
        indptr: Array, indices: Array, own: Array, sent: Array, winner: Array, grad: Array, out: Array
    ) -> None:
        for i in range(len(grad)):
            for edge in range(indptr[i], indptr[i + 1]):
                cell = indices[edge]
                j = np.uint32(cell)
                dot = np.float32(0)
                for c in range(width):
                    dot += np.float32(winner[i, c] == cell) * grad[i, c] * (own[i, c] + sent[j, c])
                out[edge] = dot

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
