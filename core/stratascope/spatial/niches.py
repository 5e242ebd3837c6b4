"""Niches: k-means clusters of the cell types around each cell (Schürch and others, 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

NICHES = 10
WINDOW = 10  # cells
_NAMING_SHARE = 0.12
_NAMING_TYPES = 3


def windows(nearest_types: np.ndarray, types: int) -> sparse.csr_array:
    """[cells, types]: each type's share of a cell's `Pattern.nearest_types`."""
    cells, size = nearest_types.shape
    parts = np.full(cells * size, 1 / size), nearest_types.ravel(), np.arange(cells + 1) * size
    return sparse.csr_array(parts, (cells, types))


@dataclass(frozen=True)
class Niches:
    make_up: np.ndarray  # [niches, types]: the centres, commonest niche first. The last type is cells of no type

    @classmethod
    def fit(cls, sampled: sparse.csr_array) -> Self:
        """On the `windows` of a sample of the cohort's cells."""
        from sklearn.cluster import KMeans

        kinds = pd.DataFrame(sampled.toarray().round(6)).value_counts(sort=False).sort_index()
        distinct, counts = kinds.index.to_frame().to_numpy(), kinds.to_numpy()
        fitted = KMeans(min(NICHES, len(distinct)), n_init=4, random_state=0).fit(distinct, sample_weight=counts)
        return cls(fitted.cluster_centers_[np.argsort(-np.bincount(fitted.labels_, counts), kind="stable")].clip(0))

    def __len__(self) -> int:
        return len(self.make_up)

    def assign(self, nearest_types: np.ndarray) -> np.ndarray:
        """Each cell's niche."""
        around = windows(nearest_types, self.make_up.shape[1])
        return ((self.make_up**2).sum(axis=1) - 2 * (around @ self.make_up.T)).argmin(axis=1)

    def names(self, types: Sequence[str]) -> list[str]:
        """Such as 'Niche 3 (B cells 78%)', by the types that make up most of each."""
        names, types = [], [*types, "no type"]
        for number, shares in enumerate(self.make_up, 1):
            first, *others = np.argsort(-shares, kind="stable")[:_NAMING_TYPES]
            main = [first, *(code for code in others if shares[code] >= _NAMING_SHARE)]
            names.append(f"Niche {number} ({', '.join(f'{types[code]} {shares[code]:.0%}' for code in main)})")
        return names
