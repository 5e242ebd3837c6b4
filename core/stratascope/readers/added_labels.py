"""Cell types from elsewhere, by sample and cell id, for a cohort that is imported."""

import pandas as pd

from stratascope.errors import Ambiguous, InputError, counted, some
from stratascope.readers.cohort_import import MAX_CELL_TYPES
from stratascope.readers.column_names import CELL_ID_NAMES, CELL_TYPE_NAMES, PATIENT_NAMES, SAMPLE_NAMES
from stratascope.readers.options import ImportOptions
from stratascope.readers.sources import Source
from stratascope.readers.tables import spreadsheet_safe
from stratascope.readers.values import columns_like, need_column
from stratascope.store.cohort import Cohort
from stratascope.store.database import Writer
from stratascope.store.labels import LabelStaging
from stratascope.store.staging import Field


def _image_columns(head: pd.DataFrame, options: ImportOptions) -> list[str]:
    return [need_column(options.sample, head, "The table")] if options.sample else columns_like(SAMPLE_NAMES, head)


def is_by_cell(head: pd.DataFrame, options: ImportOptions) -> bool:
    """A clinical table may have a column of cell numbers too, but it does not list one sample again and again."""
    owners = _image_columns(head, options) or columns_like(PATIENT_NAMES, head)
    if not columns_like(CELL_ID_NAMES, head):
        return False
    is_named = options.cell_type or columns_like(["cellid|objectid"], head)
    return bool(is_named or (owners and head[owners].duplicated().mean() > 0.9))


def _label_column(head: pd.DataFrame, ids: list[str], options: ImportOptions) -> str:
    if options.cell_type:
        return need_column(options.cell_type, head, "The table")
    others = [column for column in head if column not in ids and not column.startswith("Unnamed")]
    if len(found := columns_like(CELL_TYPE_NAMES, others) or others) == 1:
        return found[0]
    if not found:
        raise InputError(f"The table has the ids {some(ids)}, but no column of cell types.")
    question = f"Any of {some(found)} may hold the cell types. Which does?"
    raise Ambiguous(question, setting="cell_type", choices=found, option="--cell-type COLUMN")


def _samples_of(images: pd.DataFrame, cohort: Cohort) -> pd.Series:
    """The cohort's number of each. An import puts the patient before image names that repeat between patients."""
    numbers = cohort.samples.reset_index().set_index("sample_id")["sample"]
    number_of = dict(zip(spreadsheet_safe(numbers.index.to_series()), numbers, strict=True)) | numbers.to_dict()
    prefixed = images["patient"].astype("string") + "/" + images["image"].astype("string")
    return prefixed.map(number_of).astype(float).fillna(images["image"].map(number_of).astype(float))


def put_labels(writer: Writer, cohort: Cohort, source: Source, options: ImportOptions) -> list[str]:
    """Write the labels as an addition, and return the notes on them."""
    if cohort.samples.empty:
        raise InputError(f"That table is about cells, and the cohort '{cohort.name}' has none.")
    if options.names_outcomes:
        raise InputError("That table is about cells. Outcomes and covariates come from a table of patients.")
    head, patients = source.head, columns_like(PATIENT_NAMES, source.head)[:1]
    if not (images := _image_columns(head, options) or patients):
        raise InputError("The table is about cells, so it needs a sample_id column. Name it with --sample.")
    cell_id = columns_like(CELL_ID_NAMES, head)[0]
    label = _label_column(head, [*patients, *images, cell_id], options)
    columns = [patients, images[:1], [cell_id], [label]]
    fields = [Field(label, tuple(head.columns.get_loc(name) for name in names)) for names in columns]

    staging = LabelStaging(writer, cohort)
    for rows in source.rows(writer.scratch):
        staging.add(rows, fields, source.name)
    given = staging.images()
    given["sample"] = _samples_of(given, cohort)
    types, cells, rows = staging.write_labels(given.dropna(subset="sample").astype({"sample": int}), MAX_CELL_TYPES)
    if not cells:
        raise InputError(
            f"No labelled row matches a cell of '{cohort.name}' by '{images[0]}' and '{cell_id}'. The table has the "
            f"images {some(given['image'], 3) or 'none'}, and the cohort {some(cohort.samples['sample_id'], 3)}. "
            "The cohort's table 'cells' has its ids."
        )
    writer.meta["cell_types"] = types
    notes = [f"Labelled {counted(cells, 'cell')} from '{label}'. The cell types are now {some(types, 40)}."]
    if unlabelled := int(cohort.samples["cells"].sum()) - cells:
        notes.append(f"No label was given for {counted(unlabelled, 'cell')}, whose type stays as it was.")
    if unmatched := int(given["rows"].sum()) - rows:
        notes.append(f"Left out {counted(unmatched, 'row')} of cells that the cohort does not have.")
    if others := [column for column in head if column not in (*patients, *images, cell_id, label)]:
        notes.append(f"Left out {some(others)}: only cell types can be added by cell.")
    return notes
