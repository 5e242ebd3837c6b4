"""A measurement as a ratio of two sums over cells.

One description gives both a sample's totals and what each cell adds to them, which is what explains a model's score.
Totals are summed over a patient's samples, and a denominator of 0 means missing: so a sample that lacks a type says
nothing about that type's contacts, distances or markers.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from stratascope.data.tissue import Image
from stratascope.spatial.design import Design, pattern_of
from stratascope.spatial.niches import WINDOW
from stratascope.spatial.point_patterns import Pattern
from stratascope.spatial.zones import zones

MARGIN_CONTACTS = 3
_VALUES_AT_ONCE = 1_000_000
_CACHED_VALUES_A_CELL = 16  # of one table's sums, which with hundreds of types would outweigh the cells


@dataclass(frozen=True)
class Measurement:
    name: str
    # The cells that it is about, to be lit up in the tissue.
    first: str | None = None
    second: str | None = None
    marker: str | None = None
    niche: int | None = None


@dataclass(frozen=True)
class Sample:
    """One sample, with what several families need."""

    image: Image
    design: Design
    is_exact: bool = False  # distances are measured from every cell, and not from a sample of them
    cache: dict[Hashable, Any] = field(default_factory=dict)  # other designs of the same image may share it

    @cached_property
    def pattern(self) -> Pattern:
        return pattern_of(self.image, len(self.design.features.types), self.design.microns)

    @cached_property
    def cells(self) -> tuple[np.ndarray, sparse.csc_array]:
        """Every cell's row, and their types as [types, rows]."""
        every = np.arange(len(self.image))
        return every, self.pattern.membership(every, np.ones(len(every)))

    @cached_property
    def centres(self) -> tuple[np.ndarray, sparse.csc_array]:
        """The same for the cells that stand for the rest, each with its weight."""
        return self.pattern.centres[0], self.pattern.membership(*self.pattern.centres)

    @cached_property
    def niche(self) -> np.ndarray | None:
        if self.design.niches is None:
            return None
        if "nearest types" not in self.cache:
            self.cache["nearest types"] = self.pattern.nearest_types(np.arange(len(self.image)), WINDOW)
        return self.design.niches.assign(self.cache["nearest types"])

    @cached_property
    def zone(self) -> np.ndarray | None:
        if (tumour := self.design.compartments.get("Tumour")) is None:
            return None
        return zones(self.pattern.graph, np.isin(self.pattern.codes, tumour.codes), MARGIN_CONTACTS)


type CellValues = Callable[[Sample, np.ndarray], np.ndarray]  # of the cells at some rows


@dataclass(frozen=True, eq=False)
class Table:
    """Values with a row a cell, which are summed within groups of cells: by default their types."""

    columns: int
    values: CellValues
    key: Hashable = None  # names all that the values depend on, if they are to be cached
    of_centres: bool = False  # a sample of the cells may stand for all
    groups: CellValues | None = None  # 0/1 [rows, groups]

    def _pieces(self, sample: Sample) -> Iterator[tuple[np.ndarray, Any, np.ndarray]]:
        """Rows, their groups as [groups, rows], and their values."""
        rows, types = sample.centres if self.of_centres and not sample.is_exact else sample.cells
        for start in range(0, len(rows), step := max(1, _VALUES_AT_ONCE // self.columns)):
            own = rows[start : start + step]
            by_type = types if len(own) == len(rows) else types[:, start : start + step]
            yield own, self.groups(sample, own).T if self.groups else by_type, self.values(sample, own)

    def sums(self, sample: Sample) -> np.ndarray:
        """[groups, columns]."""
        if (known := sample.cache.get(self.key)) is not None:
            return known
        sums = np.sum([groups @ values for _, groups, values in self._pieces(sample)], axis=0)
        if self.key and sums.size <= _CACHED_VALUES_A_CELL * len(sample.image):
            sample.cache[self.key] = sums
        return sums

    def by_cell(self, sample: Sample, weights: np.ndarray) -> np.ndarray:
        """[cells, outputs]: what each cell adds to the sums, weighted by `weights` [groups, columns, outputs]."""
        added = np.zeros((len(sample.image), weights.shape[2]))
        for rows, groups, values in self._pieces(sample):
            by_row = groups.T
            for output in np.flatnonzero(weights.any(axis=(0, 1))):
                added[rows, output] = np.einsum("ij,ij->i", by_row @ weights[..., output], values)
        return added


@dataclass(frozen=True)
class Term:
    """Adds `factor * (left @ sums @ right.T)[first, second]` to some of a block's numerators or denominators."""

    table: Table
    left: np.ndarray  # 0/1 [populations, the table's groups]
    first: np.ndarray
    second: np.ndarray | int = 0
    right: np.ndarray | None = None  # 0/1 [populations, the table's columns]; without it, `second` picks a column
    factor: np.ndarray | float = 1
    at: np.ndarray | slice = field(default_factory=lambda: slice(None))  # among the block's measurements

    def totals(self, sums: np.ndarray) -> np.ndarray:
        joined = self.left @ sums if self.right is None else self.left @ sums @ self.right.T
        return self.factor * joined[self.first, self.second]

    def on_sums(self, weights: np.ndarray) -> np.ndarray:
        """Weights of the block's totals [measurements, outputs] as weights of the table's sums."""
        columns = self.table.columns if self.right is None else len(self.right)
        joined = np.zeros((len(self.left), columns, weights.shape[1]))
        np.add.at(joined, (self.first, np.asarray(self.second)), weights[self.at] * np.reshape(self.factor, (-1, 1)))
        return np.tensordot(self.left.T, joined if self.right is None else self.right.T @ joined, 1)


@dataclass(frozen=True)
class Block:
    """Measurements that share one definition: `finish` of (numerator + prior) / (denominator + prior)."""

    family: str
    definition: str
    measurements: list[Measurement]
    numerator: Sequence[Term]
    denominator: Sequence[Term]
    prior: float = 0
    finish: Callable[[np.ndarray], np.ndarray] = np.asarray  # it never falls as the ratio rises
    is_share: bool = False


@dataclass(frozen=True)
class Catalogue:
    """Blocks, with their measurements in one row."""

    blocks: Sequence[Block]

    def __len__(self) -> int:
        return len(self.measurements)

    @cached_property
    def measurements(self) -> list[Measurement]:
        return [own for block in self.blocks for own in block.measurements]

    @cached_property
    def block_of(self) -> np.ndarray:
        return np.arange(len(self.blocks)).repeat([len(block.measurements) for block in self.blocks])

    @cached_property
    def families(self) -> np.ndarray:
        return np.array([block.family for block in self.blocks])[self.block_of]

    @cached_property
    def priors(self) -> np.ndarray:
        return np.array([block.prior for block in self.blocks])[self.block_of]

    @cached_property
    def _terms(self) -> dict[Table, list[tuple[int, np.ndarray, Term]]]:
        """By table: 0 for a numerator or 1 for a denominator, the block's positions, and the term."""
        terms: dict[Table, list[tuple[int, np.ndarray, Term]]] = {}
        for number, block in enumerate(self.blocks):
            for side, own in enumerate((block.numerator, block.denominator)):
                for term in own:
                    terms.setdefault(term.table, []).append((side, np.flatnonzero(self.block_of == number), term))
        return terms

    def totals(self, sample: Sample) -> np.ndarray:
        """[2, measurements]: numerators and denominators."""
        totals = np.zeros((2, len(self)))
        for table, terms in self._terms.items():
            sums = table.sums(sample)
            for side, positions, term in terms:
                totals[side, positions[term.at]] += term.totals(sums)
        return totals

    def by_cell(self, sample: Sample, weights: np.ndarray) -> np.ndarray:
        """[cells, outputs]: what each cell adds to the totals, weighted by `weights` [2, measurements, outputs]."""
        added = np.zeros((len(sample.image), weights.shape[2]))
        for table, terms in self._terms.items():
            on_sums = np.sum([term.on_sums(weights[side, positions]) for side, positions, term in terms], axis=0)
            added += table.by_cell(sample, on_sums)
        return added

    def ratios(self, totals: np.ndarray) -> np.ndarray:
        """[rows, measurements] from totals [rows, 2, measurements], with NaN where there is nothing to measure."""
        numerators, denominators = totals[:, 0], np.where(totals[:, 1] > 0, totals[:, 1], np.nan)
        return (numerators + self.priors) / (denominators + self.priors)

    def finished(self, ratios: np.ndarray) -> np.ndarray:
        """The measurements' values [rows, measurements]."""
        return np.hstack([block.finish(ratios[:, self.block_of == n]) for n, block in enumerate(self.blocks)])
