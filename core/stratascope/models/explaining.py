"""From one patient's contributions to each image's explanation."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from stratascope.data.graph import Graph
from stratascope.data.tissue import Image
from stratascope.models.base_settings import ExplainedSettings
from stratascope.models.contracts import Explanation, Reasons
from stratascope.spatial.importance import top_cells

STRONG_QUANTILE = 0.75  # of a patient's cells


def direction_of(contribution: np.ndarray) -> np.ndarray:
    """The mix of outputs to explain: the way the score left the reference, or the likeliest class."""
    change = contribution.sum(axis=0)
    if len(change) == 1:
        return np.where(change < 0, -1, 1).astype(np.float32)
    return np.eye(len(change), dtype=np.float32)[change.argmax()] - 1 / len(change)


def _edge_support(graph: Graph, votes: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each of `graph.pairs`. Neighbours' votes are pooled first, so that noise cancels."""
    agreed = ((votes + graph.matrix() @ votes) / (1 + graph.degree)).clip(0)
    return agreed[np.array(graph.pairs)].mean(axis=0)


def image_explanations(
    images: Iterable[Image],
    contribution: np.ndarray,
    settings: ExplainedSettings,
    reasons: Reasons | None = None,
    edge_mask: np.ndarray | None = None,
    feature_mask: np.ndarray | None = None,
) -> Iterator[Explanation]:
    """The arrays run through the images' cells, or edges, in order. An edge's importance is its support times its mask.

    Each cell votes for the patient's score or against it, and no vote exceeds 1. A rare type's few cells carry all
    that is measured of it, and would otherwise outweigh any region, however little the model makes of the type.
    """
    support = contribution @ direction_of(contribution)
    votes = support / (np.hypot(support, np.quantile(np.abs(support), STRONG_QUANTILE)) + 1e-20)
    first_cell = first_edge = 0
    for image in images:
        cells = slice(first_cell, first_cell := first_cell + len(image))
        edges = _edge_support(image.graph, votes[cells])
        if edge_mask is not None:
            edges *= edge_mask[first_edge : (first_edge := first_edge + len(edges))]
        importance = image.graph.neighbourhood_mean(edges, settings.hops)
        important = top_cells(image, importance, settings.important_share)
        own_reasons = reasons and replace(reasons, by_cell=reasons.by_cell[cells])
        yield Explanation(image.sample, contribution[cells], edges, importance, important, feature_mask, own_reasons)
