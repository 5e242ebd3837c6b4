"""Models fitted fold by fold, and what each says of the patients it never saw."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from pathlib import Path

import numpy as np

from stratascope.evaluation.parallel import Done, each, streamed
from stratascope.graphs.tissue import Tissue, in_chunks
from stratascope.outcomes import Outcome
from stratascope.settings import TrainSettings
from stratascope.spacey.embedding import fit_projections, project
from stratascope.spacey.explain import Explained, explain
from stratascope.spacey.model import Model, Scored, fit_model
from stratascope.spacey.weights import model_from_bytes, model_to_bytes
from stratascope.stats.calibration import forecast
from stratascope.stats.metrics import Prediction
from stratascope.store.files import write_whole

TRIALS_AT_ONCE = 4  # of each fold. It is fixed, so that a search goes the same way on any number of machines
_CELLS_EXPLAINED_AT_ONCE = 250_000
_MOST_CELLS_IN_THREADS = 1_500_000


@dataclass(frozen=True)
class Task:
    """One model to fit. It holds the outcomes of its training patients and no others."""

    name: str
    tissue: Tissue
    patients: np.ndarray
    outcome: Outcome
    seed: list[int]


@dataclass(frozen=True)
class Judge:
    """A fitted model, the patients and outcomes that it was fitted on, and the patients that it is to score."""

    model: Model
    trained_on: np.ndarray
    trained_outcome: Outcome
    patients: np.ndarray
    # The training patients' scores, and each part's, from models that never saw them. Forecasts need these.
    calibration: Mapping[str, np.ndarray] = field(default_factory=dict)


def fold_tasks(
    name: str, tissue: Tissue, patients: np.ndarray, outcome: Outcome, folds: np.ndarray, seed: list[int]
) -> list[Task]:
    """`outcome` and `folds` are those of `patients`."""
    return [
        Task(f"{name}{fold + 1}", tissue, patients[folds != fold], outcome[folds != fold], [*seed, fold + 1])
        for fold in range(folds.max() + 1)
    ]


def _fit(case: tuple[Task, TrainSettings]) -> Model:
    task, settings = case
    return fit_model(task.tissue, task.patients, task.outcome, settings, np.random.default_rng(task.seed))


def _fit_each(cases: Sequence[tuple[Task, TrainSettings]], done: Done, keep_in: Path | None) -> list[Model]:
    paths = [keep_in and keep_in / f"{task.name}.safetensors" for task, _ in cases]
    models = {n: model_from_bytes(path.read_bytes()) for n, path in enumerate(paths) if path and path.exists()}
    missing = [n for n in range(len(cases)) if n not in models]
    for number, model in zip(missing, streamed(_fit, [cases[n] for n in missing], done), strict=True):
        models[number] = model
        if path := paths[number]:
            write_whole(path, model_to_bytes(model))
    return [models[number] for number in range(len(cases))]


def fit_tasks(
    tasks: Sequence[Task], settings: TrainSettings, done: Done = lambda share: None, keep_in: Path | None = None
) -> list[Model]:
    """With a folder, finished models are kept in it and not fitted again."""

    def part(first: int, count: int) -> Done:
        return lambda share: done((first + share * count) / (settings.trials + 1))

    models = _fit_each([(task, settings) for task in tasks], part(0, 1), keep_in)
    if not settings.trials:
        return models
    from stratascope.spacey.search import Search  # Optuna is slow to import

    searches = [Search(model, task.outcome, task.seed) for model, task in zip(models, tasks, strict=True)]
    for first in range(0, settings.trials, TRIALS_AT_ONCE):
        count = min(TRIALS_AT_ONCE, settings.trials - first)
        cases = [
            (replace(task, name=f"trial-{number}-{task.name}"), tried)
            for task, search in zip(tasks, searches, strict=True)
            for number, tried in enumerate(search.ask(count), first + 1)
        ]
        fitted = _fit_each(cases, part(first + 1, count), keep_in)
        for number, search in enumerate(searches):
            search.tell(fitted[number * count : (number + 1) * count])
    return [search.best for search in searches]


def fold_judges(tasks: Sequence[Task], models: Sequence[Model], patients: np.ndarray) -> list[Judge]:
    """Each model judges those of `patients` that it did not train on."""
    return [
        Judge(model, task.patients, task.outcome, np.setdiff1d(patients, task.patients))
        for task, model in zip(tasks, models, strict=True)
    ]


def gather(judges: Sequence[Judge], pieces: Sequence[np.ndarray]) -> np.ndarray:
    """One array a judge, with a row for each of its patients, as one array in the order of the patients."""
    return np.concatenate(pieces)[np.argsort(np.concatenate([judge.patients for judge in judges]))]


def score_each(cases: Sequence[tuple[Model, Tissue]]) -> list[Scored]:
    return each(lambda case: case[0].score(case[1]), cases)


def align(views: Sequence[Scored], judges: Sequence[Judge]) -> list[np.ndarray]:
    """Each judge's projection into the shared embedding space, from what it makes of all the patients."""
    return fit_projections([view.embedding for view in views], [judge.trained_on for judge in judges])


@dataclass(frozen=True)
class Judged:
    """Several judges' results, put together in the order of the patients. Each judge must have a patient."""

    judges: Sequence[Judge]
    scored: Sequence[Scored]

    @classmethod
    def of(cls, tissue: Tissue, judges: Sequence[Judge]) -> Judged:
        return cls(judges, score_each([(judge.model, tissue.only(judge.patients)) for judge in judges]))

    def _gather(self, pieces: Sequence[np.ndarray]) -> np.ndarray:
        return gather(self.judges, pieces)

    @property
    def score(self) -> np.ndarray:
        return self._gather([scored.score for scored in self.scored])

    @property
    def reference(self) -> np.ndarray:
        return self._gather([np.tile(judge.model.reference_score, (len(judge.patients), 1)) for judge in self.judges])

    def embedding(self, projections: Sequence[np.ndarray]) -> np.ndarray:
        return self._gather(
            [project(one.embedding, one.score, to) for one, to in zip(self.scored, projections, strict=True)]
        )

    def prediction(self, times: np.ndarray, part: str = "score") -> Prediction:
        """The model's scores and forecasts, or those of one part alone. The judges must be calibrated."""
        scores = [scored.by_name[part] for scored in self.scored]
        forecasts = [
            forecast(judge.calibration[part], judge.trained_outcome, own, times)
            for judge, own in zip(self.judges, scores, strict=True)
        ]
        return Prediction(self._gather(scores), self._gather(forecasts))


def explain_all(tissue: Tissue, judges: Sequence[Judge], done: Done = lambda share: None) -> Iterator[list[Explained]]:
    """Each image's explanation by its patient's judge, in order and some at a time. Every patient must have one."""
    pieces = [
        (number, (judge.model, tissue.only(patients)))
        for number, chunk in enumerate(in_chunks(tissue.sizes, _CELLS_EXPLAINED_AT_ONCE))
        for judge in judges
        if len(patients := np.intersect1d(chunk, judge.patients))
    ]
    at_once = max(1, _MOST_CELLS_IN_THREADS // int(tissue.sizes.max()))
    results = streamed(lambda case: list(explain(*case)), [case for _, case in pieces], done, at_once)
    place = {sample: position for position, sample in enumerate(tissue.samples)}
    for _, chunk_pieces in groupby(number for number, _ in pieces):
        yield sorted(chain(*(next(results) for _ in chunk_pieces)), key=lambda one: place[one.sample])
    next(results, None)
