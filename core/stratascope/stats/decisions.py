"""Whether acting on a predicted risk would help: decision curves."""

import numpy as np
import pandas as pd

from stratascope.data.outcomes import Classes, Outcome, Survival, assign_folds
from stratascope.stats.calibration import forecast
from stratascope.stats.covariates import covariate_design
from stratascope.stats.regression import fit_ridge, standardise

THRESHOLDS = np.arange(2, 81, 2) / 100


def last_class_against_rest(outcome: Classes) -> Classes:
    """The score is the last class's."""
    return Classes((outcome.label == len(outcome.names) - 1).astype(int), ("other", outcome.names[-1]))


def event_shares(chosen: np.ndarray, outcome: Outcome, horizon: float) -> np.ndarray:
    """In each of many sets [sets, patients]: the share in the positive class, or with the event by the horizon.

    The latter is Kaplan and Meier's, for all the sets at once.
    """
    if isinstance(outcome, Classes):
        return chosen @ outcome.label / np.maximum(chosen.sum(axis=1), 1)
    order = np.lexsort((~outcome.event, outcome.time))  # at a tie, events come first
    at_risk = np.cumsum(chosen[:, order[::-1]], axis=1)[:, ::-1]
    fails = (chosen & outcome.event & (outcome.time <= horizon))[:, order]
    return 1 - np.prod(1 - fails / np.maximum(at_risk, 1), axis=1)


def clinical_risk(covariates: pd.DataFrame, outcome: Outcome, horizon: float) -> np.ndarray:
    """Each patient's risk from the columns alone, by a Cox or logistic model of the other four fifths.

    No value may be missing.
    """
    risk, folds = np.empty(len(outcome)), assign_folds(outcome, 5, np.random.default_rng(0))
    columns = covariate_design(covariates)
    for held_out in (folds == fold for fold in np.unique(folds)):
        centre, spread = standardise(columns[~held_out])
        design = (columns - centre) / spread
        scores = design @ fit_ridge(design[~held_out], outcome[~held_out], 1)[0]
        predicted = forecast(scores[~held_out], outcome[~held_out], scores[held_out], np.array([horizon]))[:, -1]
        risk[held_out] = 1 - predicted if isinstance(outcome, Survival) else predicted
    return risk


def decision_curve(risks: dict[str, np.ndarray], outcome: Outcome, horizon: float) -> pd.DataFrame:
    """Net benefit of acting on those whose predicted risk reaches a threshold (Vickers and others, 2008)."""
    curves, odds = {}, THRESHOLDS / (1 - THRESHOLDS)
    for name, risk in (
        risks | {"Act on everyone": np.ones(len(outcome)), "Act on no one": np.zeros(len(outcome))}
    ).items():
        share = event_shares(chosen := risk >= THRESHOLDS[:, None], outcome, horizon)
        curves[name] = chosen.mean(axis=1) * (share - (1 - share) * odds)
    return pd.DataFrame({"threshold": THRESHOLDS, **curves})
