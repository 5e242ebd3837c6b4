"""Edge and feature masks: the few edges and markers that keep the evidence for a patient's score.

GNNExplainer asks a masked graph to keep one number, which countless masks do. Here it must keep each supporting cell's
contribution, which pins the mask down and takes a tenth of the steps.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from stratascope.graphs.aggregate import weighted_degree
from stratascope.spacey.batches import Batch
from stratascope.spacey.contributions import Slopes, contributions
from stratascope.spacey.model import Model

STEPS = 16
LEARNING_RATE = 0.5
EDGE_PRICE = 3.0  # leaves about a tenth of the tissue unmasked
FEATURE_PRICE = 0.1


def _direction(change: Tensor) -> Tensor:
    """For each patient, the mix of outputs to explain: the way the score left the reference, or the likeliest class."""
    if change.shape[1] == 1:
        return torch.where(change < 0, -1.0, 1.0)
    return torch.eye(change.shape[1])[change.argmax(dim=1)] - 1 / change.shape[1]


def fit_masks(model: Model, batch: Batch, slopes: Slopes, shares: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Masks from 0 to 1 for `batch.graph.pairs` and for [patients, features]. `shares` are the contributions.

    The loss is a sum over patients, so a patient's masks do not depend on the rest of the batch.
    """
    graph, sizes = batch.graph, torch.tensor(batch.sizes)
    direction = _direction(torch.stack([part.sum(dim=0) for part in shares.split(batch.sizes)]))
    slopes = slopes.along(direction)
    support = (shares * direction.repeat_interleave(sizes, dim=0)).sum(dim=1, keepdim=True).relu()
    scale = torch.stack([part.square().mean().sqrt() for part in support.split(batch.sizes)]) + 1e-20
    scale = scale.repeat_interleave(sizes)[:, None]
    typical = torch.from_numpy(model.scaling.typical).float()
    deviations = (batch.x - typical).split(batch.sizes)
    degree, pair_of_entry = weighted_degree(graph).clamp(min=1), torch.from_numpy(graph.pair_of_entry)

    edges = torch.ones(len(graph.pairs[0]), requires_grad=True)
    features = torch.ones(len(sizes), batch.x.shape[1], requires_grad=True)
    optimiser = torch.optim.Adam([edges, features], LEARNING_RATE, betas=(0.5, 0.9), fused=True)
    for _ in range(STEPS):
        edge_mask, feature_mask = edges.sigmoid().index_select(0, pair_of_entry), features.sigmoid()
        x = torch.cat([typical.addcmul(part, mask) for part, mask in zip(deviations, feature_mask, strict=True)])
        present = weighted_degree(graph, edge_mask) / degree  # a cell cut off from all its neighbours is gone
        kept = present * contributions(model, replace(batch, x=x), slopes, edge_mask)
        loss = ((kept - support) / scale).square().sum() + EDGE_PRICE * present.sum()
        optimiser.zero_grad()
        (loss + FEATURE_PRICE * feature_mask.mean(dim=1) @ sizes.float()).backward()
        optimiser.step()
    return edges.detach().sigmoid().numpy(), features.detach().sigmoid().numpy()
