"""Checks on a trained model: take something away, and see what is left. Every patient here has an outcome.

Values for cells come as one array an image.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.metrics import silhouette_score

from stratascope.data.outcomes import Outcome
from stratascope.data.tissue import Image, Tissue
from stratascope.data.withheld import Withheld
from stratascope.evaluation.cross_validation import OutOfFold, explain_all, fitted_folds
from stratascope.evaluation.experiment import Experiment
from stratascope.evaluation.nested import fit_calibrated
from stratascope.evaluation.parallel import slots
from stratascope.evaluation.tasks import Task, fit_tasks
from stratascope.progress import Done
from stratascope.spatial.clustering import place
from stratascope.spatial.importance import top_cells
from stratascope.stats.metrics import Prediction, headline
from stratascope.stats.regression import association, cosines
from stratascope.stats.significance import LEVEL, Test

REMOVED_SHARES = (0.01, 0.05, 0.1, 0.2, 0.5, 0.8)
CROPS = {
    "centre": (0.25, 0.25),
    "upper left": (0, 0),
    "upper right": (0.5, 0),
    "lower left": (0, 0.5),
    "lower right": (0.5, 0.5),
}
ENOUGH_EXCEEDANCES = 5
MAX_BATCHES = 10


def _score_part(tissue: Tissue, keep: Sequence[np.ndarray], whole: OutOfFold) -> tuple[Tissue, np.ndarray, OutOfFold]:
    """Some of the cells, the patients who still have any, and what their folds make of them."""
    part, left = tissue.changed(lambda number, image: image.among(keep[number]))
    return (
        part,
        left,
        OutOfFold.of(part, [replace(fold, test=np.flatnonzero(np.isin(left, fold.test))) for fold in whole.folds]),
    )


def removal(
    tissue: Tissue,
    result: OutOfFold,
    outcome: Outcome,
    importance: Sequence[np.ndarray],
    seed: int,
    shares: Sequence[float] = REMOVED_SHARES,
) -> pd.DataFrame:
    """The mean change of score without each image's most important cells, and without as many others at random."""
    rng, rows = np.random.default_rng(seed), []
    for share in shares:
        important = [top_cells(image, own, share) for image, own in zip(tissue.images(), importance, strict=True)]
        matched = [
            top_cells(image, rng.random(len(own)) - own, share)
            for image, own in zip(tissue.images(), important, strict=True)
        ]
        for name, removed in (("Important cells", important), ("Matched other cells", matched)):
            _, left, without = _score_part(tissue, [~own for own in removed], result)
            change = np.abs(without.score - result.score[left]).mean()
            rows.append((share, name, change, headline(without.score, outcome[left])))
    return pd.DataFrame(rows, columns=["share", "removed", "score_change", "accuracy"])


def _crop(image: Image, corner: tuple[float, float]) -> np.ndarray:
    offset = (image.xy - image.xy.min(axis=0)) / np.maximum(np.ptp(image.xy, axis=0), 1e-12) - corner
    return ((offset >= 0) & (offset <= 0.5)).all(axis=1)


def _type_agreement(part: Tissue, own: Sequence[np.ndarray], whole: Sequence[np.ndarray]) -> float:
    """The mean over patients of the correlation between the cell types of two choices of important cells."""
    if (types := len(part.features.types)) < 3:
        return np.nan
    counts = np.zeros((2, part.patients, types))
    for patient, image, *choices in zip(part.patient, part.images(), own, whole, strict=True):
        counts[:, patient] += [
            np.bincount(image.cell_type[c & (image.cell_type >= 0)], minlength=types) for c in choices
        ]
    return float(cosines(*(counts - counts.mean(axis=2, keepdims=True)))[counts[1].any(axis=1)].mean())


def crops(
    tissue: Tissue,
    result: OutOfFold,
    cluster: np.ndarray | None,
    important: Sequence[np.ndarray],
) -> pd.DataFrame:
    """Five crops of half each image's width and height, against the whole."""
    whole, embedding, rows = result.score[:, -1], result.embedding, []
    cuts = np.quantile(whole, [1 / 3, 2 / 3])
    for name, corner in CROPS.items():
        inside = [_crop(image, corner) for image in tissue.images()]
        if not any(map(np.any, inside)):
            continue
        part, left, cropped = _score_part(tissue, inside, result)
        score = cropped.score[:, -1]
        found = [one.important for one in chain(*explain_all(part, cropped.folds))]
        before = [chosen[kept] for chosen, kept in zip(important, inside, strict=True) if kept.any()]
        rows.append(
            {
                "crop": name,
                "patients": len(left),
                "score_spearman": spearmanr(score, whole[left]).statistic,
                "same_tertile": (np.searchsorted(cuts, score) == np.searchsorted(cuts, whole[left])).mean(),
                "important_types": _type_agreement(part, found, before),
            }
        )
        if embedding is not None and cluster is not None and (own := cropped.embedding) is not None:
            rows[-1]["embedding_cosine"] = cosines(own, embedding[left]).mean()
            rows[-1]["same_cluster"] = (place(own, embedding, cluster, embedding)[0] == cluster[left]).mean()
    return pd.DataFrame(rows)


def shuffle_positions(tissue: Tissue, seed: int) -> Tissue:
    """Each image keeps its cells and its graph, but the cells change places."""
    rng = np.random.default_rng(seed)

    def shuffled(_: int, image: Image) -> Image:
        order = rng.permutation(len(image))
        return replace(image, values=image.values[order], cell_type=image.cell_type[order])

    return tissue.changed(shuffled)[0]


def refit_test(experiment: Experiment, score: np.ndarray, refits: int, done: Done) -> tuple[Test, pd.DataFrame]:
    """An exact p from refitting everything on shuffled outcomes, and the refits' accuracy.

    Outcomes are shuffled within folds, which keeps the folds as balanced as they were dealt, and within batches.
    Refits stop once five have matched the real fit, which leaves the p valid (Besag and Clifford, 1991).
    """
    rng, folds = np.random.default_rng(experiment.seed), experiment.folds
    batch = experiment.outcome.batch
    blocks = folds if batch is None else folds + (folds.max() + 1) * batch
    observed, accuracies, exceeded = association(score, experiment.outcome), list[float](), 0

    def shuffled() -> Experiment:
        order = np.empty(len(folds), int)
        order[np.argsort(blocks, kind="stable")] = np.lexsort((rng.random(len(blocks)), blocks))
        return replace(experiment, outcome=experiment.outcome[order])

    while len(accuracies) < refits and exceeded < ENOUGH_EXCEEDANCES:
        # As many at once as fill the machines. Those past the stopping point are thrown away.
        cases = [shuffled() for _ in range(min(refits - len(accuracies), 1 + slots() // (folds.max() + 1)))]
        models = iter(fit_tasks([task for case in cases for task in case.tasks()]))
        for case in cases:
            fitted = fitted_folds(tasks := case.tasks(), [next(models) for _ in tasks], case.patients)
            if exceeded < ENOUGH_EXCEEDANCES:
                refitted = OutOfFold.of(case.tissue, fitted).score
                exceeded += association(refitted, case.outcome) >= observed
                accuracies.append(headline(refitted, case.outcome))
        done(len(accuracies) / refits)
    table = pd.DataFrame({"accuracy": accuracies}, dtype=float)
    if 1 / (refits + 1) >= LEVEL:
        return Test(withheld=Withheld(f"an exact p needs at least {round(1 / LEVEL)} refits")), table
    p = exceeded / len(table) if exceeded == ENOUGH_EXCEEDANCES else (exceeded + 1) / (refits + 1)
    return Test(float(p), within_batches=batch is not None), table


def across_batches(
    experiment: Experiment, in_batch: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, Prediction] | None:
    """One batch's patients, scored on its images by models that saw neither the batch nor the patient.

    `in_batch` marks the batch's images. There is no result where the other batches are too small to train on.
    """
    if in_batch.all():
        return None
    (source, sources), (target, targets) = (
        experiment.tissue.picked(np.flatnonzero(side)) for side in (~in_batch, in_batch)
    )
    # Folds are needed only to keep apart patients who have images on both sides.
    folds = experiment.folds if np.isin(targets, sources).any() else np.isin(experiment.patients, targets) - 1
    tasks, tested = [], []
    for fold in np.unique(folds[targets]):
        rows = np.flatnonzero(folds[sources] != fold)
        tasks.append(
            Task("", experiment.estimator, source, rows, experiment.outcome[sources[rows]], [experiment.seed, fold])
        )
        tested.append(np.flatnonzero(folds[targets] == fold))
    if not all(task.outcome.can_be_fitted() for task in tasks):
        return None
    fitted = fit_calibrated(tasks, experiment.folds[sources], np.arange(len(sources)))
    fitted = [replace(fold, test=rows) for fold, rows in zip(fitted, tested, strict=True)]
    return targets, OutOfFold.of(target, fitted).prediction(times)


def batch_silhouette(tissue: Tissue, result: OutOfFold, batch: np.ndarray) -> float:
    """How far the images' held-out embeddings group by batch: 0 not at all, 1 wholly. `batch` has a code an image."""
    images, known = replace(tissue, patient=np.arange(len(batch))), batch >= 0
    folds = [replace(fold, test=np.flatnonzero(np.isin(tissue.patient, fold.test))) for fold in result.folds]
    if (
        not 1 < len(np.unique(batch[known])) < known.sum()
        or (embedding := OutOfFold.of(images, folds).embedding) is None
    ):
        return np.nan
    return float(silhouette_score(embedding[known], batch[known]))
