"""Where in a tissue a model finds its evidence."""

from dataclasses import dataclass

import numpy as np
import torch

from stratascope.graphs.tissue import Tissue
from stratascope.spacey.batches import in_batches
from stratascope.spacey.contributions import Slopes, contributions
from stratascope.spacey.masks import fit_masks
from stratascope.spacey.model import Model


@dataclass(frozen=True)
class Explanation:
    contribution: np.ndarray  # [cells, outputs]
    edge_mask: np.ndarray  # for `tissue.graph.pairs`
    feature_mask: np.ndarray  # [patients, features]


def explain(model: Model, tissue: Tissue) -> Explanation:
    x = model.scaling(tissue.values)
    pooled, parts, done = model.summary.pool(x, tissue), [], 0
    for batch in in_batches(x, tissue, np.arange(tissue.patients)):
        slopes = Slopes.of(model, batch, pooled[done : (done := done + len(batch.sizes))])
        with torch.no_grad():
            shares = contributions(model, batch, slopes)
        parts.append((shares.numpy(), *fit_masks(model, batch, slopes, shares)))
    return Explanation(*map(np.concatenate, zip(*parts, strict=True)))
