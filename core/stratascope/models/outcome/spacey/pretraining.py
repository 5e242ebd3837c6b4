"""Before it meets an outcome, a network learns to tell each cell's inputs and those of the tissue around it.

A few dozen outcomes cannot teach a network what a neighbourhood is made of. Thousands of cells can.
"""

import numpy as np
import torch
from torch import Tensor, nn

from stratascope.models.graphs.batches import Batch, Inputs
from stratascope.models.layers.tensors import seeded
from stratascope.models.outcome.spacey.network import Network

PATIENTS_A_STEP = 8
CELLS_A_PATIENT = 256
CONTEXT_HOPS = 3
LEARNING_RATE = 0.01


def _own_and_context(batch: Batch) -> Tensor:
    """[cells, 2 × features], standardised: a cell's inputs, and their mean where random walks from it end."""
    step, context = batch.graph.matrix(1 / batch.graph.degree[batch.graph.rows].astype(np.float32)), batch.x.numpy()
    for _ in range(CONTEXT_HOPS):
        context = step @ context
    both = torch.cat([batch.x, torch.from_numpy(context)], dim=1)
    both -= both.mean(dim=0)
    return both / (both.square().mean(dim=0).sqrt() + 0.1)


def pretrain(network: Network, inputs: Inputs, patients: np.ndarray, steps: int, rng: np.random.Generator) -> None:
    """Inputs with a low gain count for as little here."""
    with seeded(int(rng.integers(2**31))):
        decoder = nn.Linear(network.encoder.out_features, 2 * network.encoder.in_features)
    optimiser = torch.optim.Adam([*network.parameters(), *decoder.parameters()], LEARNING_RATE, fused=True)
    weight = network.input_gain.clamp(max=1).repeat(2)
    for _ in range(steps):
        batch = inputs.joined(rng.choice(patients, PATIENTS_A_STEP), CELLS_A_PATIENT, rng)
        optimiser.zero_grad()
        nn.functional.mse_loss(decoder(network.embed_cells(batch).cpu()), weight * _own_and_context(batch)).backward()
        optimiser.step()
