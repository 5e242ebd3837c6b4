"""The important cells of an image."""

import numpy as np

from stratascope.data.tissue import Image

HOPS = 2  # by default, a cell's importance is the mean of the edges this near it
IMPORTANT_SHARE = 0.1


def top_cells(image: Image, importance: np.ndarray, share: float) -> np.ndarray:
    """True for that share of the cells with the highest importance, among those that have one."""
    chosen, count = np.zeros(len(image), bool), np.isfinite(importance).sum()
    chosen[np.lexsort((image.cell, -importance))[: min(count, max(1, round(share * count)))]] = True
    return chosen
