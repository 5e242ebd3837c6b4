"""Accuracy of held-out predictions, with bootstrap intervals over patients.

Each measure takes weights [resamples, patients], how often each patient was drawn, and gives one value a resample.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from stratascope.data.outcomes import Classes, Outcome, Survival
from stratascope.data.withheld import Withheld
from stratascope.stats.calibration import default_horizon, usable_times
from stratascope.stats.significance import Inflation, batch_rows
from stratascope.stats.survival import still_followed

RESAMPLES = 1000
COLUMNS = ["model", "metric", "value", "ci_low", "ci_high", "note"]
WITHIN_BATCHES = "within batches"
PAIRWISE = ("c_index", "uno_c", "time_auc", "auroc")  # they compare two patients, of one batch where those are known
_PAIRS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Prediction:
    score: np.ndarray  # [patients, outputs]
    forecast: np.ndarray | None = None  # survival [patients, times], or probabilities [patients, classes]

    def __getitem__(self, rows: np.ndarray) -> Prediction:
        return Prediction(self.score[rows], None if self.forecast is None else self.forecast[rows])

    @property
    def known(self) -> np.ndarray:
        """False for a patient whom the model could not score."""
        return np.isfinite(self.score).all(axis=1)


def headline_metric(outcome: Outcome) -> str:
    return "c_index" if isinstance(outcome, Survival) else "auroc"


@lru_cache(maxsize=4)
def resamples(patients: int, count: int = RESAMPLES) -> np.ndarray:
    """The cohort itself, then bootstrap draws. They are the same for every model, so differences are paired."""
    draws = np.random.default_rng(0).multinomial(patients, np.full(patients, 1 / patients), count)
    weights = np.vstack([np.ones(patients), draws])
    weights.flags.writeable = False
    return weights


def concordance(score: np.ndarray, outcome: Survival, weights: np.ndarray, own: np.ndarray | float = 1) -> np.ndarray:
    """Among pairs where one is known to fail first, the share in which that one scores higher; tied scores count half.

    An event precedes a censoring at the same time. `own` weights a pair by the patient who failed.
    """
    failed = np.flatnonzero(outcome.event)
    agreeing, total, own_weights = np.zeros(len(weights)), np.zeros(len(weights)), weights * own
    for rows in np.array_split(failed, len(failed) * len(score) // _PAIRS_AT_ONCE + 1):
        time = outcome.time[:, None]
        outlives = (time > outcome.time[rows]) | ((time == outcome.time[rows]) & ~outcome.event[:, None])
        if outcome.batch is not None:
            outlives &= outcome.batch[:, None] == outcome.batch[rows]
        agrees = outlives * (1 + np.sign(score[rows] - score[:, None])) / 2
        agreeing += (weights @ agrees * own_weights[:, rows]).sum(axis=1)
        total += (weights @ outlives * own_weights[:, rows]).sum(axis=1)
    return agreeing / total


def _by_threshold(score: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight at each distinct score, highest first."""
    rank = np.unique(-score, return_inverse=True)[1]
    return weights @ sparse.csr_array((np.ones(len(rank)), (np.arange(len(rank)), rank)))


def auroc(score: np.ndarray, positive: np.ndarray, weights: np.ndarray, batch: np.ndarray | None = None) -> np.ndarray:
    agreeing, total = np.zeros(len(weights)), np.zeros(len(weights))
    for rows in batch_rows(batch, len(score)):
        hits, misses = (_by_threshold(score[rows], weights[:, rows] * side[rows]) for side in (positive, ~positive))
        agreeing += (misses * (hits.cumsum(axis=1) - hits / 2)).sum(axis=1)
        total += hits.sum(axis=1) * misses.sum(axis=1)
    return agreeing / total


def auprc(score: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average precision."""
    hits, called = _by_threshold(score, weights * positive), _by_threshold(score, weights).cumsum(axis=1)
    return (hits * hits.cumsum(axis=1) / np.maximum(called, 1)).sum(axis=1) / hits.sum(axis=1)


def _known_at(outcome: Survival, time: float) -> np.ndarray:
    """Weights that make the patients whose state at this time is known stand for everyone."""
    failed = outcome.event & (outcome.time <= time)
    followed = still_followed(outcome, np.minimum(outcome.time, time), just_before=failed)
    return (failed | (outcome.time > time)) / np.maximum(followed, 1e-12)


def brier_score(survival: np.ndarray, outcome: Survival, time: float, weights: np.ndarray) -> np.ndarray:
    return weights @ (_known_at(outcome, time) * ((outcome.time > time) - survival) ** 2) / len(outcome)


def _survival_measures(
    prediction: Prediction, outcome: Survival, times: np.ndarray, weights: np.ndarray, unit: str | None
) -> dict[str, np.ndarray]:
    score, limit = prediction.score[:, 0], np.quantile(outcome.time, 0.9)
    uno = (outcome.time < limit) / np.maximum(still_followed(outcome, outcome.time, just_before=True), 1e-12) ** 2
    measures = {"c_index": concordance(score, outcome, weights), "uno_c": concordance(score, outcome, weights, uno)}
    if (horizon := default_horizon(outcome, times, unit)) is not None:
        measures["time_auc"] = auroc(
            score, outcome.time <= horizon, weights * _known_at(outcome, horizon), outcome.batch
        )
    usable = np.flatnonzero(usable_times(outcome, times))
    if prediction.forecast is not None and len(usable) > 1:
        briers = [brier_score(prediction.forecast[:, n], outcome, times[n], weights) for n in usable]
        measures["integrated_brier"] = np.trapezoid(briers, times[usable], axis=0) / np.ptp(times[usable])
    return measures


def _class_measures(prediction: Prediction, outcome: Classes, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Of two classes, for the positive one; of more, each present class against the rest, averaged."""
    actual = outcome.label[:, None] == np.arange(len(outcome.names))
    classes = [1] if outcome.outputs == 1 else np.unique(outcome.label)
    if outcome.outputs == 1:
        scores = outcome.logits(prediction.score)
    else:  # a class's score means nothing apart from the other classes'
        scores = softmax(prediction.score, axis=1) if prediction.forecast is None else prediction.forecast
    measures = {
        name: np.mean([measure(scores[:, k], actual[:, k], weights) for k in classes], axis=0)
        for name, measure in (("auroc", partial(auroc, batch=outcome.batch)), ("auprc", auprc))
    }
    if (probability := prediction.forecast) is not None:
        called = probability.argmax(axis=1)[:, None] == np.arange(len(outcome.names))
        right = weights @ (called & actual)
        measures["accuracy"] = right.sum(axis=1) / len(outcome)
        measures["f1"] = (2 * right / (weights @ called + weights @ actual))[:, classes].mean(axis=1)
        measures["brier"] = weights @ ((probability - actual) ** 2)[:, -outcome.outputs :].sum(axis=1) / len(outcome)
    return measures


def measure(
    prediction: Prediction, outcome: Outcome, times: np.ndarray, weights: np.ndarray, unit: str | None = None
) -> dict[str, np.ndarray]:
    """Every metric that the prediction allows, with a value for each row of `weights`.

    For survival: Harrell's C, Uno's C (Uno and others, 2011), the AUC at the default horizon, and the integrated Brier
    score (Graf and others, 1999). For classes: AUROC and AUPRC, and from probabilities accuracy, F1 and Brier score.
    """
    with np.errstate(invalid="ignore", divide="ignore"):  # a draw may lack events or a class
        if isinstance(outcome, Survival):
            return _survival_measures(prediction, outcome, times, weights, unit)
        return _class_measures(prediction, outcome, weights)


def headline(score: np.ndarray, outcome: Outcome) -> float:
    """The C-index or the AUROC."""
    measures = measure(Prediction(score), outcome, np.empty(0), np.ones((1, len(outcome))))
    return float(measures[headline_metric(outcome)][0])


def interval(values: np.ndarray, inflation: float, lowest: float = 0) -> tuple[float, float, float]:
    """The first value, and the percentile interval of the rest, widened for cross-validation."""
    draws = values[1:][np.isfinite(values[1:])]
    ends = np.quantile(draws, [0.025, 0.975]) if len(draws) else np.full(2, np.nan)
    low, high = np.maximum(values[0] + np.sqrt(inflation) * (ends - values[0]), lowest)
    return values[0], low, min(high, max(1, ends[1]))


def metric_tables(
    predictions: Mapping[str, Prediction],
    outcome: Outcome,
    times: np.ndarray,
    inflation: Inflation,
    unit: str | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each model's metrics, and the first model's less each other's, on the patients whom that other scored."""

    def measured(prediction: Prediction, rows: np.ndarray) -> dict[str, np.ndarray]:
        return measure(prediction[rows], outcome[rows], times, resamples(int(rows.sum())), unit)

    def row(model: str, metric: str, values: np.ndarray, lowest: float, known: np.ndarray) -> tuple[object, ...]:
        if isinstance(inflation, Withheld):
            return model, metric, np.nan, np.nan, np.nan, inflation.reason
        notes = [] if known.all() else [f"in {known.sum():,} of the {len(known):,} patients"]
        if outcome.batch is not None and metric in PAIRWISE:
            notes.insert(0, WITHIN_BATCHES if np.isfinite(values[0]) else "no batch holds two patients to compare")
        return model, metric, *interval(values, inflation, lowest), ", ".join(notes) or None

    metrics, gaps = list[tuple[object, ...]](), list[tuple[object, ...]]()
    for number, (model, prediction) in enumerate(predictions.items()):
        if not (known := prediction.known).any():
            continue
        own = measured(prediction, known)
        metrics += [row(model, name, values, 0, known) for name, values in own.items()]
        if number == 0:
            first, of_first = prediction, own
        else:
            paired = of_first if known.all() else measured(first, known)
            gaps += [row(model, name, paired[name] - own[name], -1, known) for name in own if name in paired]
    types = dict.fromkeys(COLUMNS, float) | dict.fromkeys(["model", "metric", "note"], "string")
    return pd.DataFrame(metrics, columns=COLUMNS).astype(types), pd.DataFrame(gaps, columns=COLUMNS).astype(types)
