"""Scores to calibrate on, by nested cross-validation.

A model's own inner scores chose its epoch and its blend, so they look better than its scores of new patients will.
Here the whole fit is repeated without each part of the model's training patients, and scores that part.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from stratascope.evaluation.crossval import Judge, Judged, Task, fit_tasks, fold_judges, gather
from stratascope.evaluation.parallel import Done
from stratascope.outcomes import assign_folds
from stratascope.settings import TrainSettings
from stratascope.spacey.model import Model

MOST_REUSED_FOLDS = 5
DRAWN_FOLDS = 3
_SHARE_FOR_THE_MODELS = 0.45  # of the time, with five folds


def _inner_tasks(task: Task, fold_of: np.ndarray) -> list[Task]:
    """The outer folds serve as inner ones where they can, since two folds then share the fit that omits both."""
    inner = fold_of[task.patients]
    folds = np.unique(inner)
    if len(folds) > MOST_REUSED_FOLDS or not all(task.outcome[inner != fold].can_be_fitted() for fold in folds):
        inner = assign_folds(task.outcome, DRAWN_FOLDS, np.random.default_rng(task.seed))
    return [
        Task(
            f"calibration-{number}-{task.name}",
            task.tissue,
            task.patients[inner != fold],
            task.outcome[inner != fold],
            [*task.seed, 0, number],
        )
        for number, fold in enumerate(np.unique(inner), 1)
    ]


def fit_calibrated(
    tasks: Sequence[Task],
    fold_of: np.ndarray,
    patients: np.ndarray,
    settings: TrainSettings,
    done: Done = lambda share: None,
    keep_in: Path | None = None,
) -> list[Judge]:
    """For each task, a calibrated judge of those of `patients` that it does not train on.

    The tasks share one tissue and one outcome. `fold_of` has the outer fold of each of the tissue's patients.
    """
    inner = [_inner_tasks(task, fold_of) for task in tasks]
    models = fit_tasks(tasks, settings, lambda share: done(share * _SHARE_FOR_THE_MODELS), keep_in)
    fitted: dict[bytes, Model] = {task.patients.tobytes(): model for task, model in zip(tasks, models, strict=True)}
    missing = {key: one for own in inner for one in own if (key := one.patients.tobytes()) not in fitted}
    more = fit_tasks(
        list(missing.values()), settings, lambda share: done(1 - (1 - share) * (1 - _SHARE_FOR_THE_MODELS)), keep_in
    )
    fitted |= zip(missing, more, strict=True)

    def calibration(task: Task, own: list[Task]) -> dict[str, np.ndarray]:
        judges = fold_judges(own, [fitted[one.patients.tobytes()] for one in own], task.patients)
        scores = [scored.by_name for scored in Judged.of(task.tissue, judges).scored]
        return {name: gather(judges, [one[name] for one in scores]) for name in scores[0]}

    return [
        replace(judge, calibration=calibration(task, own))
        for judge, task, own in zip(fold_judges(tasks, models, patients), tasks, inner, strict=True)
    ]
