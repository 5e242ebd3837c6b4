"""Images that show the same tissue, whatever they are called.

Two images are copies when the cells of one land on those of the other, and the cells that meet are alike. That holds
through new ids and row orders, a shift, turn, mirror or other unit, rescaled markers and some cells left out.
Each image is tried against the few that resemble it most, so the work grows with the cells and not with the pairs.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from stratascope.data.tissue import in_chunks
from stratascope.errors import InputError, counted
from stratascope.store.cohort import Cohort

_MAX_MARKERS = 8
_CANDIDATES = 3  # by each kind of likeness
_MAX_NAMESAKES = 12
_PROBES = 400
_FIRST_PROBES = 24  # enough to dismiss most candidates
_MIN_CELLS = 40  # a smaller image could match by chance, so only its exact copy counts
_REACH = 0.25  # of the usual distance between neighbours
_MIN_LANDED = 0.5
_MIN_CORRELATION = 0.9
_MIN_SAME_TYPES = 0.98
_CELLS_A_READ = 500_000


@dataclass(frozen=True)
class _Cells:
    place: np.ndarray  # x + iy
    values: np.ndarray  # [cells, markers]
    cell_type: np.ndarray  # codes that both cohorts share

    def __getitem__(self, rows: np.ndarray) -> _Cells:
        return _Cells(self.place[rows], self.values[rows], self.cell_type[rows])


@dataclass(frozen=True)
class _Sketch:
    count: int
    probes: _Cells
    origins: np.ndarray  # of four frames: the file's own, the bounding box's, the moments', and those mirrored
    axes: np.ndarray
    likenesses: tuple[np.ndarray, ...]  # make-up; size and shape; bounding box

    def in_frames(self, probes: int) -> np.ndarray:
        """[frames, probes]: the places of the first probes in each frame."""
        relative = (self.probes.place[:probes] - self.origins) / self.axes
        relative[-1] = relative[-1].conj()
        return relative


def _sketch(cells: _Cells, types: int) -> _Sketch:
    place, count = cells.place, len(cells.place)
    corner, far_corner = (complex(end(place.real), end(place.imag)) for end in (np.min, np.max))
    centre, size = place.mean(), abs(far_corner - corner) or 1
    offset = (place - centre) / size
    spread = np.sqrt(np.mean(np.abs(offset) ** 2)) or 1
    turn = np.exp(1j * np.angle((offset * np.abs(offset) ** 2).sum()))
    shares = np.bincount(cells.cell_type + 1, minlength=types + 1) / count
    likenesses = (
        np.nan_to_num(cells.values).mean(axis=0, dtype=float) if cells.values.size else shares,
        np.array([np.log(count), np.abs(offset).max() / spread]),
        np.arcsinh([corner.real, corner.imag, far_corner.real, far_corner.imag]),
    )
    probes = cells[np.random.default_rng(0).choice(count, min(count, _PROBES), replace=False)]
    origins = np.array([0, corner, centre, centre])[:, None]
    axes = np.array([1, size, size * spread * turn, size * spread * turn])[:, None]
    return _Sketch(count, probes, origins, axes, likenesses)


def _are_alike(first: _Cells, second: _Cells) -> bool:
    """Cells in pairs. Positions alone will not do, since the spots of different sections lie on one grid."""
    if not first.values.size:
        return bool((first.cell_type == second.cell_type).mean() >= _MIN_SAME_TYPES)
    ranks = [pd.DataFrame(cells.values).rank().to_numpy() for cells in (first, second)]
    left, right = (np.nan_to_num(own - (np.isfinite(own).sum(axis=0) + 1) / 2) for own in ranks)
    scale = np.linalg.norm(left, axis=0) * np.linalg.norm(right, axis=0)
    if not scale.any():
        return np.array_equal(first.values, second.values, equal_nan=True)
    return bool(np.median((left * right).sum(axis=0)[scale > 0] / scale[scale > 0]) >= _MIN_CORRELATION)


def _as_points(place: np.ndarray) -> np.ndarray:
    return np.stack([place.real, place.imag], axis=-1)


def _copies_of(cells: _Cells, own: _Sketch, candidates: dict[int, _Sketch]) -> Iterator[int]:
    tree = KDTree(_as_points(cells.place), balanced_tree=False, compact_nodes=False)
    reach = _REACH * np.median(tree.query(_as_points(own.probes.place[:_MIN_CELLS]), 2)[0][:, 1])

    def meet(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each point lands on a cell, and on which."""
        distance, nearest = tree.query(_as_points(points), distance_upper_bound=reach + 1e-9)
        return np.isfinite(distance), nearest

    for sample, other in candidates.items():
        if own.count == other.count < _MIN_CELLS and _rows(cells) == _rows(other.probes):
            yield sample
    large = {sample: other for sample, other in candidates.items() if min(own.count, other.count) >= _MIN_CELLS}
    if not large:
        return
    first_probes = np.array([other.in_frames(_FIRST_PROBES) for other in large.values()])
    is_likely = meet(first_probes * own.axes + own.origins)[0].mean(axis=2) >= 0.6 * _MIN_LANDED
    for (sample, other), likely in zip(large.items(), is_likely, strict=True):
        for frame in np.flatnonzero(likely):
            landed, nearest = meet(other.in_frames(_PROBES)[frame] * own.axes[frame] + own.origins[frame])
            if landed.mean() >= _MIN_LANDED and _are_alike(other.probes[landed], cells[nearest[landed]]):
                yield sample
                break


def _rows(cells: _Cells) -> list[bytes]:
    return sorted(row.tobytes() for row in np.c_[_as_points(cells.place), cells.values, cells.cell_type])


def _read(cohort: Cohort, samples: pd.Index, markers: Sequence[str], types: pd.Index) -> Iterator[tuple[int, _Cells]]:
    codes = np.r_[types.get_indexer([name.casefold() for name in cohort.cell_types]), -1]
    for rows in in_chunks(cohort.samples.loc[samples, "cells"].to_numpy(), _CELLS_A_READ):
        for sample, arrays in cohort.cell_arrays(samples[rows], markers).items():
            yield sample, _Cells(arrays["xy"].view(complex)[:, 0], arrays["values"], codes[arrays["cell_type"]])


def _likeliest(sketches: dict[int, _Sketch], known: dict[int, _Sketch]) -> Iterator[tuple[int, int]]:
    """Each sample, with the known samples that are nearest to it by each likeness."""
    numbers, nearest_few = list(known), list(range(1, min(_CANDIDATES + 1, len(known)) + 1))
    for kind in range(3):
        own, theirs = (np.array([one.likenesses[kind] for one in side.values()]) for side in (sketches, known))
        spread = theirs.std(axis=0) + 1e-9 * (1 + np.abs(theirs).mean(axis=0))
        for sample, nearest in zip(sketches, KDTree(theirs / spread).query(own / spread, nearest_few)[1], strict=True):
            yield from ((sample, numbers[position]) for position in nearest)


def _namesakes(cohort: Cohort, known: Cohort) -> Iterator[tuple[int, int]]:
    """Ids prove nothing, but they say where to look for a cropped copy."""
    for column in ("sample_id", "patient_id"):
        own, theirs = cohort.samples.reset_index(), known.samples.reset_index().groupby(column).head(_MAX_NAMESAKES)
        yield from own.merge(theirs, on=column)[["sample_x", "sample_y"]].itertuples(index=False)


def find_copies(cohort: Cohort, known: Cohort, markers: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs of a sample of `cohort` and one of `known` that show the same tissue. The two may be one cohort.

    `markers` are the cohort's names for the panel of `known`, in order. Without markers, cell types are compared.
    """
    if cohort.samples.empty or known.samples.empty:
        return []
    step = -(-len(markers) // _MAX_MARKERS) or 1
    types, is_one = pd.Index([name.casefold() for name in known.cell_types]).unique(), cohort.path == known.path

    def sketched(source: Cohort, names: Sequence[str]) -> dict[int, _Sketch]:
        images = _read(source, source.samples.index, names[::step], types)
        return {sample: _sketch(cells, len(types)) for sample, cells in images}

    theirs = sketched(known, known.panel)
    own = theirs if is_one else sketched(cohort, markers)
    candidates = defaultdict[int, dict[int, _Sketch]](dict)
    for sample, other in [*_likeliest(own, theirs), *([] if is_one else _namesakes(cohort, known))]:
        if not (is_one and sample == other):
            candidates[other][sample] = own[sample]
    found = [
        (sample, other)
        for other, cells in _read(known, pd.Index(sorted(candidates)), known.panel[::step], types)
        for sample in _copies_of(cells, theirs[other], candidates[other])
    ]
    return sorted(found + [(sample, sample) for sample in own if is_one])


def copies_within(cohort: Cohort) -> pd.DataFrame:
    """A row for each pair: sample_id, patient_id and cells of the first, the same with '_copy', and `is_harmless`.

    One patient's field, segmented twice, is harmless: a patient's images never lie on both sides of a fold.
    """
    pairs = sorted({(min(pair), max(pair)) for pair in find_copies(cohort, cohort, cohort.panel) if pair[0] != pair[1]})
    ids = cohort.samples[["sample_id", "patient_id", "cells"]]
    first, later = (ids.loc[[pair[side] for pair in pairs]].reset_index(drop=True) for side in (0, 1))
    is_harmless = (first["patient_id"] == later["patient_id"]) & (first["cells"] != later["cells"])
    return first.join(later, rsuffix="_copy").assign(is_harmless=is_harmless)


def describe_copies(copies: pd.DataFrame) -> str:
    first = copies.iloc[0]
    more = f", as are {counted(len(copies) - 1, 'other pair')}" if len(copies) > 1 else ""
    return (
        f"The image '{first['sample_id']}' of the patient '{first['patient_id']}' and the image "
        f"'{first['sample_id_copy']}' of '{first['patient_id_copy']}' are copies of the same tissue{more}."
    )


def refuse_copies(cohort: Cohort) -> None:
    """Imports of format 1 did not look for them."""
    if not cohort.meta.get("free_of_copies") and len(copies := copies_within(cohort).query("not is_harmless")):
        raise InputError(
            f"{describe_copies(copies)} That tissue would count as two patients. Import the cohort "
            "again, with --copies first."
        )
