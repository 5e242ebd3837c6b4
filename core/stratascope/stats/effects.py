"""A Cox or logistic model for each of thousands of measurements at once, by Newton's method."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from stratascope.data.outcomes import Survival
from stratascope.stats.regression import standardise

PRIOR_SD = 2.5  # keeps an effect finite where a measurement parts the outcomes perfectly, and barely moves a usual one
_OTHERS_PRIOR_SD = 50
_STEPS = 25
_VALUES_AT_ONCE = 2_000_000

type Derivatives = tuple[np.ndarray, np.ndarray]  # the gradients [models, terms], and the information matrices


def _logistic(design: np.ndarray, scores: np.ndarray, known: np.ndarray, positive: np.ndarray) -> Derivatives:
    chance = expit(scores)
    weighted = design * (known * chance * (1 - chance))[..., None]
    return np.einsum("mp,mpt->mt", known * (positive - chance), design), weighted.swapaxes(1, 2) @ design


def _cox(design: np.ndarray, scores: np.ndarray, known: np.ndarray, outcome: Survival) -> Derivatives:
    """With Efron's ties, each model among its own known patients."""
    rank = outcome.ties[0]
    events = np.flatnonzero(outcome.event)[np.argsort(rank[outcome.event], kind="stable")]
    at, counts = rank[events], known[:, events].T  # [events, models]
    to_time = sparse.csr_array((np.ones(len(rank)), (rank, np.arange(len(rank)))))
    before = counts.cumsum(axis=0) - counts
    tied_share = (before - before[np.searchsorted(at, at)]) / np.maximum(to_time[:, events] @ counts, 1)[at]

    hazard = known * np.exp((scores - scores.max(axis=1, keepdims=True)).clip(-200))
    weighted = np.concatenate([np.ones_like(design[..., :1]), design], axis=2) * hazard[..., None]
    flat = weighted.swapaxes(0, 1).reshape(len(rank), -1)
    at_risk, failing = np.cumsum((to_time @ flat)[::-1], axis=0)[::-1], to_time[:, events] @ flat[events]
    shape = len(events), *weighted.shape[::2]
    sums = at_risk[at].reshape(shape) - tied_share[..., None] * failing[at].reshape(shape)
    inverse = counts / np.where(counts, sums[..., 0], 1)
    means = (sums[..., 1:] * inverse[..., None]).swapaxes(0, 1)

    exposure = np.cumsum(to_time[:, events] @ inverse, axis=0)[rank]
    expected = hazard * (exposure - outcome.event[:, None] * (to_time[:, events] @ (tied_share * inverse))[rank]).T
    gradient = np.einsum("mp,mpt->mt", known * outcome.event - expected, design)
    return gradient, (design * expected[..., None]).swapaxes(1, 2) @ design - means.swapaxes(1, 2) @ means


def _fit(values: np.ndarray, target: Survival | np.ndarray, shared: np.ndarray) -> np.ndarray:
    table = pd.DataFrame(values)
    known, standard = np.isfinite(values).T.astype(float), ((table - table.mean()) / table.std()).fillna(0).to_numpy().T
    design = np.concatenate([standard[..., None], np.broadcast_to(shared, (len(standard), *shared.shape))], axis=2)
    weights = np.zeros(design.shape[::2])
    prior = np.diag(np.r_[PRIOR_SD, np.full(shared.shape[1], _OTHERS_PRIOR_SD)] ** -2.0)
    variance, active = np.zeros(len(weights)), np.arange(len(weights))
    for _ in range(_STEPS):
        own = design[active], np.einsum("mpt,mt->mp", design[active], weights[active]), known[active]
        gradient, information = _cox(*own, target) if isinstance(target, Survival) else _logistic(*own, target)
        covariance = np.linalg.inv(information + prior)
        step = np.einsum("mst,mt->ms", covariance, gradient - weights[active] @ prior)
        size = np.abs(step).max(axis=1)
        weights[active] += step / np.maximum(size, 1)[:, None]
        variance[active] = covariance[:, 0, 0]
        if not len(active := active[size > 1e-5]):
            break
    return np.c_[weights[:, 0], np.sqrt(np.abs(variance))]


def effects_per_sd(values: np.ndarray, target: Survival | np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """[measurements, 2]: the log hazard or odds ratio for one SD, and its standard error.

    `values` is [patients, measurements], and each model is of the patients who have its value. `target` is survival, or
    True for the class. `covariates` [patients, columns] are in every model.
    """
    centre, spread = standardise(covariates)
    shared = (covariates - centre) / spread
    if not isinstance(target, Survival):
        shared = np.c_[shared, np.ones(len(values))]
    step = max(1, _VALUES_AT_ONCE // (len(values) * (shared.shape[1] + 2)))
    parts = [_fit(values[:, start : start + step], target, shared) for start in range(0, values.shape[1], step)]
    return np.concatenate([np.empty((0, 2)), *parts])
