"""Edge and feature masks: the few edges and markers that keep the evidence for a patient's score.

GNNExplainer asks a masked graph to keep one number, which countless masks do. Here it must keep each supporting cell's
contribution, which pins the mask down and takes a few steps.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from stratascope.models.explaining import direction_of
from stratascope.models.graphs.batches import Portion
from stratascope.models.layers.tensors import DEVICE
from stratascope.models.outcome.spacey.blend import Blend
from stratascope.models.outcome.spacey.contributions import Slopes, contributions

STEPS = 8
LEARNING_RATE = 1.0
EDGE_PRICE = 3.0  # leaves about a tenth of the tissue unmasked
FEATURE_PRICE = 0.1


def fit_masks(
    model: Blend, portion: Portion, slopes: Slopes, shares: Sequence[Tensor]
) -> tuple[np.ndarray, np.ndarray]:
    """Masks from 0 to 1 for the portion's edges and for [patients, features]. `shares` are each batch's contributions.

    The loss is a sum over cells, so masks depend neither on the other patients nor on the tiles.
    """
    sizes, lengths, every = torch.from_numpy(portion.sizes), [len(part) for part in shares], torch.cat(list(shares))
    direction = torch.from_numpy(np.array([direction_of(part.numpy()) for part in every.split(sizes.tolist())]))
    slopes = slopes.along(direction)
    support = (every * direction.repeat_interleave(sizes, dim=0)).sum(dim=1, keepdim=True).relu()
    scale = torch.stack([part.square().mean().sqrt() for part in support.split(sizes.tolist())]) + 1e-20
    supports, scales = (part.to(DEVICE).split(lengths) for part in (support, scale.repeat_interleave(sizes)[:, None]))
    typical = torch.from_numpy(model.scaling.typical).float().to(DEVICE)

    edges = torch.ones(portion.ends.sum() // 2, requires_grad=True)
    features = torch.ones(len(sizes), len(typical), requires_grad=True)
    optimiser = torch.optim.Adam([edges, features], LEARNING_RATE, betas=(0.5, 0.9), fused=True)
    for _ in range(STEPS):
        optimiser.zero_grad()
        (FEATURE_PRICE * features.sigmoid().mean(dim=1) @ sizes.float()).backward()
        for batch, wanted, unit in zip(portion, supports, scales, strict=True):
            edge_mask = edges.index_select(0, torch.from_numpy(portion.pair_of_entry(batch))).to(DEVICE).sigmoid()
            deviations = (batch.x.to(DEVICE) - typical).split(batch.sizes if len(sizes) > 1 else len(batch.x))
            masks = zip(deviations, features.to(DEVICE).sigmoid(), strict=True)
            x = torch.cat([typical.addcmul(part, mask) for part, mask in masks])
            # A cell cut off from all its neighbours is gone.
            present = (batch.near.degree(edge_mask) / batch.near.degree().clamp(min=1))[batch.core]
            kept = present * contributions(model, batch, slopes, x, edge_mask)
            (((kept - wanted) / unit).square().sum() + EDGE_PRICE * present.sum()).backward()
        optimiser.step()
    return edges.detach().sigmoid().numpy(), features.detach().sigmoid().numpy()
