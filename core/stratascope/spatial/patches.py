"""One sample's cells, in whatever order, to an image with its graph."""

import numpy as np

from stratascope.data.tissue import Image
from stratascope.spatial.delaunay import delaunay_graph

BAND_HEIGHT_IN_CELLS = 24


def patch_order(xy: np.ndarray, values: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """Along a path that snakes through the sample in bands. Cells at one position go by their values."""
    x, y = xy.T
    bands = max(1, round(np.sqrt(len(xy)) / BAND_HEIGHT_IN_CELLS))
    band = np.minimum(((y - y.min()) / (np.ptp(y) or 1) * bands).astype(int), bands - 1)
    along = np.where(band % 2, -x, x)
    order = np.lexsort((y, along, band))
    if not (np.diff(xy[order], axis=0) == 0).all(axis=1).any():
        return order
    among_twins = np.nansum(values, axis=1, dtype=float)
    return np.lexsort((cell, among_twins, y, along, band))


def build_image(sample: int, *, values: np.ndarray, xy: np.ndarray, cell: np.ndarray, cell_type: np.ndarray) -> Image:
    order = patch_order(xy, values, cell)
    graph = delaunay_graph(xy[order])
    return Image(sample, values[order], xy[order], cell[order], cell_type[order], graph)
