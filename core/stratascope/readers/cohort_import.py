"""Cells and a clinical table, checked and written as a cohort."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
from natsort import natsort_keygen

from stratascope.data.cautions import Caution, Code
from stratascope.errors import Ambiguous, InputError, counted, some
from stratascope.progress import Progress, stage
from stratascope.readers.archives import is_zip, unpacked
from stratascope.readers.clinical import Clinical
from stratascope.readers.copies import copies_within, describe_copies
from stratascope.readers.import_report import ImportReport
from stratascope.readers.inputs import ClinicalInput, Inputs, inspect_inputs
from stratascope.readers.layout import CONSTANT
from stratascope.readers.options import ImportOptions
from stratascope.readers.registries import known_outcomes
from stratascope.readers.roster import Copies, Roster
from stratascope.readers.staged_cells import CellReader
from stratascope.readers.transcripts import TOTAL_COUNTS
from stratascope.spatial.panel import choose_markers
from stratascope.store.cohort import Cohort, DraftCohort
from stratascope.store.database import Writer, writer_in, writing
from stratascope.store.files import scratch_in
from stratascope.store.preferences import Preferences
from stratascope.store.staging import Staging
from stratascope.store.workspace import Workspace

MAX_CELL_TYPES = 300
MAX_CALLS_AS_TYPES = 8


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


class _HasClinicalColumns(Exception):
    """They count in each cell's total, so a wide table is read again without them."""


def _check_for_copies(cohort: Cohort) -> list[Caution]:
    """Returns the warnings of harmless ones."""
    pairs = copies_within(cohort)
    if not pairs["is_harmless"].all():
        raise _HasCopies(pairs[~pairs["is_harmless"]])
    return [Caution(Code.COUNTED_TWICE, {"copies": describe_copies(pairs)})] if len(pairs) else []


class _Import:
    """One import in progress."""

    def __init__(self, writer: Writer, inputs: Inputs, copies: Copies, progress: Progress) -> None:
        self.writer, self.inputs, self.progress, self.report = writer, inputs, progress, ImportReport()
        self.roster = Roster(inputs, inputs.options, self.report, copies)

    def _kept_markers(self, groups: pd.DataFrame) -> list[int]:
        """A value that is the same for all cells of each image is clinical, and no marker."""
        inputs, kept, unused = self.inputs, [], dict[str, str]()
        for layout, shared in inputs.distinct_markers:
            lacking = pd.Index(layout.markers.values()).difference(list(shared.values()), sort=False)
            unused |= layout.unused | dict.fromkeys(lacking, "not in every file")
        matrix, calls = inputs.sources[0].matrix, inputs.layouts[0].calls
        are_named = inputs.is_wide or inputs.options.markers or (matrix and matrix.is_transcripts)
        for n, (name, column) in enumerate(inputs.markers[0].items()):
            if are_named or column in calls:
                kept.append(n)
            elif not groups[f"n{n}"].sum():
                unused[column or name] = "empty"
            elif _is_measured(groups[f"low{n}"], groups[f"high{n}"]) or groups["cells"].max() == 1:
                kept.append(n)
            else:
                unused[column or name] = CONSTANT
        self.report.leave_out_each("column", unused)
        return kept

    def _write_types_and_cells(self, staging: Staging, groups: pd.DataFrame, kept: list[int]) -> list[str]:
        layout, columns = self.inputs.layouts[0], list(self.inputs.markers[0].items())
        calls_as_types = not (layout.cell_type or layout.phenotypes) and len(kept) <= MAX_CALLS_AS_TYPES
        calls = []
        if (
            calls_as_types
            and self.inputs.options.cell_type != ""
            and all(groups[f"call{n}"].dropna().all() for n in kept)
        ):
            calls = [layout.calls.get(columns[n][1], f"{columns[n][0]}+") for n in kept]
        types = staging.write_cells(groups, [] if self.inputs.is_wide else kept, calls, MAX_CELL_TYPES)
        if not kept and not types:
            beside = f"{layout.platform.name} keeps them in '{layout.platform.counts_file}': give the whole export."
            raise InputError(
                "The cells have no markers and no cell types. "
                + (beside if layout.platform.counts_file else "Name them with --markers or --cell-type.")
            )
        return types

    def _refuse_repeats(self, staging: Staging, names: pd.Series) -> None:
        if (doubled := staging.doubled_sample()) is not None:
            raise InputError(
                f"Every cell of the image '{names[doubled]}' appears twice, as when one file is given twice. "
                "Remove the copy."
            )
        if repeated := staging.repeated_cell_id():
            raise InputError(
                f"The cell id '{repeated[1]}' appears twice in the image '{names[repeated[0]]}'. If that is several "
                "images, name their column with --sample; if not, remove the copies or --ignore "
                f"{some(self.inputs.layouts[0].cell_id[-1:])}."
            )

    def _choose_panel(self, samples: pd.DataFrame) -> None:
        meta = self.writer.meta
        found = DraftCohort(self.writer.file, self.writer).sample_sums()
        sums, counts = (
            pd.DataFrame(own).groupby(samples["patient_id"]).sum().to_numpy(float) for own in (found.sums, found.counts)
        )
        meta["panel"], meta["variable_markers"] = choose_markers(meta["markers"], sums, counts, found.squares)
        meta["missing_values"] = (samples["cells"].sum() - counts.sum(axis=0)).astype(int).tolist()
        self.report.notes.append(
            f"Models take {len(meta['panel'])} of the markers, chosen without any outcome. The screen and the pages "
            "have them all."
        )

    def write_cells(self) -> Clinical:
        inputs, layout, notes = self.inputs, self.inputs.layouts[0], self.report.notes
        self.report.leave_out_each("file", inputs.passed_over)
        reader = CellReader(self.writer, inputs, self.report)
        staging = reader.read(stage(self.progress, "Reading the cells", 0, 0.6))
        if reader.variation.constant and inputs.options.markers is None:
            raise _HasClinicalColumns(*reader.variation.constant)
        self.progress(0.6, "Matching and sorting the cells")
        groups, clinical = self.roster.match(staging.groups())
        kept = self._kept_markers(groups)
        types = self._write_types_and_cells(staging, groups, kept)
        samples = groups.groupby("sample", as_index=False).agg(
            {"sample_id": "first", "patient_id": "first", "batch": "first", "cells": "sum"}
        )
        self._refuse_repeats(staging, samples["sample_id"])
        self.writer.put("samples", samples.astype({"batch": "string"}))
        markers, cells = pd.Index(inputs.markers[0])[kept].tolist(), int(samples["cells"].sum())
        self.writer.meta |= {"markers": markers, "cell_types": types}
        if reader.normalises:
            notes.append(
                f"Each cell's counts were scaled to a total of {TOTAL_COUNTS:,}, and then taken as log(1 + x)."
            )
        if inputs.is_wide:
            self._choose_panel(samples)
        else:
            self.writer.meta["missing_values"] = [cells - int(groups[f"n{n}"].sum()) for n in kept]
        roles: dict[str, Sequence[str | None]] = {
            "image": layout.images[self.roster.image_way][:1] if layout.images else [],
            "patient": [layout.patient],
            "x": layout.x,
            "y": layout.y,
            "cell type": list(layout.phenotypes.values()) or [layout.cell_type],
            "batch": [layout.batch],
        }
        notes[:0] = [
            f"Matched {counted(len(clinical.patients), 'patient')}, with {counted(len(samples), 'image')} "
            f"and {cells:,} cells.",
            f"Columns{f' ({layout.platform.name})' if layout.platform.name else ''}: "
            + "; ".join(f"{role} {some(columns)}" for role, columns in roles.items() if any(columns))
            + ".",
            f"Features: {len(markers):,} markers ({some(markers, 60 if len(markers) <= 60 else 10)})."
            if markers
            else f"Features: {len(types)} cell types.",
        ]
        return clinical

    def write_no_cells(self) -> Clinical:
        clinical = self.roster.without_cells()
        columns = {"sample": int, "sample_id": "string", "patient_id": "string", "batch": "string", "cells": int}
        self.writer.put("samples", pd.DataFrame(columns=list(columns)).astype(columns))
        self.writer.meta |= {"markers": [], "cell_types": [], "missing_values": []}
        self.report.notes.append(f"Read {len(clinical.patients):,} patients, and no cells.")
        return clinical


def _is_measured(low: pd.Series, high: pd.Series) -> bool:
    """By its least and greatest in each image: it varies, or is a channel that is 0 throughout."""
    return bool((low < high).any() or not (low.fillna(0).any() or high.fillna(0).any()))


def count_cells(workspace: Workspace, inputs: Inputs) -> pd.DataFrame:
    """The groups that `Roster.match` takes, to tell what an import would keep. No marker is parsed."""
    with scratch_in(workspace.folder) as scratch, writer_in(scratch) as writer:
        return CellReader(writer, inputs, ImportReport(), with_markers=False).read().groups()


@contextmanager
def _unzipped(workspace: Workspace, cells: Sequence[Any]) -> Iterator[list[Any]]:
    with ExitStack() as stack:
        yield [
            unpacked(Path(item), stack.enter_context(scratch_in(workspace.folder))) if is_zip(item) else item
            for item in cells
        ]


def _write(
    path: Path, workspace: Workspace, inputs: Inputs, copies: Copies, simulated: bool, progress: Progress
) -> None:
    microns = inputs.options.microns_per_unit
    if microns is None and len(units := {layout.microns for layout in inputs.layouts}) == 1:
        microns = units.pop()
    preferences = Preferences(microns_per_unit=microns)
    with writing(path, workspace.folder, Cohort.TABLES) as writer:
        job = _Import(writer, inputs, copies, progress)
        read = job.write_cells() if inputs.sources else job.write_no_cells()
        progress(0.9, "Looking for copies")
        warnings = _check_for_copies(DraftCohort(writer.file, writer))
        writer.put_wide("patients", read.patients.sort_index(key=natsort_keygen()).reset_index())
        writer.put("outcomes", read.outcome_rows)
        writer.put("left_out", pd.DataFrame(job.report.left_out, columns=["what", "name", "reason"], dtype="string"))
        writer.meta |= {
            "outcomes": [asdict(info) for info in read.outcomes],
            "covariates": read.covariates,
            "survival_columns": read.time_columns,
            "notes": job.report.notes + read.notes,
            "warnings": [caution.to_json() for caution in warnings + read.warnings],
            "preferences": asdict(preferences),
            "simulated": simulated,
            "free_of_copies": True,
            "secret": secrets.token_hex(),
        }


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
    path, copies = workspace.new_cohort_path(name), Copies()
    with _unzipped(workspace, cells) as cells:
        inputs = inspect_inputs(cells, clinical, options)
        is_unsaid = options.known_outcomes and not (options.survival or options.survival_dates or options.labels)
        if is_unsaid and inputs.clinical is not None and (known := known_outcomes(inputs.clinical)):
            inputs = inputs.with_options(replace(options, survival=known))
        while True:  # of many copies of one image, a search may pair only some
            try:
                _write(path, workspace, inputs, copies, simulated, progress)
                return Cohort(path)
            except _HasClinicalColumns as columns:
                inputs = replace(inputs, constant=(*inputs.constant, *columns.args))
            except _HasCopies as found:
                more = copies.extended(found.pairs, keep_first=options.copies == "first")
                if options.copies not in found.choices or more == copies:
                    raise
                copies = more
