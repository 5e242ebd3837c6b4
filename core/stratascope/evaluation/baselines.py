"""Baselines on a run's own folds, each tuned and calibrated among the fold's training patients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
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
from stratascope.stats.covariates import complete_cases, covariate_design
from stratascope.stats.metrics import Prediction
from stratascope.stats.regression import association, standardise

INNER_FOLDS = 3


@dataclass(frozen=True)
class Tuned:
    scorer: Any
    design: np.ndarray  # every patient's, standardised on the training patients
    prediction: Prediction  # of the judge's patients


def tune(design: np.ndarray, judge: Judge, candidates: Sequence[Learner], times: np.ndarray, seed: int) -> Tuned:
    """`design` has a row for every patient. The scores that calibrate come from a choice made without them."""
    outcome, (centre, spread) = judge.trained_outcome, standardise(design[judge.trained_on])
    design = (design - centre) / spread
    training, inner = design[judge.trained_on], assign_folds(outcome, INNER_FOLDS, np.random.default_rng(seed))

    @cache
    def fit(learner: Learner, folds: frozenset[int]) -> tuple[Any, Callable[[np.ndarray], np.ndarray]]:
        rows = np.isin(inner, list(folds))
        scorer = learner(training[rows], outcome[rows], seed)
        own = scorer(training[rows])
        return scorer, lambda new: (scorer(new) - own.mean(axis=0)) / (np.sqrt(own.var(axis=0).mean()) + 1e-9)

    def out_of_fold(folds: frozenset[int], learner_for: Callable[[frozenset[int]], Learner]) -> np.ndarray:
        """For the patients of these folds, the scores of a fit on the others of them."""
        scores = np.empty((len(training), outcome.outputs))
        for fold in folds:
            others = folds - {fold}
            scores[inner == fold] = fit(learner_for(others), others)[1](training[inner == fold])
        return scores[np.isin(inner, list(folds))]

    def best_on(folds: frozenset[int]) -> Learner:
        own_outcome = outcome[np.isin(inner, list(folds))]
        return max(candidates, key=lambda learner: association(out_of_fold(folds, lambda _: learner), own_outcome))

    every_fold = frozenset(range(INNER_FOLDS))
    scorer, standardised = fit(best_on(every_fold), every_fold)
    scores = standardised(design[judge.patients])
    return Tuned(scorer, design, Prediction(scores, forecast(out_of_fold(every_fold, best_on), outcome, scores, times)))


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


def _among(judge: Judge, chosen: np.ndarray) -> Judge:
    """The judge with only the chosen patients, on both sides."""
    trained = chosen[judge.trained_on]
    return replace(
        judge,
        trained_on=judge.trained_on[trained],
        trained_outcome=judge.trained_outcome[trained],
        patients=judge.patients[chosen[judge.patients]],
    )


def _with_gaps(prediction: Prediction, known: np.ndarray) -> Prediction:
    """NaN for the patients that it lacks."""
    parts = (pd.DataFrame(part, np.flatnonzero(known)) for part in (prediction.score, prediction.forecast))
    return Prediction(*(part.reindex(range(len(known))).to_numpy() for part in parts))


def clinical_baselines(covariates: pd.DataFrame, judged: Judged, times: np.ndarray, seed: int) -> dict[str, Prediction]:
    """The covariates alone, and with the score, for the patients who have them all.

    The training patients' scores come from inner folds: other folds' held-out scores will not do, since their models
    saw this fold's test patients.
    """
    complete = complete_cases(covariates)
    judges = [_among(judge, complete) for judge in judged.judges]
    if covariates.columns.empty or not all(judge.trained_outcome.can_be_fitted() for judge in judges):
        return {}
    candidates = [partial(ridge, strength=strength) for strength in (0.1, 1)]
    design, alone, together = covariate_design(covariates), [], []
    for judge, whole, scored in zip(judges, judged.judges, judged.scored, strict=True):
        score = np.zeros((len(design), scored.score.shape[1]))
        score[whole.trained_on], score[whole.patients] = whole.calibration["score"], scored.score
        alone.append(tune(design, judge, candidates, times, seed))
        together.append(tune(np.c_[design, score], judge, candidates, times, seed))
    models = {"clinical": alone, "clinical and spacey": together}
    return {name: _with_gaps(_pooled(judges, folds), complete) for name, folds in models.items()}


def basic_predictions(judged: Judged, covariates: pd.DataFrame, times: np.ndarray, seed: int) -> dict[str, Prediction]:
    """The model first, then the baselines that cost next to nothing."""
    parts = {part: judged.prediction(times, part) for part in ("means", "contacts", "network")}
    return {"spacey": judged.prediction(times), **parts, **clinical_baselines(covariates, judged, times, seed)}
