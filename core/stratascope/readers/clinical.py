"""A clinical table, with a row a patient or a row a sample, to one row a patient with its outcomes."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from stratascope.data.cautions import Caution, Code
from stratascope.errors import Ambiguous, InputError, counted, some
from stratascope.readers import registries
from stratascope.readers.column_names import PATIENT_NAMES, SAMPLE_NAMES
from stratascope.readers.endpoints import order_classes, read_outcomes, restating_columns
from stratascope.readers.limits import MAX_CLINICAL_VALUES
from stratascope.readers.options import ImportOptions
from stratascope.readers.tables import TEXT, TextFile, as_text, read_table
from stratascope.readers.values import columns_like, decimal_mark, match_column, need_column, present, to_numbers
from stratascope.store.cohort import OutcomeInfo

MAX_ROWS = 1_000_000
OUTCOME_TYPES = {"outcome": "string", "patient_id": "string", "time": float, "event": "boolean", "label": "string"}
_TABLE = "The clinical table"


@dataclass(frozen=True)
class Clinical:
    patients: pd.DataFrame  # indexed by patient id
    outcomes: list[OutcomeInfo]
    outcome_rows: pd.DataFrame  # outcome, patient_id, time, event, label
    covariates: list[str]
    notes: list[str]
    warnings: list[Caution]
    conflicting: list[str]  # the patients left out for that
    time_columns: list[str]  # that were joined into an outcome's time


def open_clinical(source: str | Path | pd.DataFrame, options: ImportOptions) -> pd.DataFrame:
    """The table as text, with None where a value is blank."""
    if isinstance(source, pd.DataFrame):
        table = as_text(source.reset_index(drop=source.index.name is None or source.index.name in source))
    else:
        table = read_table(Path(source), encoding=options.encoding, sheet=options.sheet, max_values=MAX_CLINICAL_VALUES)
        if Path(source).suffix.lower() in TEXT and TextFile.inspect(Path(source), options.encoding).separator == ";":
            decimal_mark(table.stack(), options.decimal, Path(source).name, may_group=".,")  # asks about 2.556
    if not 0 < len(table) <= MAX_ROWS:
        raise InputError(f"{_TABLE} has {len(table):,} rows; it needs at least 1 and at most {MAX_ROWS:,}.")
    blank = [name for name in table if name.startswith("Unnamed") and table[name].isna().all()]
    return registries.with_joined_time(table.drop(columns=blank))


def patient_column(table: pd.DataFrame, options: ImportOptions) -> str | None:
    """The clinical table's column of patient ids: as stated, or else by its name."""
    if options.clinical_id is not None:
        return need_column(options.clinical_id, table, _TABLE) if options.clinical_id else None
    stated = match_column(options.patient or "", table) if options.patient else None
    return (
        stated
        or registries.patient_column(table)
        or next(iter(columns_like([*PATIENT_NAMES, "(record)?id"], table)), None)
    )


def typed_column(texts: pd.Series, decimal: str) -> pd.Series:
    """Numbers, unless any value is a word or has a leading zero, as codes do."""
    texts = present(texts)
    numbers = to_numbers(texts, decimal)
    if numbers.notna().equals(texts.notna()) and not texts.dropna().str.match(r"0\d").any():
        return numbers
    return texts.astype("string")


def _conflicts(table: pd.DataFrame, outcomes: list[pd.DataFrame], options: ImportOptions, by_visit: bool) -> pd.Index:
    """Patients whose rows disagree on an outcome, or repeat with no sample column to tell them apart."""
    repeated = table.index[table.index.duplicated()].unique()
    sample_columns = columns_like([*SAMPLE_NAMES, "(slide|region|file|biopsy|specimen)(id|name)?"], table)
    stated = match_column(options.sample, table) if options.sample else None
    by_sample = by_visit or any(
        not pd.MultiIndex.from_arrays([table.index, table[column]]).has_duplicates
        for column in [*sample_columns, *filter(None, [stated])]
    )
    disagree = pd.Index([], dtype=object)
    for rows in outcomes:
        disagree = disagree.union(rows.groupby(level=0).nunique().gt(1).any(axis=1).pipe(lambda bad: bad.index[bad]))
    conflicts = disagree if by_sample else repeated
    if len(conflicts) and options.conflicts is None:
        cause = "with different outcomes" if len(disagree) else "and no sample column tells the rows apart"
        raise Ambiguous(
            f"{_TABLE} has duplicate rows for the patient {some(disagree if len(disagree) else conflicts)}, {cause}. "
            "Leave such patients out, or take each one's first row?",
            setting="conflicts",
            choices=["leave-out", "first"],
            option="--conflicts leave-out or --conflicts first",
        )
    return conflicts


def read_clinical(table: pd.DataFrame, id_column: str, wanted: set[str] | None, options: ImportOptions) -> Clinical:
    """Only the rows of the `wanted` patients are checked, so a fault in another row stops nothing."""
    decimal = decimal_mark(table.drop(columns=id_column).stack(), options.decimal, "the clinical table")
    by_visit, units = registries.has_a_row_a_visit(table), registries.time_units(table)
    table, options, time_columns = registries.with_whole_times(table, options)
    table = table[table[id_column].notna() if wanted is None else table[id_column].isin(wanted)]
    table = table.set_index(id_column).rename_axis("patient_id")
    table = table.rename(columns={"patient_id": "patient_id (clinical)"})
    outcomes, notes, warnings = read_outcomes(table, options, decimal), [], []
    codings = [_event_coding(table[info.columns[-1]], rows) for info, rows in outcomes]
    if by_visit:
        outcomes = [(info, rows if "label" in rows else registries.deciding_visits(rows)) for info, rows in outcomes]
    conflicts = _conflicts(table, [rows for _, rows in outcomes], options, by_visit)
    left_out = conflicts if options.conflicts == "leave-out" else conflicts[:0]
    if len(conflicts) > len(left_out):
        notes.append(f"Took the first row of patients with conflicting rows: {some(conflicts)}.")
    keep = ~table.index.isin(left_out) & ~(table.index.isin(conflicts) & table.index.duplicated())

    by_patient = pd.DataFrame({name: typed_column(table[name], decimal) for name in table}, index=table.index)[
        keep
    ].groupby(level=0)
    differs = by_patient.nunique().gt(1)
    patients = by_patient.first().mask(differs)
    if differing := list(differs.columns[differs.any()]):
        notes.append(f"Where a patient's samples differ in {some(differing)}, the patient's value is left blank.")

    infos, long = [], [pd.DataFrame(columns=list(OUTCOME_TYPES))]
    for (info, rows), coding in zip(outcomes, codings, strict=True):
        known = rows[keep].dropna().groupby(level=0).first()
        if known.empty and len(patients):
            raise InputError(f"No patient has the outcome '{info.name}': no row has {some(info.columns)} filled in.")
        info = replace(info, unit=info.unit or units.get(info.columns[0]))
        if info.classes is not None:
            info = replace(info, classes=order_classes(known["label"], info.name, options.positive))
        infos.append(info)
        long.append(known.reset_index().assign(outcome=info.name).astype(object))
        notes.append(_describe(info, known, coding, len(patients)))
        warnings += restating_cautions(patients, info, known)
    classes = {label.casefold() for info in infos for label in info.classes or ()}
    if unknown := [label for label in options.positive if label.casefold() not in classes]:
        raise InputError(f"No label has the class {some(unknown)}, which was named as positive.")
    covariates = [need_column(column, patients, _TABLE) for column in options.covariates]
    outcome_rows = pd.concat(long, ignore_index=True).astype(OUTCOME_TYPES)
    return Clinical(patients, infos, outcome_rows, covariates, notes, warnings, list(left_out), time_columns)


def restating_cautions(patients: pd.DataFrame, info: OutcomeInfo, known: pd.DataFrame) -> list[Caution]:
    """`known` has time and event, or label, for the patients who have the outcome."""
    restating = restating_columns(patients.drop(columns=info.columns, errors="ignore"), known)
    return [Caution(Code.RESTATES_OUTCOME, {"columns": restating, "outcome": info.name})] if restating else []


def _event_coding(status: pd.Series, rows: pd.DataFrame) -> str:
    return some(sorted(status[rows["event"].fillna(False).to_numpy(bool)].unique())) if "event" in rows else ""


def _describe(info: OutcomeInfo, known: pd.DataFrame, coding: str, patients: int) -> str:
    missing = f" It is missing for {patients - len(known)}." if len(known) < patients else ""
    if info.classes is None:
        events = counted(known["event"].sum(), "event") + (f" ({coding})" if coding else "")
        return f"Outcome '{info.name}': {events} among {len(known)} patients.{missing}"
    sizes = ", ".join(f"{label} {(known['label'] == label).sum()}" for label in info.classes)
    positive = f"; the positive class is '{info.classes[1]}'" if len(info.classes) == 2 else ""
    return f"Outcome '{info.name}': {sizes}{positive}.{missing}"
