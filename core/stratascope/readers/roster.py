"""The images and patients that an import keeps."""

from dataclasses import dataclass

import pandas as pd
from natsort import natsort_keygen, natsorted

from stratascope.errors import Ambiguous, InputError, some
from stratascope.readers import matching
from stratascope.readers.clinical import Clinical, read_clinical
from stratascope.readers.import_report import ImportReport
from stratascope.readers.inputs import Inputs
from stratascope.readers.options import ImportOptions
from stratascope.readers.values import need_column


@dataclass(frozen=True)
class Copies:
    """What to leave out. Two patients who share an image may be one person, so the whole patient goes."""

    patients: frozenset[str] = frozenset()
    images: frozenset[tuple[str, str]] = frozenset()  # a patient, and a second copy of one of their images

    def extended(self, pairs: pd.DataFrame, *, keep_first: bool) -> Copies:
        is_own = pairs["patient_id"] == pairs["patient_id_copy"]
        sides = ["patient_id_copy"] if keep_first else ["patient_id", "patient_id_copy"]
        images = pairs.loc[is_own, ["patient_id", "sample_id_copy"]].to_numpy()
        return Copies(
            self.patients.union(pairs.loc[~is_own, sides].to_numpy().ravel()),
            self.images.union((patient, image.removeprefix(f"{patient}/")) for patient, image in images),
        )


class Roster:
    def __init__(
        self, inputs: Inputs, options: ImportOptions, report: ImportReport, copies: Copies | None = None
    ) -> None:
        self.inputs, self.options, self.report, self.copies = inputs, options, report, copies or Copies()
        self.image_way = 0  # which of the layout's ways names the images

    def _read_clinical(self, table: pd.DataFrame, id_column: str, present: pd.Index) -> Clinical:
        if unknown := set(self.options.leave_out).difference(present, table[id_column]):
            raise InputError(f"There is no patient {some(unknown)} to leave out. There are {some(present)}.")
        self.report.leave_out("patient", self.options.leave_out, "as asked")
        wanted = set(present) - self.copies.patients - set(self.options.leave_out)
        clinical = read_clinical(table, id_column, wanted, self.options)
        self.report.leave_out_count(int(table[id_column].isna().sum()), "clinical row", "no patient id")
        self.report.leave_out("patient", clinical.conflicting, "conflicting rows")
        return clinical

    def _table(self) -> tuple[pd.DataFrame, str]:
        table = pd.DataFrame() if self.inputs.clinical is None else self.inputs.clinical
        return table, matching.id_column_for(table.stack(), table, self.inputs.clinical_id)

    def without_cells(self) -> Clinical:
        table, id_column = self._table()
        return self._read_clinical(table, id_column, pd.Index(table[id_column].dropna().unique()))

    def _named(self, groups: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, str]:
        """The groups with sample_id and patient_id, the clinical table, and its column of patients."""
        layout, table, id_column = self.inputs.layouts[0], self.inputs.clinical, self.inputs.clinical_id
        self.image_way = matching.image_way(groups, layout)
        own, slides = groups[f"sample_{self.image_way}"], groups["folder"]
        repeats = slides.groupby([groups["patient"].fillna(""), own.fillna("")]).transform("nunique")
        images = own.mask(repeats > 1, slides.fillna("") + "/" + own.fillna("")).where(own.notna())
        patients = groups["patient"] if layout.patient else images
        if table is None:
            table, id_column = pd.DataFrame({"id": patients.dropna().unique()}), "id"
        elif layout.patient:
            if respelt := matching.respelt(patients, table[id_column]) if id_column else {}:
                patients = patients.replace(respelt)
                self.report.notes.append(f"Matched the patients {some(respelt)} to {some(respelt.values())}.")
            id_column = matching.id_column_for(patients, table, id_column)
        else:
            on_slides = layout.images and (
                layout.slide or layout.platform.numbers_images or self.inputs.sources[0].numbers_images
            )
            found = on_slides and matching.patients_by_slide(
                own, slides, layout.images[self.image_way][0], table, id_column
            )
            id_column, patients = found or matching.patients_of(images, table, id_column)
        if layout.patient and not layout.images and images.groupby(patients).nunique().max() == 1:
            images = patients
        return groups.assign(sample_id=images, patient_id=patients), table, id_column

    def patient_ids(self, groups: pd.DataFrame | None) -> list[str]:
        """Those who have cells; with no groups, those who have a clinical row."""
        if groups is not None:
            return natsorted(self._named(groups)[0]["patient_id"].dropna().unique())
        table, id_column = self._table()
        return natsorted(table[id_column].dropna().unique())

    def _batches(self, groups: pd.DataFrame, table: pd.DataFrame, id_column: str) -> pd.Series:
        """The cells' batch column; else the clinical table's, by image where it lists images."""
        stated = self.options.batch
        if self.inputs.layouts[0].batch or stated == "" or not (stated or self.inputs.clinical_batches):
            return groups["batch"]
        column = need_column(stated, table, "The clinical table") if stated else self.inputs.clinical_batches[0]
        by_image = table[id_column].duplicated().any() and matching.clinical_rows_of(groups["sample_id"], table, None)
        link, values = by_image or (id_column, groups["patient_id"])
        return values.map(table.groupby(link)[column].first())

    def _by_plane(self, groups: pd.DataFrame) -> pd.Series:
        planes = groups.groupby(["patient_id", "sample_id"])["plane"].transform("nunique")
        if self.options.planes == "flatten" or (planes <= 1).all():
            return groups["sample_id"]
        if self.options.planes is None:
            raise Ambiguous(
                f"The cells of the image '{groups['sample_id'][planes.idxmax()]}' lie in {planes.max()} planes of "
                f"'{self.inputs.layouts[0].plane}'. Are those separate sections, or one section to flatten?",
                setting="planes",
                choices=["separate", "flatten"],
                option="--planes separate or --planes flatten",
            )
        return groups["sample_id"].mask(planes > 1, groups["sample_id"] + " z" + groups["plane"].fillna(""))

    def match(self, groups: pd.DataFrame) -> tuple[pd.DataFrame, Clinical]:
        """Of `Staging.groups`, those that are kept, with their sample and its ids, and the clinical data."""
        report, (groups, table, id_column) = self.report, self._named(groups)
        groups["batch"] = self._batches(groups, table, id_column)
        unnamed = groups["sample_id"].isna() | (groups["patient_id"].isna() & bool(self.inputs.layouts[0].patient))
        report.leave_out_count(int(groups["unplaced"].sum()), "cell", "no position")
        report.leave_out_count(int(groups["cells"][unnamed].sum()), "cell", "no image or patient id")
        groups = groups[~unnamed & (groups["cells"] > 0)]
        report.leave_out("image", groups.loc[groups["patient_id"].isna(), "sample_id"].unique(), "no clinical row")
        with_cells = pd.Index(groups["patient_id"].dropna().unique())
        listed = pd.Index(table[id_column].dropna().unique())
        report.leave_out("patient", with_cells.difference(listed), "cells but no clinical row")
        report.leave_out("patient", listed.difference(with_cells), "a clinical row but no cells")
        if with_cells.empty:
            raise InputError("No cell has a position, an image and a patient.")
        report.leave_out("patient", natsorted(self.copies.patients), "the same tissue as another patient")
        clinical = self._read_clinical(table, id_column, with_cells)
        groups = groups[groups["patient_id"].isin(clinical.patients.index)]
        groups = groups.assign(sample_id=self._by_plane(groups))
        is_copy = pd.MultiIndex.from_frame(groups[["patient_id", "sample_id"]]).isin(self.copies.images)
        report.leave_out("image", groups.loc[is_copy, "sample_id"].unique(), "a copy of another image")
        if (groups := groups[~is_copy].copy()).empty:
            raise InputError(f"No patient is left. {' '.join(report.notes)}")
        if (groups.groupby("sample_id")["patient_id"].nunique() > 1).any():
            groups["sample_id"] = groups["patient_id"] + "/" + groups["sample_id"]
            report.notes.append("Image names repeat between patients, so each is prefixed with its patient's id.")
        groups = groups.sort_values(["patient_id", "sample_id"], key=natsort_keygen())
        return groups.assign(sample=groups.groupby("sample_id", sort=False).ngroup()), clinical
