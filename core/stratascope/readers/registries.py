"""Clinical tables as GDC, TCGA's Clinical Data Resource and REDCap export them."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from stratascope.readers.options import DAYS_IN, ImportOptions
from stratascope.readers.values import columns_like, key, match_column, need_column, present, words

PATIENT_NAMES = ("cases?submitterid", "bcrpatientbarcode")
_REDCAP = ["redcap(eventname|repeatinstrument|repeatinstance)|eventname|repeatinstrument"]
_CDR_OUTCOMES = ("OS", "PFI", "DSS", "DFI")
_UNIT = "(day|week|month|year)s?"
_DEATH = f".*({_UNIT}todeath|death{_UNIT}to)"
_CONTACT = f".*({_UNIT}tolast(followup|contact)|last(followup|contact){_UNIT}to)"


def patient_column(table: pd.DataFrame) -> str | None:
    """REDCap's first column is the record's id, whatever the project calls it."""
    if columns_like(_REDCAP, table):
        return [*columns_like(["recordid"], table), table.columns[0]][0]
    return next(iter(columns_like(PATIENT_NAMES, table)), None)


def _split_time(columns: Sequence[str]) -> tuple[str, str] | None:
    """The time of death, and the last contact of the living, in one unit."""
    columns = [column for column in columns if " or " not in column]
    pairs = ((a, b) for a in columns_like([_DEATH], columns) for b in columns_like([_CONTACT], columns))
    return next(
        ((a, b) for a, b in pairs if any(unit[:-1] in key(a) and unit[:-1] in key(b) for unit in DAYS_IN)), None
    )


def has_a_row_a_visit(table: pd.DataFrame) -> bool:
    """REDCap has a row an event or instrument, and GDC a row a diagnosis and treatment."""
    return bool(columns_like([*_REDCAP, "cases?submitterid"], table))


def _joined_name(first: str, second: str) -> str:
    return f"{first} or {second}"


def with_joined_time(table: pd.DataFrame) -> pd.DataFrame:
    """With one column of everyone's time, where the dead and the living have one each."""
    if (pair := _split_time(list(table))) is None:
        return table
    death, contact = (present(table[column]) for column in pair)
    for status in columns_like([".*vitalstatus"], table)[:1]:  # a last contact is no time of death
        contact = contact.mask(table[status].map(lambda text: bool({"dead", "deceased"} & set(words(text or "")))))
    return table.assign(**{_joined_name(*pair): death.where(death.notna(), contact)})


def known_outcomes(table: pd.DataFrame) -> list[tuple[str, str, str]]:
    """The name, time and status of each outcome that a registry defines."""
    found = [(name, match_column(f"{name}.time", table), match_column(name, table)) for name in _CDR_OUTCOMES]
    if not columns_like(["bcrpatientbarcode"], table) or not any(time for _, time, _ in found):
        pair, statuses = _split_time(list(table)), columns_like([".*vitalstatus"], table)
        found = [("survival", _joined_name(*pair), statuses[0])] if pair and statuses else []
    return [(name, time, status) for name, time, status in found if time and status and present(table[time]).any()]


def time_units(table: pd.DataFrame) -> dict[str, str]:
    """Of the times whose names do not say."""
    times = columns_like([f"{name.lower()}time" for name in _CDR_OUTCOMES], table)
    return dict.fromkeys(times, "days") if columns_like(["bcrpatientbarcode"], table) else {}


def with_whole_times(table: pd.DataFrame, options: ImportOptions) -> tuple[pd.DataFrame, ImportOptions, list[str]]:
    """An outcome's time that is 'A,B', or is half of a split time, becomes the two joined. Also gives those halves."""
    split, survival, halves = _split_time(list(table)), [], list[str]()
    for name, time, status in options.survival:
        if split and (column := match_column(time, table)) and column in (*split, _joined_name(*split)):
            time, halves = _joined_name(*split), [*halves, *split]
        elif "," in time and not match_column(time, table):
            first, second = pair = [
                need_column(part.strip(), table, "The clinical table") for part in time.split(",", 1)
            ]
            time, halves = _joined_name(*(split if split and set(pair) == set(split) else pair)), halves + pair
            if time not in table:
                table = table.assign(**{time: present(table[first]).fillna(present(table[second]))})
        survival.append((name, time, status))
    return table, replace(options, survival=survival), halves


def deciding_visits(rows: pd.DataFrame) -> pd.DataFrame:
    """Each of a patient's rows of time and event becomes their first event, or else their longest follow-up.

    Where no row has both, they may come from two rows.
    """
    whole = rows.dropna()
    order = whole["time"].where(whole["event"].astype(bool), -whole["time"])
    best = whole.assign(order=order).sort_values(["event", "order"], ascending=[False, True]).groupby(level=0).first()
    by_patient = rows.groupby(level=0)
    apart = by_patient.first().where(by_patient.nunique() == 1)
    return pd.concat([best[list(rows)], apart.drop(best.index)]).loc[rows.index]
