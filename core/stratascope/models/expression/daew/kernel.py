"""Kernel ridge on a spot's crops and its surroundings: the network's start, and the source of its domains."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from stratascope.data.spots import Spots, neighbour_mean

MAX_CENTRES = 2000
COMPONENTS = 256
PENALTIES = (0.1, 0.3, 1, 3, 10)
RANKS = (5, 10, 20, 50, None)
_CONTEXT_NEIGHBOURS = 8


def _squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.maximum((rows**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * rows @ others.T, 0)


def _in_context(own: np.ndarray, spots: Spots) -> np.ndarray:
    """A spot's features, their mean over its neighbours, and over three steps of neighbours."""
    neighbours = spots.neighbours(_CONTEXT_NEIGHBOURS)
    near = neighbour_mean(own, neighbours)
    return np.hstack(
        [own, 2 * near, 2 * neighbour_mean(neighbour_mean(near, neighbours), neighbours)], dtype=np.float32
    )


@dataclass(frozen=True)
class Basis:
    """What is fitted to the training spots' images alone."""

    centre: np.ndarray
    spread: np.ndarray
    axes: np.ndarray  # to the principal components that the network reads
    centres: np.ndarray  # some training spots, in context
    bandwidth: np.ndarray

    @classmethod
    def fit(cls, spots: Spots, training: np.ndarray, rng: np.random.Generator) -> tuple[Self, np.ndarray]:
        """Also gives the spots that became centres."""
        flat = spots.features.reshape(len(spots), -1)
        centre, spread = flat[training].mean(axis=0), flat[training].std(axis=0) + 1e-6
        own, chosen = (flat - centre) / spread, np.sort(rng.permutation(training)[:MAX_CENTRES])
        centres = _in_context(own, spots)[chosen]
        axes = randomized_svd(own[chosen], min(COMPONENTS, *own[chosen].shape), n_iter=2, random_state=0)[2].T
        axes = axes / ((own[chosen] @ axes).std() + 1e-9)
        return cls(
            centre, spread, axes, centres.astype(np.float16), np.array(2 * centres.var(axis=0).sum() + 1e-9)
        ), chosen

    def _own(self, spots: Spots) -> np.ndarray:
        return (spots.features.reshape(len(spots), -1) - self.centre) / self.spread

    def components(self, spots: Spots) -> np.ndarray:
        return (self._own(spots) @ self.axes).astype(np.float32)

    def kernel(self, spots: Spots) -> np.ndarray:
        """[spots, centres]."""
        distances = _squared_distances(_in_context(self._own(spots), spots), self.centres.astype(np.float32))
        return np.exp(-distances / float(self.bandwidth))

    def distances(self, spots: Spots) -> np.ndarray:
        """[spots, centres], by the spots' own crops, in standard deviations a feature."""
        own = self._own(spots)
        return np.sqrt(_squared_distances(own, self.centres[:, : own.shape[1]].astype(np.float32)) / own.shape[1])


def _denoisers(centred: np.ndarray, ranks: tuple[int | None, ...]) -> list[Callable[[np.ndarray], np.ndarray]]:
    """Projections onto the targets' leading patterns. Counts are noisy gene by gene, and patterns are shared."""
    spread = centred.std(axis=0) + 1e-6
    patterns = np.linalg.eigh((centred / spread).T @ (centred / spread))[1][:, ::-1]

    def onto(rank: int | None) -> Callable[[np.ndarray], np.ndarray]:
        return lambda values: values / spread @ patterns[:, :rank] @ (patterns[:, :rank].T * spread)

    return [onto(rank) for rank in ranks]


class KernelRidge:
    """Fits to one set of training spots, by Nyström's approximation where they outnumber the centres."""

    def __init__(self, kernel: np.ndarray, among_centres: np.ndarray, inner: np.ndarray) -> None:
        sizes, directions = np.linalg.eigh(among_centres.astype(float))
        kept = sizes > 1e-5 * sizes.max()
        self.whiten = directions[:, kept] / np.sqrt(sizes[kept])
        self.design, self.inner = kernel @ self.whiten, inner
        self.solvers = {fold: self._decompose(inner != fold) for fold in [*np.unique(inner), -1]}

    def _decompose(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.eigh(self.design[rows].T @ self.design[rows])

    def _weights(self, fold: int, centred: np.ndarray, penalty: float) -> np.ndarray:
        sizes, directions = self.solvers[fold]
        return directions @ (directions.T @ (self.design[self.inner != fold].T @ centred) / (sizes + penalty)[:, None])

    def fit(
        self, targets: np.ndarray, ranks: tuple[int | None, ...] = RANKS
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Weights on the kernel, the intercept, and each spot's prediction from the inner fold that left it out.

        The penalty and the rank are those with the least error on the inner folds.
        """
        out_of_fold = np.empty((len(PENALTIES), len(ranks), *targets.shape), np.float32)
        for fold in np.unique(self.inner):
            held_out, mean = self.inner == fold, targets[self.inner != fold].mean(axis=0)
            denoisers = _denoisers(centred := targets[~held_out] - mean, ranks)
            for by_rank, penalty in zip(out_of_fold, PENALTIES, strict=True):
                predicted = self.design[held_out] @ self._weights(fold, centred, penalty)
                by_rank[:, held_out] = [mean + denoise(predicted) for denoise in denoisers]
        errors = np.array(
            [[(((one - targets) / (targets.std(axis=0) + 1e-6)) ** 2).mean() for one in row] for row in out_of_fold]
        )
        penalty_at, rank_at = np.unravel_index(errors.argmin(), errors.shape)
        centred = targets - targets.mean(axis=0)
        weights = _denoisers(centred, ranks)[rank_at](self._weights(-1, centred, PENALTIES[penalty_at]))
        return self.whiten @ weights, targets.mean(axis=0), out_of_fold[penalty_at, rank_at].copy()
