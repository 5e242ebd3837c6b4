"""The linear parts of the model, on each patient's mean inputs and mean products of inputs across edges."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from stratascope.data.outcomes import Outcome, assign_folds
from stratascope.models.graphs.batches import Batch, Portion
from stratascope.stats.regression import fit_ridge, fit_sparse, residuals, standard_penalty, standardise

PARTS = ("means", "contacts", "sparse")
MAX_CONTACT_FEATURES = 100
INNER_FOLDS = 6


@dataclass(frozen=True)
class Summary:
    """How a patient's cells become one row: means, contacts, and contacts in excess of what the means imply.

    Shares of cells and of edges enter as square roots, which evens out their variance.
    """

    is_call: np.ndarray
    paired: np.ndarray  # the features whose contacts are used

    @classmethod
    def fit(cls, is_call: np.ndarray, portions: Iterable[Portion]) -> Self:
        """Of a very large panel, pair the features that are most alike between neighbours."""
        if len(is_call) <= MAX_CONTACT_FEATURES:
            return cls(is_call, np.arange(len(is_call)))
        alike = np.zeros(len(is_call))
        for portion in portions:
            for batch in portion:
                products = batch.x * torch.from_numpy(batch.graph.matrix() @ batch.x.numpy())
                alike += sum(
                    part.sum(dim=0).numpy() / n
                    for part, n in zip(batch.by_patient(products), portion.sizes, strict=True)
                )
        return cls(is_call, np.sort(np.argsort(-alike)[:MAX_CONTACT_FEATURES]))

    @property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The two features of each contact."""
        first, second = np.triu_indices(len(self.paired))
        return self.paired[first], self.paired[second]

    @property
    def is_share(self) -> np.ndarray:
        first, second = self.pairs
        return np.r_[self.is_call, self.is_call[first] & self.is_call[second]]

    def sums(self, batch: Batch) -> np.ndarray:
        """[patients, features + contacts]: the inputs summed over cells, and their products over entries."""
        x, upper = batch.x.numpy(), np.triu_indices(len(self.paired))
        paired = x if len(self.paired) == x.shape[1] else x.take(self.paired, axis=1)
        parts = (
            np.split(part[batch.core], np.cumsum(batch.sizes)[:-1])
            for part in (x, paired, batch.graph.matrix() @ paired)
        )
        rows = [
            (own.sum(axis=0, dtype=float), (left.T @ around)[upper]) for own, left, around in zip(*parts, strict=True)
        ]
        return np.array([np.concatenate(row) for row in rows])

    def pooled(self, sums: np.ndarray, portion: Portion) -> np.ndarray:
        """The means of these sums, with the square roots taken."""
        means, contacts = np.split(sums, [len(self.is_call)], axis=1)
        pooled = np.c_[means / portion.sizes[:, None], contacts / np.maximum(portion.ends, 1)[:, None]]
        return np.sqrt(pooled, out=pooled, where=self.is_share)

    def pool(self, portions: Iterable[Portion]) -> np.ndarray:
        return np.concatenate(
            [self.pooled(np.sum([*map(self.sums, portion)], axis=0), portion) for portion in portions]
        )

    def design(self, pooled: np.ndarray) -> np.ndarray:
        first, second = self.pairs
        return np.c_[pooled, pooled[:, len(self.is_call) :] - pooled[:, first] * pooled[:, second]]

    def slopes(self, weights: np.ndarray, pooled: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score's mean gradient between the reference and one patient, before square roots.

        Returns the slopes of the means [features, outputs], and of the contacts as symmetric matrices
        [outputs, paired, paired]. Slopes times the change in the summaries give the change in score exactly.
        """
        features, (first, second) = len(self.is_call), self.pairs
        slope, excess = weights[: len(pooled)].copy(), weights[len(pooled) :]
        midpoint = (pooled + reference)[:, None] / 2
        slope[features:] += excess
        np.subtract.at(slope, first, excess * midpoint[second])
        np.subtract.at(slope, second, excess * midpoint[first])
        slope[self.is_share] /= np.maximum(2 * midpoint[self.is_share], 1e-9)
        return slope[:features], self.as_matrices(slope[features:].T) / 2

    def as_matrices(self, contacts: np.ndarray) -> np.ndarray:
        """M + Mᵀ, for the upper triangles M [..., contacts]."""
        upper = np.zeros((*contacts.shape[:-1], len(self.paired), len(self.paired)))
        upper[(..., *np.triu_indices(len(self.paired)))] = contacts
        return upper + upper.swapaxes(-1, -2)


def _fit_parts(design: np.ndarray, outcome: Outcome, summary: Summary) -> np.ndarray:
    """Weights [columns, outputs, parts] on the unstandardised design."""
    centre, spread = standardise(design)
    standard = (design - centre) / spread
    weights = np.zeros((design.shape[1], outcome.outputs, len(PARTS)))
    for part, columns in enumerate([len(summary.is_call), len(summary.is_share)]):
        penalty = standard_penalty(outcome, columns)
        weights[:columns, :, part] = fit_ridge(np.ascontiguousarray(standard[:, :columns]), outcome, penalty)[0]
    weights[..., -1] = fit_sparse(standard, outcome)
    return weights / spread[:, None, None]


def fit_linear(
    design: np.ndarray, outcome: Outcome, summary: Summary, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Weights [columns, outputs, parts] from all these patients, and each patient's scores from an inner fold."""
    inner = assign_folds(outcome, INNER_FOLDS, rng)
    out_of_fold = np.empty((len(design), outcome.outputs, len(PARTS)))
    for held_out in (inner == fold for fold in np.unique(inner)):
        weights = _fit_parts(design[~held_out], outcome[~held_out], summary)
        out_of_fold[held_out] = np.tensordot(design[held_out] - design[~held_out].mean(axis=0), weights, 1)
    return _fit_parts(design, outcome, summary), out_of_fold


def feature_relevance(design: np.ndarray, outcome: Outcome, summary: Summary) -> np.ndarray:
    """For each feature, the evidence that its mean or one of its contacts goes with outcome, from 0 to 1."""
    centre, spread = standardise(design)
    residual = residuals(outcome)
    z = ((design - centre) / spread).T @ residual / (np.linalg.norm(residual, axis=0) + 1e-12)
    evidence = np.abs(z).max(axis=1)
    features, (first, second) = len(summary.is_call), summary.pairs
    best = evidence[:features].copy()
    for feature in (first, second):
        np.maximum.at(best, np.tile(feature, 2), evidence[features:])
    return np.exp(best - best.max())
