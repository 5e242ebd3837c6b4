"""Marker values to model inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stratascope.data.tissue import Image, Tissue

FITTING_CELLS = 200_000
COFACTOR_IN_MEANS = 3
INPUT_LIMIT = 30


@dataclass(frozen=True)
class Scaling:
    """Intensities become z-scores of arcsinh(value / cofactor); 0/1 calls stay as they are.

    The cofactor is a multiple of the marker's mean, so units do not matter. No quantile is clipped: a marker that is
    high in a few cells keeps its contrast. A marker with negative values is taken as transformed already.
    """

    is_call: np.ndarray
    cofactor: np.ndarray  # 0 where the marker is not transformed
    centre: np.ndarray
    spread: np.ndarray
    typical: np.ndarray  # the input that stands in for a missing value

    @classmethod
    def fit(cls, tissue: Tissue, patients: np.ndarray, *, with_types: bool = False) -> Self:
        """On an even sample of these patients' cells, with as many from each patient."""
        quota = max(100, FITTING_CELLS // len(patients))
        strides, width = -(-tissue.sizes // quota), len(tissue.features.inputs if with_types else tissue.features.names)
        values = np.concatenate(
            [
                _columns(image, slice(None, None, strides[patient]), width).copy()
                for patient in patients
                for image in tissue.images([patient])
            ]
        )
        present = ~np.isnan(values)
        values = np.where(present, values, 0)

        def mean(columns: np.ndarray) -> np.ndarray:
            return columns.sum(axis=0, where=present, dtype=float) / np.maximum(present.sum(axis=0), 1)

        is_call = ((values == 0) | (values == 1)).all(axis=0)
        cofactor = np.where(is_call | (values.min(axis=0) < 0), 0, COFACTOR_IN_MEANS * mean(values)).astype(np.float32)
        values = _compress(values, cofactor)
        centre = mean(values).astype(np.float32)
        spread = np.sqrt(mean((values - centre) ** 2))
        spread = np.where(spread > 1e-6 * np.abs(centre), spread, np.inf)  # a constant marker says nothing
        return cls(
            is_call,
            cofactor,
            np.where(is_call, 0, centre),
            np.where(is_call & np.isfinite(spread), 1, spread).astype(np.float32),
            np.where(is_call & np.isfinite(spread), centre, 0),
        )

    def inputs(self, image: Image, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Some cells' values, and their types if it was fitted with them."""
        return self(_columns(image, rows, len(self.centre)))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        x = _compress(values, self.cofactor)
        x -= self.centre
        x /= self.spread
        np.copyto(x, self.typical, where=np.isnan(x))
        high = np.where(self.is_call, 1, INPUT_LIMIT).astype(np.float32)
        return np.clip(x, -high * ~self.is_call, high, out=x)


def _columns(image: Image, rows: slice | np.ndarray, width: int) -> np.ndarray:
    """The values, and then a 0/1 column a type up to that width."""
    if not (types := width - image.values.shape[1]):
        return image.values[rows]
    return np.hstack([image.values[rows], image.cell_type[rows, None] == np.arange(types)])


def _compress(values: np.ndarray, cofactor: np.ndarray) -> np.ndarray:
    """Always a new array."""
    x = values / np.where(cofactor > 0, cofactor, 1)
    if (cofactor > 0).all():
        return np.arcsinh(x, out=x)
    return np.where(cofactor > 0, np.arcsinh(x), x) if cofactor.any() else x
