"""The baselines are kept as arrays, which must score as the libraries' own estimators do."""

import numpy as np
import pytest
from stratascope.data.outcomes import Classes, Survival
from stratascope.models.outcome.linear import SupportVectors
from stratascope.models.outcome.trees import Boosting, Forest

RNG = np.random.default_rng(0)
DESIGN, NEW = RNG.normal(size=(60, 4)), RNG.normal(size=(25, 4))
SIGNAL = DESIGN[:, 0] + DESIGN[:, 1] * DESIGN[:, 2] + RNG.normal(size=60)
OUTCOMES = {
    "survival": Survival(1.0 + np.argsort(np.argsort(-SIGNAL)), RNG.random(60) < 0.7),
    "two classes": Classes((SIGNAL > 0.3).astype(int), ("a", "b")),
    "three classes": Classes(np.digitize(SIGNAL, [-0.5, 1]), ("a", "b", "c")),
    "a class absent": Classes(2 * (SIGNAL > 0.3), ("a", "b", "c")),
}


@pytest.mark.parametrize("model", [SupportVectors, Forest, Boosting])
@pytest.mark.parametrize("outcome", OUTCOMES.values(), ids=OUTCOMES)
def test_arrays_score_as_the_library_does(model, outcome):
    for learner in model.candidates(outcome):
        estimator = learner.keywords["make"](random_state=3)
        if isinstance(outcome, Survival):
            expected = estimator.fit(DESIGN, np.rec.fromarrays([outcome.event, outcome.time])).predict(NEW)[:, None]
        else:
            estimator.fit(DESIGN, outcome.label)
            found = estimator.decision_function(NEW) if model is SupportVectors else estimator.predict_proba(NEW)
            expected = np.full((len(NEW), len(outcome.names)), -1.0)
            expected[:, estimator.classes_] = found if found.ndim == 2 else np.c_[-found, found]
        assert model.apply(learner(DESIGN, outcome, 3), NEW) == pytest.approx(expected[:, -outcome.outputs :])
