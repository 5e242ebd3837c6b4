"""Which image each cell belongs to, and which patient each image."""

import re
from collections.abc import Iterable

import pandas as pd

from stratascope.errors import Ambiguous, InputError, some
from stratascope.readers.column_names import SAMPLE_NAMES
from stratascope.readers.layout import Layout
from stratascope.readers.values import columns_like, match_column

_FILE_ENDINGS = re.compile(
    r"(?i)(--.*|_cell_seg_data|([.,](ome|tiff?|qptiff|im3|svs|czi|ndpi|csv|tsv|txt))+|(?<=\d)\.0)$"
)


def _bare(name: str) -> str:
    """An image's name without its folder, its file ending or what tools add to it."""
    return _FILE_ENDINGS.sub("", re.split(r"[\\/]", name)[-1])


def respelt(ids: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Those ids that are known ones but for '.0', as after a trip through floats, where nothing else could be meant."""
    own, others = (pd.Series(pd.Series(list(side), dtype=object).dropna().unique()) for side in (ids, known))
    plain = [side.astype(str).str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True) for side in (own, others)]
    own, others = (
        side.set_axis(bare)[~bare.duplicated(keep=False).to_numpy()]
        for side, bare in zip((own, others), plain, strict=True)
    )
    shared = own.index.intersection(others.index)
    return {first: second for first, second in zip(own[shared], others[shared], strict=True) if first != second}


def image_way(groups: pd.DataFrame, layout: Layout) -> int:
    """Which of `layout.images` names the image: the likeliest, unless another would split an image further."""
    columns = [way[0] for way in layout.images]
    keys = [f"sample_{n}" for n in range(max(1, len(columns)))]
    counts = {key: len(groups[["patient", key]].drop_duplicates()) for key in keys}
    if counts[keys[0]] < max(counts.values()):
        told = ", ".join(f"'{column}' ({counts[key]})" for column, key in zip(columns, keys, strict=True))
        raise Ambiguous(
            f"These columns divide the cells into different numbers of images: {told}. "
            "Which names the image that positions refer to?",
            setting="sample",
            choices=columns,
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


def patients_by_slide(
    images: pd.Series, slides: pd.Series, image_column: str, table: pd.DataFrame, id_column: str | None
) -> tuple[str, pd.Series] | None:
    """As `patients_of`, for images that are named within slides. The clinical table may list both, or the slides."""
    listed = match_column(image_column, table) or next(iter(columns_like(["(tma)?core(id)?|fov(id)?"], table)), None)
    others = table.drop(columns=listed) if listed else table
    by_slide = clinical_rows_of(slides, others, None if id_column == listed else id_column)
    names_repeat = slides.groupby(images).nunique().max() > 1
    if names_repeat and by_slide is None and not (slides + "/" + images).isin(table.stack()).any():
        raise InputError(
            f"The names in '{image_column}' repeat between the slides {some(slides.dropna().unique(), 3)}, and "
            "the clinical table does not say which slide each is on. Give it a column of the slides."
        )
    if listed is None or (names_repeat and by_slide is None):
        by_image = clinical_rows_of(images, table, None)
        lists_slides = by_slide and (by_image is None or by_image[0] == by_slide[0])
        return patients_of(slides, table, id_column) if lists_slides else None
    id_column = id_column or id_column_for(images, table, None if by_slide else listed)
    pairs = pd.DataFrame({"image": table[listed], "patient": table[id_column]})
    if by_slide:
        pairs["image"], images = table[by_slide[0]] + " " + pairs["image"], by_slide[1] + " " + images
    return id_column, patients_of(images, pairs, "patient")[1]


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
