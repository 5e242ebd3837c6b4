"""Baselines on a run's own folds, each tuned and calibrated among the fold's training patients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stratascope.evaluation.crossval import Judge, Judged, gather
from stratascope.evaluation.learners import Learner, Perceptron, learners, ridge
from stratascope.evaluation.parallel import Done, each
from stratascope.graphs.tissue import Tissue
from stratascope.outcomes import assign_folds
from stratascope.spacey.batches import TILE_CELLS
from stratascope.spacey.embedding import fit_projections, project
from stratascope.stats.calibration import forecast
from stratascope.stats.covariates import covariate_design
from stratascope.stats.metrics import Prediction
from stratascope.stats.regression import association, standardise

INNER_FOLDS = 3


@dataclass(frozen=True)
class Tuned:
    scorer: Any
    design: np.ndarray  # every patient's, standardised on the training patients
    prediction: Prediction  # of the judge's patients


def tune(design: np.ndarray, judge: Judge, candidates: Sequence[Learner], times: np.ndarray, seed: int) -> Tuned:
    """`design` has a row for every patient."""
    outcome, (centre, spread) = judge.trained_outcome, standardise(design[judge.trained_on])
    design = (design - centre) / spread
    training, inner = design[judge.trained_on], assign_folds(outcome, INNER_FOLDS, np.random.default_rng(seed))

    def fit(learner: Learner, rows: np.ndarray) -> tuple[Any, Callable[[np.ndarray], np.ndarray]]:
        scorer = learner(training[rows], outcome[rows], seed)
        own = scorer(training[rows])
        return scorer, lambda new: (scorer(new) - own.mean(axis=0)) / (np.sqrt(own.var(axis=0).mean()) + 1e-9)

    def unseen(learner: Learner) -> np.ndarray:
        scores = np.empty((len(training), outcome.outputs))
        for fold in range(INNER_FOLDS):
            scores[inner == fold] = fit(learner, inner != fold)[1](training[inner == fold])
        return scores

    best, inner_scores = max(((one, unseen(one)) for one in candidates), key=lambda pair: association(pair[1], outcome))
    scorer, standardised = fit(best, np.ones(len(training), bool))
    scores = standardised(design[judge.patients])
    return Tuned(scorer, design, Prediction(scores, forecast(inner_scores, outcome, scores, times)))


def _pooled(judges: Sequence[Judge], folds: Sequence[Tuned]) -> Prediction:
    return Prediction(
        *(gather(judges, [getattr(fold.prediction, part) for fold in folds]) for part in ("score", "forecast"))
    )


def summaries(tissue: Tissue, judge: Judge, has_markers: bool) -> dict[str, np.ndarray]:
    """The paper's six summaries of a patient's cells, or those that the cohort has the columns for."""
    found, sizes = dict[str, np.ndarray](), tissue.sizes[:, None]
    types = max(image.cell_type.max() for image in tissue.images()) + 1
    counts, sums = np.zeros((tissue.patients, types)), np.zeros((tissue.patients, len(judge.model.scaling.centre)))
    lowest, highest = sums + np.inf, sums - np.inf
    for patient, image in zip(tissue.patient, tissue.images(), strict=True):
        counts[patient] += np.bincount(image.cell_type[image.cell_type >= 0], minlength=types)
        for start in range(0, len(image) * has_markers, TILE_CELLS):
            x = judge.model.scaling(image.values[start : start + TILE_CELLS])
            sums[patient] += x.sum(axis=0, dtype=float)
            lowest[patient], highest[patient] = (
                np.minimum(lowest[patient], x.min(axis=0)),
                np.maximum(highest[patient], x.max(axis=0)),
            )
    if has_markers:
        found |= {"marker mean": sums / sizes, "marker sum": sums, "marker min": lowest, "marker max": highest}
    return found | ({"type mean": counts / sizes, "type sum": counts} if types else {})


def paper_baselines(
    designs: Sequence[dict[str, np.ndarray]], judges: Sequence[Judge], times: np.ndarray, seed: int, done: Done
) -> dict[str, Prediction]:
    """`designs` holds each judge's summaries."""
    methods = learners(judges[0].trained_outcome)
    cases = [(method, summary) for method in methods for summary in designs[0]]

    def run(case: tuple[str, str]) -> Prediction:
        pairs = zip(designs, judges, strict=True)
        return _pooled(judges, [tune(own[case[1]], judge, methods[case[0]], times, seed) for own, judge in pairs])

    return dict(zip(map(", ".join, cases), each(run, cases, done), strict=True))


def perceptron_baseline(
    designs: Sequence[dict[str, np.ndarray]], judges: Sequence[Judge], times: np.ndarray, seed: int
) -> tuple[Prediction, np.ndarray]:
    """Held-out predictions and embeddings, from patient means."""
    candidates = [partial(Perceptron, steps=steps) for steps in (10, 30, 100)]
    means = [own["marker mean" if "marker mean" in own else "type mean"] for own in designs]
    folds = each(lambda pair: tune(pair[0], pair[1], candidates, times, seed), zip(means, judges, strict=True))
    embeddings = [fold.scorer.embed(fold.design) for fold in folds]
    projections = fit_projections(embeddings, [judge.trained_on for judge in judges])
    held_out = [
        project(embedding[judge.patients], fold.prediction.score, projection)
        for embedding, judge, fold, projection in zip(embeddings, judges, folds, projections, strict=True)
    ]
    return _pooled(judges, folds), gather(judges, held_out)


def clinical_baselines(covariates: pd.DataFrame, judged: Judged, times: np.ndarray, seed: int) -> dict[str, Prediction]:
    """The covariates alone, and with the score.

    The training patients' scores come from inner folds: other folds' held-out scores will not do, since their models
    saw this fold's test patients.
    """
    if covariates.columns.empty:
        return {}
    candidates = [partial(ridge, strength=strength) for strength in (0.1, 1)]
    alone, together = [], []
    for judge, scored in zip(judged.judges, judged.scored, strict=True):
        design = covariate_design(covariates, judge.trained_on)
        score = np.zeros((len(design), scored.score.shape[1]))
        score[judge.trained_on], score[judge.patients] = judge.model.unseen, scored.score
        alone.append(tune(design, judge, candidates, times, seed))
        together.append(tune(np.c_[design, score], judge, candidates, times, seed))
    return {"clinical": _pooled(judged.judges, alone), "clinical and spacey": _pooled(judged.judges, together)}


def basic_predictions(judged: Judged, covariates: pd.DataFrame, times: np.ndarray, seed: int) -> dict[str, Prediction]:
    """The model first, then the baselines that cost next to nothing."""
    parts = {part: judged.prediction(times, part) for part in ("means", "contacts", "network")}
    return {"spacey": judged.prediction(times), **parts, **clinical_baselines(covariates, judged, times, seed)}
