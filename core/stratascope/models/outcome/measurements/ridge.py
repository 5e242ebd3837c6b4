"""A ridge regression on many measurements, which trusts most the families and the measurements with evidence."""

from itertools import pairwise

import numpy as np
from scipy.special import ndtri
from sklearn.linear_model import ridge_regression

from stratascope.data.outcomes import Outcome
from stratascope.stats.regression import residuals

LEVELS = np.linspace(0.04, 0.96, 17)  # of the quantiles that stand for the training patients
QUARTILES = [4, 8, 12]  # the nearest of them
MIN_PATIENTS = 5  # who have a measurement

# Chosen on outcomes planted on real tissue, where a wide range around them does as well.
FAMILY_TRUST = 0.5
MEASUREMENT_TRUST = 0.25
MAX_LOG_WEIGHT = 4  # or a strong effect would silence a second one
PENALTY = 2


def quantiles_of(values: np.ndarray) -> np.ndarray:
    """[levels, columns], of values that may be missing. NaN for a column that too few have."""
    counts = np.isfinite(values).sum(axis=0)
    ordered, place = np.sort(values, axis=0), LEVELS[:, None] * np.maximum(counts - 1, 0)
    below, above = (np.take_along_axis(ordered, side(place).astype(int), axis=0) for side in (np.floor, np.ceil))
    return np.where(counts >= MIN_PATIENTS, below + (above - below) * (place % 1), np.nan)


def normal_scores(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Each value's place among the quantiles, on a normal scale. Ties take their middle, and NaN stays."""
    steps, rounding = np.zeros(values.shape), 1e-6 * np.abs(quantiles).max(axis=0) + 1e-12
    for low, high in pairwise(quantiles):
        steps += np.clip(0.5 + (values - (low + high) / 2) / np.maximum(high - low, rounding), 0, 1)
    return ndtri(LEVELS[0] + steps * (LEVELS[1] - LEVELS[0]))


def _family_evidence(columns: np.ndarray, residual: np.ndarray) -> float:
    """The sum of squared correlations with the unit residual, in standard deviations above what chance gives."""
    gram, freedom = columns @ columns.T if len(columns) < columns.shape[1] else columns.T @ columns, len(columns) - 1
    excess = ((columns.T @ residual) ** 2).sum() * freedom - np.trace(gram)
    variance = 2 * ((gram**2).sum() - np.trace(gram) ** 2 / freedom) / residual.shape[1]
    return excess / np.sqrt(max(variance, 1e-9))


def _trusted(evidence: np.ndarray, trust: float) -> np.ndarray:
    return np.exp(min(trust, MAX_LOG_WEIGHT / max(evidence.max(), 1)) * (evidence - evidence.max()))


def fit_weights(scores: np.ndarray, family: np.ndarray, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """Weights [measurements, outputs] for centred normal scores, and the scale that each was given beforehand.

    Before the evidence, every family weighs the same, however many measurements it has.
    """
    residual = residuals(outcome)
    residual /= np.linalg.norm(residual) + 1e-9
    z_squared = ((scores.T @ residual) ** 2).sum(axis=1) / np.maximum((scores**2).mean(axis=0), 1e-9)
    by_family = np.array([_family_evidence(scores[:, family == code], residual) for code in range(family.max() + 1)])
    prior = (_trusted(by_family, FAMILY_TRUST) / np.bincount(family))[family] * _trusted(z_squared, MEASUREMENT_TRUST)
    scale = np.sqrt(prior / ((scores**2).mean(axis=0) @ prior + 1e-12))
    weights = ridge_regression(scores * scale, residual, PENALTY).reshape(residual.shape[1], -1)
    return (weights * scale).T, scale
