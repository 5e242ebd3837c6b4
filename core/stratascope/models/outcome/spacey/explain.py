"""Where in a tissue a model finds its evidence."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from stratascope.data.tissue import Tissue
from stratascope.models.contracts import Explanation
from stratascope.models.explaining import image_explanations
from stratascope.models.graphs.batches import Portion
from stratascope.models.outcome.measurements.reasons import Split
from stratascope.models.outcome.spacey import TrainSettings
from stratascope.models.outcome.spacey.blend import Blend
from stratascope.models.outcome.spacey.contributions import Slopes, contributions
from stratascope.models.outcome.spacey.masks import fit_masks

GRAPH_PARTS = "The graph network and its linear parts"


@torch.no_grad()
def signed_contributions(model: Blend, portion: Portion) -> tuple[Slopes, list[Tensor]]:
    """The slopes, and each batch's [cells, outputs]."""
    slopes = Slopes.of(model, portion)
    return slopes, [contributions(model, batch, slopes).cpu() for batch in portion]


def explain(model: Blend, splits: Iterator[Split], tissue: Tissue, settings: TrainSettings) -> Iterator[Explanation]:
    """`splits` has each patient's share of the score from the measurements, or nothing where a model has none."""
    for portion in model.inputs(tissue).portions(np.arange(tissue.patients)):
        slopes, shares = signed_contributions(model, portion)
        of_graph, own_splits = torch.cat(shares).numpy(), list(islice(splits, len(portion.patients)))
        measured = np.concatenate([split.contribution for split in own_splits] or [np.zeros_like(of_graph)])
        edge_masks, feature_masks = fit_masks(model, portion, slopes, shares, measured)
        cells, edges = (np.r_[0, np.cumsum(counts)] for counts in (portion.sizes, portion.ends // 2))
        for number, patient in enumerate(portion.patients):
            rows, reasons = slice(*cells[number : number + 2]), None
            if own_splits:
                reasons = own_splits[number].reasons.with_row(GRAPH_PARTS, of_graph[rows, -1].sum(dtype=float))
            yield from image_explanations(
                tissue.images([patient]),
                of_graph[rows] + measured[rows],
                edge_masks[edges[number] : edges[number + 1]],
                settings,
                feature_masks[number],
                reasons,
            )
