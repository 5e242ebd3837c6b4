"""One sample's cells as a marked point pattern. Each result is a total, so that a patient's samples can be pooled."""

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


def contact_counts(graph: Graph, codes: np.ndarray, types: int) -> np.ndarray:
    """[types, types], symmetric: the edges between each two types, those within a type counted from both ends."""
    source, target = graph.pairs
    counts = np.bincount(codes[source] * types + codes[target], minlength=types**2).reshape(types, types)
    return counts + counts.T


def expected_contacts(edges: int, sizes: np.ndarray, cells: int) -> np.ndarray:
    """The mean of `contact_counts` over all shuffles of the labels, for groups of these sizes that share no cell."""
    return 2 * edges * (np.outer(sizes, sizes) - np.diag(sizes)) / max(cells * (cells - 1), 1)


@dataclass(frozen=True)
class Pattern:
    """Cells in order of position. `codes` run from 0 to `types` - 1, and the last is for cells of no type."""

    xy: np.ndarray
    codes: np.ndarray
    types: int

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.xy, balanced_tree=False)

    @cached_property
    def graph(self) -> Graph:
        return delaunay_graph(self.xy)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=self.types)

    @cached_property
    def contacts(self) -> np.ndarray:
        return contact_counts(self.graph, self.codes, self.types)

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

    def neighbours_within(self, radii: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """The totals of Ripley's cross-type K, with the border correction: a cell nearer the hull than r is no centre.

        Returns [radii, types, types], the other cells of the second type within r of centres of the first, and
        [radii, types], those centres.
        """
        found, centres = np.zeros((len(radii), self.types, self.types)), np.zeros((len(radii), self.types))
        if self._hull is None:
            return found, centres
        rows, weights = self.centres
        to_border = -(self.xy[rows] @ self._hull.equations[:, :2].T + self._hull.equations[:, 2]).max(axis=1)
        inside = to_border >= radii[0]
        rows, weights, to_border = rows[inside], weights[inside], to_border[inside]
        pairs = len(rows) * min(len(self.xy), np.pi * radii[-1] ** 2 * len(self.xy) / self.area)
        for part in np.array_split(np.arange(len(rows)), int(pairs // _PAIRS_AT_ONCE) + 1) if len(rows) else ():
            near = KDTree(self.xy[rows[part]]).sparse_distance_matrix(self.tree, radii[-1], output_type="ndarray")
            ring = np.searchsorted(radii, near["v"]).clip(max=len(radii) - 1)
            slots = (near["i"] * len(radii) + ring) * self.types + self.codes[near["j"]]
            around = np.bincount(slots, minlength=len(part) * len(radii) * self.types).reshape(
                len(part), len(radii), -1
            )
            own_type = np.eye(self.types)[self.codes[rows[part]]]
            around = around.cumsum(axis=1) - own_type[:, None]  # a cell is not its own neighbour
            for number, radius in enumerate(radii):
                weighted = own_type * (weights[part] * (to_border[part] >= radius))[:, None]
                found[number] += weighted.T @ around[:, number]
                centres[number] += weighted.sum(axis=0)
        return found, centres

    def nearest_distances(self, is_target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By type: its cells' summed distance to the nearest other cell of the target types, and their number."""
        rows, weights = self.centres
        targets = is_target[self.codes]
        if not targets.any():
            return np.zeros(self.types), np.zeros(self.types)
        tree, distance = KDTree(self.xy[targets], balanced_tree=False), np.empty(len(rows))
        for own, rank in ((~targets[rows], 1), (targets[rows], 2)):  # a target's nearest is itself
            distance[own] = tree.query(self.xy[rows[own]], [rank])[0][:, 0]
        weights = weights * np.isfinite(distance)
        totals = weights * np.nan_to_num(distance, posinf=0), weights
        return np.bincount(self.codes[rows], totals[0], self.types), np.bincount(
            self.codes[rows], totals[1], self.types
        )

    def windows(self, rows: np.ndarray, size: int) -> sparse.csr_array:
        """[rows, types]: each type's share of the `size` nearest cells, the cell itself included."""
        size = min(size, len(self.xy))
        nearest = self.tree.query(self.xy[rows], size)[1].ravel()
        parts = np.full(len(nearest), 1 / size), self.codes[nearest], np.arange(len(rows) + 1) * size
        return sparse.csr_array(parts, (len(rows), self.types))
