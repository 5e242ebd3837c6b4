"""One fitted expression model, and what it makes of spots."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax

from stratascope.daew.data import Spots
from stratascope.daew.decoder import Decoder
from stratascope.daew.graph import SpotGraph
from stratascope.daew.kernel import Basis
from stratascope.daew.network import Inputs, SpotNetwork
from stratascope.settings import ExpressionSettings
from stratascope.stats.intervals import LEVELS, NOMINAL

DROPOUT_PASSES = 12


@dataclass(frozen=True)
class Estimate:
    """Genes are the model's: landmarks, then decoded genes."""

    mean: np.ndarray  # [spots, genes]
    sigma: np.ndarray
    start: np.ndarray  # the landmarks before the network's correction
    domains: np.ndarray  # [spots, domains], probabilities
    kind: np.ndarray
    gate: np.ndarray
    distance: np.ndarray  # to the nearest training spot's crops
    uncertainty: np.ndarray  # mean sigma, relative to each gene's usual error


@dataclass(frozen=True)
class Model:
    settings: ExpressionSettings
    genes: pd.Index
    basis: Basis
    networks: list[SpotNetwork]
    decoder: Decoder | None
    gene_weights: np.ndarray  # on the kernel; 0 for a network from scratch
    domain_weights: np.ndarray  # on the kernel, with the intercept as the last row
    centroids: np.ndarray  # each domain's mean landmarks
    gene_mean: np.ndarray
    gene_spread: np.ndarray
    error_spread: np.ndarray  # of each landmark's starting prediction, on inner folds
    offset: np.ndarray  # of each gene's level, after fine-tuning on a new section
    decoded_sigma: np.ndarray
    quantiles: np.ndarray  # of |error| / sigma on inner folds, for each of LEVELS
    limits: np.ndarray  # on inner folds: distance's 95th and 99th percentiles, and uncertainty's 90th

    @property
    def landmarks(self) -> int:
        return len(self.error_spread)

    @property
    def multiplier(self) -> float:
        """Sigma times this is half the width of the 90% interval."""
        return float(self.quantiles[LEVELS.index(NOMINAL)])

    def standardised(self, landmarks: np.ndarray) -> np.ndarray:
        return (landmarks - self.gene_mean[: self.landmarks]) / self.gene_spread[: self.landmarks]

    def measured_domains(self, landmarks: np.ndarray) -> np.ndarray:
        """The paper's way, which needs the very expression that is to be predicted (4)."""
        offsets = self.standardised(np.nan_to_num(landmarks))[:, None] - self.standardised(self.centroids)
        return np.eye(len(self.centroids))[(offsets**2).sum(axis=2).argmin(axis=1)]

    def inputs(self, spots: Spots, domains: np.ndarray | None = None) -> tuple[Inputs, np.ndarray]:
        kernel, components = self.basis.kernel(spots), self.basis.components(spots)
        if domains is None:
            domains = softmax(kernel @ self.domain_weights[:-1] + self.domain_weights[-1], axis=1)
        graph = SpotGraph.of(spots, components, domains, self.settings.neighbours, self.settings.edge_types)
        start = torch.from_numpy(
            (kernel @ self.gene_weights + self.offset[: self.landmarks]) / self.error_spread
        ).float()
        return Inputs(torch.from_numpy(components), graph, start), domains

    def _expression(self, scaled: np.ndarray) -> np.ndarray:
        return self.gene_mean[: self.landmarks] + scaled * self.error_spread

    @torch.no_grad()
    def estimate(self, spots: Spots, domains: np.ndarray | None = None) -> Estimate:
        """`spots` are whole sections."""
        inputs, domains = self.inputs(spots, domains)
        embeddings, gates = zip(*(network(inputs) for network in self.networks), strict=True)
        means = [inputs.start + net.correction(h) for net, h in zip(self.networks, embeddings, strict=True)]
        variances = [net.evidence(h, m).variance for net, h, m in zip(self.networks, embeddings, means, strict=True)]
        relative_sigma = np.sqrt(np.mean(variances, axis=0))
        mean, sigma = self._expression(np.mean(means, axis=0)), relative_sigma * self.error_spread
        if self.decoder:
            decoded = (
                self.decoder.decode(self.standardised(mean - self.offset[: self.landmarks]))
                * self.gene_spread[self.landmarks :]
            )
            mean = np.c_[mean, decoded + (self.gene_mean + self.offset)[self.landmarks :]]
            sigma = np.c_[sigma, np.broadcast_to(self.decoded_sigma, decoded.shape)]
        return Estimate(
            mean=np.maximum(mean, 0).astype(np.float32),
            sigma=sigma.astype(np.float32),
            start=np.maximum(self._expression(inputs.start.numpy()), 0),
            domains=domains,
            kind=inputs.graph.spot_kinds(),
            gate=np.mean(gates, axis=0),
            distance=self.basis.distances(spots).min(axis=1),
            uncertainty=relative_sigma.mean(axis=1),
        )

    @torch.no_grad()
    def dropout_sigma(self, spots: Spots) -> np.ndarray:
        """The landmarks' spread under Monte Carlo dropout, to compare with."""
        inputs, rng = self.inputs(spots)[0], np.random.default_rng(0)
        passes = [net.correction(net(inputs, rng)[0]) for net in self.networks for _ in range(DROPOUT_PASSES)]
        return np.std(passes, axis=0) * self.error_spread + 1e-6
