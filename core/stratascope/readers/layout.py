"""Which of a cell table's columns is what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from stratascope.errors import Ambiguous, InputError, some
from stratascope.readers.options import ImportOptions
from stratascope.readers.sources import MAX_MARKERS, Source
from stratascope.readers.tools import recognise_tool
from stratascope.readers.values import columns_like, key, match_column, need_column, present, to_numbers, words
from stratascope.store.staging import FALSE_WORDS, TRUE_WORDS

_ID = "(id|identifier|name|number|nb|no|nr)?"
PATIENT_NAMES = (f"patient{_ID}", "pid|patid", f"(subject|case|donor|participant){_ID}")
SAMPLE_NAMES = (
    f"(deidentified)?sample{_ID}",
    f"(patient)?(image|img){_ID}|image(location|filename|file|tag)",
    f"(roi|core|spot|acquisition|library|fov){_ID}",
)
BATCH_NAMES = (f"batch{_ID}", "tma(ab|id)?|plate")
CELL_ID_NAMES = ("cellid", "objectid|object|objectnumber", "cell(label|number)?")
CELL_TYPE_NAMES = (
    "celltypes?(name|label)",
    "celltypes?|(cell)?phenotype",
    "(cell)?(classification|class)|(cell|meta)cluster|annotation|type",
)
_PLACE = "(centroid|cent(er|re)|position|pos|coord(inate)?s?|location|loc|spatial|global|local)*"
_NOT_MARKER_WORDS = {
    "an id or label": "id ids index label object number unnamed cluster leiden louvain fold batch slide region uuid "
    "celltype cellid objectid imageid",
    "a position": "centroid bbox xmin xmax ymin ymax z distance dist position umap umap1 umap2 tsne tsne1 tsne2 pca",
    "a shape measure": "area areashape perimeter eccentricity solidity extent orientation circularity roundness "
    "diameter radius axis length width height size volume convex convexity compactness elongation caliper euler "
    "ratio neighbors neighbours cellsize cellarea majoraxislength minoraxislength",
    "a quality measure": "confidence background blank empty",
}
_ELEMENTS = {"Au", "C", "Ca", "Fe", "Na", "P", "Si", "Ta"}  # channels of the slide and the tissue's elements, in MIBI


@dataclass(frozen=True)
class Layout:
    tool: str | None
    patient: str | None
    samples: list[str]  # columns that may name the image, likeliest first; none: the file's name does
    batch: str | None
    cell_id: str | None
    cell_type: str | None
    x: list[str]  # two columns are the sides of a box
    y: list[str]
    row_kind: str | None
    markers: dict[str, str]  # name to column
    calls: dict[str, str]  # for columns of + and -, what a positive cell is called
    unused: dict[str, str]  # column to reason


def _counts_rows(texts: pd.Series) -> bool:
    steps = pd.to_numeric(texts, errors="coerce").diff().iloc[1:]
    return len(steps) >= 5 and (steps == 1).mean() > 0.9


def _call_name(column: str, texts: pd.Series) -> str | None:
    """'CD8+' for a column of 'CD8+' and 'CD8-', or of yes and no; None for any other."""
    values = set(present(texts).dropna().str.replace("\u2212", "-"))
    stems = {value[:-1].strip() for value in values}
    if values and all(value[-1] in "+-" for value in values) and len(stems) == 1:
        return f"{stems.pop() or column}+"
    return f"{column}+" if values and {value.casefold() for value in values} <= {*TRUE_WORDS, *FALSE_WORDS} else None


def _is_numeric(texts: pd.Series) -> bool:
    """Mostly numbers: a stray word among them is an error to report later, not a reason to drop the column."""
    values = present(texts).dropna().head(200)
    return values.empty or to_numbers(values.str.replace(".", ""), ",").notna().mean() >= 0.5


def _position(axis: str, stated: str | None, head: pd.DataFrame, name: str) -> list[str]:
    if stated:
        return [need_column(stated, head, name)]
    by_convention = {"x": "centroid1|col(umn)?(centroid)?", "y": "centroid0|row(centroid)?"}[axis]
    spelt_out = f"(cell|nucleus|areashape)?{_PLACE}{axis}{_PLACE}(m|um|px|pixels?|microns?)?"
    if found := columns_like([axis, spelt_out, by_convention], head):
        return [min(found, key=lambda column: _counts_rows(head[column]))]  # R names its row numbers 'X'
    if len(box := columns_like([f"{axis}min", f"{axis}max"], head)) == 2:
        return box
    raise Ambiguous(
        f"{name} has no column that looks like the cells' {axis} position, among {some(head, 40)}. Which is it?",
        setting=axis,
        choices=list(head),
        option=f"--{axis} COLUMN",
    )


def _why_no_marker(column: str, head: pd.DataFrame) -> str | None:
    for reason, listed in _NOT_MARKER_WORDS.items():
        if set(words(column)) & set(listed.split()) or key(column) in listed.split():
            return reason
    known = (*PATIENT_NAMES, *SAMPLE_NAMES, *BATCH_NAMES, *CELL_ID_NAMES, *CELL_TYPE_NAMES)
    if columns_like(known, [column]) or _counts_rows(head[column]):
        return "an id or label"
    if re.fullmatch(f"(cell)?{_PLACE}[xy]{_PLACE}(m|um|px)?", key(column)):
        return "a position"
    elements = [name for name in head if name.title() in _ELEMENTS]
    return "an element channel" if column in elements and len(elements) >= 4 else None


def guess_layout(source: Source, options: ImportOptions, clinical_id: str | None) -> Layout:
    """From the first rows of a table, a known tool's conventions, and whatever the options state."""
    name = f"'{source.name}'"
    if source.head.empty:
        raise InputError(f"{name} has no rows below its header.")
    ignored = [need_column(column, source.head, name) for column in options.ignore]
    head = source.head.drop(columns=ignored)
    tool = recognise_tool(list(head))
    others = head.drop(columns=list(source.markers or ()), errors="ignore")

    def choose(stated: str | None, patterns: Sequence[str]) -> list[str]:
        return [need_column(stated, head, name)] if stated else columns_like(patterns, others)

    patients = columns_like(PATIENT_NAMES, others)
    if shared := match_column(options.patient or clinical_id or "", others):
        is_cell_id = not options.patient and len(head) > 1 and head[shared].is_unique
        patients = patients if is_cell_id else [shared]
    elif options.patient and clinical_id is None:
        need_column(options.patient, head, name)
    samples = [column for column in choose(options.sample, tool.samples or SAMPLE_NAMES) if head[column].notna().any()]
    types = sorted(choose(options.cell_type, CELL_TYPE_NAMES), key=lambda column: _is_numeric(head[column]))
    batches = [c for c in [match_column(options.batch, head)] if c] if options.batch else choose(None, BATCH_NAMES)
    cell_ids = choose(None, CELL_ID_NAMES)
    x, y = _position("x", options.x, others, name), _position("y", options.y, others, name)
    if x == y:
        raise InputError(f"The column '{x[0]}' cannot be both x and y.")

    taken = {*patients[:1], *samples, *types[:1], *batches[:1], *cell_ids[:1], *x, *y}
    unused = dict.fromkeys(ignored, "ignored as asked")
    declared = {column: column for column in source.markers} if source.markers else tool.markers
    if options.markers is not None:
        wanted = [declared.get(marker) or need_column(marker, head, name) for marker in options.markers]
        named = {column: marker for marker, column in declared.items()}
        declared = {named.get(column, column): column for column in wanted}
    markers, calls = {}, {}
    for marker, column in ({c: c for c in head} if not declared and options.markers is None else declared).items():
        if column in taken or column not in head:
            continue
        reason = None if declared else _why_no_marker(column, head)
        if call := _call_name(marker, head[column]):
            calls[column] = call
        elif not _is_numeric(head[column]):
            reason = "text"
        if reason:
            unused[column] = reason
        else:
            markers[marker] = column
    if len(markers) > MAX_MARKERS:
        raise InputError(f"{name} has {len(markers):,} markers, and the limit is {MAX_MARKERS:,}. Use --markers.")
    rest = [column for column in head if column not in {*taken, *unused, *markers.values()}]
    unused |= dict.fromkeys(rest, "not among the markers")

    def first(columns: list[str]) -> str | None:
        return columns[0] if columns else None

    return Layout(
        tool=tool.name,
        patient=first(patients),
        samples=samples,
        batch=first(batches),
        cell_id=first(cell_ids),
        cell_type=first(types),
        x=x,
        y=y,
        row_kind=first(columns_like(["objecttype"], head)) if tool.name == "QuPath" else None,
        markers=markers,
        calls=calls,
        unused=unused,
    )
