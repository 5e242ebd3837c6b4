"""The kernel ridge, the networks and the gene decoder together, and what they make of spots."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from scipy.special import softmax

from stratascope.data.spots import Spots
from stratascope.models.contracts import Estimate
from stratascope.models.expression.daew import ExpressionSettings
from stratascope.models.expression.daew.decoder import Decoder
from stratascope.models.expression.daew.spot_graph import EDGE_KINDS, SpotGraph
from stratascope.models.expression.daew.spot_network import Inputs, SpotNetwork
from stratascope.models.expression.kernel_ridge import KERNEL_RIDGE
from stratascope.models.expression.kernel_ridge.basis import Basis

DROPOUT_PASSES = 12


@dataclass(frozen=True)
class Hierarchy:
    settings: ExpressionSettings
    basis: Basis
    networks: list[SpotNetwork]
    decoder: Decoder | None
    gene_weights: np.ndarray  # on the kernel; 0 for a network from scratch
    domain_weights: np.ndarray  # on the kernel, with the intercept as the last row
    centroids: np.ndarray  # each domain's mean landmarks
    gene_mean: np.ndarray
    gene_spread: np.ndarray
    error_spread: np.ndarray  # the unit of the networks' outputs, for each landmark
    offset: np.ndarray  # of each gene's level, after fine-tuning on a new section
    decoded_sigma: np.ndarray
    trend_weights: np.ndarray | None = None
    ridge_share: np.ndarray = field(default_factory=lambda: np.array(1.0))  # the networks' outputs carry the rest
    decoder_ridge: np.ndarray | None = None  # the decoder's baseline, which only a new fit has

    @property
    def landmarks(self) -> int:
        return len(self.error_spread)

    def standardised(self, landmarks: np.ndarray) -> np.ndarray:
        return (landmarks - self.gene_mean[: self.landmarks]) / self.gene_spread[: self.landmarks]

    def trend_alone(self) -> Self:
        """The networks still give the domains' gates and the uncertainty."""
        networks = [network.scaled(0) for network in self.networks]
        return replace(
            self, gene_weights=np.zeros_like(self.gene_weights), ridge_share=np.array(1.0), networks=networks
        )

    def measured_domains(self, landmarks: np.ndarray) -> np.ndarray:
        """The paper's way, which needs the very expression that is to be predicted (4)."""
        offsets = self.standardised(np.nan_to_num(landmarks))[:, None] - self.standardised(self.centroids)
        return np.eye(len(self.centroids))[(offsets**2).sum(axis=2).argmin(axis=1)]

    def inputs(self, spots: Spots, domains: np.ndarray | None = None) -> tuple[Inputs, np.ndarray, np.ndarray]:
        """The networks' inputs; domain probabilities, from the image unless given; and the kernel ridge's genes."""
        kernel, components = self.basis.kernel(spots), self.basis.components(spots)
        if domains is None:
            domains = softmax(kernel @ self.domain_weights[:-1] + self.domain_weights[-1], axis=1)
        graph = SpotGraph.of(spots, components, domains, self.settings.neighbours, self.settings.edge_types)
        ridge, offset = kernel @ self.gene_weights, self.offset[: self.landmarks]
        if self.trend_weights is not None:
            ridge = ridge + self.basis.linear(spots) @ self.trend_weights
        start = torch.from_numpy((offset + self.ridge_share * ridge) / self.error_spread).float()
        alone = np.maximum(self.gene_mean[: self.landmarks] + offset + ridge, 0)
        return Inputs(torch.from_numpy(components), graph, start, spots.section), domains, alone

    def _expression(self, scaled: np.ndarray) -> np.ndarray:
        return self.gene_mean[: self.landmarks] + scaled * self.error_spread

    @torch.no_grad()
    def estimate(self, spots: Spots, domains: np.ndarray | None = None) -> Estimate:
        """`spots` are whole sections."""
        inputs, domains, ridge = self.inputs(spots, domains)
        embeddings, gates = zip(*(network(inputs) for network in self.networks), strict=True)
        means = [inputs.start + net.correction(h) for net, h in zip(self.networks, embeddings, strict=True)]
        variances = [net.evidence(h, m).variance for net, h, m in zip(self.networks, embeddings, means, strict=True)]
        relative_sigma = np.sqrt(np.mean(variances, axis=0))
        mean, sigma = self._expression(np.mean(means, axis=0)), relative_sigma * self.error_spread
        before_decoding, parts = mean - self.offset[: self.landmarks], {}
        if not self.settings.from_scratch:
            parts[KERNEL_RIDGE.name] = np.c_[ridge, np.full((len(mean), len(self.decoded_sigma)), np.nan)]
        if self.decoder_ridge is not None:
            decoded = self._decoded_expression(self.standardised(np.maximum(mean, 0)) @ self.decoder_ridge)
            parts["ridge from landmarks"] = np.c_[np.full_like(mean, np.nan), np.maximum(decoded, 0)]
        if self.decoder:
            decoded = self._decoded_expression(self.decoder.decode(self.standardised(before_decoding)))
            mean, sigma = np.c_[mean, decoded], np.c_[sigma, np.broadcast_to(self.decoded_sigma, decoded.shape)]
        return Estimate(
            mean=np.maximum(mean, 0).astype(np.float32),
            sigma=sigma.astype(np.float32),
            uncertainty=relative_sigma.mean(axis=1),
            distance=self.basis.distances(spots).min(axis=1),
            parts=parts,
            traits={
                "domain": domains.argmax(axis=1) + 1,
                "kind": np.array(EDGE_KINDS)[inputs.graph.spot_kinds()],
                "gate": np.mean(gates, axis=0),
            },
        )

    def _decoded_expression(self, standardised: np.ndarray) -> np.ndarray:
        rest = slice(self.landmarks, None)
        return standardised * self.gene_spread[rest] + (self.gene_mean + self.offset)[rest]

    @torch.no_grad()
    def dropout_sigma(self, spots: Spots) -> np.ndarray:
        """The landmarks' spread under Monte Carlo dropout, to compare with."""
        inputs, rng = self.inputs(spots)[0], np.random.default_rng(0)
        passes = [net.correction(net(inputs, rng)[0]) for net in self.networks for _ in range(DROPOUT_PASSES)]
        return np.std(passes, axis=0) * self.error_spread + 1e-6
