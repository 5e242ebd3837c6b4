"""Scores to calibrate on, by nested cross-validation.

A model's own inner scores chose its epoch and its blend, so they look better than its scores of new patients will.
Here the whole fit is repeated without each part of the model's training patients, and scores that part.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stratascope.data.outcomes import assign_folds
from stratascope.evaluation.cross_validation import FittedFold, OutOfFold, fitted_folds
from stratascope.evaluation.tasks import Task, fit_tasks
from stratascope.models.registry import Estimator
from stratascope.progress import Done

MAX_REUSED_FOLDS = 5
DRAWN_FOLDS = 3
_SHARE_FOR_THE_MODELS = 0.45  # of the time, with five folds


def _inner_tasks(task: Task, fold_of: np.ndarray) -> list[Task]:
    """The outer folds serve as inner ones where they can, since two folds then share the fit that omits both."""
    inner = fold_of[task.patients]
    folds = np.unique(inner)
    if len(folds) > MAX_REUSED_FOLDS or not all(task.outcome[inner != fold].can_be_fitted() for fold in folds):
        inner = assign_folds(task.outcome, DRAWN_FOLDS, np.random.default_rng(task.seed))
    return [
        task.without(inner == fold, f"calibration-{number}-{task.name}", [*task.seed, 0, number])
        for number, fold in enumerate(np.unique(inner), 1)
    ]


def _identity(task: Task) -> tuple[Estimator[Any], bytes]:
    return task.estimator, task.patients.tobytes()


def fit_calibrated(
    tasks: Sequence[Task],
    fold_of: np.ndarray,
    patients: np.ndarray,
    done: Done = lambda share: None,
    keep_in: Path | None = None,
) -> list[FittedFold]:
    """For each task, a calibrated fold that tests those of `patients` that it does not train on.

    The tasks share one tissue and one outcome. `fold_of` has the outer fold of each of the tissue's patients.
    """
    models = fit_tasks(tasks, lambda share: done(share * _SHARE_FOR_THE_MODELS), keep_in)
    fitted = dict(zip(map(_identity, tasks), models, strict=True))
    inner = [_inner_tasks(task, fold_of) if fitted[_identity(task)].nested_scores is None else [] for task in tasks]
    missing = {_identity(one): one for own in inner for one in own if _identity(one) not in fitted}
    more = fit_tasks(list(missing.values()), lambda share: done(1 - (1 - share) * (1 - _SHARE_FOR_THE_MODELS)), keep_in)
    fitted |= zip(missing, more, strict=True)

    def calibration(task: Task, own: list[Task]) -> dict[str, np.ndarray]:
        if (nested := fitted[_identity(task)].nested_scores) is not None:
            return {"score": nested}
        found = OutOfFold.of(task.tissue, fitted_folds(own, [fitted[_identity(one)] for one in own], task.patients))
        return {name: found.by_name(name) for name in found.scores[0].by_name}

    return [
        replace(fold, calibration=calibration(task, own))
        for fold, task, own in zip(fitted_folds(tasks, models, patients), tasks, inner, strict=True)
    ]
