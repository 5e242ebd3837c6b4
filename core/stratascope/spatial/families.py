"""The measurements, family by family. None knows an outcome.

Each is a numerator over a denominator. Both are summed over a patient's samples, and a denominator of 0 means missing:
so a sample that lacks a type says nothing about that type's contacts, distances or markers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, combinations_with_replacement

import numpy as np
from scipy import sparse

from stratascope.data.tissue import Image
from stratascope.spatial.design import Design, Population, pattern_of
from stratascope.spatial.niches import WINDOW
from stratascope.spatial.point_patterns import Pattern, expected_contacts
from stratascope.spatial.zones import zones

RADII = (15, 30, 60)  # microns
MARGIN_CONTACTS = 3
CONTACT_PRIOR = 5

# Bounds, by the commonest populations and the most variable markers.
MAX_CONTACT_POPULATIONS = 30
MAX_POPULATIONS = 14
MAX_MARKERS_BY_POPULATION = 60
MAX_COEXPRESSED = 20

type Totals = tuple[np.ndarray, np.ndarray]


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

    @cached_property
    def pattern(self) -> Pattern:
        return pattern_of(self.image, len(self.design.features.types), self.design.microns)

    @cached_property
    def niche(self) -> np.ndarray | None:
        return self.design.niches.assign(self.pattern) if self.design.niches else None

    @cached_property
    def zone(self) -> np.ndarray | None:
        if (tumour := self.design.compartments.get("Tumour")) is None:
            return None
        return zones(self.pattern.graph, np.isin(self.pattern.codes, tumour.codes), MARGIN_CONTACTS)

    def sums_by_type(self, values: np.ndarray) -> np.ndarray:
        """[types, columns], of values [cells, columns]."""
        cells = len(self.pattern.codes)
        return (
            sparse.csc_array((np.ones(cells), self.pattern.codes, np.arange(cells + 1)), (self.pattern.types, cells))
            @ values
        )


@dataclass(frozen=True)
class Block:
    """Measurements that share one definition."""

    family: str
    definition: str
    measurements: list[Measurement]
    totals: Callable[[Sample], Totals]
    finish: Callable[[np.ndarray, np.ndarray], np.ndarray] = np.divide  # of totals whose denominator is above 0
    is_share: bool = False


def _log_ratio(prior: float) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    return lambda numerator, denominator: np.log2((numerator + prior) / (denominator + prior))


def _pairs(populations: Sequence[Population]) -> tuple[np.ndarray, np.ndarray]:
    """The positions of each population with itself, and with each later one that shares no cell with it."""
    pairs = combinations_with_replacement(enumerate(populations), 2)
    kept = [(i, j) for (i, a), (j, b) in pairs if i == j or not set(a.codes) & set(b.codes)]
    first, second = np.array(kept, int).reshape(-1, 2).T
    return first, second


def _of_pairs(text: str, populations: Sequence[Population], first: np.ndarray, second: np.ndarray) -> list[Measurement]:
    names = [(populations[i].name, populations[j].name) for i, j in zip(first, second, strict=True)]
    return [Measurement(text.format(*pair), *pair) for pair in names]


def _composition(design: Design) -> Iterator[Block]:
    populations, member = design.populations, design.membership(design.populations)

    def named(text: str) -> list[Measurement]:
        return [Measurement(text.format(own.name), own.name) for own in populations]

    def over(denominator: Callable[[Pattern], float]) -> Callable[[Sample], Totals]:
        def totals(sample: Sample) -> Totals:
            size = denominator(sample.pattern)
            return member @ sample.pattern.counts * (size > 0), np.full(len(member), size)

        return totals

    shares = over(lambda pattern: pattern.counts[:-1].sum())
    yield Block("shares", "The share of the cells that have a type.", named("Share of {}"), shares, is_share=True)
    text = "Cells in a square millimetre of the sample's convex hull."
    yield Block("densities", text, named("Density of {}"), over(lambda pattern: pattern.area / 1e6))

    chosen = [(a, b) for names in design.ratios for a, b in [map(design.population, names)] if a and b]
    pairs = list(dict.fromkeys([*((b, a) for a, b in combinations(design.compartments.values(), 2)), *chosen]))
    sides = [design.membership([pair[side] for pair in pairs]) for side in (0, 1)]
    yield Block(
        "shares",
        "log2 of the ratio of the two numbers of cells, with half a cell added to each.",
        [Measurement(f"Ratio of {a.name} to {b.name}", a.name, b.name) for a, b in pairs],
        lambda sample: (sides[0] @ sample.pattern.counts, sides[1] @ sample.pattern.counts),
        _log_ratio(0.5),
    )


def _contacts(design: Design) -> Iterator[Block]:
    """Those among compartments are a family of their own, so that hundreds of pairs of types do not drown them."""
    populations = design.populations[:MAX_CONTACT_POPULATIONS]
    member, pairs = design.membership(populations), _pairs(populations)

    def block(family: str, first: np.ndarray, second: np.ndarray) -> Block:
        def totals(sample: Sample) -> Totals:
            pattern, ends = sample.pattern, 1 + (first == second)
            expected = expected_contacts(len(pattern.graph.pairs[0]), member @ pattern.counts, len(pattern.xy))
            return (member @ pattern.contacts @ member.T)[first, second] / ends, expected[first, second] / ends

        return Block(
            family,
            "log2 of the Delaunay contacts between the two over those expected if labels were shuffled within each "
            f"sample, with {CONTACT_PRIOR} added to each. Above 0 they seek each other, and below 0 they keep apart.",
            _of_pairs("Contacts of {} with {}, over expected", populations, first, second),
            totals,
            _log_ratio(CONTACT_PRIOR),
        )

    if {"Tumour", "Immune"} <= design.compartments.keys():
        sides = [design.compartments[name] for name in ("Tumour", "Immune")]
        tumour, immune = design.membership(sides)[:, None]
        yield Block(
            "mixing",
            "Contacts between tumour and immune cells, over those among immune cells (Keren and others, 2018). It is "
            "low where the two keep to their own territories.",
            [Measurement("Tumour-immune mixing score", sides[0].name, sides[1].name)],
            lambda sample: (
                (tumour @ sample.pattern.contacts @ immune.T)[0],
                (immune @ sample.pattern.contacts @ immune.T)[0] / 2,
            ),
        )
    of_compartments = pairs[1] < len(design.compartments)
    yield block("mixing", *(side[of_compartments] for side in pairs))
    yield block("contacts", *(side[~of_compartments] for side in pairs))


def _distances(design: Design) -> Iterator[Block]:
    populations = design.populations[:MAX_POPULATIONS]
    member, (first, second) = design.membership(populations), _pairs(populations)
    about, radius = "about " if design.is_unit_assumed else "", np.repeat(RADII, len(first))

    def ripley_totals(sample: Sample) -> Totals:
        pattern = sample.pattern
        found, centres = pattern.neighbours_within(RADII)
        intensity = (member @ pattern.counts - np.eye(len(member))).clip(0) / (pattern.area or 1)
        both_ways = member @ found @ member.T, (centres @ member.T)[:, :, None] * intensity
        numerator, denominator = ((one + one.swapaxes(1, 2))[:, first, second].ravel() for one in both_ways)
        return numerator, denominator

    yield Block(
        "clustering",
        "Besag's cross-type L(r) less r, in µm, with the border correction in the sample's convex hull. It is 0 for "
        "cells placed at random, and higher where the two lie together.",
        [
            own
            for r in RADII
            for own in _of_pairs(f"Clustering of {{}} with {{}} within {about}{r} µm", populations, first, second)
        ],
        ripley_totals,
        lambda found, expected: np.sqrt(found / expected / np.pi) - radius,
    )

    source, target = np.r_[first, second[first != second]], np.r_[second, first[first != second]]

    def distance_totals(sample: Sample) -> Totals:
        by_target = np.array([sample.pattern.nearest_distances(row > 0) for row in member]) @ member.T
        return by_target[target, 0, source], by_target[target, 1, source]

    text = "The mean distance, in µm, from a cell of the first kind to the nearest other cell of the second."
    yield Block(
        "distances", text, _of_pairs("Distance from {} to the nearest {}", populations, source, target), distance_totals
    )


def _places(design: Design) -> Iterator[Block]:
    if design.niches:
        count = len(design.niches)
        yield Block(
            "niches",
            f"The share of cells in a niche. Niches are k-means clusters of the types of each cell's {WINDOW} nearest "
            "cells (Schürch and others, 2020), and are named by their mean make-up.",
            [
                Measurement(f"Share of cells in n{name[1:]}", niche=n)
                for n, name in enumerate(design.niches.names(design.features.types))
            ],
            lambda sample: (np.bincount(np.asarray(sample.niche), minlength=count), np.full(count, len(sample.image))),
            is_share=True,
        )
    if (tumour := design.compartments.get("Tumour")) is None:
        return
    populations, places = (
        design.populations[:MAX_POPULATIONS],
        ("in the tumour core", "in the tumour margin", "outside the tumour"),
    )
    member = design.membership(populations)

    def totals(sample: Sample) -> Totals:
        by_zone = sample.sums_by_type(np.eye(len(places))[sample.zone])
        return (
            np.r_[by_zone.sum(axis=0), (member @ by_zone).ravel()],
            np.r_[np.full(len(places), by_zone.sum()), np.tile(by_zone.sum(axis=0), len(member))],
        )

    yield Block(
        "zones",
        "In the core, most cells within two contacts are tumour cells. The margin reaches "
        f"{MARGIN_CONTACTS} contacts beyond it, and the rest is outside.",
        [Measurement(f"Share of cells {place}", tumour.name) for place in places]
        + [
            Measurement(f"Share of {own.name} among cells {place}", own.name, tumour.name)
            for own in populations
            for place in places
        ],
        totals,
        is_share=True,
    )


def _markers(design: Design) -> Iterator[Block]:
    names, thresholds = design.features.markers, design.thresholds
    variable = np.sort(design.markers[:MAX_MARKERS_BY_POPULATION])

    def block(family: str, text: str, definition: str, within: Sequence[Population], is_positive: bool) -> Block:
        """Of every marker in all cells, and of the most variable in each population."""
        member = design.membership(within)

        def totals(sample: Sample) -> Totals:
            values = sample.image.values
            parts = values > thresholds if is_positive else np.nan_to_num(values), ~np.isnan(values)
            sums, counts = (
                np.r_[own.sum(axis=0), (member @ own[:, variable]).ravel()] for own in map(sample.sums_by_type, parts)
            )
            return sums, counts

        measurements = [Measurement(text.format(name, "all cells"), marker=name) for name in names]
        measurements += [
            Measurement(text.format(names[n], own.name), own.name, marker=names[n]) for own in within for n in variable
        ]
        return Block(family, definition, measurements, totals, is_share=is_positive)

    positive = "A cell is positive above Otsu's threshold of the marker's arcsinh, over a sample of the cohort's cells."
    yield block(
        "markers", "Mean {} in {}", "The mean of the imported values.", design.populations[:MAX_POPULATIONS], False
    )
    yield block("positive", "Share positive for {} in {}", positive, list(design.compartments.values()), True)

    paired = np.sort(design.markers[:MAX_COEXPRESSED])
    upper = np.triu_indices(len(paired), 1)

    def both_totals(sample: Sample) -> Totals:
        values = sample.image.values[:, paired]
        is_high, is_known = (values > thresholds[paired]).astype(float), (~np.isnan(values)).astype(float)
        return (is_high.T @ is_high)[upper], (is_known.T @ is_known)[upper]

    both = [
        Measurement(f"Share positive for both {names[a]} and {names[b]}", marker=names[a])
        for a, b in combinations(paired, 2)
    ]
    yield Block("co-expression", f"Of all cells. {positive}", both, both_totals, is_share=True)


def blocks_of(design: Design) -> list[Block]:
    """Every family that the cohort's cells allow."""
    families = [_composition, _contacts, _distances, _places] if design.features.types else []
    families += [_markers] if design.features.markers else []
    return [block for family in families for block in family(design) if block.measurements]


def sample_totals(blocks: Sequence[Block], sample: Sample) -> np.ndarray:
    """[2, measurements]: numerators and denominators."""
    return np.hstack([np.array(block.totals(sample), float) for block in blocks])


def finished(blocks: Sequence[Block], totals: np.ndarray) -> np.ndarray:
    """[rows, measurements] from totals [rows, 2, measurements], with NaN where there is nothing to measure."""
    parts = np.split(totals, np.cumsum([len(block.measurements) for block in blocks])[:-1], axis=2)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.hstack([block.finish(part[:, 0], part[:, 1]) for block, part in zip(blocks, parts, strict=True)])
    return np.where(totals[:, 1] > 0, values, np.nan)
