"""Before it meets an outcome, a network learns to tell each cell's inputs and those of the tissue around it.

A few dozen outcomes cannot teach a network what a neighbourhood is made of. Thousands of cells can.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from stratascope.models.graphs.batches import Batch, Inputs
from stratascope.models.layers.tensors import seeded
from stratascope.models.outcome.spacey.network import Network

PATIENTS_A_STEP = 8
CELLS_A_PATIENT = 256
CONTEXT_HOPS = 3
LEARNING_RATE = 0.015


def _own_and_context(batch: Batch) -> Tensor:
    """[cells, 2 × features], standardised: a cell's inputs, and their mean where random walks from it end."""
    step, context = batch.graph.matrix(1 / batch.graph.degree[batch.graph.rows].astype(np.float32)), batch.x.numpy()
    for _ in range(CONTEXT_HOPS):
        context = step @ context
    both = torch.cat([batch.x, torch.from_numpy(context)], dim=1)
    both -= both.mean(dim=0)
    return both / (both.square().mean(dim=0).sqrt() + 0.1)


def pretrain(
    networks: Sequence[Network], inputs: Inputs, patients: np.ndarray, steps: int, rng: np.random.Generator
) -> None:
    """All learn from the same batches, each with a decoder of its own. Inputs with a low gain count for as little."""
    with seeded(int(rng.integers(2**31))):
        decoders = [nn.Linear(own.encoder.out_features, 2 * own.encoder.in_features) for own in networks]
    optimiser = torch.optim.Adam(nn.ModuleList([*networks, *decoders]).parameters(), LEARNING_RATE, fused=True)
    weights = [network.input_gain.clamp(max=1).repeat(2).cpu() for network in networks]
    for _ in range(steps):
        batch = inputs.joined(rng.choice(patients, PATIENTS_A_STEP), CELLS_A_PATIENT, rng)
        target = _own_and_context(batch)
        optimiser.zero_grad()
        for network, decoder, weight in zip(networks, decoders, weights, strict=True):
            nn.functional.mse_loss(decoder(network.embed_cells(batch).cpu()), weight * target).backward()
        optimiser.step()
