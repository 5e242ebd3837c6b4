"""One sample's cells as a marked point pattern. Methods that take `rows` give a row for each of those cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import ConvexHull, KDTree, QhullError

from stratascope.data.graph import Graph
from stratascope.spatial.delaunay import delaunay_graph

MIN_CENTRES = 300  # of each type. Of more cells, an even sample of a twentieth, or of this many, stands for them
_PAIRS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Pattern:
    """Cells in order of position. `codes` run from 0 to `types` - 1, and the last is for cells of no type."""

    xy: np.ndarray
    codes: np.ndarray
    types: int
    known_graph: Graph | None = None

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.xy, balanced_tree=False)

    @cached_property
    def graph(self) -> Graph:
        return self.known_graph or delaunay_graph(self.xy)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=self.types)

    def membership(self, rows: np.ndarray, weights: np.ndarray) -> sparse.csc_array:
        """[types, rows]: each cell's weight, in the row of its type."""
        return sparse.csc_array((weights, self.codes[rows], np.arange(len(rows) + 1)), (self.types, len(rows)))

    def _others(self, rows: np.ndarray) -> np.ndarray:
        """[rows, types]: the number of other cells."""
        return (self.counts - np.eye(self.types))[self.codes[rows]]

    @cached_property
    def _contacts(self) -> sparse.csr_array:
        parts = np.ones(len(self.graph.indices), np.float32), self.codes[self.graph.indices], self.graph.indptr
        return sparse.csr_array(parts, (len(self.xy), self.types))

    def contacts(self, rows: np.ndarray) -> np.ndarray:
        """[rows, types]: the cells that each touches."""
        return self._contacts[rows].toarray()

    def expected_contacts(self, rows: np.ndarray) -> np.ndarray:
        """Summed by type, they are the mean of the summed `contacts` over all shuffles of the labels."""
        cells = len(self.xy)
        return self._others(rows) * (len(self.graph.indices) / max(cells * (cells - 1), 1))

    @cached_property
    def _hull(self) -> ConvexHull | None:
        try:
            return ConvexHull(self.xy)
        except QhullError:  # under three places, or all on a line
            return None

    @property
    def area(self) -> float:
        """Of the convex hull."""
        return self._hull.volume if self._hull else 0

    @cached_property
    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells that distances are measured from, and how many cells each stands for."""
        wanted = np.minimum(self.counts, np.maximum(MIN_CENTRES, self.counts // 20))
        by_type, starts = np.argsort(self.codes, kind="stable"), np.cumsum(self.counts) - self.counts
        picks = [
            starts[code] + np.arange(count) * self.counts[code] // count for code, count in enumerate(wanted) if count
        ]
        rows = np.sort(by_type[np.concatenate(picks)])
        return rows, self.counts[self.codes[rows]] / wanted[self.codes[rows]]

    def _clear_of_border(self, rows: np.ndarray, radii: Sequence[float]) -> np.ndarray:
        """[rows, radii]. By the border correction, a cell nearer the hull than r is no centre."""
        if self._hull is None:
            return np.zeros((len(rows), len(radii)), bool)
        sides = self._hull.equations
        return -(self.xy[rows] @ sides[:, :2].T + sides[:, 2]).max(axis=1, keepdims=True) >= radii

    def neighbours_within(self, rows: np.ndarray, radii: Sequence[float]) -> np.ndarray:
        """[rows, radii × types]: the other cells within r of a centre, which is the numerator of Ripley's K."""
        found, is_centre = np.zeros((len(rows), len(radii), self.types)), self._clear_of_border(rows, radii)
        if not len(inside := np.flatnonzero(is_centre[:, 0])):
            return found.reshape(len(rows), -1)
        pairs = len(inside) * min(len(self.xy), np.pi * radii[-1] ** 2 * len(self.xy) / self.area)
        for part in np.array_split(inside, int(pairs // _PAIRS_AT_ONCE) + 1):
            near = KDTree(self.xy[rows[part]]).sparse_distance_matrix(self.tree, radii[-1], output_type="ndarray")
            ring = sum(near["v"] > radius for radius in radii[:-1])
            slots = (near["i"] * len(radii) + ring) * self.types + self.codes[near["j"]]
            around = np.bincount(slots, minlength=len(part) * found[0].size).reshape(len(part), len(radii), -1)
            around[np.arange(len(part)), 0, self.codes[rows[part]]] -= 1  # a cell is not its own neighbour
            found[part] = around.cumsum(axis=1) * is_centre[part, :, None]
        return found.reshape(len(rows), -1)

    def intensity_within(self, rows: np.ndarray, radii: Sequence[float]) -> np.ndarray:
        """The denominator to `neighbours_within`: for a centre, the other cells in a unit of area."""
        intensity = self._others(rows) / (self.area or 1)
        return (self._clear_of_border(rows, radii)[:, :, None] * intensity[:, None]).reshape(len(rows), -1)

    def nearest_distances(self, rows: np.ndarray, is_target: np.ndarray) -> np.ndarray:
        """To the nearest other cell of the target types; infinite without one."""
        targets, distance = is_target[self.codes], np.full(len(rows), np.inf)
        if targets.any():
            tree = KDTree(self.xy[targets], balanced_tree=False)
            for own, rank in ((~targets[rows], 1), (targets[rows], 2)):  # a target's nearest is itself
                distance[own] = tree.query(self.xy[rows[own]], [rank])[0][:, 0]
        return distance

    def nearest_types(self, rows: np.ndarray, size: int) -> np.ndarray:
        """[rows, size]: the types of the nearest cells, the cell itself included."""
        nearest = self.tree.query(self.xy[rows], min(size, len(self.xy)))[1].reshape(len(rows), -1)
        return self.codes.astype(np.min_scalar_type(self.types))[nearest]
