"""What layers ask of a graph, in plain torch with a row an edge. This runs on a GPU, and defines the compiled loops."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from stratascope.data.graph import Graph
from stratascope.models.layers.kernels import LEAK, with_loops


@dataclass(frozen=True)
class Neighbours:
    """An entry is a cell i with one neighbour j, in the order of `graph.indices`. Matrices are [cells, width]."""

    graph: Graph
    device: torch.device

    def _here(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    @cached_property
    def _ends(self) -> tuple[Tensor, Tensor]:
        return self._here(self.graph.rows).long(), self._here(self.graph.indices).long()

    @cached_property
    def isolated(self) -> Tensor:
        return self._here(np.flatnonzero(self.graph.degree == 0))

    @cached_property
    def _looped(self) -> tuple[Self, Tensor]:
        indptr, indices, source = with_loops(self.graph.indptr, self.graph.indices)
        return type(self)(Graph(indptr, indices), self.device), self._here(source)

    def with_loops(self, weight: Tensor | None) -> tuple[Self, Tensor | None]:
        """The graph in which each cell also neighbours itself, with a weight of 1."""
        looped, source = self._looped
        return looped, None if weight is None else torch.cat([weight, weight.new_ones(1)]).index_select(0, source)

    def degree(self, weight: Tensor | None = None) -> Tensor:
        """[cells, 1]: the sum of each cell's weights."""
        if weight is None:
            return self._here(self.graph.degree).float()[:, None]
        return self.sum(weight.new_ones(len(self.graph), 1), weight)

    def sum(self, sent: Tensor, weight: Tensor | None = None, *, directed: bool = False) -> Tensor:
        """out[i] = sum over j of weight[i, j] * sent[j]. Unless `directed`, weight[i, j] must equal weight[j, i]."""
        messages = sent[self._ends[1]] if weight is None else sent[self._ends[1]] * weight[:, None]
        return torch.zeros_like(sent).index_add(0, self._ends[0], messages)

    def max(self, sent: Tensor, own: Tensor | None = None, weight: Tensor | None = None) -> Tensor:
        """out[i] = max over j of weight[i, j] * (own[i] + sent[j]); 0 for a cell with no neighbour."""
        messages = sent[self._ends[1]] if own is None else self.ends(own, sent)
        messages = messages if weight is None else messages * weight[:, None]
        rows = self._ends[0][:, None].expand_as(messages)
        return torch.zeros_like(sent).scatter_reduce(0, rows, messages, "amax", include_self=False)

    def ends(self, left: Tensor, right: Tensor) -> Tensor:
        """left[i] + right[j] for each entry."""
        return left.index_select(0, self._ends[0]) + right.index_select(0, self._ends[1])

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """left[i] . right[j] for each entry."""
        return (left[self._ends[0]] * right[self._ends[1]]).sum(dim=1)

    def leaky_dots(self, left: Tensor, right: Tensor, along: Tensor) -> Tensor:
        """along[0] . leaky_relu(left[i] + right[j]) for each entry."""
        return torch.nn.functional.leaky_relu(self.ends(left, right), LEAK) @ along[0]

    def softmax(self, scores: Tensor) -> Tensor:
        """Over each cell's entries."""
        rows, zeros = self._ends[0], scores.new_zeros(len(self.graph))
        shares = (scores - zeros.scatter_reduce(0, rows, scores.detach(), "amax", include_self=False)[rows]).exp()
        return shares / zeros.index_add(0, rows, shares)[rows]
