"""The evidential and contrastive losses. Numbers in brackets are the paper's equations."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stratascope.models.expression.daew.spot_graph import SpotGraph

EVIDENCE_PRICE = 0.01
ALIKE_COSINE = 0.8
_PAIRS_A_STEP = 256


class Evidence(NamedTuple):
    """A Normal-Inverse-Gamma distribution for each spot and gene, less its mean."""

    nu: Tensor
    alpha: Tensor
    beta: Tensor

    @property
    def variance(self) -> Tensor:
        """Aleatoric and epistemic together."""
        return self.beta * (1 + self.nu) / (self.nu * (self.alpha - 1))


def nig_loss(error: Tensor, evidence: Evidence) -> Tensor:
    """The Student-t negative log likelihood, plus a price on evidence where the error is large (14)."""
    nu, alpha, beta = evidence
    omega = 2 * beta * (1 + nu)
    likelihood = 0.5 * (math.pi / nu).log() - alpha * omega.log() + (alpha + 0.5) * (nu * error**2 + omega).log()
    return (
        likelihood + alpha.lgamma() - (alpha + 0.5).lgamma() + EVIDENCE_PRICE * error.abs() * (2 * nu + alpha)
    ).mean()


def contrastive_pairs(graph: SpotGraph, rows: np.ndarray, expression: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Among the spots `rows`, whose expression is given: alike pairs within a domain, and the ends of other edges."""
    position = np.full(graph.members.shape[0], -1)
    position[rows] = np.arange(len(rows))
    known = (position[graph.edges] >= 0).all(axis=0)
    edges, crosses = graph.edges[:, known], graph.types[known, 1] > 0.5
    unit = expression / (np.linalg.norm(expression, axis=1, keepdims=True) + 1e-9)
    alike = (unit[position[edges[0]]] * unit[position[edges[1]]]).sum(axis=1) > ALIKE_COSINE
    return edges[:, alike & ~crosses], np.unique(edges[:, crosses])


def contrastive_loss(
    embedding: Tensor, positives: np.ndarray, negatives: np.ndarray, temperature: float, rng: np.random.Generator
) -> Tensor:
    """InfoNCE over a sample of the pairs, against a sample of the negatives (15)."""
    if not (positives.size and negatives.size):
        return torch.zeros(())
    pairs = positives[:, rng.permutation(positives.shape[1])[:_PAIRS_A_STEP]]
    spots = np.r_[pairs.ravel(), rng.permutation(negatives)[:_PAIRS_A_STEP]]
    unit = torch.nn.functional.normalize(embedding.index_select(0, torch.from_numpy(spots).long()), dim=1)
    anchor, partner, others = unit.tensor_split([pairs.shape[1], pairs.size])
    logits = torch.cat([(anchor * partner).sum(dim=1, keepdim=True), anchor @ others.T], dim=1) / temperature
    return -logits.log_softmax(dim=1)[:, 0].mean()
