"""What a kernel ridge reads of spots: their components, and their likeness to some training spots."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from stratascope.data.spots import Spots, neighbour_mean

MAX_CENTRES = 2000
COMPONENTS = 256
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
    def fit(
        cls, spots: Spots, training: np.ndarray, stain_share: float, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        """Also gives the spots that became centres."""
        centre, spread = map(np.ravel, spots[training].scaling(stain_share))
        own = (spots.features.reshape(len(spots), -1) - centre) / spread
        chosen = np.sort(rng.permutation(training)[:MAX_CENTRES])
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

    def linear(self, spots: Spots) -> np.ndarray:
        """A spot's components, and their mean over its neighbours."""
        own = self.components(spots)
        return np.hstack([own, neighbour_mean(own, spots.neighbours(_CONTEXT_NEIGHBOURS))])

    def kernel(self, spots: Spots) -> np.ndarray:
        """[spots, centres]."""
        distances = _squared_distances(_in_context(self._own(spots), spots), self.centres.astype(np.float32))
        return np.exp(-distances / float(self.bandwidth))

    def distances(self, spots: Spots) -> np.ndarray:
        """[spots, centres], by the spots' own crops, in standard deviations a feature."""
        own = self._own(spots)
        return np.sqrt(_squared_distances(own, self.centres[:, : own.shape[1]].astype(np.float32)) / own.shape[1])
