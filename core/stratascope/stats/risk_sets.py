"""Follow-up beyond a time and an event: strata, delayed entry and competing events."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stratascope.data.outcomes import Survival

_NEWTON_STEPS = 50
_TIMES_AT_ONCE = 256


@dataclass(frozen=True)
class RiskSets:
    """Who is compared with whom. Each array has a value a patient."""

    stratum: np.ndarray | None = None
    entry: np.ndarray | None = None  # a patient is at risk only after this time
    competing: np.ndarray | None = None  # their follow-up ended in an event that rules out the outcome's

    def __getitem__(self, patients: np.ndarray) -> Self:
        return type(self)(**{name: None if own is None else own[patients] for name, own in vars(self).items()})


def cumulative_incidence(outcome: Survival, sets: RiskSets) -> pd.DataFrame:
    """Aalen and Johansen's estimate: time, incidence and at_risk. With no competing event it is 1 - Kaplan-Meier."""
    time, rank = np.unique(outcome.time, return_inverse=True)
    at_risk = np.bincount(rank)[::-1].cumsum()[::-1]
    if sets.entry is not None:
        at_risk -= len(sets.entry) - np.searchsorted(np.sort(sets.entry), time)
    ends = outcome.event if sets.competing is None else outcome.event | sets.competing
    free_before = np.r_[1, np.cumprod(1 - np.bincount(rank, ends) / at_risk)[:-1]]
    incidence = np.cumsum(free_before * np.bincount(rank, outcome.event) / at_risk)
    return pd.DataFrame({"time": time, "incidence": incidence, "at_risk": at_risk})


def _fine_gray_terms(
    design: np.ndarray, outcome: Survival, competing: np.ndarray, coefficients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For one stratum: each patient's score residual, and the information."""
    times, rank = np.unique(outcome.time, return_inverse=True)
    ended, events = np.bincount(rank, outcome.event | competing), np.bincount(rank, outcome.event)
    exposed = np.bincount(rank)[::-1].cumsum()[::-1] - ended  # to censoring: at a tie, events come first
    followed = np.r_[1, np.cumprod(1 - (np.bincount(rank) - ended) / np.maximum(exposed, 1))[:-1]]
    hazard, residuals = np.exp(design @ coefficients), np.zeros_like(design)
    information, with_events = np.zeros((design.shape[1],) * 2), np.flatnonzero(events)
    for at in np.split(with_events, range(_TIMES_AT_ONCE, len(with_events), _TIMES_AT_ONCE)):
        # After a competing event a patient stays at risk, weighted by the chance that they would still be followed.
        weight = hazard * np.where(rank >= at[:, None], 1, competing * followed[at, None] / followed[rank])
        share = weight / weight.sum(axis=1, keepdims=True)  # [times, patients]
        mean, expected = share @ design, events[at, None] * share
        surprise = (outcome.event & (outcome.time == times[at, None])) - expected
        residuals += surprise.sum(axis=0)[:, None] * design - surprise.T @ mean
        information += (design.T * expected.sum(axis=0)) @ design - (mean.T * events[at]) @ mean
    return residuals, information


def fine_gray(design: np.ndarray, outcome: Survival, sets: RiskSets) -> tuple[np.ndarray, np.ndarray]:
    """Log subdistribution hazard ratios and their robust errors, with Breslow's ties. NaN if they do not converge."""
    assert sets.competing is not None
    stratum, spread = np.zeros(len(design)) if sets.stratum is None else sets.stratum, design.std(axis=0)
    design, coefficients = (design - design.mean(axis=0)) / spread, np.zeros(design.shape[1])
    strata = [stratum == code for code in np.unique(stratum)]
    for _ in range(_NEWTON_STEPS):
        terms = [_fine_gray_terms(design[own], outcome[own], sets.competing[own], coefficients) for own in strata]
        residuals = np.concatenate([own for own, _ in terms])
        inverse = np.linalg.inv(np.sum([information for _, information in terms], axis=0))
        step = inverse @ residuals.sum(axis=0)
        if np.abs(step).max() < 1e-9:
            return coefficients / spread, np.linalg.norm(residuals @ inverse, axis=0) / spread
        coefficients += step / max(1, np.abs(step).max())
    return np.full(len(spread), np.nan), np.full(len(spread), np.nan)
