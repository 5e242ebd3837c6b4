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

from stratascope.graphs.aggregate import neighbour_sum, weighted_degree
from stratascope.spacey.batches import Batch
from stratascope.spacey.model import Model

_LANES = 16  # the sum over neighbours is compiled once a width, so widths are rounded up


@dataclass(frozen=True)
class Slopes:
    """For each patient of a batch, the slopes of each output, scaled to one cell or one end of an edge."""

    means: Tensor  # [patients, features, outputs]
    contacts: Tensor  # [patients, paired, paired, outputs]
    networks: Tensor  # [patients, networks * width, outputs]
    per_cell: Tensor  # [patients, outputs]: what a cell of the reference tissue adds
    per_contact: Tensor

    @classmethod
    def of(cls, model: Model, batch: Batch, pooled: np.ndarray) -> Self:
        """`pooled` holds the patients' linear summaries."""
        summary, features = model.summary, batch.x.shape[1]
        reference = np.where(summary.is_share, model.reference**2, model.reference)
        reference_contacts = summary.as_matrices(reference[features:])
        reference_contacts /= 1 + np.eye(len(reference_contacts))
        reference_hidden = torch.cat([network.reference for network in model.networks]).numpy()
        weights, hidden = model.blended_linear_weights, [network.pool_all([batch]) for network in model.networks]
        degrees = np.split(batch.graph.degree, np.cumsum(batch.sizes)[:-1])
        rows = []
        for patient, (cells, ends) in enumerate(zip(batch.sizes, map(np.sum, degrees), strict=True)):
            means, contacts = summary.slopes(weights, pooled[patient], model.reference)
            networks = np.concatenate([net.slopes(h[patient]) for net, h in zip(model.networks, hidden, strict=True)])
            networks *= model.weight_of_each_network
            per_contact = (contacts * reference_contacts).sum(axis=(1, 2))
            per_cell = reference[:features] @ means + reference_hidden @ networks + (0 if ends else per_contact)
            ends = max(ends, 1)
            rows.append((means / cells, contacts.T / ends, networks / cells, per_cell / cells, per_contact / ends))
        return cls(*(torch.from_numpy(np.stack(column)).float() for column in zip(*rows, strict=True)))

    def along(self, direction: Tensor) -> Self:
        """The slopes of one mix of the outputs [patients, outputs] for each patient."""
        return type(self)(*(torch.einsum("p...o,po->p...", s, direction)[..., None] for s in vars(self).values()))


def contributions(model: Model, batch: Batch, slopes: Slopes, edge_mask: Tensor | None = None) -> Tensor:
    """[cells, outputs]."""
    x, graph = batch.x, batch.graph
    hidden = torch.cat([network.cells(x, graph, edge_mask) for network in model.networks], dim=1)
    paired = x if len(model.summary.paired) == x.shape[1] else x[:, model.summary.paired]
    around = neighbour_sum(pad(paired, (0, -paired.shape[1] % _LANES)), graph, edge_mask)[:, : paired.shape[1]]
    by_patient = (part.split(batch.sizes) for part in (x, paired, around, hidden, weighted_degree(graph, edge_mask)))
    shares = []
    for p, (own, own_paired, near, state, degree) in enumerate(zip(*by_patient, strict=True)):
        partners = (near @ slopes.contacts[p].flatten(1)).view(*near.shape, -1)
        contacts = (partners * own_paired[..., None]).sum(dim=1) - degree * slopes.per_contact[p]
        shares.append(own @ slopes.means[p] + state @ slopes.networks[p] - slopes.per_cell[p] + contacts)
    return torch.cat(shares)
