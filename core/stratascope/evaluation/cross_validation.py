"""Fitted folds, and what each says of the patients that it never saw."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from typing import Any, Self

import numpy as np

from stratascope.data.outcomes import Outcome
from stratascope.data.tissue import Tissue, in_chunks
from stratascope.evaluation.alignment import fit_projections, project
from stratascope.evaluation.parallel import each, streamed
from stratascope.evaluation.tasks import Task
from stratascope.models.contracts import Explainer, Explanation, OutcomeModel, Scores
from stratascope.progress import Done
from stratascope.stats.calibration import forecast
from stratascope.stats.metrics import Prediction

_CELLS_EXPLAINED_AT_ONCE = 250_000
_MAX_CELLS_IN_THREADS = 1_500_000


@dataclass(frozen=True)
class FittedFold:
    """A fitted model with its training and test patients, who are positions in a tissue."""

    model: OutcomeModel[Any]
    train: np.ndarray
    train_outcome: Outcome
    test: np.ndarray
    # The training patients' scores, and each part's, from models that never saw them. Forecasts need these.
    calibration: Mapping[str, np.ndarray] = field(default_factory=dict)
    projection: np.ndarray | None = None  # of its embedding, into the space that the folds share

    @classmethod
    def of(cls, task: Task, model: OutcomeModel[Any], patients: np.ndarray) -> Self:
        """It is to test those of `patients` that it did not train on."""
        return cls(model, task.patients, task.outcome, np.setdiff1d(patients, task.patients))


def fitted_folds(tasks: Sequence[Task], models: Iterable[OutcomeModel[Any]], patients: np.ndarray) -> list[FittedFold]:
    return [FittedFold.of(task, model, patients) for task, model in zip(tasks, models, strict=True)]


def gather(folds: Sequence[FittedFold], pieces: Sequence[np.ndarray]) -> np.ndarray:
    """One array a fold, with a row for each of its test patients, as one array in the order of the patients."""
    return np.concatenate(pieces)[np.argsort(np.concatenate([fold.test for fold in folds]))]


def score_each(cases: Sequence[tuple[OutcomeModel[Any], Tissue]]) -> list[Scores]:
    return each(lambda case: case[0].score(case[1]), cases)


def aligned(folds: Sequence[FittedFold], of_everyone: Sequence[Scores]) -> list[FittedFold]:
    """The folds with their projections, if they embed. `of_everyone` is what each makes of all the patients."""
    if not (embeddings := [scores.embedding for scores in of_everyone if scores.embedding is not None]):
        return list(folds)
    projections = fit_projections(embeddings, [fold.train for fold in folds])
    return [replace(fold, projection=projection) for fold, projection in zip(folds, projections, strict=True)]


@dataclass(frozen=True)
class OutOfFold:
    """Each fold's results on its test patients. Arrays come in the order of the patients."""

    folds: Sequence[FittedFold]  # only those with a test patient
    scores: Sequence[Scores]

    @classmethod
    def of(cls, tissue: Tissue, folds: Sequence[FittedFold]) -> Self:
        folds = [fold for fold in folds if len(fold.test)]
        return cls(folds, score_each([(fold.model, tissue.only(fold.test)) for fold in folds]))

    @classmethod
    def aligning(cls, tissue: Tissue, folds: Sequence[FittedFold]) -> tuple[Self, list[FittedFold], list[Scores]]:
        """Also gives all the folds with their projections, and what each makes of every patient."""
        of_everyone = score_each([(fold.model, tissue) for fold in folds])
        folds = aligned(folds, of_everyone)
        busy = [(fold, scores[fold.test]) for fold, scores in zip(folds, of_everyone, strict=True) if len(fold.test)]
        return cls(*zip(*busy, strict=True)), folds, of_everyone

    def by_name(self, name: str) -> np.ndarray:
        """[patients, outputs]: the 'score', or a part's."""
        return gather(self.folds, [scores.by_name[name] for scores in self.scores])

    @property
    def score(self) -> np.ndarray:
        return self.by_name("score")

    @property
    def reference(self) -> np.ndarray | None:
        """[patients, outputs], where the model explains."""
        pieces = [
            np.tile(fold.model.reference_score, (len(fold.test), 1))
            for fold in self.folds
            if isinstance(fold.model, Explainer)
        ]
        return gather(self.folds, pieces) if pieces else None

    @property
    def embedding(self) -> np.ndarray | None:
        """[patients, dimensions] in the shared space, where the folds are aligned."""
        pieces = [
            project(scores.embedding, scores.score, fold.projection)
            for fold, scores in zip(self.folds, self.scores, strict=True)
            if scores.embedding is not None and fold.projection is not None
        ]
        return gather(self.folds, pieces) if pieces else None

    def prediction(self, times: np.ndarray, name: str = "score") -> Prediction:
        """The model's scores and forecasts, or those of one part alone. The folds must be calibrated."""
        forecasts = [
            forecast(fold.calibration[name], fold.train_outcome, scores.by_name[name], times)
            for fold, scores in zip(self.folds, self.scores, strict=True)
        ]
        return Prediction(self.by_name(name), gather(self.folds, forecasts))

    def predictions(self, model: str, times: np.ndarray) -> dict[str, Prediction]:
        """The model's under its name, then each part's that the folds were calibrated for."""
        parts = [part for part in self.scores[0].parts if part in self.folds[0].calibration]
        return {model: self.prediction(times)} | {part: self.prediction(times, part) for part in parts}


def explain_all(
    tissue: Tissue, folds: Sequence[FittedFold], done: Done = lambda share: None
) -> Iterator[list[Explanation]]:
    """Each image's explanation by the fold that tests its patient, in order and some at a time.

    The models must be `Explainer`s, and every patient must have a fold.
    """
    pieces: list[tuple[int, Any]] = [
        (number, (fold.model, tissue.only(patients)))
        for number, chunk in enumerate(in_chunks(tissue.sizes, _CELLS_EXPLAINED_AT_ONCE))
        for fold in folds
        if len(patients := np.intersect1d(chunk, fold.test))
    ]
    at_once = max(1, _MAX_CELLS_IN_THREADS // int(tissue.sizes.max()))
    results = streamed(lambda case: list(case[0].explain(case[1])), [case for _, case in pieces], done, at_once)
    place = {sample: position for position, sample in enumerate(tissue.samples)}
    for _, chunk_pieces in groupby(number for number, _ in pieces):
        yield sorted(chain(*(next(results) for _ in chunk_pieces)), key=lambda one: place[one.sample])
    next(results, None)
