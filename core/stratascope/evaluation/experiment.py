"""A tissue, an outcome and folds: what it takes to fit the same cross-validation again with one thing changed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stratascope.evaluation.crossval import Judged, Task, fold_tasks
from stratascope.evaluation.nested import fit_calibrated
from stratascope.evaluation.parallel import Done
from stratascope.graphs.tissue import Tissue
from stratascope.outcomes import Outcome
from stratascope.settings import TrainSettings


@dataclass(frozen=True)
class Experiment:
    tissue: Tissue
    patients: np.ndarray  # those with an outcome
    outcome: Outcome
    folds: np.ndarray
    settings: TrainSettings
    batch: np.ndarray | None = None  # of each of `patients`

    @property
    def fold_of(self) -> np.ndarray:
        """For each of the tissue's patients; -1 without an outcome."""
        fold_of = np.full(self.tissue.patients, -1)
        fold_of[self.patients] = self.folds
        return fold_of

    def tasks(self, repeat: int = 0, seed: int = 0) -> list[Task]:
        name = f"repeat-{repeat + 1}-seed-{seed + 1}-fold-" if repeat or seed else "fold-"
        return fold_tasks(
            name, self.tissue, self.patients, self.outcome, self.folds, [self.settings.seed, repeat, seed]
        )

    def run(
        self, done: Done = lambda share: None, keep_in: Path | None = None, *, repeat: int = 0, seed: int = 0
    ) -> Judged:
        judges = fit_calibrated(self.tasks(repeat, seed), self.fold_of, self.patients, self.settings, done, keep_in)
        return Judged.of(self.tissue, judges)
