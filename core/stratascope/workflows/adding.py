"""Add to a cohort without importing it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from stratascope.errors import InputError
from stratascope.readers.added_columns import put_columns
from stratascope.readers.added_labels import is_by_cell, put_labels
from stratascope.readers.clinical import open_clinical
from stratascope.readers.exports import open_sources
from stratascope.readers.options import ImportOptions
from stratascope.readers.sources import Source, from_frame
from stratascope.readers.tables import SPREADSHEETS
from stratascope.store.cohort import Addition, Cohort
from stratascope.store.database import Writer, writing
from stratascope.store.workspace import Workspace


def _source(data: Any, options: ImportOptions) -> Source:
    if isinstance(data, str | Path):
        if not Path(data).is_file():
            raise InputError(f"There is no file '{data}'.")
        if Path(data).suffix.lower() in SPREADSHEETS:
            return from_frame(open_clinical(data, options), Path(data).stem, options)
    return open_sources([data], options)[0][0]


def patients_table(data: Any, options: ImportOptions) -> pd.DataFrame | None:
    """The table as text; None if it is about cells."""
    return None if is_by_cell(_source(data, options).head, options) else open_clinical(data, options)


def _put_addition(writer: Writer, cohort: Cohort, data: Any, options: ImportOptions) -> list[str]:
    table = None if data is None else patients_table(data, options)
    if data is not None and table is None:
        return put_labels(writer, cohort, _source(data, options), options)
    return put_columns(writer, cohort, table, options)


@contextmanager
def writing_addition(workspace: Workspace, cohort: Cohort) -> Iterator[Writer]:
    """The cohort's next version, unless another has come between."""
    with writing(cohort.addition_path(cohort.version + 1), workspace.folder, Addition.TABLES) as writer:
        yield writer
        now = workspace.cohort(cohort.name)
        if (now.identity, now.version) != (cohort.identity, cohort.version):
            raise InputError(f"The cohort '{cohort.name}' was changed while this ran. Try again.")


def add_columns(workspace: Workspace, name: str, data: Any, options: ImportOptions) -> list[str]:
    """`data` is a table by patient or by cell; or None, to name outcomes or covariates among the present columns."""
    if data is None and not options.names_outcomes:
        raise InputError("There is nothing to add: give a table, or name an outcome or covariates.")
    cohort = workspace.cohort(name)
    with writing_addition(workspace, cohort) as writer:
        notes = _put_addition(writer, cohort, data, options)
        writer.meta["notes"] = cohort.meta["notes"] + notes
    return notes + [
        f"Warning: {caution}" for caution in workspace.cohort(name).cautions if caution not in cohort.cautions
    ]
