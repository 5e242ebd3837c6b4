"""Fitting outcome models: in parallel, with checkpoints, and with a search where the settings ask for one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from stratascope.data.outcomes import Outcome
from stratascope.data.tissue import Tissue
from stratascope.evaluation.parallel import streamed
from stratascope.models.base_settings import OutcomeSettings, TunedSettings
from stratascope.models.contracts import OutcomeModel
from stratascope.models.registry import Estimator
from stratascope.progress import Done
from stratascope.store.files import write_whole

TRIALS_AT_ONCE = 4  # of each fold. It is fixed, so that a search goes the same way on any number of machines


@dataclass(frozen=True)
class Task:
    """One model to fit. It holds the outcomes of its training patients and no others."""

    name: str  # of its checkpoint
    estimator: Estimator[OutcomeSettings]
    tissue: Tissue
    patients: np.ndarray
    outcome: Outcome
    seed: list[int]

    def fit(self) -> OutcomeModel[Any]:
        return self.estimator.fit(self.tissue, self.patients, self.outcome, rng=np.random.default_rng(self.seed))

    def without(self, held_out: np.ndarray, name: str, seed: list[int]) -> Self:
        """The same, less the patients where `held_out` is true."""
        return replace(self, name=name, patients=self.patients[~held_out], outcome=self.outcome[~held_out], seed=seed)


def _checkpoint(task: Task, model: OutcomeModel[Any]) -> bytes:
    own = {} if model.nested_scores is None else {"nested_scores": model.nested_scores}
    curves = model.tables().get("curves")
    return task.estimator.to_bytes(model, own, curves=None if curves is None else curves.to_dict("list"))


def _fit_each(tasks: Sequence[Task], done: Done, keep_in: Path | None) -> list[OutcomeModel[Any]]:
    paths = [keep_in and keep_in / f"{task.name}.safetensors" for task in tasks]
    models = {}
    for number, (task, path) in enumerate(zip(tasks, paths, strict=True)):
        if path and path.exists():
            model, own, _ = task.estimator.from_bytes(path.read_bytes())
            models[number] = replace(model, **own)
    missing = [number for number in range(len(tasks)) if number not in models]
    for number, model in zip(missing, streamed(Task.fit, [tasks[n] for n in missing], done), strict=True):
        models[number] = model
        if path := paths[number]:
            write_whole(path, _checkpoint(tasks[number], model))
    return [models[number] for number in range(len(tasks))]


def fit_tasks(
    tasks: Sequence[Task], done: Done = lambda share: None, keep_in: Path | None = None
) -> list[OutcomeModel[Any]]:
    """With a folder, finished models are kept in it and not fitted again."""
    chosen = [task.estimator.settings for task in tasks]
    trials = [settings.trials if isinstance(settings, TunedSettings) else 0 for settings in chosen]
    longest = max(trials, default=0)

    def part(first: int, count: int) -> Done:
        return lambda share: done((first + share * count) / (longest + 1))

    models = _fit_each(tasks, part(0, 1), keep_in)
    if not longest:
        return models
    from stratascope.evaluation.search import Search  # Optuna is slow to import

    searches = [Search(model, task.seed) for model, task in zip(models, tasks, strict=True)]
    for first in range(0, longest, TRIALS_AT_ONCE):
        asked = [search.ask(min(TRIALS_AT_ONCE, own - first)) for search, own in zip(searches, trials, strict=True)]
        tried = [
            replace(task, name=f"trial-{number}-{task.name}", estimator=replace(task.estimator, settings=settings))
            for task, own in zip(tasks, asked, strict=True)
            for number, settings in enumerate(own, first + 1)
        ]
        fitted = iter(_fit_each(tried, part(first + 1, min(TRIALS_AT_ONCE, longest - first)), keep_in))
        for search, own in zip(searches, asked, strict=True):
            search.tell(list(islice(fitted, len(own))))
    return [search.best for search in searches]
