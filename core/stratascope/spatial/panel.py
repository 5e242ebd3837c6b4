"""A cohort's markers on one scale, with a threshold for each. All is fitted on a sample of cells, without outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd

from stratascope.spatial.lineages import lineage_of

MODELLED = 100
CLUSTERED = 500
_LIKE_MEANS = 51  # markers, whose median variance is what a marker of that mean has by chance
_BINS = 128


def otsu_threshold(values: np.ndarray) -> float:
    """The cut that makes the variance between the two sides greatest (Otsu, 1979); infinite for a constant."""
    if not len(values) or np.ptp(values) == 0:
        return np.inf
    counts, edges = np.histogram(values, _BINS)
    centred = edges[:-1] - np.average(edges[:-1], weights=counts)
    below = counts.cumsum()[:-1]
    return float(edges[1:-1][np.argmax((counts * centred).cumsum()[:-1] ** 2 / (below * (len(values) - below)))])


@dataclass(frozen=True)
class MarkerScale:
    """arcsinh of the height above the marker's least value, in units of its mean height.

    It tames the long tail of intensities or counts, and barely bends values that are transformed already.
    """

    floor: np.ndarray
    cofactor: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """`values` is [cells, markers], with NaN where missing."""
        table = pd.DataFrame(values)
        heights = table.mean() - table.min()
        return cls(table.min().fillna(0).to_numpy(), heights.where(heights > 0).fillna(1).to_numpy())

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh((values - self.floor) / self.cofactor)

    def thresholds(self, values: np.ndarray) -> np.ndarray:
        """For each marker, the value above which a cell is positive, in the marker's own units."""
        cuts = np.array([otsu_threshold(column[~np.isnan(column)]) for column in self(values.astype(float)).T])
        return np.sinh(cuts) * self.cofactor + self.floor


def choose_markers(
    names: Sequence[str], sums: np.ndarray, counts: np.ndarray, squares: np.ndarray
) -> tuple[list[str], list[str]]:
    """Of a wide panel: the markers for models, and the more that cells are clustered by.

    `sums` and `counts` are [patients, markers]. Models get the lineage markers, and then by turns those that differ
    most between patients and those that vary most between cells. A marker that is alike in all patients can go with
    no outcome by its level, but may by its place.
    """
    cells = np.maximum(counts.sum(axis=0), 1)
    mean = sums.sum(axis=0) / cells
    variance = pd.Series(squares / cells - mean**2, names).clip(lower=0)
    between = (counts * (sums / np.maximum(counts, 1) - mean) ** 2).sum(axis=0) / (variance + 1e-12)
    by_mean = variance.iloc[np.argsort(mean, kind="stable")]
    excess = variance - by_mean.rolling(_LIKE_MEANS, center=True, min_periods=1).median()
    variable, differing = (own[names].sort_values(ascending=False, kind="stable").index for own in (excess, between))
    lineage = [name for name in variable if variance[name] > 0 and lineage_of(name)]

    def first(count: int, *ranked: str) -> list[str]:
        chosen = set(list(dict.fromkeys(ranked))[:count])
        return [name for name in names if name in chosen]

    by_turns = chain.from_iterable(zip(differing, variable, strict=True))
    return first(MODELLED, *lineage[: MODELLED // 5], *by_turns), first(CLUSTERED, *lineage, *variable)
