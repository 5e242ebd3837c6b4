"""A cohort's markers on one scale, with a threshold for each. All is fitted on a sample of cells, without outcomes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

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
