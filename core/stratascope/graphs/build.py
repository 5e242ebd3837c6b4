"""Cells, grouped by patient and sample, to a tissue with its graph."""

import numpy as np
from joblib import Parallel, delayed

from stratascope.graphs.delaunay import delaunay_graph
from stratascope.graphs.graph import Graph
from stratascope.graphs.tissue import Tissue, patch_order, runs_of


def build_tissue(
    *,
    values: np.ndarray,
    xy: np.ndarray,
    patient: np.ndarray,
    sample: np.ndarray,
    cell: np.ndarray,
    cell_type: np.ndarray,
) -> Tissue:
    samples = list(runs_of(sample))
    order = np.concatenate([cells.start + patch_order(xy[cells], values[cells]) for cells in samples])
    xy = xy[order]
    graphs = Parallel(n_jobs=-1, prefer="threads")(delayed(delaunay_graph)(xy[cells]) for cells in samples)
    graph = Graph(
        np.r_[0, np.cumsum(np.concatenate([part.degree for part in graphs]))],
        np.concatenate([part.indices + np.int32(cells.start) for part, cells in zip(graphs, samples, strict=True)]),
    )
    return Tissue(values[order], xy, graph, patient, sample, cell[order], cell_type[order])
