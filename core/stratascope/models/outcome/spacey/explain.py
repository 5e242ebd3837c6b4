"""Where in a tissue a model finds its evidence."""

from collections.abc import Iterator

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


def explain(
    model: Blend, splits: Iterator[Split], network_share: float, tissue: Tissue, settings: TrainSettings
) -> Iterator[Explanation]:
    """`splits` has each patient's part of the score from the measurements, or nothing where a model has none.

    The fitted edge masks tell what the network needs, so they count only as far as it does.
    """
    for portion in model.inputs(tissue).portions(np.arange(tissue.patients)):
        slopes, shares = signed_contributions(model, portion)
        edge_masks, feature_masks = fit_masks(model, portion, slopes, shares)
        by_patient = (
            portion.patients,
            np.split(torch.cat(shares).numpy(), np.cumsum(portion.sizes)[:-1]),
            np.split(1 - network_share * (1 - edge_masks), np.cumsum(portion.ends // 2)[:-1]),
            feature_masks,
        )
        for patient, contribution, *masks in zip(*by_patient, strict=True):
            reasons = None
            if split := next(splits, None):
                reasons = split.reasons.with_row(GRAPH_PARTS, contribution[:, -1].sum(dtype=float))
                contribution = contribution + split.contribution
            yield from image_explanations(tissue.images([patient]), contribution, settings, reasons, *masks)
