"""Clinical columns and outcomes, by patient, for a cohort that is imported.

A value that is given takes the place of the old one. A blank, or a patient who is not listed, changes nothing.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from stratascope.data.cautions import Caution, Code
from stratascope.errors import InputError, counted, some
from stratascope.readers import matching
from stratascope.readers.clinical import OUTCOME_TYPES, patient_column, read_clinical, restating_cautions, typed_column
from stratascope.readers.column_names import PATIENT_NAMES
from stratascope.readers.endpoints import read_outcomes
from stratascope.readers.options import DAYS_IN, ImportOptions
from stratascope.readers.tables import as_text, spreadsheet_safe
from stratascope.readers.values import columns_like, is_day_first, match_column, need_column, to_dates, to_numbers
from stratascope.store.cohort import Cohort, OutcomeInfo
from stratascope.store.database import Writer


def _without_outcomes(options: ImportOptions) -> ImportOptions:
    return replace(
        options,
        survival=(),
        survival_dates=(),
        labels=(),
        positive=(),
        covariates=(),
        event_values=(),
        censored_values=(),
    )


class _Update:
    """One addition in progress. Columns are kept as text until the end, with a point for decimals."""

    def __init__(self, cohort: Cohort, options: ImportOptions) -> None:
        self.cohort, self.options, self.before = cohort, options, cohort.clinical
        self.stored = as_text(self.before)
        self.given = self.stored.iloc[:0, :0]
        self.infos = cohort.outcomes
        self.rows = {name: cohort.outcome_rows(name).drop(columns="outcome") for name in self.infos}
        self.notes: list[str] = []
        self.cautions: list[Caution] = []

    def read(self, table: pd.DataFrame) -> None:
        ids = self.before.index.to_series()
        table = table.replace(
            {
                column: dict(zip(spreadsheet_safe(ids), ids, strict=True))
                for column in columns_like(PATIENT_NAMES, table)
            }
        )
        if guessed := patient_column(table, self.options):
            table = table.assign(**{guessed: table[guessed].replace(matching.respelt(table[guessed], ids))})
        id_column = matching.id_column_for(ids, table, guessed)
        if len(unknown := pd.Index(table[id_column].dropna().unique()).difference(ids)):
            self.notes.append(f"Left out {counted(len(unknown), 'patient')} not in the cohort: {some(unknown)}.")
        read = read_clinical(table, id_column, set(ids), _without_outcomes(self.options))
        self.notes += read.notes
        if read.conflicting:
            self.notes.append(f"Left out the conflicting rows of {some(read.conflicting)}.")
        taken = [name for name in read.patients if name in self.before]
        others = self.before.columns.difference(taken)
        names = {name: _same_column(name, others) or name for name in read.patients if name not in taken}
        self.given = as_text(read.patients.rename(columns=names))
        if self.given.columns.empty or self.given.columns.has_duplicates:
            raise InputError(f"Besides '{id_column}', the table needs columns that each have a name of their own.")

    def _known_statuses(self, info: OutcomeInfo) -> ImportOptions:
        """New statuses mean what they did, if the cohort has used them all. Otherwise they are read anew."""
        column, options = info.columns[-1], replace(self.options, survival=(), survival_dates=(), labels=())
        events = (
            self.rows[info.name]["event"].astype(bool).groupby(self.stored[column].str.casefold()).agg(["min", "max"])
        )
        new = set(self.given[column].dropna().str.casefold())
        if not new <= set(events.index[events["min"] == events["max"]]):
            return options
        stated = {
            meant: [f"{column}={word}" for word in new if events.at[word, "min"] == meant] for meant in (True, False)
        }
        return replace(options, event_values=stated[True], censored_values=stated[False])

    def _write_dates_alike(self, info: OutcomeInfo) -> None:
        """The cohort's dates and the table's may have day and month in different orders."""
        start, end = columns = info.columns[:2]
        days = self.rows[info.name]["time"] * DAYS_IN[info.unit or "days"]

        def misfit(day_first: bool) -> int:
            between = (to_dates(self.stored[end], day_first) - to_dates(self.stored[start], day_first)).dt.days
            return int((~np.isclose(between[days.index], days)).sum())

        given = self.given.columns.intersection(columns)
        given_order = is_day_first(self.given[given].stack().reset_index(drop=True), self.options.date_order)
        for table, own, day_first in (
            (self.stored, columns, min((False, True), key=misfit)),
            (self.given, given, given_order),
        ):
            for column in own:
                dates = to_dates(table[column], day_first).dt.strftime("%Y-%m-%d")
                table[column] = dates.where(dates.notna(), table[column])

    def changes(self, columns: Sequence[str]) -> bool:
        """Whether any value given in these columns differs from the cohort's."""
        given = self.given.filter(columns)
        return bool((given.notna() & (given != self.stored.loc[given.index, given.columns])).any(axis=None))

    def follow_up(self, info: OutcomeInfo) -> None:
        """Newer values of a survival outcome's own columns. A time and a status count only together."""
        end, status = info.columns[-2:]
        if lacking := [column for column in (end, status) if column not in self.given]:
            raise InputError(
                f"The table has some columns of the outcome '{info.name}', but not {some(lacking)}. "
                f"Give both '{end}' and '{status}'."
            )
        if len(info.columns) == 3:
            self._write_dates_alike(info)
        is_given = self.given[[end, status]].notna()
        if len(halves := self.given.index[is_given.any(axis=1) & ~is_given.all(axis=1)]):
            self.notes.append(f"Kept the earlier '{info.name}' of {some(halves)}, whose new time or status is missing.")
            self.given.loc[halves, [end, status]] = None
        texts = self.given[is_given.all(axis=1)]
        texts = texts.combine_first(self.stored.loc[texts.index, info.columns])
        definition: dict[str, Any] = {
            "survival" if len(info.columns) == 2 else "survival_dates": [(info.name, *info.columns)]
        }
        options = replace(self._known_statuses(info), time_unit=info.unit, **definition)
        if self.options.time_unit not in (None, info.unit) and not (
            self.options.survival or self.options.survival_dates
        ):
            raise InputError(
                f"The column '{end}' has the unit {info.unit or 'unknown'}. "
                "For another, name the outcome anew with --survival."
            )
        if len(texts):
            ((_, rows),) = read_outcomes(texts, options, ".")
            self._replace_survival(info, rows.dropna())

    def _replace_survival(self, info: OutcomeInfo, rows: pd.DataFrame) -> None:
        """Patients without a new row keep their old one."""
        old, was = self.rows[info.name][["time", "event"]], self.infos[info.name].unit
        old, rows = (own.set_axis(own.index.astype(object)) for own in (old, rows))
        kept = old.index.difference(rows.index)
        if was and info.unit:
            old = old.assign(time=old["time"] * (DAYS_IN[was] / DAYS_IN[info.unit]))
        elif was != info.unit and len(kept):
            raise InputError(
                f"The unit of the old or the new '{info.name}' is unknown, so the two cannot be mixed. Give every "
                "patient's follow-up, or the same --time-unit as at import."
            )
        both = old.index.intersection(rows.index)
        before, after = old.loc[both], rows.loc[both]
        is_undone = (before["event"] & ~after["event"]) | (~after["event"] & (after["time"] < 0.99 * before["time"]))
        if is_undone.any():
            self.cautions.append(
                Caution(Code.FOLLOW_UP_UNDONE, {"outcome": info.name, "patients": list(both[is_undone])})
            )
        self.rows[info.name] = new = pd.concat([old.loc[kept], rows[["time", "event"]].astype({"event": bool})])
        self.infos[info.name] = info
        self.notes.append(
            f"Outcome '{info.name}': {counted(new['event'].sum(), 'event')} among {len(new)} patients, where there "
            f"were {old['event'].sum()} among {len(old)}."
        )

    def merged(self, outcome_columns: Collection[str]) -> pd.DataFrame:
        """The cohort's columns with the given values, typed. Only an outcome's may turn from numbers to words."""
        merged = self.before.copy()
        for name, texts in self.given.items():
            texts = texts.reindex(merged.index)
            if name not in merged:
                merged[name] = typed_column(texts, ".")
                self.notes.append(f"Added '{name}' for {counted(merged[name].count(), 'patient')}.")
                continue
            merged[name] = typed_column(texts.where(texts.notna(), self.stored[name]), ".")
            was_numbers = is_numeric_dtype(self.before[name]) and self.before[name].notna().any()
            words = texts[texts.notna() & to_numbers(texts, ".").isna()]
            if was_numbers and len(words) and name not in outcome_columns:
                raise InputError(
                    f"The column '{name}' holds numbers, and the table has '{words.iat[0]}' "
                    f"for the patient '{words.index[0]}'."
                )
            changed = (texts.notna() & (texts != self.stored[name])).sum()
            self.notes.append(f"Changed '{name}' for {counted(changed, 'patient')}.")
        return merged

    def read_outcomes(self, patients: pd.DataFrame, options: ImportOptions) -> None:
        """Outcomes that are named anew, from the merged columns."""
        table = as_text(patients.reset_index())
        read = read_clinical(table, "patient_id", None, replace(options, decimal="point"))
        for info, note in zip(read.outcomes, read.notes, strict=True):
            rows = read.outcome_rows[read.outcome_rows["outcome"] == info.name].set_index("patient_id")
            if (old := self.infos.get(info.name)) and (old.classes is None) != (info.classes is None):
                raise InputError(f"The cohort has another kind of outcome named '{info.name}'. Choose another name.")
            if old and info.classes is None:
                self._replace_survival(info, rows.astype({"event": bool}))
            else:
                self.infos[info.name], self.rows[info.name] = info, rows.drop(columns="outcome")
                self.notes.append(note)
        self.cautions += read.warnings


def _same_column(name: str, columns: pd.Index) -> str | None:
    """Case and spaces aside. Other marks count, since 'ER+' is not 'ER-'."""

    def plain(text: str) -> str:
        return re.sub(r"[\s_]+", "", text.casefold())

    found = [column for column in columns if plain(column) == plain(name)]
    return found[0] if len(found) == 1 else None


def put_columns(writer: Writer, cohort: Cohort, table: pd.DataFrame | None, options: ImportOptions) -> list[str]:
    """Write the cohort's whole new clinical table and outcomes as an addition, and return the notes on them."""
    update = _Update(cohort, options)
    if table is not None:
        update.read(table)
    named = {definition[0] for definition in (*options.survival, *options.survival_dates)}
    touched = [info for info in cohort.outcomes.values() if info.name not in named and update.changes(info.columns)]
    for info in touched:
        if info.classes is None:
            update.follow_up(info)
    patients = update.merged({name for info in cohort.outcomes.values() for name in info.columns})

    for info in touched:
        if info.classes and not any(match_column(label, info.columns) for label in options.labels):
            update.read_outcomes(patients, ImportOptions(labels=info.columns, positive=info.classes[-1:]))
    if named or options.labels:
        stated = options if named else replace(options, event_values=(), censored_values=())
        update.read_outcomes(patients, stated)
    for info in cohort.outcomes.values():
        known = update.rows[info.name][["label"] if info.classes else ["time", "event"]]
        update.cautions += restating_cautions(patients[patients.columns.difference(update.before.columns)], info, known)
    covariates = [need_column(name, patients, "The cohort") for name in options.covariates]
    if covariates:
        update.notes.append(f"New runs take the covariates {some(covariates, 40)}.")

    rows = [
        own.rename_axis("patient_id").reset_index().assign(outcome=name).astype(object)
        for name, own in update.rows.items()
    ]
    writer.put_wide("patients", patients.reset_index())
    writer.put("outcomes", pd.concat([pd.DataFrame(columns=list(OUTCOME_TYPES)), *rows]).astype(OUTCOME_TYPES))
    cautions = {str(caution): caution for caution in (*cohort.cautions, *update.cautions)}
    writer.meta |= {
        "outcomes": [asdict(info) for info in update.infos.values()],
        "covariates": covariates or cohort.meta["covariates"],
        "survival_columns": sorted(cohort.survival_columns),
        "warnings": [caution.to_json() for caution in cautions.values()],
    }
    return update.notes
