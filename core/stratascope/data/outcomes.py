"""The two kinds of outcome, and the likelihood that every model here is fitted by.

Scores are arrays [patients, outputs]: one output for survival and for two classes, else one a class.
A higher score means an earlier event, or the class.

An outcome may know each patient's batch. The loss then adds what the batch alone predicts to the scores, so that a
model gains nothing by telling the batches apart, and accuracy compares only patients of one batch.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import log_softmax, softmax

from stratascope.errors import InputError, some

MIN_PATIENTS = 20
MIN_EVENTS = 5
MIN_CLASS_SIZE = 3
_NEXT_TO_NONE = 1e-12
_OFFSET_STEPS = 30


@dataclass(frozen=True)
class _Outcome(ABC):
    batch: np.ndarray | None = field(default=None, kw_only=True)  # a code for each patient

    @abstractmethod
    def __getitem__(self, rows: np.ndarray) -> Self: ...

    @abstractmethod
    def _plain_loss(self, scores: np.ndarray) -> tuple[float, np.ndarray]: ...

    @abstractmethod
    def _batch_scores(self, codes: np.ndarray) -> np.ndarray:
        """[batches, outputs]: the likeliest, for a model that knows only the batch."""

    def within(self, batch: np.ndarray | None) -> Self:
        return replace(self, batch=batch)

    def _batch_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.batch is None else self.batch[rows]

    @cached_property
    def _offset(self) -> np.ndarray | None:
        if self.batch is None:
            return None
        codes = np.unique(self.batch, return_inverse=True)[1]
        return self._batch_scores(codes)[codes]

    def loss(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log likelihood summed over patients, and its gradient."""
        return self._plain_loss(scores if self._offset is None else scores + self._offset)

    def loss_among(self, rows: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Of a few patients, with what all of them say of the batches."""
        return self[rows]._plain_loss(scores if self._offset is None else scores + self._offset[rows])


@dataclass(frozen=True)
class Survival(_Outcome):
    time: np.ndarray
    event: np.ndarray

    outputs = 1

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.time[rows], self.event[rows], batch=self._batch_of(rows))

    @property
    def strata(self) -> np.ndarray:
        return self.event.astype(int)

    @cached_property
    def ties(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each patient's time rank; each event's time rank; the share of its tied events that precede it."""
        rank = np.unique(self.time, return_inverse=True)[1]
        event_rank = np.sort(rank[self.event])
        earlier = np.arange(len(event_rank)) - np.searchsorted(event_rank, event_rank)
        return rank, event_rank, earlier / np.bincount(event_rank)[event_rank]

    def _batch_scores(self, codes: np.ndarray) -> np.ndarray:
        observed, scores = np.bincount(codes, self.event) + _NEXT_TO_NONE, np.zeros((codes.max() + 1, 1))
        for _ in range(_OFFSET_STEPS):  # each scales a batch's hazard by its observed over its expected events
            expected = np.bincount(codes, self._plain_loss(scores[codes])[1][:, 0] + self.event)
            scores[:, 0] += np.log(observed / (expected.clip(0) + _NEXT_TO_NONE))
        return scores

    def _plain_loss(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative Cox log partial likelihood with Efron's ties, and its gradient."""
        rank, event_rank, tied_share = self.ties
        centred = np.maximum(scores[:, 0].astype(float) - scores.max(), -300)
        hazard = np.exp(centred)
        at_risk = np.cumsum(np.bincount(rank, hazard)[::-1])[::-1]
        failing = np.bincount(rank, hazard * self.event)
        denominator = at_risk[event_rank] - tied_share * failing[event_rank]
        exposure = np.cumsum(np.bincount(event_rank, 1 / denominator, len(at_risk)))
        discount = np.bincount(event_rank, tied_share / denominator, len(at_risk))
        gradient = hazard * (exposure[rank] - self.event * discount[rank]) - self.event
        return float(np.log(denominator).sum() - centred[self.event].sum()), gradient[:, None]

    def predict(self, scores: np.ndarray, new_scores: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Survival [new patients, times], from Breslow's baseline hazard on these patients' log hazards."""
        rank, event_rank, _ = self.ties
        at_risk = np.cumsum(np.bincount(rank, np.exp(scores[:, 0]))[::-1])[::-1]
        cumulative = np.r_[0, np.cumsum(1 / at_risk[event_rank])]
        baseline = cumulative[np.searchsorted(np.sort(self.time[self.event]), times, side="right")]
        return np.exp(-np.exp(new_scores) * baseline)

    def can_be_fitted(self) -> bool:
        """Whether these patients are enough for one fold's model."""
        return len(self) >= MIN_PATIENTS / 2 and bool(self.event.sum() >= 2)

    def check_trainable(self) -> None:
        """Raises `InputError`, with the cause, if these patients are too few for a cross-validation."""
        _check_patient_count(len(self))
        if self.event.sum() < MIN_EVENTS:
            raise InputError(
                f"Too few events to train: {self.event.sum()} among {len(self)} patients, "
                f"and at least {MIN_EVENTS} are needed."
            )
        if self.time[self.event].min() == self.time.max():
            raise InputError("Cannot train: no patient was followed past another's event, so none can be ranked.")


@dataclass(frozen=True)
class Classes(_Outcome):
    """Labels index `names`. Of two classes, the second is the positive one."""

    label: np.ndarray
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.label[rows], self.names, batch=self._batch_of(rows))

    @property
    def outputs(self) -> int:
        return 1 if len(self.names) == 2 else len(self.names)

    @property
    def strata(self) -> np.ndarray:
        return self.label

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """One column a class, also where two classes share one score."""
        return np.c_[np.zeros(len(scores)), scores] if self.outputs == 1 else scores

    def _batch_scores(self, codes: np.ndarray) -> np.ndarray:
        counts = np.full((codes.max() + 1, len(self.names)), _NEXT_TO_NONE)
        np.add.at(counts, (codes, self.label), 1)
        return np.diff(np.log(counts)) if self.outputs == 1 else np.log(counts)

    def _plain_loss(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Cross-entropy summed over patients, and its gradient."""
        log_p = log_softmax(self.logits(scores.astype(float)), axis=1)
        observed = self.label[:, None] == np.arange(len(self.names))
        return float(-log_p[observed].sum()), (np.exp(log_p) - observed)[:, -self.outputs :]

    def predict(self, scores: np.ndarray, new_scores: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Probabilities [new patients, classes]."""
        return softmax(self.logits(new_scores), axis=1)

    def can_be_fitted(self) -> bool:
        return len(self) >= MIN_PATIENTS / 2 and len(np.unique(self.label)) > 1

    def check_trainable(self) -> None:
        """As for `Survival`."""
        _check_patient_count(len(self))
        if len(self.names) < 2:
            raise InputError(f"Cannot train: every patient is in the class {some(self.names)}.")
        sizes = np.bincount(self.label, minlength=len(self.names))
        if small := [name for name, size in zip(self.names, sizes, strict=True) if size < MIN_CLASS_SIZE]:
            raise InputError(
                f"Too few patients to train in the class {some(small)}: each class needs {MIN_CLASS_SIZE}. "
                "Merge it with another, or blank it in the clinical table."
            )


Outcome = Survival | Classes


def _check_patient_count(count: int) -> None:
    if count < MIN_PATIENTS:
        raise InputError(
            f"Too few patients to train: {count} have both tissue and this outcome, "
            f"and at least {MIN_PATIENTS} are needed."
        )


def assign_folds(outcome: Outcome, count: int, rng: np.random.Generator) -> np.ndarray:
    """A fold for each patient, with events or classes dealt out evenly, and within them the batches."""
    batches = () if outcome.batch is None else (outcome.batch,)
    dealing_order = np.lexsort((rng.random(len(outcome)), *batches, outcome.strata))
    folds = np.empty(len(outcome), int)
    folds[dealing_order] = np.arange(len(outcome)) % count
    return folds
