"""Linear baselines on a summary of each patient: ridge regression, and support vector machines."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from stratascope.data.arrays import Arrays
from stratascope.data.outcomes import Classes, Outcome, Survival
from stratascope.models.registry import ModelSpec
from stratascope.models.summaries import SummaryModel, SummarySettings
from stratascope.models.tuning import Learner, fit_library_model, ridge, to_outputs


class Regression(SummaryModel):
    @staticmethod
    def candidates(outcome: Outcome) -> list[Learner]:
        return [partial(ridge, strength=strength) for strength in (1, 0.1, 10)]


def _svm(design: np.ndarray, outcome: Outcome, seed: int, *, make: Callable[..., Any]) -> Arrays:
    columns = design.shape[1]
    if (model := fit_library_model(make, design, outcome, seed)) is None:
        return {"weights": np.zeros((columns, outcome.outputs)), "intercept": np.zeros(outcome.outputs)}
    # The model is linear, so its scores of zero and of each unit vector give its weights.
    probes = np.vstack([np.zeros(columns), np.eye(columns)])
    if isinstance(outcome, Survival):
        found = model.predict(probes)[:, None]
    elif (found := model.decision_function(probes)).ndim == 1:
        found = np.c_[-found, found]
    placing, offset = to_outputs(model, outcome)
    return {"weights": (found[1:] - found[0]) @ placing, "intercept": found[0] @ placing + offset}


class SupportVectors(SummaryModel):
    @staticmethod
    def candidates(outcome: Outcome) -> list[Learner]:
        from sklearn.svm import LinearSVC
        from sksurv.svm import FastSurvivalSVM

        if isinstance(outcome, Survival):
            return [partial(_svm, make=partial(FastSurvivalSVM, alpha=alpha)) for alpha in (1e-5, 1e-3, 0.1)]
        return [partial(_svm, make=partial(LinearSVC, C=c)) for c in (1e-3, 0.03, 1)]


COX = ModelSpec("cox", "Cox regression", SummarySettings, lambda: Regression, outcomes=(Survival,))
LOGISTIC = ModelSpec("logistic", "Logistic regression", SummarySettings, lambda: Regression, outcomes=(Classes,))
SVM = ModelSpec("svm", "Support vector machine", SummarySettings, lambda: SupportVectors)
