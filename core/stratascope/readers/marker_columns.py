"""Which of a table's columns are markers, where its platform does not say."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stratascope.readers.column_names import BATCH_NAMES, CELL_ID_NAMES, CELL_TYPE_NAMES, PATIENT_NAMES, SAMPLE_NAMES
from stratascope.readers.positions import counts_rows, names_a_position
from stratascope.readers.values import columns_like, key, present, rough_numbers, to_numbers, words
from stratascope.store.staging import FALSE_WORDS, TRUE_WORDS

_NOT_MARKER_WORDS = {
    "an id or label": "id ids index label object number unnamed cluster leiden louvain fold batch slide region uuid "
    "celltype cellid objectid imageid tile fov",
    "a position": "centroid bbox xmin xmax ymin ymax z distance dist position umap umap1 umap2 tsne tsne1 tsne2 pca "
    "location",
    "a shape measure": "area areashape perimeter eccentricity solidity extent orientation circularity roundness "
    "diameter radius axis length width height size volume convex convexity compactness elongation caliper euler "
    "ratio neighbors neighbours cellsize cellarea majoraxislength minoraxislength anisotropy",
    "a quality measure": "confidence probability quality qc background blank empty transcript transcripts codeword "
    "totalcounts ncount ncounts nfeature ngenes ngenesbycounts pct ncountrna nfeaturerna",
}
_REASON_OF = {word: reason for reason, listed in _NOT_MARKER_WORDS.items() for word in listed.split()}
_STATISTICS = {"median", "min", "max", "std", "stdev", "sd", "variance", "gini", "sum", "total", "integrated"}
_BESIDE_A_MARKER = {*_STATISTICS, "mean", "intensity", "index", "dev"}
_ELEMENTS = {"Au", "C", "Ca", "Fe", "Na", "P", "Si", "Ta"}  # channels of the slide and the tissue's elements, in MIBI
_MIN_ELEMENTS = 4
_ROWS_TO_CORRELATE = 30
_SAME_AS_A_POSITION = 0.9999


def call_name(column: str, texts: pd.Series) -> str | None:
    """'CD8+' for a column of 'CD8+' and 'CD8-', or of yes and no; None for any other."""
    values = set(present(texts).dropna().str.replace("\u2212", "-"))
    stems = {value[:-1].strip() for value in values}
    if values and all(value[-1] in "+-" for value in values) and len(stems) == 1:
        return f"{stems.pop() or column}+"
    return f"{column}+" if values and {value.casefold() for value in values} <= {*TRUE_WORDS, *FALSE_WORDS} else None


def is_numeric(texts: pd.Series) -> bool:
    """Mostly numbers: a stray word among them is an error to report later, not a reason to drop the column."""
    values = present(texts).dropna().head(200)
    return values.empty or to_numbers(values.str.replace(".", ""), ",").notna().mean() >= 0.5


def _other_statistics(columns: Sequence[str]) -> list[str]:
    """Such as 'CD3 median', beside 'CD3' or 'CD3 mean'."""
    stems = {column: tuple(word for word in words(column) if word not in _BESIDE_A_MARKER) for column in columns}
    others = {column for column in columns if _STATISTICS & set(words(column))}
    with_mean = {stem for column, stem in stems.items() if stem and column not in others}
    return [column for column in columns if column in others and stems[column] in with_mean]


def _follow_positions(numbers: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """For each column, whether it is a position in another unit or from another origin."""
    if len(numbers) < _ROWS_TO_CORRELATE:
        return np.zeros(numbers.shape[1], bool)
    centred = (np.nan_to_num(own - own.mean(axis=0)) for own in (numbers, positions))
    left, right = (own / (np.linalg.norm(own, axis=0) + 1e-12) for own in centred)
    return (np.abs(left.T @ right) > _SAME_AS_A_POSITION).any(axis=1)


def not_markers(head: pd.DataFrame, positions: pd.DataFrame) -> dict[str, str]:
    """Why each such column is none."""
    columns, numbers = head.columns, rough_numbers(head)
    elements = [column for column in columns if column.title() in _ELEMENTS]
    reasons = dict.fromkeys(elements if len(elements) >= _MIN_ELEMENTS else [], "an element channel")
    reasons |= dict.fromkeys(_other_statistics(list(columns)), "another statistic of a marker")
    places = [*filter(names_a_position, columns), *columns[_follow_positions(numbers, rough_numbers(positions))]]
    reasons |= dict.fromkeys(places, "a position")
    ids = columns_like((*PATIENT_NAMES, *SAMPLE_NAMES, *BATCH_NAMES, *CELL_ID_NAMES, *CELL_TYPE_NAMES), columns)
    reasons |= dict.fromkeys([*ids, *columns[counts_rows(numbers)]], "an id or label")
    for column in columns:
        if word := next((word for word in (key(column), *words(column)) if word in _REASON_OF), None):
            reasons[column] = _REASON_OF[word]
    return {column: reasons[column] for column in columns if column in reasons}
