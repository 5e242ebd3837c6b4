"""Train a small ensemble of networks, choosing the stopping epoch among the training patients."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch

from stratascope.data.outcomes import Outcome, assign_folds
from stratascope.models.outcome.spacey import TrainSettings
from stratascope.models.outcome.spacey.batches import Inputs
from stratascope.models.outcome.spacey.network import Network, pool_whole
from stratascope.stats.regression import association

MEMBERS = 3
CHECKS = 8
_DEGREES_AN_IMAGE = 2000  # enough for their mean


@dataclass(frozen=True)
class Ensemble:
    networks: list[Network]
    out_of_fold: np.ndarray  # [patients, outputs], each from the member that did not train on the patient
    curve: np.ndarray  # rows of epoch, training loss, association out of fold


class _Member:
    """One network, which trains on all but one inner fold."""

    def __init__(self, network: Network, trains_on: np.ndarray, settings: TrainSettings) -> None:
        self.network, self.trains_on, self.settings = network, trains_on, settings
        self.optimiser = torch.optim.AdamW(
            network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )

    def train_epoch(self, inputs: Inputs, patients: np.ndarray, outcome: Outcome, rng: np.random.Generator) -> float:
        settings, rows, total = self.settings, np.flatnonzero(self.trains_on), 0.0
        step_of = assign_folds(outcome[rows], max(1, round(len(rows) / settings.batch_size)), rng)
        for step in range(step_of.max() + 1):
            chosen = rows[step_of == step]
            pooled = self.network.pool(inputs.joined(patients[chosen], settings.cells_per_step, rng))
            keep = (rng.random((len(chosen), settings.dense)) >= settings.dropout) / (1 - settings.dropout)
            scores = self.network.training_scores(pooled, torch.from_numpy(keep).float())
            loss, gradient = outcome[chosen].loss(scores.detach().numpy())
            self.optimiser.zero_grad()
            scores.backward(torch.from_numpy(gradient / len(chosen)).float())
            self.optimiser.step()
            total += loss
        return total / len(rows)


def _out_of_fold_scores(networks: list[Network], inner: np.ndarray, pooled: torch.Tensor) -> np.ndarray:
    """Centre each network on its own training patients, and score the others with it."""
    out_of_fold = np.empty((len(inner), networks[0].output.out_features))
    for fold, (network, means) in enumerate(zip(networks, pooled, strict=True)):
        network.centre_on(means[inner != fold])
        out_of_fold[inner == fold] = network.score(means[inner == fold]).numpy()
    return out_of_fold


def fit_ensemble(
    inputs: Inputs,
    patients: np.ndarray,
    outcome: Outcome,
    settings: TrainSettings,
    rng: np.random.Generator,
    gain_from: Callable[[np.ndarray], np.ndarray],
) -> Ensemble:
    """`outcome` is that of `patients` alone: no other patient's outcome is within reach."""
    inner = assign_folds(outcome, MEMBERS, rng)
    degrees = np.concatenate(
        [np.diff(image.graph.indptr[:_DEGREES_AN_IMAGE]) for image in inputs.tissue.images(patients)]
    )
    members = []
    for fold in range(MEMBERS):
        network = Network(len(inputs.scaling.centre), outcome.outputs, settings, degrees, int(rng.integers(2**31)))
        network.input_gain.copy_(torch.from_numpy(gain_from(inner != fold)))
        members.append(_Member(network, inner != fold, settings))

    watching = rng.integers(2**31)  # the same patches at each check
    check_at = np.geomspace(1, settings.epochs, CHECKS).round()
    curve: list[tuple[int, float, float]] = []
    for epoch in range(1, settings.epochs + 1):
        loss = np.mean([member.train_epoch(inputs, patients, outcome, rng) for member in members])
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
