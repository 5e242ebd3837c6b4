import numpy as np
import pytest
import torch
from stratascope.data.graph import Graph
from stratascope.spatial.delaunay import delaunay_graph
from torch_geometric.utils import k_hop_subgraph


def edges_of(graph):
    return set(zip(*(end.tolist() for end in graph.pairs), strict=True))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_square_with_its_centre(offset):
    xy = np.array([[0, 0], [2, 0], [2, 2], [0, 2], [1, 1.0]]) + offset
    assert edges_of(delaunay_graph(xy)) == {(0, 1), (1, 2), (2, 3), (0, 3), (0, 4), (1, 4), (2, 4), (3, 4)}


def test_cells_on_a_line_form_a_chain():
    assert edges_of(delaunay_graph(np.array([[2, 2], [0, 0], [1, 1], [3, 3.0]]))) == {(1, 2), (0, 2), (0, 3)}


def test_cells_at_one_position_share_neighbours():
    graph = delaunay_graph(np.array([[0, 0], [2, 0], [2, 2], [0, 2], [1, 1], [1, 1.0]]))
    assert {cell for cell, other in edges_of(graph) if other == 5} == {0, 1, 2, 3, 4}


def test_the_longest_edges_are_dropped():
    xy = np.r_[np.random.default_rng(0).random((400, 2)), [[50, 0.5]]]
    assert delaunay_graph(xy).degree[-1] == 0


def _core(rng, cells=60):
    """About 10 µm between cells."""
    return rng.random((cells, 2)) * 10 * np.sqrt(cells)


@pytest.mark.parametrize("unit", [1, 0.001, 8.3])
def test_no_edge_joins_two_cores(unit):
    rng = np.random.default_rng(0)
    xy = np.concatenate([_core(rng) + 200 * np.array(place) for place in np.ndindex(5, 5)])
    graph = delaunay_graph(xy * unit)
    assert (graph.pairs[0] // 60 == graph.pairs[1] // 60).all()
    assert graph.degree.mean() > 5


def test_no_edge_crosses_a_lumen():
    angle = np.linspace(0, 2 * np.pi, 80, endpoint=False)
    wall = np.concatenate([radius * np.exp(1j * (angle + radius)) for radius in (125, 135)])
    source, target = delaunay_graph(np.c_[wall.real, wall.imag]).pairs
    assert np.abs(wall[source] - wall[target]).max() < 55


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_neighbourhood_means_equal_a_loop_over_pyg_subgraphs(hops):
    rng = np.random.default_rng(0)
    graph = delaunay_graph(rng.random((60, 2)))
    values, (source, target) = rng.random(len(graph.pairs[0])), graph.pairs
    both_ways = torch.tensor(np.array([np.r_[source, target], np.r_[target, source]]), dtype=torch.long)
    inside = [k_hop_subgraph(cell, hops, both_ways, num_nodes=60)[3].numpy() for cell in range(60)]
    expected = [np.tile(values, 2)[mask].mean() for mask in inside]
    assert graph.neighbourhood_mean(values, hops) == pytest.approx(expected, abs=1e-5)


def test_regions_are_numbered_by_size():
    chain = Graph.from_pairs(7, np.arange(6), np.arange(1, 7))
    assert chain.regions(np.array([1, 0, 1, 1, 1, 0, 0], bool)).tolist() == [2, 0, 1, 1, 1, 0, 0]
