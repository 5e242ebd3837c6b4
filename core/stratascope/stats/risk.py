"""Risk groups for a clinician: who is in which, how firmly, and whether acting on them would help."""

import numpy as np
import pandas as pd

from stratascope.outcomes import Classes, Outcome, Survival, assign_folds
from stratascope.stats.calibration import forecast
from stratascope.stats.covariates import covariate_design
from stratascope.stats.metrics import resamples
from stratascope.stats.regression import fit_ridge, standardise
from stratascope.stats.survival import kaplan_meier, survival_at
from stratascope.store.run import Run

THRESHOLDS = np.arange(2, 81, 2) / 100
SIMILAR_PATIENTS = 5
_FEWEST_TILES = 6


def firmness(run: Run, patient_id: str) -> np.ndarray | None:
    """The share of redraws of the patient's tissue that fall in each risk group.

    The score is a sum over cells, so it is drawn again from tiles of the images, with replacement.
    """
    tiles = run.tile_contributions(patient_id)
    if len(tiles) < _FEWEST_TILES:
        return None
    weights = resamples(len(tiles))
    totals = weights @ tiles["contribution"].to_numpy() / (weights @ tiles["cells"].to_numpy()) * tiles["cells"].sum()
    scores = run.patients.at[patient_id, "score"] + totals[1:] - totals[0]
    return np.bincount(np.searchsorted(run.risk_cuts().loc[patient_id], scores), minlength=3) / len(scores)


def similar_patients(run: Run, patient_id: str, among: pd.Index) -> pd.Index:
    """The nearest in the embedding, or else in score."""
    space = run.table("embedding").set_index("patient_id") if run.has("embedding") else run.patients[["score"]]
    distance = ((space - space.loc[patient_id]) ** 2).sum(axis=1)
    return distance[among.drop(patient_id, errors="ignore")].nsmallest(SIMILAR_PATIENTS).index


def last_class_against_rest(outcome: Classes) -> Classes:
    """The score is the last class's."""
    return Classes((outcome.label == len(outcome.names) - 1).astype(int), ("other", outcome.names[-1]))


def event_share(outcome: Outcome, horizon: float) -> float:
    """The share with the event by the horizon, allowing for censoring; or in the positive class."""
    if isinstance(outcome, Classes):
        return float(outcome.label.mean())
    return 1 - survival_at(kaplan_meier(outcome), horizon)[0]


def clinical_risk(covariates: pd.DataFrame, outcome: Outcome, horizon: float) -> np.ndarray:
    """Each patient's risk from the columns alone, by a Cox or logistic model of the other four fifths."""
    risk, folds = np.empty(len(outcome)), assign_folds(outcome, 5, np.random.default_rng(0))
    for held_out in (folds == fold for fold in np.unique(folds)):
        design = covariate_design(covariates, ~held_out)
        centre, spread = standardise(design[~held_out])
        design = (design - centre) / spread
        scores = design @ fit_ridge(design[~held_out], outcome[~held_out], 1)[0]
        predicted = forecast(scores[~held_out], outcome[~held_out], scores[held_out], np.array([horizon]))[:, -1]
        risk[held_out] = 1 - predicted if isinstance(outcome, Survival) else predicted
    return risk


def decision_curve(risks: dict[str, np.ndarray], outcome: Outcome, horizon: float) -> pd.DataFrame:
    """Net benefit of acting on those whose predicted risk reaches a threshold (Vickers and others, 2008)."""

    def benefit(chosen: np.ndarray, threshold: np.ndarray | float) -> np.ndarray | float:
        if not chosen.any():
            return 0.0
        share = event_share(outcome[chosen], horizon)
        return chosen.mean() * (share - (1 - share) * threshold / (1 - threshold))

    curves = {name: [benefit(risk >= threshold, threshold) for threshold in THRESHOLDS] for name, risk in risks.items()}
    everyone = {"Act on everyone": benefit(np.ones(len(outcome), bool), THRESHOLDS), "Act on no one": 0.0}
    return pd.DataFrame({"threshold": THRESHOLDS, **curves, **everyone})
