"""Which of a cell table's columns is what: as the options state, as its platform has it, or else by a guess."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from stratascope.errors import InputError
from stratascope.readers.column_names import PATIENT_NAMES, SAMPLE_NAMES
from stratascope.readers.limits import MAX_MARKERS
from stratascope.readers.marker_columns import call_name, is_numeric, not_markers
from stratascope.readers.options import ImportOptions
from stratascope.readers.platforms import PLAIN, Platform, is_control, recognise
from stratascope.readers.positions import plane_column, position_columns
from stratascope.readers.sources import Source
from stratascope.readers.values import columns_like, key, match_column, need_column, present, rough_numbers, words

CONSTANT = "the same for all cells of an image"
_MICRON_WORDS = {"µm".casefold(), "um", "micron", "microns"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Layout:
    platform: Platform
    patient: str | None
    images: list[list[str]]  # each way to name the image, likeliest first, by the first of its columns that a cell has
    slide: str | None
    plane: str | None
    batch: str | None
    cell_id: list[str]  # of several, the texts are joined
    cell_type: str | None
    phenotypes: dict[str, str]  # calls that make up the type: name to column
    x: list[str]  # two columns are the sides of a box
    y: list[str]
    microns: float | None
    row_kind: str | None
    markers: dict[str, str] = field(default_factory=dict)  # name to column
    calls: dict[str, str] = field(default_factory=dict)  # for columns of + and -, what a positive cell is called
    unused: dict[str, str] = field(default_factory=dict)  # column to reason

    @property
    def roles(self) -> list[str]:
        """The columns in use, other than markers."""
        single = self.patient, self.slide, self.plane, self.batch, self.cell_type, self.row_kind
        several = *self.images, self.cell_id, self.phenotypes.values(), self.x, self.y
        return list(dict.fromkeys([*filter(None, single), *(column for own in several for column in own)]))

    def without(self, constant: Sequence[str]) -> Layout:
        markers = {name: column for name, column in self.markers.items() if column not in constant}
        return replace(self, markers=markers, unused=self.unused | dict.fromkeys(constant, CONSTANT))


def _first(columns: Sequence[str]) -> str | None:
    return columns[0] if columns else None


def _patient(head: pd.DataFrame, options: ImportOptions, clinical_id: str | None, name: str) -> str | None:
    if options.patient == "":
        return None
    if shared := match_column(options.patient or clinical_id or "", head):
        if options.patient or len(head) == 1 or not head[shared].is_unique:  # else it is the cells' own id
            return shared
    elif options.patient and clinical_id is None:
        need_column(options.patient, head, name)
    return _first(columns_like(PATIENT_NAMES, head))


def _roles(source: Source, head: pd.DataFrame, options: ImportOptions, clinical_id: str | None) -> Layout:
    name, platform = f"'{source.name}'", recognise(list(head))

    def choose(stated: str | None, patterns: Sequence[str]) -> list[str]:
        """An option that is empty says that no column has the role."""
        if stated is None:
            return columns_like(patterns, head)
        return [need_column(stated, head, name)] if stated else []

    def filled(columns: list[str]) -> list[str]:
        return [column for column in columns if present(head[column]).notna().any()]

    named = filled(choose(source.image if options.sample is None else options.sample, platform.image or SAMPLE_NAMES))
    images = [named] if named and platform.image else [[column] for column in named]
    cell_id, own_image = choose(None, platform.cell_id)[:1], choose(None, platform.image)[:1]
    if platform.numbers_cells_by_image and cell_id and named[:1] != own_image and is_numeric(head[cell_id[0]]):
        cell_id = own_image + cell_id
    types = sorted(choose(options.cell_type, platform.cell_type), key=lambda column: is_numeric(head[column]))
    if is_stated := options.x or options.y:
        known = [_first(choose(stated or "", ())) for stated in (options.x, options.y)]
    else:
        known = [source.x or _first(choose(None, platform.x)), source.y or _first(choose(None, platform.y))]
    x, y = position_columns(head, known[0], known[1], name)
    has_own_positions = not is_stated or x == choose(None, platform.x)[:1]
    slides = [column for column in filled(choose(None, platform.slide)) if column not in named[:1]]
    if source.matrix and source.matrix.is_transcripts:  # each export is one slide, and may call it 1
        slides = [column for column in slides if not (is_numeric(head[column]) and "slide" in key(column))]
    return Layout(
        platform=platform,
        patient=_patient(head, options, clinical_id, name),
        images=images,
        slide=_first(slides),
        plane=plane_column(head) if platform is PLAIN or source.x else None,
        # A stated batch may be the clinical table's.
        batch=_first(choose(None, platform.batch)) if options.batch is None else match_column(options.batch, head),
        cell_id=cell_id,
        cell_type=_first(types),
        phenotypes=platform.phenotypes(head) if options.cell_type is None and not filled(types) else {},
        x=x,
        y=y,
        microns=1 if _MICRON_WORDS & set(words(x[0])) else platform.microns(head) if has_own_positions else None,
        row_kind=_first(choose(None, platform.row_kind)),
    )


def _with_markers(layout: Layout, source: Source, head: pd.DataFrame, options: ImportOptions) -> Layout:
    taken, unused = set(layout.roles), {}
    offered = {name: name for name in source.markers} or layout.platform.markers(list(head))
    offered = {source.renames.get(column, name): column for name, column in offered.items()}
    if options.markers is not None:
        name_of, every = {column: name for name, column in offered.items()}, [*offered, *head]
        wanted = [name if name in offered else need_column(name, every, f"'{source.name}'") for name in options.markers]
        offered = {name_of.get(column, column): column for column in (offered.get(name, name) for name in wanted)}
    else:
        if not offered and source.matrix is None:
            columns = [column for column in layout.platform.may_be_markers(list(head)) if column not in taken]
            unused = not_markers(head[columns], head[[*layout.x, *layout.y]])
            offered = {column: column for column in columns if column not in unused}
        unused |= {column: "a control" for name, column in offered.items() if is_control(name)}
    ignored = set(options.ignore)
    markers = {name: c for name, c in offered.items() if c not in taken and c not in unused and c not in ignored}

    in_table = head.filter(list(markers.values()))
    is_plain_number = (np.isfinite(rough_numbers(in_table)) | in_table.isna()).all()
    calls = {}
    for name, column in list(markers.items()):
        if is_plain_number.get(column, True):
            continue
        if call := call_name(name, head[column]):
            calls[column] = call
        elif not is_numeric(head[column]):
            unused[markers.pop(name)] = "text"
    if len(markers) > MAX_MARKERS:
        raise InputError(
            f"'{source.name}' has {len(markers):,} markers, and the limit is {MAX_MARKERS:,}. Choose with --markers."
        )
    known = {*taken, *unused, *markers.values()}
    unused |= {column: "not among the markers" for column in head if column not in known}
    return replace(layout, markers=markers, calls=calls, unused=unused)


def guess_layout(source: Source, options: ImportOptions, clinical_id: str | None) -> Layout:
    """From a table's first rows."""
    if source.head.empty:
        raise InputError(f"'{source.name}' has no rows below its header.")
    ignored = [need_column(column, [*source.head, *source.markers], f"'{source.name}'") for column in options.ignore]
    head, options = source.head.drop(columns=ignored, errors="ignore"), replace(options, ignore=ignored)
    layout = _with_markers(_roles(source, head, options, clinical_id), source, head, options)
    return replace(layout, unused=dict.fromkeys(ignored, "ignored as asked") | layout.unused)
