"""Cells and a clinical table, checked and written as a cohort."""

import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from natsort import natsort_keygen, natsorted

from stratascope.data.cautions import Caution, Code
from stratascope.errors import Ambiguous, InputError, counted, some
from stratascope.progress import Progress
from stratascope.readers import matching
from stratascope.readers.clinical import Clinical, open_clinical, patient_column, read_clinical
from stratascope.readers.copies import copies_within, describe_copies
from stratascope.readers.layout import BATCH_NAMES, Layout, guess_layout
from stratascope.readers.options import ImportOptions
from stratascope.readers.sources import Source, open_sources
from stratascope.readers.values import columns_like, decimal_mark, match_column, need_column, words
from stratascope.store.cohort import Cohort, DraftCohort
from stratascope.store.database import Writer, writing
from stratascope.store.preferences import Preferences
from stratascope.store.staging import Field, Fields, Staging
from stratascope.store.workspace import Workspace

MAX_CELL_TYPES = 300
MAX_CALLS_AS_TYPES = 8
type ClinicalInput = str | Path | pd.DataFrame | None


@dataclass(frozen=True)
class Inputs:
    """The files, opened and understood but not yet read whole."""

    sources: list[Source]
    layout: Layout | None
    clinical: pd.DataFrame | None
    clinical_id: str | None


def inspect_inputs(cells: Sequence[Any], clinical: ClinicalInput, options: ImportOptions) -> Inputs:
    """Open the files and guess their columns, reading only their first rows of cells."""
    if not cells and clinical is None:
        raise InputError("There is nothing to import: give cells, a clinical table or both.")
    if clinical is None and (options.survival or options.survival_dates or options.labels or options.covariates):
        raise InputError("Outcomes and covariates come from a clinical table: give one with --clinical.")
    table = None if clinical is None else open_clinical(clinical, options)
    clinical_id = None if table is None else patient_column(table, options)
    sources = open_sources(cells, options, Path(clinical) if isinstance(clinical, str | Path) else None)
    filled = next((source for source in sources if len(source.head)), sources[0] if sources else None)
    layout = guess_layout(filled, options, clinical_id) if filled else None
    if layout and table is not None:
        if options.patient and not match_column(options.patient, [*table, layout.patient or ""]):
            raise InputError(f"Neither the cells nor the clinical table has a column '{options.patient}'.")
        if layout.patient and not options.clinical_id:
            clinical_id = match_column(layout.patient, table) or clinical_id
    return Inputs(sources, layout, table, clinical_id)


def _microns_per_unit(layout: Layout | None, options: ImportOptions) -> float | None:
    """As stated; or 1, where the name of the position's column says that it is in microns."""
    if (
        options.microns_per_unit is None
        and layout
        and {"µm".casefold(), "um", "micron", "microns"} & set(words(layout.x[0]))
    ):
        return 1
    return options.microns_per_unit


def _fields(source: Source, layout: Layout) -> Fields:
    def field(*columns: str | None, constant: str | None = None) -> Field:
        found = [need_column(column, source.head, f"'{source.name}'") for column in columns if column]
        positions = tuple(source.head.columns.get_loc(column) for column in found)
        return Field(" and ".join(found), positions, constant, columns[0] in layout.calls)

    # Without an image column a file is one image, or one image a patient.
    samples = [field(column) for column in layout.samples] or [field(None, constant=source.name)]
    return Fields(
        patient=field(layout.patient),
        folder=field(None, constant=source.folder),
        samples=samples,
        batch=field(layout.batch),
        cell_id=field(layout.cell_id),
        cell_type=field(layout.cell_type),
        x=field(*layout.x),
        y=field(*layout.y),
        markers=[field(column) for column in layout.markers.values()],
        row_kind=field(layout.row_kind),
    )


class _HasCopies(Ambiguous):
    def __init__(self, pairs: pd.DataFrame) -> None:
        super().__init__(
            f"{describe_copies(pairs)} Tissue that is in a cohort twice can be both trained and tested on. Keep the "
            "first of each, or leave such patients out?",
            setting="copies",
            choices=["first", "leave-out"],
            option="--copies first or --copies leave-out",
        )
        self.pairs = pairs


def _check_for_copies(cohort: Cohort) -> list[Caution]:
    """Returns the warnings of harmless ones."""
    pairs = copies_within(cohort)
    if not pairs["is_harmless"].all():
        raise _HasCopies(pairs[~pairs["is_harmless"]])
    return [Caution(Code.COUNTED_TWICE, {"copies": describe_copies(pairs)})] if len(pairs) else []


@dataclass(frozen=True)
class _Copies:
    """What to leave out. Two patients who share an image may be one person, so the whole patient goes."""

    patients: frozenset[str] = frozenset()
    images: frozenset[tuple[str, str]] = frozenset()  # a patient, and a second copy of one of their images

    def extended(self, pairs: pd.DataFrame, *, keep_first: bool) -> _Copies:
        is_own = pairs["patient_id"] == pairs["patient_id_copy"]
        sides = ["patient_id_copy"] if keep_first else ["patient_id", "patient_id_copy"]
        images = pairs.loc[is_own, ["patient_id", "sample_id_copy"]].to_numpy()
        return _Copies(
            self.patients.union(pairs.loc[~is_own, sides].to_numpy().ravel()),
            self.images.union((patient, image.removeprefix(f"{patient}/")) for patient, image in images),
        )


class _Import:
    """One import in progress: it gathers what to tell the user as it goes."""

    def __init__(
        self, writer: Writer, inputs: Inputs, options: ImportOptions, copies: _Copies, progress: Progress
    ) -> None:
        self.writer, self.inputs, self.options, self.copies, self.progress = writer, inputs, options, copies, progress
        self.image_column = 0
        self.notes: list[str] = []
        self.left_out: list[tuple[str, str, str]] = []

    def leave_out(self, kind: str, names: Sequence[str] | pd.Index, reason: str) -> None:
        if len(names):
            self.left_out += [(kind, name, reason) for name in names]
            self.notes.append(f"Left out {counted(len(names), kind)} ({reason}): {some(names)}.")

    def leave_out_count(self, count: int, noun: str, reason: str) -> None:
        if count:
            self.notes.append(f"Left out {counted(count, noun)} with {reason}.")
            self.left_out.append((f"{noun}s", f"{count:,}", reason))

    def read_clinical(self, table: pd.DataFrame, id_column: str, wanted: set[str] | None) -> Clinical:
        clinical = read_clinical(table, id_column, wanted, self.options)
        self.leave_out_count(int(table[id_column].isna().sum()), "clinical row", "no patient id")
        self.leave_out("patient", clinical.conflicting, "conflicting rows")
        return clinical

    def stage(self, layout: Layout) -> Staging:
        staging = Staging(self.writer, max(1, len(layout.samples)), len(layout.markers))
        known = [*layout.unused, *layout.markers.values(), *layout.x, *layout.y, *layout.samples]
        known += filter(None, [layout.patient, layout.batch, layout.cell_id, layout.cell_type])
        extra: set[str] = set()
        for number, source in enumerate(self.inputs.sources):
            self.progress(0.6 * number / len(self.inputs.sources), f"Reading {source.name}")
            fields = _fields(source, layout)
            extra |= {column for column in source.head if column not in known and not match_column(column, known)}
            numeric = [position for field in (fields.x, fields.y, *fields.markers) for position in field.positions]
            sample = source.head.iloc[:, numeric].stack().astype(object)
            decimal = decimal_mark(sample, self.options.decimal, source.name) if source.is_text else "."
            if source.as_it_is and decimal == "." and staging.add_if_clean(source.as_it_is, fields):
                continue
            for rows in source.rows(self.writer.scratch):
                staging.add(rows, fields, decimal, source.name)
        self.leave_out("column", sorted(extra), "not in every file")
        return staging

    def match(self, groups: pd.DataFrame, layout: Layout) -> tuple[pd.DataFrame, Clinical]:
        """The groups that are kept, with sample_id and patient_id, and their patients' clinical data."""
        self.image_column = matching.image_column(groups, layout)
        images, table, id_column = groups[f"sample_{self.image_column}"], self.inputs.clinical, self.inputs.clinical_id
        folders = groups.groupby([groups["patient"].fillna(""), images.fillna("")])["folder"].transform("nunique")
        images = images.mask(folders > 1, groups["folder"].fillna("") + "/" + images.fillna("")).where(images.notna())
        if layout.patient and not layout.samples and not groups["patient"].duplicated().any():
            images = groups["patient"]
        patients = groups["patient"] if layout.patient else images
        if table is None:
            table, id_column = pd.DataFrame({"id": patients.dropna().unique()}), "id"
        elif layout.patient:
            id_column = matching.id_column_for(patients, table, id_column)
        else:
            id_column, patients = matching.patients_of(images, table, id_column)
        groups = groups.assign(sample_id=images, patient_id=patients)
        groups["batch"] = self._batches(groups, table, id_column, layout)
        unnamed = images.isna() | (patients.isna() & bool(layout.patient))
        self.leave_out_count(int(groups["unplaced"].sum()), "cell", "no position")
        self.leave_out_count(int(groups["cells"][unnamed].sum()), "cell", "no image or patient id")
        groups = groups[~unnamed & (groups["cells"] > 0)]
        self.leave_out("image", groups.loc[groups["patient_id"].isna(), "sample_id"].unique(), "no clinical row")
        with_cells = pd.Index(groups["patient_id"].dropna().unique())
        listed = pd.Index(table[id_column].dropna().unique())
        self.leave_out("patient", with_cells.difference(listed), "cells but no clinical row")
        self.leave_out("patient", listed.difference(with_cells), "a clinical row but no cells")
        if with_cells.empty:
            raise InputError("No cell has a position, an image and a patient.")
        self.leave_out("patient", natsorted(self.copies.patients), "the same tissue as another patient")
        clinical = self.read_clinical(table, id_column, set(with_cells) - self.copies.patients)
        groups = groups[groups["patient_id"].isin(clinical.patients.index)]
        is_copy = pd.MultiIndex.from_frame(groups[["patient_id", "sample_id"]]).isin(self.copies.images)
        self.leave_out("image", groups.loc[is_copy, "sample_id"].unique(), "a copy of another image")
        if (groups := groups[~is_copy].copy()).empty:
            raise InputError(f"No patient is left. {' '.join(self.notes)}")
        if (groups.groupby("sample_id")["patient_id"].nunique() > 1).any():
            groups["sample_id"] = groups["patient_id"] + "/" + groups["sample_id"]
            self.notes.append("Image names repeat between patients, so each is prefixed with its patient's id.")
        return groups, clinical

    def _batches(self, groups: pd.DataFrame, table: pd.DataFrame, id_column: str, layout: Layout) -> pd.Series:
        """The cells' batch column; else the clinical table's, by image where it lists images."""
        stated = self.options.batch
        if layout.batch or not (stated or columns_like(BATCH_NAMES, table)):
            return groups["batch"]
        column = need_column(stated, table, "The clinical table") if stated else columns_like(BATCH_NAMES, table)[0]
        by_image = table[id_column].duplicated().any() and matching.clinical_rows_of(groups["sample_id"], table, None)
        link, values = by_image or (id_column, groups["patient_id"])
        return values.map(table.groupby(link)[column].first())

    def write_cells(self, layout: Layout) -> Clinical:
        staging = self.stage(layout)
        self.progress(0.6, "Matching and sorting the cells")
        groups, clinical = self.match(staging.groups(), layout)
        groups = groups.sort_values(["patient_id", "sample_id"], key=natsort_keygen())
        groups["sample"] = groups.groupby("sample_id", sort=False).ngroup()

        names, unused, kept = list(layout.markers), dict(layout.unused), []
        for n, column in enumerate(layout.markers.values()):
            varies = (groups[f"low{n}"] < groups[f"high{n}"]).any()
            is_blank_marker = groups[f"n{n}"].sum() > 0 and not groups[[f"low{n}", f"high{n}"]].fillna(0).any(axis=None)
            if varies or is_blank_marker or column in layout.calls or self.options.markers:
                kept.append(n)
            else:
                unused[column] = "the same for all cells of an image" if groups[f"n{n}"].sum() else "empty"
        markers = [names[n] for n in kept]
        for reason in dict.fromkeys(unused.values()):
            self.leave_out("column", [column for column in unused if unused[column] == reason], reason)
        calls_as_types = not layout.cell_type and len(kept) <= MAX_CALLS_AS_TYPES
        calls_as_types &= all(groups[f"call{n}"].dropna().all() for n in kept)
        call_names = [layout.calls.get(layout.markers[name], f"{name}+") for name in markers] if calls_as_types else []
        types = staging.write_cells(groups, kept, call_names, MAX_CELL_TYPES)
        if not markers and not types:
            raise InputError("The cells have no markers and no cell types. Name them with --markers or --cell-type.")

        samples = groups.groupby("sample", as_index=False).agg(
            {"sample_id": "first", "patient_id": "first", "batch": "first", "cells": "sum"}
        )
        if (doubled := staging.doubled_sample()) is not None:
            raise InputError(
                f"Every cell of the image '{samples['sample_id'][doubled]}' appears twice, as when one file is given "
                "twice. Remove the copy."
            )
        if repeated := staging.repeated_cell_id():
            raise InputError(
                f"The cell id '{repeated[1]}' appears twice in the image "
                f"'{samples['sample_id'][repeated[0]]}'. If that "
                "is several images, name their column with --sample; if not, remove the copies or --ignore "
                f"'{layout.cell_id}'."
            )
        self.writer.put("samples", samples.astype({"batch": "string"}))
        missing = [int(samples["cells"].sum() - groups[f"n{n}"].sum()) for n in kept]
        self.writer.meta |= {"markers": markers, "cell_types": types, "missing_values": missing}
        roles: dict[str, Sequence[str | None]] = {
            "image": layout.samples[self.image_column :][:1],
            "patient": [layout.patient],
            "x": layout.x,
            "y": layout.y,
        }
        roles |= {"cell type": [layout.cell_type], "batch": [layout.batch]}
        self.notes[:0] = [
            f"Matched {counted(len(clinical.patients), 'patient')}, with {counted(len(samples), 'image')} "
            f"and {samples['cells'].sum():,} cells.",
            f"Columns{f' ({layout.tool})' if layout.tool else ''}: "
            + "; ".join(f"{role} {some(columns)}" for role, columns in roles.items() if any(columns))
            + ".",
            f"Features: {len(markers)} markers ({some(markers, 60)})."
            if markers
            else f"Features: {len(types)} cell types.",
        ]
        return clinical

    def write_no_cells(self, table: pd.DataFrame) -> Clinical:
        id_column = matching.id_column_for(table.stack(), table, self.inputs.clinical_id)
        clinical = self.read_clinical(table, id_column, None)
        columns = {"sample": int, "sample_id": "string", "patient_id": "string", "batch": "string", "cells": int}
        self.writer.put("samples", pd.DataFrame(columns=list(columns)).astype(columns))
        self.writer.meta |= {"markers": [], "cell_types": [], "missing_values": []}
        self.notes.append(f"Read {len(clinical.patients):,} patients, and no cells.")
        return clinical


def import_cohort(
    workspace: Workspace,
    name: str,
    cells: Sequence[Any],
    clinical: ClinicalInput,
    options: ImportOptions,
    *,
    simulated: bool = False,
    progress: Progress = lambda share, message: None,
) -> Cohort:
    """Write a new cohort. Raises `Ambiguous` where the files can be read in two ways, and then keeps nothing."""
    path = workspace.new_cohort_path(name)
    inputs = inspect_inputs(cells, clinical, options)
    preferences = Preferences(microns_per_unit=_microns_per_unit(inputs.layout, options))

    def write(copies: _Copies) -> None:
        with writing(path, workspace.folder, Cohort.TABLES) as writer:
            job = _Import(writer, inputs, options, copies, progress)
            read = job.write_cells(inputs.layout) if inputs.layout else job.write_no_cells(inputs.clinical)
            progress(0.9, "Looking for copies")
            warnings = _check_for_copies(DraftCohort(writer.file, writer))
            writer.put_wide("patients", read.patients.sort_index(key=natsort_keygen()).reset_index())
            writer.put("outcomes", read.outcome_rows)
            writer.put("left_out", pd.DataFrame(job.left_out, columns=["what", "name", "reason"], dtype="string"))
            writer.meta |= {
                "outcomes": [asdict(info) for info in read.outcomes],
                "covariates": read.covariates,
                "notes": job.notes + read.notes,
                "warnings": [caution.to_json() for caution in warnings + read.warnings],
                "preferences": asdict(preferences),
                "simulated": simulated,
                "free_of_copies": True,
                "secret": secrets.token_hex(),
            }

    copies = _Copies()
    while True:  # of many copies of one image, a search may pair only some
        try:
            write(copies)
            return Cohort(path)
        except _HasCopies as found:
            more = copies.extended(found.pairs, keep_first=options.copies == "first")
            if options.copies not in found.choices or more == copies:
                raise
            copies = more
