"""The spot graph with its three edge types, and the graph of domains above it.

Domains are probabilities, so an edge has a probability of each type. With certain domains these are the paper's types.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from stratascope.data.spots import Spots
from stratascope.models.layers.sparse import SparseMatrix

EDGE_KINDS = ("Intra-domain", "Inter-domain", "Boundary")


def edge_types(own: np.ndarray, other: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """[edges, 3] for the edges from `other` to `own`. Intra-domain needs all the spot's neighbours alike."""
    all_alike = domains.copy()
    np.multiply.at(all_alike, own, domains[other])
    intra, alike = all_alike.sum(axis=1)[own], (domains[own] * domains[other]).sum(axis=1)
    return np.c_[intra, 1 - alike, alike - intra].clip(0, 1)


def _types_by_morphology(own: np.ndarray, other: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Neighbours are alike when the cosine of their features is above the median."""
    unit = components / (np.linalg.norm(components, axis=1, keepdims=True) + 1e-9)
    alike = (cosine := (unit[own] * unit[other]).sum(axis=1)) >= np.median(cosine)
    on_boundary = np.bincount(own, ~alike, len(components))[own] > 0
    return np.c_[alike & ~on_boundary, ~alike, alike & on_boundary].astype(float)


@dataclass(frozen=True)
class SpotGraph:
    edges: np.ndarray  # [2, edges]: each spot, and a neighbour that sends to it
    types: np.ndarray  # [edges, 3]
    typed: SparseMatrix  # [3 * spots, spots], a row for each spot and type, normalised by degree
    members: SparseMatrix  # [spots, domains of each section]
    pooling: SparseMatrix  # [domains, spots]: the mean over members
    between: SparseMatrix  # [domains, domains], normalised as in a GCN

    @classmethod
    def of(cls, spots: Spots, components: np.ndarray, domains: np.ndarray, neighbours: int, source: str) -> Self:
        """`domains` is [spots, domains] of probabilities, and `source` is the setting `edge_types`."""
        adjacency = spots.neighbours(neighbours)
        own, other = adjacency.nonzero()
        if source == "morphology" and len(own):
            types = _types_by_morphology(own, other, components)
        else:
            types = edge_types(own, other, np.ones((len(spots), 1)) if source == "none" else domains)
        degree = np.maximum(adjacency.sum(axis=1), 1)
        weights = types / np.sqrt(degree[own] * degree[other])[:, None]
        places = (3 * own[:, None] + np.arange(3)).ravel(), other.repeat(3)
        typed = sparse.coo_array((weights.ravel(), places), (3 * len(spots), len(spots)))

        members = sparse.block_diag([sparse.coo_array(domains[spots.section == s]) for s in np.unique(spots.section)])
        members = sparse.csr_array(members)[
            :, np.flatnonzero(np.asarray(members.sum(axis=0)).ravel() >= 0.5 / domains.shape[1])
        ]
        crossings = members.T @ adjacency @ members
        linked = (crossings + crossings.T).minimum(1).tolil()
        linked.setdiag(1)
        scale = sparse.diags_array(linked.sum(axis=1) ** -0.5)
        pooling = sparse.diags_array(1 / members.sum(axis=0)) @ members.T
        return cls(np.stack([own, other]), types, *map(SparseMatrix, (typed, members, pooling, scale @ linked @ scale)))

    def spot_kinds(self) -> np.ndarray:
        """For each spot, the type that most of its edges have."""
        totals = np.zeros((self.members.shape[0], len(EDGE_KINDS)))
        np.add.at(totals, self.edges[0], self.types)
        return totals.argmax(axis=1)
