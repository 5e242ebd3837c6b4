"""What is settled for a whole cohort before its samples are measured: populations, niches, markers and the unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from stratascope.data.tissue import Features, Image
from stratascope.spatial.niches import WINDOW, Niches, windows
from stratascope.spatial.panel import MarkerScale
from stratascope.spatial.point_patterns import Pattern
from stratascope.spatial.zones import COMPARTMENTS, guess_compartment

ASSUMED_SPACING = 9  # microns from a cell to its nearest, where the unit is unknown
_SAMPLED_CELLS = 30_000
_SAMPLED_VALUES = 6_000_000


@dataclass(frozen=True)
class Population:
    """A cell type, or a compartment of several."""

    name: str
    codes: tuple[int, ...]
    is_compartment: bool = False


def even_rows(count: int, wanted: int) -> np.ndarray:
    """That many positions, or all, at random but the same each time."""
    return np.sort(np.random.default_rng(count).permutation(count)[:wanted])


def pattern_of(image: Image, types: int, microns: float = 1) -> Pattern:
    codes = np.where(image.cell_type < 0, types, np.minimum(image.cell_type, types, dtype=np.int64)).astype(np.int64)
    return Pattern((image.xy - image.xy.min(axis=0)) * microns, codes, types + 1, image.graph)


@dataclass(frozen=True)
class Glimpse:
    """A few of one sample's cells."""

    counts: np.ndarray  # of all its cells, by type
    windows: sparse.csr_array
    values: np.ndarray
    spacing: np.ndarray

    @classmethod
    def of(cls, image: Image, features: Features, share: float) -> Self:
        """`share` is how much of the cohort's sample this one is to give."""
        pattern = pattern_of(image, len(features.types))
        rows = even_rows(len(image), int(np.ceil(share * _SAMPLED_CELLS)))
        valued = even_rows(
            len(image), int(np.ceil(share * min(_SAMPLED_CELLS, _SAMPLED_VALUES / max(1, len(features.markers)))))
        )
        spacing = pattern.tree.query(pattern.xy[rows], [2])[0].ravel()
        around = windows(pattern.nearest_types(rows, WINDOW), pattern.types)
        return cls(pattern.counts, around, image.values[valued], spacing)


@dataclass(frozen=True, kw_only=True)
class Design:
    features: Features
    types: np.ndarray  # their codes, from the commonest down
    compartment_of: np.ndarray  # for each type, a position in `COMPARTMENTS`
    microns: float  # in one unit of the positions
    is_unit_assumed: bool
    niche_make_up: np.ndarray  # as `Niches` has it; empty without two types
    markers: np.ndarray  # their numbers, from the most variable down
    thresholds: np.ndarray
    ratios: Sequence[tuple[str, str]] = ()  # chosen pairs of types or compartments

    @classmethod
    def fit(cls, glimpses: Sequence[Glimpse], features: Features, ratios: Sequence[tuple[str, str]] = ()) -> Self:
        counts = np.sum([glimpse.counts for glimpse in glimpses], axis=0)[:-1]
        spacing = np.concatenate([glimpse.spacing for glimpse in glimpses])
        spacing = spacing[np.isfinite(spacing) & (spacing > 0)]
        assumed = ASSUMED_SPACING / float(np.median(spacing)) if len(spacing) else 1
        around = sparse.vstack([glimpse.windows for glimpse in glimpses])
        values = np.concatenate([glimpse.values for glimpse in glimpses])
        scale = MarkerScale.fit(values)
        compartments = features.compartments or map(guess_compartment, features.types)
        return cls(
            features=features,
            types=np.argsort(-counts, kind="stable"),
            compartment_of=np.array([COMPARTMENTS.index(name) for name in compartments], int),
            microns=features.microns or assumed,
            is_unit_assumed=not features.microns,
            niche_make_up=Niches.fit(around).make_up if len(counts) > 1 else np.empty(0),
            markers=np.argsort(-pd.DataFrame(scale(values)).var().fillna(0).to_numpy(), kind="stable"),
            thresholds=scale.thresholds(values),
            ratios=ratios,
        )

    def _type(self, code: int) -> Population:
        return Population(self.features.types[code], (code,))

    @cached_property
    def compartments(self) -> dict[str, Population]:
        """One that has a single type is that type's population."""
        found = {}
        for number, name in enumerate(COMPARTMENTS[:-1]):
            if codes := tuple(np.flatnonzero(self.compartment_of == number).tolist()):
                found[name] = (
                    Population(f"{name.lower()} compartment", codes, True) if codes[1:] else self._type(*codes)
                )
        return found

    @cached_property
    def populations(self) -> list[Population]:
        """Compartments, then types from the commonest down."""
        return list(dict.fromkeys([*self.compartments.values(), *map(self._type, self.types.tolist())]))

    @property
    def niches(self) -> Niches | None:
        return Niches(self.niche_make_up) if self.niche_make_up.size else None

    def membership(self, populations: Sequence[Population]) -> np.ndarray:
        """0/1, [populations, a `Pattern`'s types]."""
        table = np.zeros((len(populations), len(self.features.types) + 1))
        for row, population in zip(table, populations, strict=True):
            row[list(population.codes)] = 1
        return table

    def population(self, name: str) -> Population | None:
        """A type by its name, or else a compartment."""
        return next((own for own in self.populations if own.name == name), None) or self.compartments.get(
            name.capitalize()
        )
