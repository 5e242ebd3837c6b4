"""Cell positions to a graph of contacts."""

import numpy as np
from scipy.spatial import Delaunay, QhullError

from stratascope.data.graph import Graph

LONGEST_EDGE_PERCENTILE = 97.5
# The lower quartile of the edges is the spacing of touching cells, however much of an image is gaps and in any unit.
# In real tissue it is about 10 µm, so this is about 50 µm.
LONGEST_EDGE_IN_SPACINGS = 5


def delaunay_graph(xy: np.ndarray) -> Graph:
    """Delaunay neighbours, less the longest edges and those across gaps.

    Cells at one position share its neighbours and touch.
    """
    places, place_of_cell = np.unique(xy[:, 0] + 1j * xy[:, 1], return_inverse=True)
    places = places - places.mean()  # Qhull loses points that lie far from the origin
    try:
        starts, others = Delaunay(np.c_[places.real, places.imag]).vertex_neighbor_vertices
        own = np.repeat(np.arange(len(places)), np.diff(starts))
        source, target = own[own < others], others[own < others]
    except QhullError:  # under three places, or all on a line, where sorted order is the order along it
        source = np.arange(len(places) - 1)
        target = source + 1
    if len(source):
        length = np.abs(places[source] - places[target])
        spacing, long = np.percentile(length, [25, LONGEST_EDGE_PERCENTILE])
        # The margin keeps equally long edges together whatever the rounding.
        short = length <= min(long, LONGEST_EDGE_IN_SPACINGS * spacing) * (1 + 1e-9)
        source, target = source[short], target[short]
    return _expand_places(source, target, place_of_cell)


def _expand_places(source: np.ndarray, target: np.ndarray, place_of_cell: np.ndarray) -> Graph:
    """Edges between places, as edges between cells. The count stays linear however many cells coincide."""
    cells = np.arange(len(place_of_cell))
    first_cell = np.unique(place_of_cell, return_index=True)[1]
    graph = Graph.from_pairs(len(cells), first_cell[source], first_cell[target])
    twins = cells[first_cell[place_of_cell] != cells]
    if not len(twins):
        return graph
    originals = first_cell[place_of_cell[twins]]
    twin_row, neighbour = graph.matrix()[originals].nonzero()
    return Graph.from_pairs(
        len(cells), np.r_[graph.pairs[0], twins, twins[twin_row]], np.r_[graph.pairs[1], originals, neighbour]
    )
