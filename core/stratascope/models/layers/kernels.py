"""Compiled loops over a CSR graph.

Graphs are symmetric, so each backward pass gathers from neighbours too and nothing scatters.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from stratascope.models.layers.lanes import filled, lane_sum, row, set_row, where

compiled = njit(cache=True, nogil=True, error_model="numpy")
Array = np.ndarray
LEAK = 0.2  # of attention's leaky ReLU


class Reducers(NamedTuple):
    """Loops over messages `weight[edge] * (own[i] + sent[j])`; a weight of None means 1, and an `own` of None 0."""

    total: Callable[..., None]
    edge_dots: Callable[..., None]
    leaky_dots: Callable[..., None]
    leaky_slopes: Callable[..., None]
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
    def leaky_dots(indptr: Array, indices: Array, left: Array, right: Array, along: Array, out: Array) -> None:
        zero, leak = filled(np.float32(0), width), filled(np.float32(LEAK), width)
        for i in range(len(left)):
            for edge in range(indptr[i], indptr[i + 1]):
                both = row(left, i, width) + row(right, indices[edge], width)
                out[edge] = lane_sum(where(both > zero, both, both * leak) * row(along, 0, width))

    @compiled
    def leaky_slopes(
        indptr: Array, indices: Array, left: Array, right: Array, along: Array, grad: Array, to_along: Array, out: Array
    ) -> None:
        """The gradient of `leaky_dots` in `left`, and left's part of the gradient in `along`."""
        zero, leak = filled(np.float32(0), width), filled(np.float32(LEAK), width)
        for i in range(len(left)):
            slope = zero
            for edge in range(indptr[i], indptr[i + 1]):
                both, scale = row(left, i, width) + row(right, indices[edge], width), filled(grad[edge], width)
                slope = slope + where(both > zero, scale, scale * leak)
            set_row(out, i, slope * row(along, 0, width))
            set_row(to_along, 0, row(to_along, 0, width) + slope * row(left, i, width))

    @compiled
    def largest(
        indptr: Array, indices: Array, weight: Array | None, own: Array | None, sent: Array, winner: Array, out: Array
    ) -> None:
        for i in range(len(out)):
            best = filled(np.float32(-np.inf if indptr[i + 1] > indptr[i] else 0), width)
            best_cell = filled(np.int32(-1), width)
            for edge in range(indptr[i], indptr[i + 1]):
                message = row(sent, indices[edge], width)
                if own is not None:
                    message = message + row(own, i, width)
                if weight is not None:
                    message = message * filled(weight[edge], width)
                wins = message > best
                best_cell = where(wins, filled(indices[edge], width), best_cell)
                best = where(wins, message, best)
            set_row(out, i, best)
            set_row(winner, i, best_cell)

    @compiled
    def largest_backward(
        indptr: Array,
        indices: Array,
        weight: Array | None,
        winner: Array,
        grad: Array,
        to_own: Array | None,
        to_sent: Array,
    ) -> None:
        zero = filled(np.float32(0), width)
        for i in range(len(grad)):
            as_own = as_sent = zero
            for edge in range(indptr[i], indptr[i + 1]):
                j = indices[edge]
                scale = filled(np.float32(1) if weight is None else weight[edge], width)
                if to_own is not None:
                    as_own = where(row(winner, i, width) == filled(j, width), scale, as_own)
                won_there = row(winner, j, width) == filled(np.int32(i), width)
                as_sent = as_sent + where(won_there, scale * row(grad, j, width), zero)
            if to_own is not None:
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

    return Reducers(total, edge_dots, leaky_dots, leaky_slopes, largest, largest_backward, largest_weight_backward)


@compiled
def softmax(indptr: Array, _indices: Array, scores: Array, out: Array) -> None:
    for i in range(len(indptr) - 1):
        top, total = np.float32(-np.inf), np.float32(0)
        for edge in range(indptr[i], indptr[i + 1]):
            top = max(top, scores[edge])
        for edge in range(indptr[i], indptr[i + 1]):
            out[edge] = np.exp(scores[edge] - top)
            total += out[edge]
        for edge in range(indptr[i], indptr[i + 1]):
            out[edge] /= total


@compiled
def softmax_backward(indptr: Array, _indices: Array, shares: Array, grad: Array, out: Array) -> None:
    for i in range(len(indptr) - 1):
        mean = np.float32(0)
        for edge in range(indptr[i], indptr[i + 1]):
            mean += shares[edge] * grad[edge]
        for edge in range(indptr[i], indptr[i + 1]):
            out[edge] = shares[edge] * (grad[edge] - mean)


@compiled
def reverse_entries(indptr: Array, indices: Array) -> Array:
    """For each entry (i, j), the position of (j, i). Rows are ascending, so each is met in its own order."""
    reverse, place = np.empty(len(indices), np.int32), indptr[:-1].copy()
    for edge, j in enumerate(indices):
        reverse[edge] = place[j]
        place[j] += 1
    return reverse


@compiled
def with_loops(indptr: Array, indices: Array) -> tuple[Array, Array, Array]:
    """indptr and indices with each cell among its own neighbours, and each entry's old position; for loops, the end."""
    looped = np.empty(len(indices) + len(indptr) - 1, np.int32)
    source = np.full(len(looped), len(indices), np.int32)
    for i in range(len(indptr) - 1):
        looped[indptr[i] + i : indptr[i + 1] + i + 1] = i
        for edge in range(indptr[i], indptr[i + 1]):
            place = edge + i + (indices[edge] > i)
            looped[place], source[place] = indices[edge], edge
    return indptr + np.arange(len(indptr)), looped, source


@compiled
def cut_out(
    indptr: Array, indices: Array, before: Array, start: int, stop: int, after: Array, shift: int
) -> tuple[Array, Array, Array]:
    """The graph on a range of cells and the sorted cells before and after it, numbered from `shift`.

    Gives the degrees, the indices, and each entry's old position.
    """
    cells = np.concatenate((before, np.arange(start, stop), after))
    degree, count, most = np.zeros(len(cells), np.int64), 0, 0
    for i in cells:
        most += indptr[i + 1] - indptr[i]
    kept, entries = np.empty(most, np.int32), np.empty(most, np.int32)
    for number, i in enumerate(cells):
        for edge in range(indptr[i], indptr[i + 1]):
            j = indices[edge]
            place = len(before) + j - start if start <= j < stop else np.searchsorted(cells, j)
            if place < len(cells) and cells[place] == j:
                kept[count], entries[count] = place + shift, edge
                count += 1
                degree[number] += 1
    return degree, kept[:count], entries[:count]
