"""Column names, numbers and dates as people write them."""

import re
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

from stratascope.errors import Ambiguous, InputError, some
from stratascope.store.staging import MISSING_WORDS

_PLACEHOLDERS = {"--", "?", "unknown", "unk", "missing", "no data", "no information", "data not available"}
_PLACEHOLDERS |= {f"not {done}" for done in ("available", "applicable", "reported", "recorded", "known", "evaluated")}
_PLACEHOLDERS |= {"not allowed to collect"}
_BRACKETED_PLACEHOLDERS = {"discrepancy", "pending", "completed"}
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"
_NUMERIC_DATE = r"^(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d{2})(?!\d)"


@lru_cache(maxsize=2**16)
def key(name: str) -> str:
    """A column name without its case, spaces and punctuation."""
    return re.sub(r"[\W_µμ]+", "", name.casefold())


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def match_column(wanted: str, columns: Iterable[str]) -> str | None:
    """The column of that name: exactly, or else the only one that differs in case, spaces or punctuation alone."""
    columns = list(dict.fromkeys(columns))
    for same in (str, lambda name: name.strip().casefold(), key):
        if len(matches := [column for column in columns if same(column) == same(wanted)]) == 1:
            return matches[0]
    return None


def need_column(wanted: str, columns: Iterable[str], table: str) -> str:
    """As `match_column`, or else an error. `table` names the table in it."""
    columns = list(columns)
    if (column := match_column(wanted, columns)) is None:
        raise InputError(f"{table} has no column '{wanted}'. It has {some(columns, 40)}.")
    return column


def columns_like(patterns: Iterable[str], columns: Iterable[str]) -> list[str]:
    """The columns whose keys match, in the order of the patterns."""
    keys = {column: key(column) for column in columns}
    return list(dict.fromkeys(c for pattern in map(re.compile, patterns) for c in keys if pattern.fullmatch(keys[c])))


def present(texts: pd.Series) -> pd.Series:
    """The texts, with the usual ways to write 'missing' as missing.

    Registries put placeholders in square brackets, such as [Pending], among values that have none.
    """
    spelt = texts.str.casefold()
    bare = spelt.str.strip("[]'").str.replace(r"[\s_]+", " ", regex=True)
    missing = spelt.isin(MISSING_WORDS) | bare.isin(MISSING_WORDS) | bare.isin(_PLACEHOLDERS)
    bracketed = spelt.str.fullmatch(r"\[[^\W\d][^\d\]]*\]", na=False)
    if (texts.notna() & ~missing & ~bracketed).any():
        missing |= bracketed
    return texts.mask(missing | (bracketed & bare.isin(_BRACKETED_PLACEHOLDERS)))


def _tidy(texts: pd.Series) -> pd.Series:
    return texts.astype(object).str.replace(r"[\s']", "", regex=True).str.replace("\u2212", "-")


def decimal_mark(texts: pd.Series, stated: str | None, file_name: str, may_group: str = ",") -> str:
    """'.' or ',', from the numbers that can be read in one way only. `may_group` could also mark thousands."""
    if stated:
        return {"point": ".", "comma": ","}[stated]
    numbers = _tidy(texts.dropna().drop_duplicates())
    votes = {}
    for mark, group in ((".", ","), (",", r"\.")):
        fraction = numbers.str.fullmatch(rf"[+-]?(?:\d*|{_GROUPED.format(group)})[{mark}]\d+(?:[eE][+-]?\d+)?")
        votes[mark] = (fraction & ~numbers.str.fullmatch(_GROUPED.format(f"[{mark}]"))).sum()
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if len(either := numbers[numbers.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}[{may_group}]\d{{3}}")]):
        raise Ambiguous(
            f"In '{file_name}', the mark in '{either.iloc[0]}' may mark decimals or thousands. What marks decimals?",
            setting="decimal",
            choices=["point", "comma"],
            option="--decimal point or --decimal comma",
        )
    return "."


def to_numbers(texts: pd.Series, decimal: str) -> pd.Series:
    """NaN where a text is no number."""
    group = r"\." if decimal == "," else ","
    tidy = _tidy(texts)
    grouped = tidy.str.fullmatch(_GROUPED.format(group) + rf"(?:[{decimal}]\d*)?", na=False)
    tidy = tidy.mask(grouped, tidy.str.replace(group, "", regex=True))
    numbers = pd.to_numeric(tidy.str.replace(decimal, "."), errors="coerce").astype(float)
    return numbers.mask(numbers.abs() == float("inf"))


def rough_numbers(texts: pd.DataFrame) -> np.ndarray:
    """Quick, and good enough to guess by: a comma is taken to mark decimals, and whatever else is NaN."""
    codes, distinct = pd.factorize(texts.to_numpy(object).ravel())
    numbers = pd.to_numeric(pd.Series(distinct, dtype=object).str.replace(",", "."), errors="coerce")
    return np.append(numbers.to_numpy(float), np.nan)[codes].reshape(texts.shape)


def is_day_first(texts: pd.Series, stated: str | None) -> bool:
    """As stated, or from the dates that can be read in one way only. Raises `Ambiguous` if there are none."""
    parts = texts.dropna().str.extract(_NUMERIC_DATE).dropna().astype(int)
    if stated:
        return stated == "day-first"
    day_first, month_first = (parts[0] > 12).any(), (parts[1] > 12).any()
    if day_first and month_first:
        examples = [texts[parts.index[parts[n] > 12][0]] for n in (0, 1)]
        raise InputError(f"Some dates have the day first and some the month: {some(examples)}. Write them one way.")
    if not (day_first or month_first) and (differ := parts[0] != parts[1]).any():
        raise Ambiguous(
            f"The date '{texts[differ.idxmax()]}' may have its day or its month first. Which is it?",
            setting="date_order",
            choices=["day-first", "month-first"],
            option="--date-order day-first or --date-order month-first",
        )
    return bool(day_first)


def to_dates(texts: pd.Series, day_first: bool) -> pd.Series:
    """NaT where a text is no whole date. Five digits are a spreadsheet's day number."""

    def parse(text: str) -> pd.Timestamp:
        if re.fullmatch(r"\d{5}(\.\d+)?", text):
            return pd.Timestamp("1899-12-30") + pd.Timedelta(days=float(text))
        if len(re.findall(r"\d+|[^\W\d]{3,}", text)) < 3 and not re.fullmatch(r"\d{8}", text):
            return pd.NaT
        if numeric := re.match(_NUMERIC_DATE, text):
            month = numeric[2] if day_first else numeric[1]
            if int(month) > 12:
                return pd.NaT
        date = pd.to_datetime(text, dayfirst=day_first and bool(numeric), format="mixed", errors="coerce")
        return date.tz_localize(None)

    return pd.to_datetime(texts.map(parse, na_action="ignore")).dt.normalize()
