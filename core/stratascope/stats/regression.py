"""Penalised linear models of any outcome: Cox, logistic or multinomial."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from stratascope.data.outcomes import Outcome, Survival

Fit = tuple[np.ndarray, np.ndarray]  # weights, intercepts
MAX_SPARSE_STEPS = 6


def _minimise(
    outcome: Outcome,
    scores_of: Callable[[np.ndarray], np.ndarray],
    gradient_of: Callable[[np.ndarray], np.ndarray],
    size: int,
    penalty: float,
    lowest: float | None = None,
) -> Fit:
    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights = parameters[:size]
        loss, residual = outcome.loss(scores_of(weights) + parameters[size:])
        gradient = np.concatenate([gradient_of(residual).ravel() + penalty * weights, residual.sum(axis=0)])
        return loss + penalty * (weights @ weights) / 2, gradient

    bounds = None if lowest is None else [(lowest, None)] * size + [(None, None)] * outcome.outputs
    start = np.zeros(size + outcome.outputs)
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-8}).x
    return best[:size], best[size:]


def fit_ridge(design: np.ndarray, outcome: Outcome, penalty: float) -> Fit:
    """Minimise the summed loss plus penalty / 2 times the squared weights [columns, outputs]."""
    shape = design.shape[1], outcome.outputs
    weights, intercept = _minimise(
        outcome, lambda w: design @ w.reshape(shape), lambda r: design.T @ r, shape[0] * shape[1], penalty
    )
    return weights.reshape(shape), intercept


def fit_blend(scores: np.ndarray, outcome: Outcome, penalty: float) -> Fit:
    """One weight, never negative, for each model's scores [patients, outputs, models]."""
    return _minimise(outcome, lambda w: scores @ w, lambda r: np.tensordot(r, scores), scores.shape[2], penalty, 0)


def fit_intercept(scores: np.ndarray, outcome: Outcome) -> np.ndarray:
    return _minimise(outcome, lambda _: scores, lambda _: np.empty(0), 0, 0)[1]


def standard_penalty(outcome: Outcome, columns: int) -> float:
    """The untuned ridge penalty for standardised columns."""
    return columns * (2 if isinstance(outcome, Survival) else 1)


def standardise(design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and spread; the spread of a constant column is infinite, which silences it."""
    centre, spread = design.mean(axis=0), design.std(axis=0)
    return centre, np.where(spread > 1e-9 * (1 + np.abs(centre)), spread, np.inf)


def residuals(outcome: Outcome) -> np.ndarray:
    """What a model with no inputs leaves unexplained: [patients, outputs], positive for early events or the class."""
    gradient = outcome.loss(np.zeros((len(outcome), outcome.outputs)))[1]
    residual = gradient.mean(axis=0) - gradient
    return np.where(np.abs(residual) < 1e-9, 0, residual)  # a batch with one outcome must leave nothing to learn


def association(scores: np.ndarray, outcome: Outcome) -> float:
    """The correlation of scores with the residuals: a measure of fit that ignores their scale."""
    centred, residual = scores - scores.mean(axis=0), residuals(outcome)
    return float((centred * residual).sum() / (np.linalg.norm(centred) * np.linalg.norm(residual) + 1e-12))


def fit_sparse(design: np.ndarray, outcome: Outcome) -> np.ndarray:
    """Weights for the case that a few of many standardised columns matter.

    Each step adds one effect: an average of the columns, weighted by the evidence in their score tests. Steps end when
    the best column is no better than the best of that many noise columns would be.
    """
    noise_level = np.sqrt(2 * np.log(design.shape[1] + 1)) + 0.5
    effects = np.empty((design.shape[1], 0))
    residual, unexplained = residuals(outcome), design
    for step in range(MAX_SPARSE_STEPS):
        spread = np.sqrt((unexplained**2).mean(axis=0) + 0.01)[:, None]
        z = unexplained.T @ residual / spread / (np.linalg.norm(residual, axis=0) + 1e-12)
        if step and np.abs(z).max() < noise_level:
            break
        effect = np.sign(z) * np.exp((z**2 - (z**2).max(axis=0)) / 4)
        effects = np.c_[effects, effect / standardise(design @ effect)[1]]
        chosen = design @ effects
        weights, intercept = fit_ridge(chosen, outcome, 2)
        residual = -outcome.loss(chosen @ weights + intercept)[1]
        unexplained = design - chosen @ np.linalg.lstsq(chosen, design)[0]
    return effects @ weights


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    return (first * second).sum(axis=-1) / (np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1) + 1e-12)
