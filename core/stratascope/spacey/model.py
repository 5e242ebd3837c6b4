"""One fitted SpaCEy model: graph networks and linear parts, blended by their inner held-out scores."""

from dataclasses import dataclass

import numpy as np
import torch

from stratascope.graphs.tissue import Tissue
from stratascope.outcomes import Outcome
from stratascope.settings import TrainSettings
from stratascope.spacey import linear
from stratascope.spacey.batches import Inputs, Portion
from stratascope.spacey.fitting import fit_ensemble
from stratascope.spacey.linear import Summary, feature_relevance, fit_linear
from stratascope.spacey.network import Network, pool_whole
from stratascope.spacey.scaling import Scaling
from stratascope.stats.regression import fit_blend

PARTS = (*linear.PARTS, "network")
BLEND_PENALTY = 4
BLEND_PRIOR = 0.03
LEAST_NETWORK_SHARE = 0.1
LEAST_INPUT_GAIN = 0.05


@dataclass(frozen=True)
class Scored:
    """What a model makes of some patients."""

    score: np.ndarray  # [patients, outputs]
    parts: np.ndarray  # [patients, outputs, parts], each standardised
    embedding: np.ndarray  # the networks' dense layers, side by side
    input_means: np.ndarray  # [patients, features], to notice data unlike the training data

    def __getitem__(self, patients: np.ndarray) -> Scored:
        return Scored(*(array[patients] for array in vars(self).values()))

    @property
    def by_name(self) -> dict[str, np.ndarray]:
        return named_scores(self.score, self.parts)


def named_scores(score: np.ndarray, parts: np.ndarray) -> dict[str, np.ndarray]:
    """[patients, outputs] under 'score', and under each of PARTS."""
    return {"score": score} | {name: parts[..., number] for number, name in enumerate(PARTS)}


@dataclass(frozen=True)
class Model:
    settings: TrainSettings
    scaling: Scaling
    summary: Summary
    networks: list[Network]
    reference: np.ndarray  # the training patients' mean summary
    linear_weights: np.ndarray  # [design columns, outputs, linear parts]
    linear_offset: np.ndarray  # [outputs, linear parts]
    part_spread: np.ndarray
    part_weight: np.ndarray  # of the standardised parts in the standardised score
    unseen_parts: np.ndarray  # the training patients' standardised parts from the inner folds that chose the blend
    curve: np.ndarray

    def inputs(self, tissue: Tissue) -> Inputs:
        return Inputs(tissue, self.scaling, self.settings.depth)

    def pool(self, portion: Portion) -> tuple[np.ndarray, torch.Tensor]:
        """The linear summaries, and the networks' means."""
        return self.summary.pool([portion]), pool_whole(self.networks, [portion])

    def score(self, tissue: Tissue) -> Scored:
        summaries, hidden = zip(*map(self.pool, self.inputs(tissue).portions(np.arange(tissue.patients))), strict=True)
        pooled, means = np.concatenate(summaries), torch.cat(hidden, dim=1)
        linear_parts = np.tensordot(self.summary.design(pooled), self.linear_weights, 1) - self.linear_offset
        network = np.mean([net.score(mean).numpy() for net, mean in zip(self.networks, means, strict=True)], axis=0)
        parts = np.dstack([linear_parts, network]) / self.part_spread
        embedding = np.hstack([net.embed(mean).numpy() for net, mean in zip(self.networks, means, strict=True)])
        return Scored(parts @ self.part_weight, parts, embedding, pooled[:, : len(self.scaling.centre)])

    @property
    def blended_linear_weights(self) -> np.ndarray:
        return self.linear_weights @ (self.part_weight / self.part_spread)[:-1]

    @property
    def weight_of_each_network(self) -> float:
        return float(self.part_weight[-1] / self.part_spread[-1] / len(self.networks))

    @property
    def reference_score(self) -> np.ndarray:
        """[outputs]: the score of the average training tissue, which contributions are measured from."""
        linear_part = self.summary.design(self.reference[None])[0] @ self.blended_linear_weights
        offset = self.linear_offset @ (self.part_weight / self.part_spread)[:-1]
        networks = sum(net.score(net.reference).numpy() for net in self.networks)
        return linear_part - offset + self.weight_of_each_network * networks


def fit_model(
    tissue: Tissue, patients: np.ndarray, outcome: Outcome, settings: TrainSettings, rng: np.random.Generator
) -> Model:
    """Fit on `patients`. `outcome` is theirs alone, so no other patient's outcome can reach the model."""
    scaling = Scaling.fit(tissue, patients)
    inputs = Inputs(tissue, scaling, settings.depth)
    summary = Summary.fit(scaling.is_call, inputs.portions(patients))
    pooled = summary.pool(inputs.portions(patients))
    design = summary.design(pooled)
    weights, linear_unseen = fit_linear(design, outcome, summary, rng)

    def input_gain(rows: np.ndarray) -> np.ndarray:
        relevance = 1 if settings.network_only else feature_relevance(design[rows], outcome[rows], summary)
        return np.where(scaling.is_call, 3, 1) * np.maximum(relevance, LEAST_INPUT_GAIN)

    ensemble = fit_ensemble(inputs, patients, outcome, settings, rng, input_gain)
    unseen = np.dstack([linear_unseen, ensemble.unseen])
    spread = np.sqrt(unseen.var(axis=0).mean(axis=0)) + 1e-12
    shares = np.eye(len(PARTS))[-1] if settings.network_only else _blend(unseen / spread, outcome)
    blended = unseen / spread @ shares
    scale = np.sqrt(blended.var(axis=0).mean()) + 1e-12
    return Model(
        settings=settings,
        scaling=scaling,
        summary=summary,
        networks=ensemble.networks,
        reference=pooled.mean(axis=0),
        linear_weights=weights,
        linear_offset=np.tensordot(design.mean(axis=0), weights, 1),
        part_spread=spread,
        part_weight=shares / scale,
        unseen_parts=unseen / spread,
        curve=ensemble.curve,
    )


def _blend(unseen: np.ndarray, outcome: Outcome) -> np.ndarray:
    """Shares that sum to 1: near equal where the evidence is thin, and never without the network."""
    weights = fit_blend(unseen, outcome, BLEND_PENALTY)[0] + BLEND_PRIOR
    weights[-1] = max(weights[-1], weights[:-1].sum() * LEAST_NETWORK_SHARE / (1 - LEAST_NETWORK_SHARE))
    return weights / weights.sum()
