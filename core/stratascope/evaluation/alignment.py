"""One space for the embeddings of several models.

Each model's dense layers are reduced to their principal components and rotated onto the first model's, using only
patients that both trained on. The score joins them with equal weight, because it also holds the linear parts.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import orthogonal_procrustes

COMPONENTS = 8


def _with_ones(embedding: np.ndarray) -> np.ndarray:
    return np.c_[embedding, np.ones(len(embedding))]


def _principal(embedding: np.ndarray) -> np.ndarray:
    """An affine map [dimensions + 1, components] to principal components with a total variance of 1."""
    centre = embedding.mean(axis=0, dtype=float)
    axes = np.linalg.eigh(np.cov(embedding.T))[1][:, ::-1][:, :COMPONENTS]
    axes = axes / (np.sqrt(((embedding - centre) @ axes).var(axis=0).sum()) + 1e-9)
    return np.vstack([axes, -centre @ axes])


def fit_projections(embeddings: Sequence[np.ndarray], trained_on: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each model, given its view of all patients and the ones it trained on, a map into the shared space."""
    maps = [_principal(one[rows]) for one, rows in zip(embeddings, trained_on, strict=True)]
    spaces = [_with_ones(one) @ to_space for one, to_space in zip(embeddings, maps, strict=True)]
    projections = []
    for to_space, space, rows in zip(maps, spaces, trained_on, strict=True):
        shared = np.intersect1d(rows, trained_on[0])
        projections.append(to_space @ orthogonal_procrustes(space[shared], spaces[0][shared])[0])
    return projections


def project(embedding: np.ndarray, score: np.ndarray, projection: np.ndarray) -> np.ndarray:
    return np.c_[_with_ones(embedding) @ projection, score / np.sqrt(score.shape[1])]
