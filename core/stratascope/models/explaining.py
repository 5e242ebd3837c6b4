"""From one patient's contributions and edge masks to each image's explanation."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from stratascope.data.tissue import Image
from stratascope.models.base_settings import ExplainedSettings
from stratascope.models.contracts import Explanation, Reasons
from stratascope.spatial.importance import top_cells


def direction_of(contribution: np.ndarray) -> np.ndarray:
    """The mix of outputs to explain: the way the score left the reference, or the likeliest class."""
    change = contribution.sum(axis=0)
    if len(change) == 1:
        return np.where(change < 0, -1, 1).astype(np.float32)
    return np.eye(len(change), dtype=np.float32)[change.argmax()] - 1 / len(change)


def support_scale(support: np.ndarray) -> float:
    return float(np.sqrt(np.mean(support**2))) + 1e-20


def image_explanations(
    images: Iterable[Image],
    contribution: np.ndarray,
    edge_mask: np.ndarray,
    settings: ExplainedSettings,
    feature_mask: np.ndarray | None = None,
    reasons: Reasons | None = None,
) -> Iterator[Explanation]:
    """The arrays run through the images' cells, or edges, in order."""
    first_cell = first_edge = 0
    for image in images:
        cells = slice(first_cell, first_cell := first_cell + len(image))
        mask = edge_mask[first_edge : (first_edge := first_edge + len(image.graph.indices) // 2)]
        importance = image.graph.neighbourhood_mean(mask, settings.hops)
        important = top_cells(image, importance, settings.important_share)
        own_reasons = reasons and replace(reasons, by_cell=reasons.by_cell[cells])
        yield Explanation(image.sample, contribution[cells], mask, importance, important, feature_mask, own_reasons)
