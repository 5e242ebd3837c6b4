"""Baselines on a run's own folds: the other registered models, and the clinical columns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import batched

import numpy as np
import pandas as pd

from stratascope.evaluation.cross_validation import FittedFold, OutOfFold, gather
from stratascope.evaluation.experiment import Experiment
from stratascope.models import registry
from stratascope.models.registry import Estimator
from stratascope.models.tuning import apply_linear, ridge, tune, tuned_scores
from stratascope.progress import Done
from stratascope.stats.calibration import forecast
from stratascope.stats.covariates import complete_cases, covariate_design
from stratascope.stats.metrics import Prediction


def registered_baselines(experiment: Experiment, done: Done) -> dict[str, OutOfFold]:
    """Every other model that suits the outcome, by the name that `metrics` gives it."""
    own = experiment.estimator.settings
    estimators = {
        spec.name + detail: Estimator("outcome", spec.name, settings.as_much_tuned_as(own))
        for spec in registry.specs("outcome").values()
        if isinstance(experiment.outcome, spec.outcomes)
        for detail, settings in spec.settings.baselines(experiment.tissue.features).items()
        if spec.name + detail != experiment.estimator.name
    }
    tasks = [task for one in estimators.values() for task in replace(experiment, estimator=one).tasks()]
    by_model = batched(experiment.fit(tasks, done), int(experiment.folds.max()) + 1, strict=True)
    results = {}
    for name, folds in zip(estimators, by_model, strict=True):
        results[name] = result = OutOfFold.of(experiment.tissue, folds)
        if result.scores[0].embedding is not None:
            results[name] = OutOfFold.aligning(experiment.tissue, folds)[0]
    return results


def _among(fold: FittedFold, chosen: np.ndarray) -> FittedFold:
    """The fold with only the chosen patients, on both sides."""
    kept = chosen[fold.train]
    return replace(
        fold, train=fold.train[kept], train_outcome=fold.train_outcome[kept], test=fold.test[chosen[fold.test]]
    )


def _with_gaps(prediction: Prediction, known: np.ndarray) -> Prediction:
    """NaN for the patients that it lacks."""
    parts = (pd.DataFrame(part, np.flatnonzero(known)) for part in (prediction.score, prediction.forecast))
    return Prediction(*(part.reindex(range(len(known))).to_numpy() for part in parts))


def _ridge_prediction(
    designs: Sequence[np.ndarray], folds: Sequence[FittedFold], times: np.ndarray, seed: int
) -> Prediction:
    """Each fold's design has a row for every patient."""
    candidates, scores, forecasts = [partial(ridge, strength=strength) for strength in (0.1, 1)], [], []
    for design, fold in zip(designs, folds, strict=True):
        tuned, nested = tune(design[fold.train], fold.train_outcome, candidates, apply_linear, seed)
        scores.append(tuned_scores(tuned, apply_linear, design[fold.test]))
        forecasts.append(forecast(nested, fold.train_outcome, scores[-1], times))
    return Prediction(gather(folds, scores), gather(folds, forecasts))


def with_clinical_baselines(
    model: str, result: OutOfFold, covariates: pd.DataFrame, times: np.ndarray, seed: int
) -> dict[str, Prediction]:
    """The model and its parts; then the covariates, alone and with the score, for the patients who have them all.

    The training patients' scores come from inner folds: other folds' held-out scores will not do, since their models
    saw this fold's test patients.
    """
    predictions, complete = result.predictions(model, times), complete_cases(covariates)
    folds = [_among(fold, complete) for fold in result.folds]
    if covariates.columns.empty or not all(fold.train_outcome.can_be_fitted() for fold in folds):
        return predictions
    design, with_score = covariate_design(covariates), []
    for fold, scores in zip(result.folds, result.scores, strict=True):
        score = np.zeros((len(design), scores.score.shape[1]))
        score[fold.train], score[fold.test] = fold.calibration["score"], scores.score
        with_score.append(np.c_[design, score])
    for name, designs in {"clinical": [design] * len(folds), f"clinical and {model}": with_score}.items():
        predictions[name] = _with_gaps(_ridge_prediction(designs, folds, times, seed), complete)
    return predictions
