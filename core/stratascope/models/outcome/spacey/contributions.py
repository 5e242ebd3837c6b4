"""Signed contributions: a patient's score, less the reference score, split exactly over their cells.

Every part of the model is a function of means over cells or edges. Its slope between the reference and the patient,
applied to what one cell adds to those means, is that cell's share.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from stratascope.models.graphs.batches import Batch, Portion
from stratascope.models.layers.tensors import DEVICE
from stratascope.models.outcome.spacey.blend import Blend

_LANES = 16  # the sum over neighbours is compiled once a width, so widths are rounded up


@dataclass(frozen=True)
class Slopes:
    """For each patient of a portion, the slopes of each output, scaled to one cell or one end of an edge."""

    means: Tensor  # [patients, features, outputs]
    contacts: Tensor  # [patients, paired, paired, outputs]
    networks: Tensor  # [patients, networks * width, outputs]
    per_cell: Tensor  # [patients, outputs]: what a cell of the reference tissue adds
    per_contact: Tensor

    @classmethod
    def of(cls, model: Blend, portion: Portion) -> Self:
        summary, features = model.summary, len(model.scaling.centre)
        reference = np.where(summary.is_share, model.reference**2, model.reference)
        reference_contacts = summary.as_matrices(reference[features:])
        reference_contacts /= 1 + np.eye(len(reference_contacts))
        reference_hidden = torch.cat([network.reference for network in model.networks]).numpy()
        weights, (pooled, hidden), rows = model.blended_linear_weights, model.pool(portion), []
        for patient, (cells, ends) in enumerate(zip(portion.sizes, portion.ends, strict=True)):
            means, contacts = summary.slopes(weights, pooled[patient], model.reference)
            networks = np.concatenate([net.slopes(h[patient]) for net, h in zip(model.networks, hidden, strict=True)])
            networks *= model.weight_of_each_network
            per_contact = (contacts * reference_contacts).sum(axis=(1, 2))
            per_cell = reference[:features] @ means + reference_hidden @ networks + (0 if ends else per_contact)
            ends = max(ends, 1)
            rows.append((means / cells, contacts.T / ends, networks / cells, per_cell / cells, per_contact / ends))
        return cls(*(torch.from_numpy(np.stack(column)).float().to(DEVICE) for column in zip(*rows, strict=True)))

    def along(self, direction: Tensor) -> Self:
        """The slopes of one mix of the outputs [patients, outputs] for each patient."""
        return type(self)(
            *(torch.einsum("p...o,po->p...", s, direction.to(DEVICE))[..., None] for s in vars(self).values())
        )


def contributions(
    model: Blend, batch: Batch, slopes: Slopes, x: Tensor | None = None, edge_mask: Tensor | None = None
) -> Tensor:
    """[cells, outputs], for the cells that count. `x` stands in for the batch's own inputs."""
    x, near = batch.x.to(DEVICE) if x is None else x, batch.near
    hidden = torch.cat([network.cells(x, near, edge_mask) for network in model.networks], dim=1)
    paired = x if len(model.summary.paired) == x.shape[1] else x[:, model.summary.paired]
    around = near.sum(pad(paired, (0, -paired.shape[1] % _LANES)), edge_mask)[:, : paired.shape[1]]
    by_patient = map(batch.by_patient, (x, paired, around, hidden, near.degree(edge_mask)))
    shares = []
    for p, (own, own_paired, nearby, state, degree) in enumerate(zip(*by_patient, strict=True)):
        partners = (nearby @ slopes.contacts[p].flatten(1)).view(*nearby.shape, -1)
        contacts = (partners * own_paired[..., None]).sum(dim=1) - degree * slopes.per_contact[p]
        shares.append(own @ slopes.means[p] + state @ slopes.networks[p] - slopes.per_cell[p] + contacts)
    return torch.cat(shares)
