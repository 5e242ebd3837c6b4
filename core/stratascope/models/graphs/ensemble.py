"""Train a small ensemble of networks, choosing the stopping epoch among the training patients."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from stratascope.data.outcomes import Outcome, assign_folds
from stratascope.models.base_settings import NetworkSettings
from stratascope.models.graphs.batches import Inputs
from stratascope.models.graphs.pooling import PooledNetwork, pool_whole
from stratascope.stats.regression import association

MEMBERS = 3
CHECKS = 8


@dataclass(frozen=True)
class Ensemble[Network: PooledNetwork]:
    networks: list[Network]
    out_of_fold: np.ndarray  # [patients, outputs], each from the member that did not train on the patient
    curve: np.ndarray  # rows of epoch, training loss, association out of fold


def curve_table(curve: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(curve, columns=["epoch", "loss", "fit"])


class _Member[Network: PooledNetwork]:
    """One network, which trains on all but one inner fold."""

    def __init__(self, network: Network, patients: np.ndarray, outcome: Outcome, settings: NetworkSettings) -> None:
        self.network, self.patients, self.outcome, self.settings = network, patients, outcome, settings
        self.optimiser = torch.optim.AdamW(
            network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )

    def train_epoch(self, inputs: Inputs, rng: np.random.Generator) -> float:
        settings, outcome, total = self.settings, self.outcome, 0.0
        step_of = assign_folds(outcome, max(1, round(len(outcome) / settings.batch_size)), rng)
        for step in range(step_of.max() + 1):
            chosen = np.flatnonzero(step_of == step)
            batch = inputs.joined(self.patients[chosen], settings.cells_per_step, rng)
            pooled, other_loss = self.network.pool_in_training(batch, rng)
            keep = (rng.random((len(chosen), settings.dense)) >= settings.dropout) / (1 - settings.dropout)
            scores = self.network.training_scores(pooled, torch.from_numpy(keep).float())
            loss, gradient = outcome.loss_among(chosen, scores.detach().numpy())
            self.optimiser.zero_grad()
            ((scores * torch.from_numpy(gradient / len(chosen)).float()).sum() + other_loss).backward()
            self.optimiser.step()
            total += loss
        return total / len(outcome)


def _out_of_fold_scores(networks: Sequence[PooledNetwork], inner: np.ndarray, pooled: torch.Tensor) -> np.ndarray:
    """Centre each network on its own training patients, and score the others with it."""
    out_of_fold = np.empty((len(inner), networks[0].output.out_features))
    for fold, (network, means) in enumerate(zip(networks, pooled, strict=True)):
        network.centre_on(means[inner != fold])
        out_of_fold[inner == fold] = network.score(means[inner == fold]).numpy()
    return out_of_fold


def fit_ensemble[Network: PooledNetwork](
    inputs: Inputs,
    patients: np.ndarray,
    outcome: Outcome,
    settings: NetworkSettings,
    rng: np.random.Generator,
    make: Callable[[np.ndarray, int], Network],
    prepare: Callable[[list[Network]], None] = lambda networks: None,
) -> Ensemble[Network]:
    """`outcome` is that of `patients` alone: no other patient's outcome is within reach.

    `make` gives a new network from the rows that it is to train on, and a seed. `prepare` gets all the new ones.
    """
    inner = assign_folds(outcome, MEMBERS, rng)
    members = [
        _Member(make(rows, int(rng.integers(2**31))), patients[rows], outcome[rows], settings)
        for rows in (inner != fold for fold in range(MEMBERS))
    ]
    prepare([member.network for member in members])
    watching = rng.integers(2**31)  # the same patches at each check
    check_at = np.geomspace(1, settings.epochs, CHECKS).round()
    curve: list[tuple[int, float, float]] = []
    for epoch in range(1, settings.epochs + 1):
        loss = np.mean([member.train_epoch(inputs, rng) for member in members])
        if epoch in check_at:
            networks = [deepcopy(member.network).requires_grad_(False) for member in members]
            watched = inputs.patches(patients, settings.cells_per_step, np.random.default_rng(watching))
            pooled = torch.cat([torch.stack([network.pool(batch) for network in networks]) for batch in watched], dim=1)
            out_of_fold = _out_of_fold_scores(networks, inner, pooled)
            fit = association(out_of_fold, outcome)
            if not curve or fit > max(earlier for *_, earlier in curve):
                best = networks
            curve.append((epoch, float(loss), fit))
    whole = pool_whole(best, inputs.portions(patients))
    return Ensemble(best, _out_of_fold_scores(best, inner, whole), np.array(curve))
