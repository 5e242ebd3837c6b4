"""An import's files, opened and understood but not yet read whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from stratascope.errors import InputError
from stratascope.readers.clinical import open_clinical, patient_column
from stratascope.readers.column_names import BATCH_NAMES
from stratascope.readers.exports import open_sources
from stratascope.readers.layout import Layout, guess_layout
from stratascope.readers.limits import MAX_MARKERS
from stratascope.readers.options import ImportOptions
from stratascope.readers.sources import Source
from stratascope.readers.values import columns_like, key, match_column

MAX_DENSE_MARKERS = 200
type ClinicalInput = str | Path | pd.DataFrame | None


def _spelt_as(markers: dict[str, str], first: dict[str, str]) -> dict[str, str]:
    """One file's header may differ from another's in case or spacing."""
    unmatched = {key(name): name for name in first if name not in markers}
    return {name if name in first else unmatched.pop(key(name), name): column for name, column in markers.items()}


@dataclass(frozen=True)
class Inputs:
    sources: list[Source]
    passed_over: dict[str, str]  # files, and why
    clinical: pd.DataFrame | None
    options: ImportOptions
    constant: Sequence[str] = ()  # columns that proved to be no markers

    @cached_property
    def _guessed_id(self) -> str | None:
        return None if self.clinical is None else patient_column(self.clinical, self.options)

    @cached_property
    def layouts(self) -> list[Layout]:
        """One for each source. Tables with the same columns are read alike, and empty ones as the first."""
        by_columns = dict[tuple[str, ...], Layout]()
        for source in [source for source in self.sources if len(source.head)] or self.sources:
            if (columns := (*source.head, *source.markers)) not in by_columns:
                by_columns[columns] = guess_layout(source, self.options, self._guessed_id).without(self.constant)
        if len({layout.patient is None for layout in by_columns.values()}) > 1:
            raise InputError("Some files of cells have a patient column, and some have none. Give it to all or none.")
        return [by_columns.get((*own.head, *own.markers)) or next(iter(by_columns.values())) for own in self.sources]

    @property
    def layout(self) -> Layout | None:
        return self.layouts[0] if self.sources else None

    @cached_property
    def clinical_id(self) -> str | None:
        if self.clinical is None or self.layout is None:
            return self._guessed_id
        stated, own = self.options.patient, self.layout.patient
        if stated and not match_column(stated, [*self.clinical, own or ""]):
            raise InputError(f"Neither the cells nor the clinical table has a column '{stated}'.")
        shared = match_column(own, self.clinical) if own and self.options.clinical_id is None else None
        return shared or self._guessed_id

    @cached_property
    def distinct_markers(self) -> list[tuple[Layout, dict[str, str]]]:
        """For each distinct layout, its column of each of the cohort's markers, or '' where it has none.

        They are those that every file has. Files that share no marker keep all theirs.
        """
        layouts = list(dict.fromkeys(self.layouts))
        spelt = [_spelt_as(layout.markers, layouts[0].markers) for layout in layouts]
        names = [name for name in spelt[0] if all(name in own for own in spelt)]
        names = names or list(dict.fromkeys(name for own in spelt for name in own))
        if len(names) > MAX_MARKERS:
            raise InputError(f"The files have {len(names):,} markers, and the limit is {MAX_MARKERS:,}.")
        return [
            (layout, {name: own.get(name, "") for name in names}) for layout, own in zip(layouts, spelt, strict=True)
        ]

    @cached_property
    def markers(self) -> list[dict[str, str]]:
        """The same for each source."""
        return list(map(dict(self.distinct_markers).__getitem__, self.layouts))

    @property
    def clinical_batches(self) -> list[str]:
        """The clinical columns that look like a batch."""
        return [] if self.clinical is None else columns_like(BATCH_NAMES, self.clinical)

    @property
    def is_wide(self) -> bool:
        return len(self.markers[0]) > MAX_DENSE_MARKERS

    def with_options(self, options: ImportOptions) -> Inputs:
        """For options that do not change how files are opened. Raises where they do not fit."""
        inputs = replace(self, options=options)
        if inputs.clinical is None and options.names_outcomes:
            raise InputError("Outcomes and covariates come from a clinical table: give one with --clinical.")
        _ = inputs.clinical_id
        return inputs


def inspect_inputs(cells: Sequence[Any], clinical: ClinicalInput, options: ImportOptions) -> Inputs:
    """Open the files and guess their columns, reading only their first rows of cells."""
    if not cells and clinical is None:
        raise InputError("There is nothing to import: give cells, a clinical table or both.")
    table = None if clinical is None else open_clinical(clinical, options)
    sources, passed_over = open_sources(cells, options, Path(clinical) if isinstance(clinical, str | Path) else None)
    return Inputs(sources, passed_over, table, options).with_options(options)
