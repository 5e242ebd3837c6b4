"""From each cell's importance to the important cells and their regions."""

import numpy as np

from stratascope.graphs.tissue import Tissue


def top_cells(tissue: Tissue, importance: np.ndarray, share: float) -> np.ndarray:
    """True for that share of each sample's cells with the highest importance, among those that have one."""
    chosen = np.zeros(len(importance), bool)
    for cells in tissue.samples():
        count = np.isfinite(importance[cells]).sum()
        highest = np.lexsort((tissue.cell[cells], -importance[cells]))[: min(count, max(1, round(share * count)))]
        chosen[cells.start + highest] = True
    return chosen


def cell_importance(tissue: Tissue, edge_values: np.ndarray, hops: int) -> np.ndarray:
    """The mean value of the edges inside each cell's k-hop subgraph, a sample at a time to bound memory."""
    means, done = [], 0
    for graph in map(tissue.graph_of, tissue.samples()):
        edges = slice(done, done := done + len(graph.indices) // 2)
        means.append(graph.neighbourhood_mean(edge_values[edges], hops))
    return np.concatenate(means)


def regions(tissue: Tissue, important: np.ndarray) -> np.ndarray:
    """Connected important cells, numbered within each sample from 1, largest first; 0 for other cells."""
    return np.concatenate([tissue.graph_of(cells).regions(important[cells]) for cells in tissue.samples()])
