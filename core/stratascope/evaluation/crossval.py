"""Models fitted fold by fold, and what each says of the patients it never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from stratascope.evaluation.parallel import each
from stratascope.graphs.tissue import Tissue
from stratascope.outcomes import Outcome
from stratascope.settings import TrainSettings
from stratascope.spacey.embedding import fit_projections, project
from stratascope.spacey.explain import Explanation, explain
from stratascope.spacey.model import PARTS, Model, Scored, fit_model
from stratascope.spacey.search import search_model
from stratascope.spacey.weights import model_from_bytes, model_to_bytes
from stratascope.stats.calibration import forecast
from stratascope.stats.metrics import Prediction

Done = Callable[[float], None]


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


def fold_tasks(
    name: str, tissue: Tissue, patients: np.ndarray, outcome: Outcome, folds: np.ndarray, seed: list[int]
) -> list[Task]:
    """`outcome` and `folds` are those of `patients`."""
    return [
        Task(f"{name}{fold + 1}", tissue, patients[folds != fold], outcome[folds != fold], [*seed, fold + 1])
        for fold in range(folds.max() + 1)
    ]


def fit_tasks(
    tasks: Sequence[Task], settings: TrainSettings, done: Done = lambda share: None, keep_in: Path | None = None
) -> list[Model]:
    """With a folder, finished models are kept in it and not fitted again."""

    def fit(task: Task) -> Model:
        kept = keep_in and keep_in / f"{task.name}.safetensors"
        if kept and kept.exists():
            return model_from_bytes(kept.read_bytes())
        if settings.trials:
            model = search_model(task.tissue, task.patients, task.outcome, settings, task.seed)
        else:
            model = fit_model(task.tissue, task.patients, task.outcome, settings, np.random.default_rng(task.seed))
        if kept:
            kept.with_suffix(".part").write_bytes(model_to_bytes(model))
            kept.with_suffix(".part").replace(kept)
        return model

    return each(fit, tasks, done)


def fold_judges(tasks: Sequence[Task], models: Sequence[Model], patients: np.ndarray) -> list[Judge]:
    """Each model judges those of `patients` that it did not train on."""
    return [
        Judge(model, task.patients, task.outcome, np.setdiff1d(patients, task.patients))
        for task, model in zip(tasks, models, strict=True)
    ]


def gather(judges: Sequence[Judge], pieces: Sequence[np.ndarray]) -> np.ndarray:
    """One array a judge, with a row for each of its patients, as one array in the order of the patients."""
    return np.concatenate(pieces)[np.argsort(np.concatenate([judge.patients for judge in judges]))]


def align(tissue: Tissue, judges: Sequence[Judge]) -> list[np.ndarray]:
    """Each judge's projection into the shared embedding space."""
    embeddings = each(lambda judge: judge.model.score(tissue).embedding, judges)
    return fit_projections(embeddings, [judge.trained_on for judge in judges])


def _their_tissue(tissue: Tissue, judge: Judge) -> Tissue:
    return tissue.among(np.isin(tissue.patient, judge.patients))[0]


@dataclass(frozen=True)
class Judged:
    """Several judges' results, put together in the order of the patients. Each judge must have a patient."""

    judges: Sequence[Judge]
    scored: Sequence[Scored]

    @classmethod
    def of(cls, tissue: Tissue, judges: Sequence[Judge]) -> "Judged":
        return cls(judges, each(lambda judge: judge.model.score(_their_tissue(tissue, judge)), judges))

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

    def prediction(self, times: np.ndarray, part: str | None = None) -> Prediction:
        """The model's scores and forecasts, or those of one part alone."""
        scores, forecasts = [], []
        for judge, scored in zip(self.judges, self.scored, strict=True):
            weights = judge.model.part_weight if part is None else np.eye(len(PARTS))[PARTS.index(part)]
            scores.append(scored.parts @ weights)
            forecasts.append(forecast(judge.model.unseen_parts @ weights, judge.trained_outcome, scores[-1], times))
        return Prediction(self._gather(scores), self._gather(forecasts))


def explain_all(tissue: Tissue, judges: Sequence[Judge], done: Done = lambda share: None) -> Explanation:
    """Each patient's explanation by their judge. Every patient must have one."""
    parts = each(lambda judge: explain(judge.model, _their_tissue(tissue, judge)), judges, done)
    owners = tissue.patient, tissue.patient[tissue.graph.pairs[0]], np.arange(tissue.patients)
    joined = []
    for field, owner in zip(fields(Explanation), owners, strict=True):
        pieces = [getattr(part, field.name) for part in parts]
        joined.append(np.empty((len(owner), *pieces[0].shape[1:]), np.float32))
        for judge, piece in zip(judges, pieces, strict=True):
            joined[-1][np.isin(owner, judge.patients)] = piece
    return Explanation(*joined)
