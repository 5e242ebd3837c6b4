"""Where in a tissue a model finds its evidence."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stratascope.graphs.importance import top_cells
from stratascope.graphs.tissue import Tissue
from stratascope.spacey.batches import Portion
from stratascope.spacey.contributions import Slopes, contributions
from stratascope.spacey.masks import fit_masks
from stratascope.spacey.model import Model


@dataclass(frozen=True)
class Explained:
    """One image."""

    sample: int
    contribution: np.ndarray  # [cells, outputs]
    edge_mask: np.ndarray  # for its graph's `pairs`
    importance: np.ndarray
    important: np.ndarray
    feature_mask: np.ndarray  # its patient's


@torch.no_grad()
def signed_contributions(model: Model, portion: Portion) -> tuple[Slopes, list[Tensor]]:
    """The slopes, and each batch's [cells, outputs]."""
    slopes = Slopes.of(model, portion)
    return slopes, [contributions(model, batch, slopes).cpu() for batch in portion]


def explain(model: Model, tissue: Tissue) -> Iterator[Explained]:
    for portion in model.inputs(tissue).portions(np.arange(tissue.patients)):
        slopes, shares = signed_contributions(model, portion)
        (edge_masks, feature_masks), signed = fit_masks(model, portion, slopes, shares), torch.cat(shares).numpy()
        for patient, feature_mask in zip(portion.patients, feature_masks, strict=True):
            for image in tissue.images([patient]):
                own, signed = np.split(signed, [len(image)])
                mask, edge_masks = np.split(edge_masks, [len(image.graph.indices) // 2])
                importance = image.graph.neighbourhood_mean(mask, model.settings.hops)
                important = top_cells(image, importance, model.settings.important_share)
                yield Explained(image.sample, own, mask, importance, important, feature_mask)
