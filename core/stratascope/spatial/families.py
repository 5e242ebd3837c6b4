"""The measurements, family by family, as `terms` describes them. None knows an outcome."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, combinations_with_replacement

import numpy as np

from stratascope.spatial.design import Design, Population
from stratascope.spatial.niches import WINDOW
from stratascope.spatial.terms import MARGIN_CONTACTS, Block, Catalogue, Measurement, Sample, Table, Term

RADII = (15, 30, 60)  # microns
CONTACT_PRIOR = 5

# Bounds, by the commonest populations and the most variable markers.
MAX_CONTACT_POPULATIONS = 30
MAX_POPULATIONS = 14
MAX_MARKERS_BY_POPULATION = 60
MAX_COEXPRESSED = 20

_MEAN, _MEAN_DEFINITION = "Mean {} in {}", "The mean of the imported values."
_CELLS = Table(1, lambda _, rows: np.ones((len(rows), 1)), "cells")


def _everyone(design: Design) -> np.ndarray:
    return np.ones((1, len(design.features.types) + 1))


def _grid(rows: int, columns: Sequence[int] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row with each of the columns."""
    return np.arange(rows).repeat(len(columns)), np.tile(columns, rows)


def _both_ways(term: Term) -> list[Term]:
    """A pair's total, half from the cells of each side."""
    half = replace(term, factor=term.factor / 2)
    return [half, replace(half, first=np.asarray(term.second), second=term.first)]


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
    each, whole = np.arange(len(member)), np.zeros(len(member), int)

    def named(text: str) -> list[Measurement]:
        return [Measurement(text.format(own.name), own.name) for own in populations]

    yield Block(
        "shares",
        "The share of the cells that have a type.",
        named("Share of {}"),
        [Term(_CELLS, member, each)],
        [Term(_CELLS, member.max(axis=0, keepdims=True), whole)],
        is_share=True,
    )

    def presence_and_area(sample: Sample, rows: np.ndarray) -> np.ndarray:
        area = sample.pattern.area / 1e6
        return np.tile([area > 0, area / len(sample.image)], (len(rows), 1))

    areas = Table(2, presence_and_area, ("areas", design.microns))
    yield Block(
        "densities",
        "Cells in a square millimetre of the sample's convex hull.",
        named("Density of {}"),
        [Term(areas, member, each)],
        [Term(areas, _everyone(design), whole, 1)],
    )

    chosen = [(a, b) for names in design.ratios for a, b in [map(design.population, names)] if a and b]
    pairs = list(dict.fromkeys([*((b, a) for a, b in combinations(design.compartments.values(), 2)), *chosen]))
    above, below = (
        Term(_CELLS, design.membership([pair[side] for pair in pairs]), np.arange(len(pairs))) for side in (0, 1)
    )
    yield Block(
        "shares",
        "log2 of the ratio of the two numbers of cells, with half a cell added to each.",
        [Measurement(f"Ratio of {a.name} to {b.name}", a.name, b.name) for a, b in pairs],
        [above],
        [below],
        prior=0.5,
        finish=np.log2,
    )


def _contacts(design: Design) -> Iterator[Block]:
    """Those among compartments are a family of their own, so that hundreds of pairs of types do not drown them."""
    populations = design.populations[:MAX_CONTACT_POPULATIONS]
    member, pairs = design.membership(populations), _pairs(populations)
    found = Table(member.shape[1], lambda sample, rows: sample.pattern.contacts(rows), "contacts")
    expected = Table(member.shape[1], lambda sample, rows: sample.pattern.expected_contacts(rows), "expected contacts")

    def edges(table: Table, first: np.ndarray, second: np.ndarray) -> list[Term]:
        return _both_ways(Term(table, member, first, second, member, factor=1 / (1 + (first == second))))

    def block(family: str, first: np.ndarray, second: np.ndarray) -> Block:
        return Block(
            family,
            "log2 of the Delaunay contacts between the two over those expected if labels were shuffled within each "
            f"sample, with {CONTACT_PRIOR} added to each. Above 0 they seek each other, and below 0 they keep apart.",
            _of_pairs("Contacts of {} with {}, over expected", populations, first, second),
            edges(found, first, second),
            edges(expected, first, second),
            prior=CONTACT_PRIOR,
            finish=np.log2,
        )

    if {"Tumour", "Immune"} <= design.compartments.keys():
        sides = [design.compartments[name] for name in ("Tumour", "Immune")]
        tumour, immune = (np.array([populations.index(side)]) for side in sides)
        yield Block(
            "mixing",
            "Contacts between tumour and immune cells, over those among immune cells (Keren and others, 2018). It is "
            "low where the two keep to their own territories.",
            [Measurement("Tumour-immune mixing score", sides[0].name, sides[1].name)],
            edges(found, tumour, immune),
            edges(found, immune, immune),
        )
    of_compartments = pairs[1] < len(design.compartments)
    yield block("mixing", *(side[of_compartments] for side in pairs))
    yield block("contacts", *(side[~of_compartments] for side in pairs))


def _clustering(design: Design) -> Iterator[Block]:
    populations = design.populations[:MAX_POPULATIONS]
    member, (first, second) = design.membership(populations), _pairs(populations)
    about, radius = "about " if design.is_unit_assumed else "", np.repeat(RADII, len(first))
    ring, by_ring = np.arange(len(RADII)).repeat(len(first)), np.kron(np.eye(len(RADII)), member)
    first_of, second_of = np.tile(first, len(RADII)), np.tile(second, len(RADII))

    def both_ways(name: str, values: Callable[[Sample, np.ndarray], np.ndarray]) -> list[Term]:
        table = Table(by_ring.shape[1], values, (name, design.microns), of_centres=True)
        sides = (first_of, second_of), (second_of, first_of)
        return [Term(table, member, centre, ring * len(member) + other, by_ring) for centre, other in sides]

    yield Block(
        "clustering",
        "Besag's cross-type L(r) less r, in µm, with the border correction in the sample's convex hull. It is 0 for "
        "cells placed at random, and higher where the two lie together.",
        [
            own
            for r in RADII
            for own in _of_pairs(f"Clustering of {{}} with {{}} within {about}{r} µm", populations, first, second)
        ],
        both_ways("neighbours", lambda sample, rows: sample.pattern.neighbours_within(rows, RADII)),
        both_ways("intensity", lambda sample, rows: sample.pattern.intensity_within(rows, RADII)),
        finish=lambda k: np.sqrt(k / np.pi) - radius,
    )


def _distances(design: Design) -> Iterator[Block]:
    populations = design.populations[:MAX_POPULATIONS]
    member, (first, second) = design.membership(populations), _pairs(populations)
    source, target = np.r_[first, second[first != second]], np.r_[second, first[first != second]]

    def summed_distances(number: int) -> Term:
        def distance_and_count(sample: Sample, rows: np.ndarray) -> np.ndarray:
            distance = sample.pattern.nearest_distances(rows, member[number] > 0)
            return np.c_[np.nan_to_num(distance, posinf=0), np.isfinite(distance)]

        table = Table(2, distance_and_count, ("nearest", populations[number].codes, design.microns), of_centres=True)
        return Term(table, member, source[target == number], at=np.flatnonzero(target == number))

    distances = [summed_distances(number) for number in range(len(populations))]
    yield Block(
        "distances",
        "The mean distance, in µm, from a cell of the first kind to the nearest other cell of the second.",
        _of_pairs("Distance from {} to the nearest {}", populations, source, target),
        distances,
        [replace(term, second=1) for term in distances],
    )


def _places(design: Design) -> Iterator[Block]:
    everyone = _everyone(design)
    if design.niches:
        count = len(design.niches)
        whole, each = _grid(1, range(count))
        yield Block(
            "niches",
            f"The share of cells in a niche. Niches are k-means clusters of the types of each cell's {WINDOW} nearest "
            "cells (Schürch and others, 2020), and are named by their mean make-up.",
            [
                Measurement(f"Share of cells in n{name[1:]}", niche=n)
                for n, name in enumerate(design.niches.names(design.features.types))
            ],
            [
                Term(
                    Table(count, lambda sample, rows: np.eye(count)[np.asarray(sample.niche)[rows]]),
                    everyone,
                    whole,
                    each,
                )
            ],
            [Term(_CELLS, everyone, whole)],
            is_share=True,
        )
    if (tumour := design.compartments.get("Tumour")) is None:
        return
    populations = design.populations[:MAX_POPULATIONS]
    places = ("in the tumour core", "in the tumour margin", "outside the tumour")
    zones = Table(
        len(places), lambda sample, rows: np.eye(len(places))[np.asarray(sample.zone)[rows]], ("zones", tumour.codes)
    )
    definition = (
        "In the core, most cells within two contacts are tumour cells. The margin reaches "
        f"{MARGIN_CONTACTS} contacts beyond it, and the rest is outside."
    )
    whole, each = _grid(1, range(len(places)))
    yield Block(
        "zones",
        definition,
        [Measurement(f"Share of cells {place}", tumour.name) for place in places],
        [Term(zones, everyone, whole, each)],
        [Term(_CELLS, everyone, whole)],
        is_share=True,
    )
    population, zone = _grid(len(populations), range(len(places)))
    yield Block(
        "zones",
        definition,
        [
            Measurement(f"Share of {own.name} among cells {place}", own.name, tumour.name)
            for own in populations
            for place in places
        ],
        [Term(zones, design.membership(populations), population, zone)],
        [Term(zones, everyone, 0 * population, zone)],
        is_share=True,
    )


def _markers(design: Design) -> Iterator[Block]:
    names, thresholds = design.features.markers, design.thresholds
    variable = np.sort(design.markers[:MAX_MARKERS_BY_POPULATION])
    known = Table(len(names), lambda sample, rows: ~np.isnan(sample.image.values[rows]), "known")
    values = Table(len(names), lambda sample, rows: np.nan_to_num(sample.image.values[rows]), "values")
    high = Table(len(names), lambda sample, rows: sample.image.values[rows] > thresholds)

    def block(family: str, text: str, definition: str, within: Sequence[Population], table: Table) -> Block:
        """Of every marker in all cells, and of the most variable in each population."""
        population, marker = _grid(len(within), variable)
        first, second = np.r_[np.zeros(len(names), int), population + 1], np.r_[np.arange(len(names)), marker]
        sums = Term(table, np.r_[_everyone(design), design.membership(within)], first, second)
        measurements = [Measurement(text.format(name, "all cells"), marker=name) for name in names]
        measurements += [
            Measurement(text.format(names[n], own.name), own.name, marker=names[n]) for own in within for n in variable
        ]
        return Block(family, definition, measurements, [sums], [replace(sums, table=known)], is_share=table is high)

    positive = "A cell is positive above Otsu's threshold of the marker's arcsinh, over a sample of the cohort's cells."
    yield block("markers", _MEAN, _MEAN_DEFINITION, design.populations[:MAX_POPULATIONS], values)
    yield block("positive", "Share positive for {} in {}", positive, list(design.compartments.values()), high)

    paired = np.sort(design.markers[:MAX_COEXPRESSED])

    def both(holds: Callable[[np.ndarray], np.ndarray]) -> list[Term]:
        def flags(sample: Sample, rows: np.ndarray) -> np.ndarray:
            return holds(sample.image.values[np.ix_(rows, paired)]).astype(float)

        first, second = np.triu_indices(len(paired), 1)
        return [Term(Table(len(paired), flags, groups=flags), np.eye(len(paired)), first, second)]

    measurements = [
        Measurement(f"Share positive for both {names[a]} and {names[b]}", marker=names[a])
        for a, b in combinations(paired, 2)
    ]
    both_high, both_known = both(lambda own: own > thresholds[paired]), both(lambda own: ~np.isnan(own))
    yield Block("co-expression", f"Of all cells. {positive}", measurements, both_high, both_known, is_share=True)


def catalogue_of(design: Design, other_markers: Sequence[str] = ()) -> Catalogue:
    """Every family that the cohort's cells allow.

    Last come the means of `other_markers`. Images do not hold those, so the caller fills in their totals.
    """
    families = [_composition, _contacts, _clustering, _distances, _places] if design.features.types else []
    families += [_markers] if design.features.markers else []
    means = [Measurement(_MEAN.format(name, "all cells"), marker=name) for name in other_markers]
    blocks = [
        *(block for family in families for block in family(design)),
        Block("markers", _MEAN_DEFINITION, means, [], []),
    ]
    return Catalogue([block for block in blocks if block.measurements])
