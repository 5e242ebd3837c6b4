"""A tissue, an outcome and folds: what it takes to fit the same cross-validation again with one thing changed."""

from dataclasses import dataclass

import numpy as np

from stratascope.evaluation.crossval import Judged, Task, fit_tasks, fold_judges, fold_tasks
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

    def tasks(self, repeat: int = 0, seed: int = 0) -> list[Task]:
        name = f"repeat-{repeat + 1}-seed-{seed + 1}-fold-" if repeat or seed else "fold-"
        return fold_tasks(
            name, self.tissue, self.patients, self.outcome, self.folds, [self.settings.seed, repeat, seed]
        )

    def run(self, done: Done = lambda share: None) -> Judged:
        tasks = self.tasks()
        return Judged.of(self.tissue, fold_judges(tasks, fit_tasks(tasks, self.settings, done), self.patients))
