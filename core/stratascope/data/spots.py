"""Spots with their image features, and apart from them what was measured there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

LIBRARY_SIZE = 10_000
_LARGEST_LOG = 30  # larger values have not been log-transformed


def neighbour_matrix(xy: np.ndarray, section: np.ndarray, count: int) -> sparse.csr_array:
    """Ones from each spot to its nearest others in the same section."""
    apart = np.c_[xy, section * 1e3 * (np.ptp(xy) + 1)]
    nearest = KDTree(apart).query(apart, count + 1)[1]
    own = np.broadcast_to(np.arange(len(xy))[:, None], nearest.shape)
    real = (nearest != own) & (np.r_[section, -1][nearest] == section[own])
    return sparse.csr_array((np.ones(real.sum(), np.float32), (own[real], nearest[real])), (len(xy), len(xy)))


def neighbour_mean(values: np.ndarray, neighbours: sparse.csr_array) -> np.ndarray:
    """A spot without neighbours keeps its own value."""
    count = neighbours.sum(axis=1)[:, None]
    return np.where(count > 0, neighbours @ values / np.maximum(count, 1), values)


def section_means(values: np.ndarray, section: np.ndarray) -> np.ndarray:
    """For each spot, its section's mean."""
    return pd.DataFrame(values).groupby(section).transform("mean").to_numpy()


@dataclass(frozen=True)
class Spots:
    features: np.ndarray  # [spots, crops, features]
    xy: np.ndarray  # in microns
    section: np.ndarray
    stain_features: int = 0  # so many of the last features are statistics of the stain, and not the encoder's

    def __len__(self) -> int:
        return len(self.section)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, features=self.features[rows], xy=self.xy[rows], section=self.section[rows])

    @property
    def encoded(self) -> np.ndarray:
        """The encoder's own features."""
        return self.features[..., : self.features.shape[2] - self.stain_features]

    def scaling(self, stain_share: float) -> tuple[np.ndarray, np.ndarray]:
        """A centre and a spread [crops, features] that standardise, but give the stain this share of the variance."""
        spread, encoded = self.features.std(axis=0) + 1e-6, self.encoded.shape[2]
        if self.stain_features:
            spread[:, encoded:] *= np.sqrt(self.stain_features / encoded * (1 - stain_share) / stain_share)
        return self.features.mean(axis=0), spread

    def neighbours(self, count: int) -> sparse.csr_array:
        return neighbour_matrix(self.xy, self.section, count)


def log_normalised(values: sparse.csr_array) -> sparse.csr_array:
    """log(1 + counts per 10,000), unless the section is on a log scale already."""
    if (values.data % 1).any() and values.data.max() < _LARGEST_LOG:
        return values
    scale = LIBRARY_SIZE / np.maximum(values.sum(axis=1), 1e-9)
    return sparse.csr_array(values * scale[:, None].astype(np.float32)).log1p()


@dataclass(frozen=True)
class Measured:
    """Expression over the genes of all sections, in order of name."""

    raw: sparse.csr_array
    log: sparse.csr_array
    genes: pd.Index
    has_gene: np.ndarray  # [sections, genes]
    section: np.ndarray

    @classmethod
    def of(cls, counts: Sequence[tuple[sparse.csr_array, pd.Index]]) -> Self:
        """From each section's counts [spots, genes] and its genes' names."""
        genes = pd.Index(sorted({gene for _, own in counts for gene in own}), dtype=object)

        def widened(values: sparse.csr_array, own: pd.Index) -> sparse.csr_array:
            parts = values.data, genes.get_indexer(own)[values.indices], values.indptr
            return sparse.csr_array(parts, (values.shape[0], len(genes)))

        raw = sparse.vstack([widened(values, own) for values, own in counts], format="csr")
        log = sparse.vstack([widened(log_normalised(values), own) for values, own in counts], format="csr")
        section = np.repeat(np.arange(len(counts)), [values.shape[0] for values, _ in counts])
        return cls(raw, log, genes, np.array([genes.isin(own) for _, own in counts]), section)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.raw[rows], self.log[rows], self.genes, self.has_gene, self.section[rows])

    def values(self, genes: Sequence[str] | pd.Index) -> np.ndarray:
        """[spots, genes] on the log scale; NaN where a section lacks the gene."""
        columns = self.genes.get_indexer(genes)
        found, values = columns >= 0, np.full((len(self.section), len(columns)), np.nan, np.float32)
        present = self.has_gene[:, columns[found]][self.section]
        values[:, found] = np.where(present, self.log[:, columns[found]].toarray(), np.nan)
        return values


@dataclass(frozen=True)
class SpotTraining:
    """All that an expression model may learn from. It holds no other spot's expression."""

    spots: Spots  # whole sections, so that training spots keep their neighbours
    rows: np.ndarray  # the training spots among them
    expression: np.ndarray  # [rows, genes], on the log scale
    genes: pd.Index  # the landmarks, then the decoded genes
    landmarks: int
    inner: np.ndarray  # each row's inner fold
    patient: np.ndarray  # each row's, as a number
    links: pd.DataFrame | None  # STRING's

    def of_landmarks(self) -> Self:
        return replace(self, expression=self.expression[:, : self.landmarks], genes=self.genes[: self.landmarks])

    def among(self, keep: np.ndarray) -> Self:
        """With only the rows where `keep` is true."""
        return replace(self, **{name: getattr(self, name)[keep] for name in ("rows", "expression", "inner", "patient")})
