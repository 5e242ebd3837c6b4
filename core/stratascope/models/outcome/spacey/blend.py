"""Graph networks and linear parts, blended by their inner held-out scores."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from stratascope.data.outcomes import Outcome
from stratascope.data.tissue import Tissue
from stratascope.models.contracts import Scores
from stratascope.models.graphs.batches import Inputs, Portion
from stratascope.models.graphs.ensemble import fit_ensemble
from stratascope.models.graphs.pooling import pool_whole, score_and_embed
from stratascope.models.outcome.spacey import TrainSettings, contacts
from stratascope.models.outcome.spacey.contacts import Summary, feature_relevance, fit_linear
from stratascope.models.outcome.spacey.network import Network
from stratascope.models.outcome.spacey.pretraining import pretrain
from stratascope.models.scaling import Scaling
from stratascope.stats.regression import association, fit_blend

PARTS = (*contacts.PARTS, "network")
BLEND_PENALTY = 4
MIN_WEIGHTS = (0.01, 0.01, 0.01, 0.03)  # of the parts
MEASUREMENTS_HEAD_START = 60  # over the number of patients, so that it fades as the others can be judged
NETWORK_CREDIT = 2  # inner scores are of one network each, and their mean does better
MIN_INPUT_GAIN = 0.05
MIN_CALL_GAIN = 0.4  # a cell type may matter only as context, which no mean or contact shows
_DEGREES_AN_IMAGE = 2000  # enough for their mean


@dataclass(frozen=True)
class Blend:
    """Graph networks and linear parts, with the weight of each."""

    depth: int
    scaling: Scaling
    summary: Summary
    networks: list[Network]
    reference: np.ndarray  # the training patients' mean summary
    linear_weights: np.ndarray  # [design columns, outputs, linear parts]
    linear_offset: np.ndarray  # [outputs, linear parts]
    part_spread: np.ndarray
    part_weight: np.ndarray  # of the standardised parts in the standardised score
    network_fit: np.ndarray  # the association of its out-of-fold scores with the outcome
    curve: np.ndarray

    def inputs(self, tissue: Tissue) -> Inputs:
        return Inputs(tissue, self.scaling, self.depth)

    def pool(self, portion: Portion) -> tuple[np.ndarray, torch.Tensor]:
        """The linear summaries, and the networks' means."""
        return self.summary.pool([portion]), pool_whole(self.networks, [portion])

    def score(self, tissue: Tissue) -> Scores:
        """The embedding is the networks' dense layers, side by side."""
        summaries, hidden = zip(*map(self.pool, self.inputs(tissue).portions(np.arange(tissue.patients))), strict=True)
        pooled, means = np.concatenate(summaries), torch.cat(hidden, dim=1)
        linear_parts = np.tensordot(self.summary.design(pooled), self.linear_weights, 1) - self.linear_offset
        network, embedding = score_and_embed(self.networks, means)
        parts = np.dstack([linear_parts, network]) / self.part_spread
        alone = {name: parts[..., PARTS.index(name)] for name in ("means", "contacts", "network")}
        return Scores(parts @ self.part_weight, alone, embedding, pooled[:, : len(tissue.features.names)])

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


def fit_blend_of_parts(
    tissue: Tissue,
    patients: np.ndarray,
    outcome: Outcome,
    settings: TrainSettings,
    rng: np.random.Generator,
    measured: np.ndarray | None,
) -> tuple[Blend, float]:
    """Fit on `patients`. `outcome` is theirs alone, so no other patient's outcome can reach the model.

    `measured` has their inner held-out scores by the measurements, whose weight is given too.
    """
    scaling = Scaling.fit(tissue, patients, with_types=True)
    inputs = Inputs(tissue, scaling, settings.depth)
    summary = Summary.fit(scaling.is_call, inputs.portions(patients))
    pooled = summary.pool(inputs.portions(patients))
    design = summary.design(pooled)
    weights, linear_out_of_fold = fit_linear(design, outcome, summary, rng)

    degrees = np.concatenate([np.diff(image.graph.indptr[:_DEGREES_AN_IMAGE]) for image in tissue.images(patients)])

    def network(rows: np.ndarray, seed: int) -> Network:
        relevance = 1 if settings.network_only else feature_relevance(design[rows], outcome[rows], summary)
        made = Network(len(scaling.centre), outcome.outputs, settings, degrees, seed)
        gain = np.where(
            scaling.is_call, 3 * np.maximum(relevance, MIN_CALL_GAIN), np.maximum(relevance, MIN_INPUT_GAIN)
        )
        made.input_gain.copy_(torch.from_numpy(gain))
        return made

    prepare = partial(pretrain, inputs=inputs, patients=patients, steps=settings.pretraining * settings.epochs, rng=rng)
    ensemble = fit_ensemble(inputs, patients, outcome, settings, rng, network, prepare)
    out_of_fold = np.dstack([linear_out_of_fold, ensemble.out_of_fold])
    spread = np.sqrt(out_of_fold.var(axis=0).mean(axis=0)) + 1e-12
    every = np.dstack([out_of_fold / spread, np.zeros_like(ensemble.out_of_fold) if measured is None else measured])
    shares = np.eye(len(PARTS) + 1)[-2] if settings.network_only else _blend(every, outcome)
    shares /= np.sqrt((every @ shares).var(axis=0).mean()) + 1e-12
    blend = Blend(
        depth=settings.depth,
        scaling=scaling,
        summary=summary,
        networks=ensemble.networks,
        reference=pooled.mean(axis=0),
        linear_weights=weights,
        linear_offset=np.tensordot(design.mean(axis=0), weights, 1),
        part_spread=spread,
        part_weight=shares[:-1],
        network_fit=np.array(association(out_of_fold[..., -1] / spread[-1], outcome)),
        curve=ensemble.curve,
    )
    return blend, 0 if measured is None else float(shares[-1])


def _blend(out_of_fold: np.ndarray, outcome: Outcome) -> np.ndarray:
    """Shares that sum to 1, of the parts and last of the measurements, which decide where the evidence is thin."""
    weights = fit_blend(out_of_fold, outcome, BLEND_PENALTY)[0]
    weights[PARTS.index("network")] *= NETWORK_CREDIT
    weights += (*MIN_WEIGHTS, MEASUREMENTS_HEAD_START / len(outcome))
    return weights / weights.sum()
