"""Models of one row a patient, each chosen from a few candidates by inner cross-validation."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from stratascope.data.arrays import Arrays
from stratascope.data.outcomes import Outcome, Survival, assign_folds
from stratascope.stats.regression import association, fit_ridge, standard_penalty, standardise

INNER_FOLDS = 3

type Learner = Callable[[np.ndarray, Outcome, int], Arrays]  # a standardised design, its outcome and a seed
type Apply = Callable[[Arrays, np.ndarray], np.ndarray]  # what was learned and a design, to [patients, outputs]


def ridge(design: np.ndarray, outcome: Outcome, _seed: int, *, strength: float) -> Arrays:
    """Cox, logistic or multinomial regression. `strength` multiplies the standard penalty."""
    weights = fit_ridge(design, outcome, strength * standard_penalty(outcome, design.shape[1]))[0]
    return {"weights": weights, "intercept": np.zeros(outcome.outputs)}


def apply_linear(learned: Arrays, design: np.ndarray) -> np.ndarray:
    return design @ learned["weights"] + learned["intercept"]


def standardised(tuned: Arrays, design: np.ndarray) -> np.ndarray:
    return (design - tuned["centre"]) / tuned["spread"]


def _scores(learned: Arrays, apply: Apply, design: np.ndarray) -> np.ndarray:
    return (apply(learned, design) - learned["score_centre"]) / learned["score_spread"]


def tuned_scores(tuned: Arrays, apply: Apply, design: np.ndarray) -> np.ndarray:
    """[patients, outputs], standardised as the training patients' were."""
    return _scores(tuned, apply, standardised(tuned, design))


def tune(
    design: np.ndarray, outcome: Outcome, candidates: Sequence[Learner], apply: Apply, seed: int
) -> tuple[Arrays, np.ndarray]:
    """The best candidate, for `tuned_scores`; and each patient's score from a choice and a fit made without them."""
    centre, spread = standardise(design)
    design = (design - centre) / spread
    inner = assign_folds(outcome, INNER_FOLDS, np.random.default_rng(seed))

    @cache
    def fit(learner: Learner, folds: frozenset[int]) -> Arrays:
        rows = np.isin(inner, list(folds))
        learned = learner(design[rows], outcome[rows], seed)
        own = apply(learned, design[rows])
        return learned | {"score_centre": own.mean(axis=0), "score_spread": np.sqrt(own.var(axis=0).mean()) + 1e-9}

    def out_of_fold(folds: frozenset[int], learner_for: Callable[[frozenset[int]], Learner]) -> np.ndarray:
        """For the patients of these folds, the scores of a fit on the others of them."""
        scores = np.empty((len(design), outcome.outputs))
        for fold in folds:
            others = folds - {fold}
            scores[inner == fold] = _scores(fit(learner_for(others), others), apply, design[inner == fold])
        return scores[np.isin(inner, list(folds))]

    def best_on(folds: frozenset[int]) -> Learner:
        own_outcome = outcome[np.isin(inner, list(folds))]
        return max(candidates, key=lambda learner: association(out_of_fold(folds, lambda _: learner), own_outcome))

    every_fold = frozenset(range(INNER_FOLDS))
    return fit(best_on(every_fold), every_fold) | {"centre": centre, "spread": spread}, out_of_fold(every_fold, best_on)


def fit_library_model(make: Callable[..., Any], design: np.ndarray, outcome: Outcome, seed: int) -> Any:
    """An estimator of scikit-learn or scikit-survival, fitted; or None where the design or the outcome is constant."""
    target: np.ndarray
    if isinstance(outcome, Survival):
        # The survival SVM refuses a time of 0, and all of these go by the order of times alone.
        time = np.unique(outcome.time, return_inverse=True)[1] + 1.0
        target, varies = np.rec.fromarrays([outcome.event, time]), (time[outcome.event] < time.max()).any()
    else:
        target, varies = outcome.label, len(np.unique(outcome.label)) > 1
    if not (varies and design.any()):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a candidate that fails to converge just loses the tuning
        return make(random_state=seed).fit(design, target)


def to_outputs(model: Any, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and the offset that take a library's columns to the outcome's. A class that it never saw scores -1."""
    if isinstance(outcome, Survival):
        return np.ones((1, 1)), np.zeros(1)
    placing = np.eye(len(outcome.names))[model.classes_][:, -outcome.outputs :]
    return placing, placing.sum(axis=0) - 1
