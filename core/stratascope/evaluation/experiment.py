"""A model, a tissue, an outcome and folds: a cross-validation that can be fitted again with one thing changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stratascope.data.outcomes import Outcome
from stratascope.data.tissue import Tissue
from stratascope.evaluation.cross_validation import FittedFold, OutOfFold
from stratascope.evaluation.nested import fit_calibrated
from stratascope.evaluation.tasks import Task
from stratascope.models.base_settings import OutcomeSettings
from stratascope.models.registry import Estimator
from stratascope.progress import Done
from stratascope.settings import LARGEST_SEED


@dataclass(frozen=True)
class Experiment:
    estimator: Estimator[OutcomeSettings]
    tissue: Tissue
    patients: np.ndarray  # those with an outcome
    outcome: Outcome
    folds: np.ndarray

    @property
    def fold_of(self) -> np.ndarray:
        """For each of the tissue's patients; -1 without an outcome."""
        fold_of = np.full(self.tissue.patients, -1)
        fold_of[self.patients] = self.folds
        return fold_of

    @property
    def seed(self) -> int:
        return self.estimator.settings.seed

    @property
    def final_task(self) -> Task:
        """On every patient with an outcome."""
        return Task("final", self.estimator, self.tissue, self.patients, self.outcome, [self.seed])

    def tasks(self, repeat: int = 0, seed: int = 0) -> list[Task]:
        """One a fold. `repeat` and `seed` count the further fits of the same cross-validation."""
        name = f"repeat-{repeat + 1}-seed-{seed + 1}-fold-" if repeat or seed else "fold-"
        whole = replace(self.final_task, estimator=self.estimator.changed(seed=(self.seed + seed) % (LARGEST_SEED + 1)))
        return [
            whole.without(self.folds == fold, f"{name}{fold + 1}", [self.seed, repeat, seed, fold + 1])
            for fold in range(self.folds.max() + 1)
        ]

    def fit(
        self, tasks: Sequence[Task], done: Done = lambda share: None, keep_in: Path | None = None
    ) -> list[FittedFold]:
        return fit_calibrated(tasks, self.fold_of, self.patients, done, keep_in)

    def run(
        self, done: Done = lambda share: None, keep_in: Path | None = None, *, repeat: int = 0, seed: int = 0
    ) -> OutOfFold:
        return OutOfFold.of(self.tissue, self.fit(self.tasks(repeat, seed), done, keep_in))
