"""An expression model with its gene panel, and with intervals calibrated on its inner folds."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from stratascope.data.spots import Spots, SpotTraining
from stratascope.models.base_settings import SpotSettings
from stratascope.models.contracts import Estimate, ExpressionModel
from stratascope.models.registry import Estimator
from stratascope.stats.intervals import LEVELS, NOMINAL, conformal_quantiles


@dataclass(frozen=True)
class CalibratedModel:
    estimator: Estimator[SpotSettings]
    model: ExpressionModel[Any]
    genes: pd.Index  # the landmarks, then the decoded genes
    landmarks: int
    gene_mean: np.ndarray  # over the training spots
    gene_spread: np.ndarray
    gene_scale: np.ndarray  # multiplies the model's sigma
    quantiles: np.ndarray  # of the landmarks' |error| / sigma, for each of LEVELS
    limits: np.ndarray  # on inner folds: distance's 90th and 99th percentiles, and uncertainty's 90th

    @classmethod
    def fit(cls, estimator: Estimator[SpotSettings], training: SpotTraining, rng: np.random.Generator) -> Self:
        """Fit the model, and take conformal quantiles of its errors on the training spots' inner folds."""
        model, landmarks = estimator.fit(training, rng=rng), slice(training.landmarks)
        inner, gene_scale = model.inner_estimate, np.ones(len(training.genes), np.float32)
        if inner is None:
            inner = _inner_estimate(estimator, training, rng)
            gene_scale = np.sqrt((((training.expression - inner.mean) / inner.sigma) ** 2).mean(axis=0)) + 1e-6
        error = training.expression[:, landmarks] - inner.mean[:, landmarks]
        quantiles = conformal_quantiles(error, inner.sigma[:, landmarks] * gene_scale[landmarks], training.patient)
        limits = np.r_[np.quantile(inner.distance, [0.9, 0.99]), np.quantile(inner.uncertainty, 0.9)]
        mean, spread = training.expression.mean(axis=0), training.expression.std(axis=0) + 1e-6
        return cls(estimator, model, training.genes, training.landmarks, mean, spread, gene_scale, quantiles, limits)

    @property
    def multiplier(self) -> float:
        """Sigma times this is half the width of the 90% interval."""
        return float(self.quantiles[LEVELS.index(NOMINAL)])

    def estimate(self, spots: Spots, measured: np.ndarray | None = None) -> Estimate:
        """`spots` are whole sections. Only an ablation that leaks is shown `measured`."""
        if self.estimator.settings.leaks and measured is not None:
            estimate = self.model.estimate_leaking(spots, measured[:, : self.landmarks])
        else:
            estimate = self.model.estimate(spots)
        return replace(estimate, sigma=estimate.sigma * self.gene_scale)

    def for_new_patients(self) -> Self:
        return replace(self, model=self.model.for_new_patients())

    def recalibrated(self, error: np.ndarray, sigma: np.ndarray) -> Self:
        """On [spots, genes] of a new section. The decoded genes are scaled apart from the landmarks."""
        split, gene_scale = self.landmarks, self.gene_scale.copy()
        again = replace(self, quantiles=conformal_quantiles(error[:, :split], sigma[:, :split]))
        if np.isfinite(error[:, split:]).any():
            wanted = conformal_quantiles(error[:, split:], sigma[:, split:])[LEVELS.index(NOMINAL)]
            gene_scale[split:] *= wanted / again.multiplier
        return replace(again, gene_scale=gene_scale)

    def to_bytes(self) -> bytes:
        arrays = {own.name: getattr(self, own.name) for own in fields(self) if own.type is np.ndarray}
        return self.estimator.to_bytes(self.model, arrays, genes=list(self.genes), landmarks=self.landmarks)

    @classmethod
    def from_bytes(cls, estimator: Estimator[SpotSettings], stored: bytes) -> Self:
        model, own, notes = estimator.from_bytes(stored)
        return cls(estimator, model, pd.Index(notes["genes"]), notes["landmarks"], **own)


def _inner_estimate(estimator: Estimator[SpotSettings], training: SpotTraining, rng: np.random.Generator) -> Estimate:
    """Of the training spots, each by a fit without its inner fold."""
    rows, parts = [], []
    for fold in np.unique(training.inner):
        rows.append(np.flatnonzero(training.inner == fold))
        model = estimator.fit(training.among(training.inner != fold), rng=rng)
        parts.append(model.estimate(training.spots)[training.rows[rows[-1]]])
    joined = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("mean", "sigma", "uncertainty", "distance")
    }
    return Estimate(**joined, parts={}, traits={})[np.argsort(np.concatenate(rows))]
