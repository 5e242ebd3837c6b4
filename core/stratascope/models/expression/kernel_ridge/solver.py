"""Fit a strongly shrunk linear trend, and a kernel ridge to what it leaves.

The trend is what carries to another patient. The kernel adds what holds in tissue like the training tissue.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from stratascope.data.spots import SpotTraining, section_means
from stratascope.models.expression.kernel_ridge.basis import Basis

PENALTIES = (0.1, 0.3, 1, 3, 10, 100)
RANKS = (5, 10, 20, 50, None)
TREND_PENALTY = 0.05  # of the features' total variance
TREND_RANK = 10
ALL = -1  # the inner fold that leaves nothing out


class Patterns:
    """The leading patterns of some targets. Counts are noisy gene by gene, and patterns are shared."""

    def __init__(self, centred: np.ndarray) -> None:
        self.spread = centred.std(axis=0) + 1e-6
        self.axes = np.linalg.eigh((centred / self.spread).T @ (centred / self.spread))[1][:, ::-1]

    def denoised(self, values: np.ndarray, rank: int | None) -> np.ndarray:
        return values / self.spread @ self.axes[:, :rank] @ (self.axes[:, :rank].T * self.spread)


def _trend_weights(design: np.ndarray, targets: np.ndarray, section: np.ndarray) -> np.ndarray:
    """From differences within sections alone: between sections, stain and depth differ along with the tissue."""
    design, targets = (values - section_means(values, section) for values in (design.astype(float), targets))
    gram = design.T @ design
    weights = np.linalg.solve(gram + (TREND_PENALTY * gram.trace() + 1e-9) * np.eye(len(gram)), design.T @ targets)
    return Patterns(targets).denoised(weights, TREND_RANK)


@dataclass(frozen=True)
class Solution:
    """A prediction is the intercept, plus `Basis.linear` and `Basis.kernel`, each times its weights."""

    intercept: np.ndarray
    trend_weights: np.ndarray
    kernel_weights: np.ndarray
    trend_out_of_fold: np.ndarray  # [training spots, targets], with the intercept
    out_of_fold: np.ndarray


class Solver:
    """For one set of training spots, by Nyström's approximation where they outnumber the centres."""

    def __init__(self, training: SpotTraining, stain_share: float, rng: np.random.Generator) -> None:
        self.training, spots, rows = training, training.spots, training.rows
        self.basis, self.centres = Basis.fit(spots, rows, stain_share, rng)
        self.kernel, self.linear = self.basis.kernel(spots), self.basis.linear(spots)[rows]
        sizes, directions = np.linalg.eigh(self.kernel[self.centres].astype(float))
        kept = sizes > 1e-5 * sizes.max()
        self.whiten = directions[:, kept] / np.sqrt(sizes[kept])
        self.design = self.kernel[rows] @ self.whiten
        self.spectra = {
            fold: np.linalg.eigh((own := self.design[training.inner != fold]).T @ own)
            for fold in [*np.unique(training.inner), ALL]
        }

    def out_of_fold_distance(self) -> np.ndarray:
        """From each training spot to the nearest centre of another inner fold."""
        rows, inner = self.training.rows, self.training.inner
        other_fold = inner[:, None] != inner[np.searchsorted(rows, self.centres)]
        return self.basis.distances(self.training.spots[rows]).min(axis=1, where=other_fold, initial=np.inf)

    def _without(self, fold: int, targets: np.ndarray, with_trend: bool) -> _FoldFit:
        kept = self.training.inner != fold
        section, mean = self.training.spots.section[self.training.rows[kept]], targets[kept].mean(axis=0)
        trend_weights = np.zeros((self.linear.shape[1], targets.shape[1]))
        if with_trend:
            trend_weights = _trend_weights(self.linear[kept], targets[kept], section)
        trend, (sizes, directions) = mean + self.linear @ trend_weights, self.spectra[fold]
        along = directions.T @ (self.design[kept].T @ (targets - trend)[kept])
        patterns, held_out = Patterns(targets[kept] - mean), self.design[~kept] @ directions
        return _FoldFit(~kept, trend_weights, trend[~kept], sizes, along, held_out, patterns)

    def solve(self, targets: np.ndarray, ranks: tuple[int | None, ...] = RANKS, *, with_trend: bool = True) -> Solution:
        """The kernel's penalty and rank are those with the least error on the inner folds."""
        folds = [self._without(fold, targets, with_trend) for fold in np.unique(self.training.inner)]
        spread = targets.std(axis=0) + 1e-6

        def error(choice: tuple[float, int | None]) -> float:
            return sum((((one.predicted(*choice) - targets[one.is_held_out]) / spread) ** 2).sum() for one in folds)

        choice = min(product(PENALTIES, ranks), key=error)
        trend, out_of_fold = np.empty_like(targets), np.empty_like(targets)
        for one in folds:
            trend[one.is_held_out], out_of_fold[one.is_held_out] = one.trend, one.predicted(*choice)
        whole = self._without(ALL, targets, with_trend)
        kernel_weights = self.whiten @ (self.spectra[ALL][1] @ whole.weights(*choice))
        return Solution(targets.mean(axis=0), whole.trend_weights, kernel_weights, trend, out_of_fold)


@dataclass(frozen=True)
class _FoldFit:
    """A fit without one inner fold, in its design's eigenvectors, where any penalty is a division."""

    is_held_out: np.ndarray
    trend_weights: np.ndarray
    trend: np.ndarray  # of the held-out spots
    sizes: np.ndarray
    along: np.ndarray  # what the trend leaves, along each eigenvector
    held_out_design: np.ndarray
    patterns: Patterns

    def weights(self, penalty: float, rank: int | None) -> np.ndarray:
        return self.patterns.denoised(self.along / (self.sizes + penalty)[:, None], rank)

    def predicted(self, penalty: float, rank: int | None) -> np.ndarray:
        return self.trend + self.held_out_design @ self.weights(penalty, rank)
