"""Which image each cell belongs to, and which patient each image."""

import re

import pandas as pd

from stratascope.errors import Ambiguous, InputError, some
from stratascope.readers.layout import SAMPLE_NAMES, Layout
from stratascope.readers.values import columns_like

_FILE_ENDINGS = re.compile(r"(?i)(--.*|_cell_seg_data|([.,](ome|tiff?|qptiff|im3|svs|czi|ndpi|csv|tsv|txt))+)$")


def _bare(name: str) -> str:
    """An image's name without its folder, its file ending or what tools add to it."""
    return _FILE_ENDINGS.sub("", re.split(r"[\\/]", name)[-1])


def image_column(groups: pd.DataFrame, layout: Layout) -> int:
    """Which of `layout.samples` names the image: the likeliest, unless another would split an image further."""
    keys = [f"sample_{n}" for n in range(max(1, len(layout.samples)))]
    counts = {key: len(groups[["patient", key]].drop_duplicates()) for key in keys}
    if counts[keys[0]] < max(counts.values()):
        told = ", ".join(f"'{column}' ({counts[key]})" for column, key in zip(layout.samples, keys, strict=True))
        raise Ambiguous(
            f"These columns divide the cells into different numbers of images: {told}. "
            "Which names the image that positions refer to?",
            setting="sample",
            choices=layout.samples,
            option="--sample COLUMN",
        )
    finest = [key for key in keys if counts[key] == counts[keys[0]]]
    return keys.index(max(finest, key=lambda key: groups[key].nunique()))


def clinical_rows_of(images: pd.Series, table: pd.DataFrame, id_column: str | None) -> tuple[str, pd.Series] | None:
    """The clinical column that lists these images, and each image's value in it."""
    likely = [*columns_like(SAMPLE_NAMES, table), *filter(None, [id_column])]
    # Small whole numbers match by chance, so only a column named for images or patients may match on them.
    others = [name for name in table if name not in likely and not images.dropna().str.isdigit().all()]
    best, most = None, 0
    for column in [*likely, *others]:
        values = table[column].dropna().drop_duplicates()
        bare = values.groupby(values.map(_bare)).agg(lambda same: same.iloc[0] if len(same) == 1 else None)
        found = images.where(images.isin(values), images.map(_bare, na_action="ignore").map(bare))
        if found.notna().sum() > most:
            best, most = (column, found), found.notna().sum()
    return best


def patients_of(images: pd.Series, table: pd.DataFrame, id_column: str | None) -> tuple[str, pd.Series]:
    """For cells without a patient column: the clinical table's patient column, and each image's patient."""
    if (link := clinical_rows_of(images, table, id_column)) is None:
        raise InputError(
            f"The cells have no patient column, and no column of the clinical table lists their images "
            f"({some(images.dropna().unique(), 3)}). Name the patient column with --patient, or the "
            "image's with --sample."
        )
    column, found = link
    if id_column in (None, column):
        return column, found
    pairs = table.loc[table[column].isin(found), [column, id_column]].dropna().drop_duplicates()
    if len(shared := pairs.loc[pairs[column].duplicated(), column]):
        raise InputError(f"The clinical table gives the image {some(shared.unique())} to more than one patient.")
    return id_column or column, found.map(pairs.set_index(column)[id_column])


def id_column_for(patients: pd.Series, table: pd.DataFrame, guessed: str | None) -> str:
    """For cells with a patient column: the clinical column that holds the same ids."""
    if guessed is None:
        raise Ambiguous(
            f"The clinical table has no column that looks like a patient id, among {some(table, 40)}. Which is it?",
            setting="clinical_id",
            choices=list(table),
            option="--clinical-id COLUMN",
        )
    if not patients.isin(table[guessed].dropna()).any():
        raise InputError(
            f"No patient matches: the cells have {some(patients.dropna().unique(), 3)}, and the clinical column "
            f"'{guessed}' has {some(table[guessed].dropna().unique(), 3)}. Ids are text, so 007 is not 7. "
            "Correct them, or name other columns with --patient and --clinical-id."
        )
    return guessed
