"""Models of one row a patient. To add a baseline, add its candidates to `learners`."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from stratascope.outcomes import Outcome, Survival
from stratascope.stats.regression import fit_ridge, standard_penalty

Scorer = Callable[[np.ndarray], np.ndarray]  # a standardised design to scores [patients, outputs]
Learner = Callable[[np.ndarray, Outcome, int], Scorer]  # design, outcome, seed


def ridge(design: np.ndarray, outcome: Outcome, _seed: int, *, strength: float) -> Scorer:
    weights = fit_ridge(design, outcome, strength * standard_penalty(outcome, design.shape[1]))[0]
    return lambda rows: rows @ weights


def _from_library(design: np.ndarray, outcome: Outcome, seed: int, *, make: Callable[..., Any]) -> Scorer:
    if isinstance(outcome, Survival):
        # The survival SVM refuses a time of 0, and all of these go by the order of times alone.
        time = np.unique(outcome.time, return_inverse=True)[1] + 1.0
        target, varies = np.rec.fromarrays([outcome.event, time]), (time[outcome.event] < time.max()).any()
    else:
        target, varies = outcome.label, len(np.unique(outcome.label)) > 1  # type: ignore[assignment]
    if not (varies and design.any()):
        return lambda rows: np.zeros((len(rows), outcome.outputs))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a candidate that fails to converge just loses the tuning
        model = make(random_state=seed).fit(design, target)

    def score(rows: np.ndarray) -> np.ndarray:
        if isinstance(outcome, Survival):
            return model.predict(rows)[:, None]
        found = model.predict_proba(rows) if hasattr(model, "predict_proba") else model.decision_function(rows)
        scores = np.full((len(rows), len(outcome.names)), -1.0)
        scores[:, model.classes_] = found if found.ndim == 2 else np.c_[-found, found]
        return scores[:, -outcome.outputs :]

    return score


def learners(outcome: Outcome) -> dict[str, list[Learner]]:
    """The paper's four methods, or their counterparts for classes, each as the candidates that tuning chooses from."""
    from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
    from sklearn.svm import LinearSVC
    from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
    from sksurv.svm import FastSurvivalSVM

    if isinstance(outcome, Survival):
        linear, boosting = "cox", GradientBoostingSurvivalAnalysis
        forest = partial(RandomSurvivalForest, low_memory=True)
        svms = [partial(FastSurvivalSVM, alpha=alpha) for alpha in (1e-5, 1e-3, 0.1)]
    else:
        linear, boosting, forest = "logistic", GradientBoostingClassifier, partial(RandomForestClassifier)
        svms = [partial(LinearSVC, C=c) for c in (1e-3, 0.03, 1)]
    makers = {
        "svm": svms,
        "forest": [partial(forest, n_estimators=60, min_samples_leaf=leaf) for leaf in (3, 10)],
        "boosting": [partial(boosting, n_estimators=50, max_depth=depth) for depth in (1, 3)],
    }
    found: dict[str, list[Learner]] = {linear: [partial(ridge, strength=strength) for strength in (1, 0.1, 10)]}
    return found | {name: [partial(_from_library, make=make) for make in makers[name]] for name in makers}


class Perceptron:
    """The paper's pseudobulk MLP, trained by the same loss as the graph network."""

    def __init__(self, design: np.ndarray, outcome: Outcome, seed: int, *, steps: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        shapes = [(design.shape[1] + 1, 64), (64 + 1, 32), (32 + 1, outcome.outputs)]
        self.layers = [nn.Parameter(torch.randn(shape, generator=generator) / shape[0] ** 0.5) for shape in shapes]
        optimiser = torch.optim.AdamW(self.layers, 0.003, weight_decay=0.01)
        for _ in range(steps):
            scores = self._through(design, len(self.layers))
            optimiser.zero_grad()
            scores.backward(torch.from_numpy(outcome.loss(scores.detach().numpy())[1] / len(design)).float())
            optimiser.step()

    def _through(self, design: np.ndarray, depth: int) -> torch.Tensor:
        hidden = torch.from_numpy(design).float()
        for number, layer in enumerate(self.layers[:depth]):
            hidden = (hidden.relu() if number else hidden) @ layer[1:] + layer[0]
        return hidden

    def embed(self, design: np.ndarray) -> np.ndarray:
        return self._through(design, 2).relu().detach().numpy()

    def __call__(self, design: np.ndarray) -> np.ndarray:
        return self._through(design, len(self.layers)).detach().numpy()
