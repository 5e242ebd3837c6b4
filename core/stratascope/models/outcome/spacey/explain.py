"""Where in a tissue a model finds its evidence."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from stratascope.data.tissue import Tissue
from stratascope.models.contracts import Explanation
from stratascope.models.outcome.spacey.batches import Portion
from stratascope.models.outcome.spacey.blend import Blend
from stratascope.models.outcome.spacey.contributions import Slopes, contributions
from stratascope.models.outcome.spacey.masks import fit_masks
from stratascope.spatial.importance import top_cells


@torch.no_grad()
def signed_contributions(model: Blend, portion: Portion) -> tuple[Slopes, list[Tensor]]:
    """The slopes, and each batch's [cells, outputs]."""
    slopes = Slopes.of(model, portion)
    return slopes, [contributions(model, batch, slopes).cpu() for batch in portion]


def explain(model: Blend, tissue: Tissue, hops: int, important_share: float) -> Iterator[Explanation]:
    """Each image's contributions and masks. A cell's importance is the mean edge mask within `hops` of it."""
    for portion in model.inputs(tissue).portions(np.arange(tissue.patients)):
        slopes, shares = signed_contributions(model, portion)
        (edge_masks, feature_masks), signed = fit_masks(model, portion, slopes, shares), torch.cat(shares).numpy()
        for patient, feature_mask in zip(portion.patients, feature_masks, strict=True):
            for image in tissue.images([patient]):
                own, signed = np.split(signed, [len(image)])
                mask, edge_masks = np.split(edge_masks, [len(image.graph.indices) // 2])
                importance = image.graph.neighbourhood_mean(mask, hops)
                important = top_cells(image, importance, important_share)
                yield Explanation(image.sample, own, mask, importance, important, feature_mask)
