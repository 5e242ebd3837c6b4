"""Outcomes from the columns of a clinical table. Series are indexed by patient id, for the messages' sake."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

import numpy as np
import pandas as pd

from stratascope.errors import Ambiguous, InputError, some
from stratascope.readers.options import DAYS_IN, ImportOptions
from stratascope.readers.statuses import check_stated_values, read_events
from stratascope.readers.values import (
    is_day_first,
    key,
    match_column,
    need_column,
    present,
    to_dates,
    to_numbers,
    words,
)
from stratascope.store.cohort import OutcomeInfo

MAX_CLASSES = 20
MIN_FOLLOWED = 0.7  # a time that fewer have is likely one that only the dead, or the living, have
MIN_UNTIMED = 3  # fewer may lack a time by chance
_TABLE = "The clinical table"


def _refuse_unread(texts: pd.Series, parsed: pd.Series, kind: str) -> None:
    if len(unread := texts[texts.notna() & parsed.isna()]):
        raise InputError(
            f"The column '{texts.name}' holds '{unread.iloc[0]}' for patient '{unread.index[0]}', which is not {kind}."
        )


def _survival_rows(time: pd.Series, event: pd.Series, source: str, options: ImportOptions) -> pd.DataFrame:
    if len(negative := time[time < 0]) and options.negative_times is None:
        raise Ambiguous(
            f"{source} gives a negative time for the patient {some(negative.index)}: {negative.iloc[0]:g}. "
            "Correct it, or leave out that outcome of theirs?",
            setting="negative_times",
            choices=["leave-out"],
            option="--negative-times leave-out",
        )
    rows = pd.DataFrame({"time": time.mask(time < 0), "event": event.astype("boolean")})
    has_time = time.notna().groupby(rows["event"].array).agg(["any", "size"])
    if has_time["any"].any() and (has_time["size"][~has_time["any"]] >= MIN_UNTIMED).any() and time.index.is_unique:
        side = "with" if has_time["any"].idxmin() else "without"
        raise InputError(
            f"{source} gives no time for any patient {side} the event, so survival would be wrong. "
            "If another column has theirs, name the two as the time: A,B."
        )
    return rows


def unit_in_name(column: str) -> str | None:
    return next((unit for unit in DAYS_IN if unit[:-1] in key(column)), None)


def guess_survival(table: pd.DataFrame) -> list[tuple[str, str]]:
    """Pairs of a time and a status column, overall survival first, for the user to confirm."""
    counts = table.apply(present).nunique()
    times = [
        c for c in table if re.search(r"time|days|weeks|months?|years|^(os|dfs|pfs|rfs)$", key(c)) and counts[c] > 5
    ]
    statuses = [c for c in table if re.search("status|event|censor|dead|death|died|survival|recurrence", key(c))]

    def is_overall(column: str) -> bool:
        return bool(re.search("^os|overall|surviv|vital|patientstatus|dead|death|died", key(column)))

    def likeness(time: str, status: str) -> tuple[int, bool]:
        shared_start = takewhile(lambda pair: pair[0] == pair[1], zip(key(time), key(status), strict=False))
        return len(list(shared_start)) // 2, is_overall(status)

    statuses = [column for column in statuses if 1 < counts[column] <= 5]
    flags = counts.index[counts == 2]
    own = {time: match_column(key(time).removesuffix("time"), flags) for time in times}  # OS.time
    is_whole = {time: present(table[time]).notna().mean() >= MIN_FOLLOWED for time in times}
    ordered = sorted(
        (time for time in times if not {"age", "birth"} & set(words(time)) and (own[time] or statuses)),
        key=lambda time: (is_whole[time], bool(own[time]), is_overall(time)),
        reverse=True,
    )
    return [(time, own[time] or max(statuses, key=partial(likeness, time))) for time in ordered]


def read_outcomes(table: pd.DataFrame, options: ImportOptions, decimal: str) -> list[tuple[OutcomeInfo, pd.DataFrame]]:
    """Each outcome, with a row (time and event, or label) for every row of the table."""
    if options.time_unit not in (None, *DAYS_IN):
        raise InputError(f"The time unit must be one of {some(DAYS_IN)}, not '{options.time_unit}'.")
    outcomes, statuses = [], []
    for name, *wanted in [*options.survival, *options.survival_dates]:
        *when, status = columns = [need_column(column, table, _TABLE) for column in wanted]
        texts = [present(table[column]) for column in when]
        if len(texts) == 1:
            time, unit = to_numbers(texts[0], decimal), options.time_unit or unit_in_name(when[0])
            _refuse_unread(texts[0], time, "a number")
        else:
            day_first, unit = (
                is_day_first(pd.concat(texts, ignore_index=True), options.date_order),
                options.time_unit or "days",
            )
            start, end = dates = [to_dates(text, day_first) for text in texts]
            for text, date in zip(texts, dates, strict=True):
                _refuse_unread(text, date, "a date")
            time = (end - start).dt.days / DAYS_IN[unit]
        event = read_events(table[status], options)
        statuses.append(table[status])
        source = f"The column '{when[0]}'" if len(when) == 1 else f"From '{when[0]}' to '{when[1]}'"
        outcomes.append((OutcomeInfo(name, columns, unit), _survival_rows(time, event, source, options)))
    check_stated_values(statuses, options)
    for wanted_label in options.labels:
        column = need_column(wanted_label, table, _TABLE)
        outcomes.append((OutcomeInfo(column, [column], classes=[]), class_labels(table[column]).to_frame("label")))
    names = [info.name for info, _ in outcomes]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"Two outcomes are named {some(repeated)}. Give each its own name.")
    return outcomes


def class_labels(texts: pd.Series) -> pd.Series:
    """Spellings of a class that differ only in case, spacing or a last full stop take the commonest form."""
    texts = present(texts).str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
    plain = texts.str.casefold().str.replace(r"\s+", " ", regex=True).str.rstrip(".,; ")
    counts = texts.value_counts()
    best_last = sorted(counts.index, key=lambda spelling: (counts[spelling], -len(spelling), spelling))
    same = dict(zip(texts, plain, strict=True))
    return plain.map({same[spelling]: spelling for spelling in best_last}).astype(object)


def order_classes(labels: pd.Series, name: str, positive: Sequence[str]) -> list[str]:
    """By name, except that a class named as positive comes last."""
    wanted = {text.casefold() for text in positive}
    classes = sorted(labels.dropna().unique(), key=lambda label: (label.casefold() in wanted, label.casefold()))
    if len(classes) > MAX_CLASSES:
        raise InputError(f"The label '{name}' has {len(classes)} different values, and the limit is {MAX_CLASSES}.")
    return classes


def restating_columns(clinical: pd.DataFrame, rows: pd.DataFrame) -> list[str]:
    """Clinical columns that alone explain over half of the variance of an outcome's time, event or class."""
    targets = pd.get_dummies(rows["label"]) if "label" in rows else rows.assign(time=rows["time"].rank())
    found = []
    for column, values in clinical.loc[rows.index].items():
        known = values.notna().to_numpy()
        by_rank = pd.api.types.is_numeric_dtype(values)
        if known.sum() < max(10, len(rows) / 2) or (not by_rank and values.nunique() > known.sum() / 3):
            continue
        inputs = values[known].rank().to_frame() if by_rank else pd.get_dummies(values[known], drop_first=True)
        design, target = np.c_[np.ones(known.sum()), inputs.to_numpy(float)], targets[known].to_numpy(float)
        left = ((target - design @ np.linalg.lstsq(design, target)[0]) ** 2).sum(axis=0) / (
            len(design) - design.shape[1]
        )
        if (left < 0.5 * target.var(axis=0, ddof=1) - 1e-12).any():
            found.append(str(column))
    return found
