"""Whether a status means that the event happened. What its words leave in doubt is asked, never assumed."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

import pandas as pd

from stratascope.errors import Ambiguous, InputError, some
from stratascope.readers.options import ImportOptions
from stratascope.readers.values import key, present, words

_DEAD = {"dead", "deceased", "died", "death", "dod", "expired"}
_ALIVE = {"alive", "living", "ned", "awd"}
_CENSORED = {"censored", "censor", "lost", "diseasefree"}
_HAPPENED = {"event", "recurred", "recurrence", "relapse", "relapsed", "progressed", "progression"}
_NEGATIONS = {"no", "not", "without", "free", "unknown"}
_FLAGS = {"1": True, "true": True, "yes": True, "y": True, "0": False, "false": False, "no": False, "n": False}
_ABOUT_THE_DISEASE = re.compile("recur|relaps|progress|free|dfs|pfs|rfs|dfi|pfi")


def _same(text: str) -> str:
    return re.sub(r"(?<=\d)[.,]0+$", "", text.strip().casefold())


def _meaning(value: str, column: str) -> bool | None:
    """Whether a status is an event; None where the text does not say."""
    if value in _FLAGS:  # both 0 and 1 are in use for "died" in columns named for censoring or for being alive
        return None if re.search("censor|cnsr|alive|living", key(column)) else _FLAGS[value]
    if coded := re.fullmatch(r"([01])\s*:\s*\S.*", value):  # cBioPortal
        return coded[1] == "1"
    first, *rest = words(value) or [""]
    said, about_disease = set(rest), bool(_ABOUT_THE_DISEASE.search(key(column)))
    if first in _DEAD:
        # "Dead, tumour free" is a death, but is no recurrence.
        doubts = _NEGATIONS if about_disease else {"no", "not", "unknown"}
        return None if said & (doubts | _ALIVE) else True
    if first in ("no", "not"):
        return False if rest and rest[0] in {*_DEAD, *_HAPPENED, "evidence"} and not _DEAD & set(rest[1:]) else None
    if said & _DEAD:
        return None
    if first in _ALIVE:
        has_disease = first == "awd" or (said and not said & (_NEGATIONS | {"well"}))
        return None if about_disease and has_disease else False
    if first in _CENSORED or rest[-1:] == ["free"]:
        return False
    return True if first in _HAPPENED and not said & (_NEGATIONS | _ALIVE) else None


def _stated_for(column: str, stated: Sequence[str]) -> set[str]:
    """Those written COLUMN=VALUE for this column; where there are none, those for any column."""
    own = [text.partition("=")[2] for text in stated if "=" in text and key(text.partition("=")[0]) == key(column)]
    return {_same(text) for text in own or stated}


def _in_doubt(others: dict[str, bool | None], events: set[str], has_censored: bool) -> list[str]:
    """Of the values not named as events, those that may not be censoring: typing errors, or events in other words."""

    def is_censored(value: str) -> bool:
        if others[value] is False or value.isdecimal() or value in _FLAGS or "other" in words(value):
            return True
        is_the_only_other = len(others) == 1 and not has_censored
        return is_the_only_other and others[value] is None and not get_close_matches(value, events, cutoff=0.8)

    return [value for value in others if not is_censored(value)]


def read_events(status: pd.Series, options: ImportOptions) -> pd.Series:
    """True for an event, False for censoring, missing where the status is."""
    column, status = str(status.name), present(status).map(_same, na_action="ignore")
    values = sorted(status.dropna().unique())
    events, censored = (
        _stated_for(column, stated) & set(values) for stated in (options.event_values, options.censored_values)
    )
    if both := events & censored:
        raise InputError(f"In '{column}', {some(sorted(both))} is named both as an event and as censored.")
    others = {value: _meaning(value, column) for value in values if value not in events | censored}
    if events:
        doubtful = _in_doubt(others, events, bool(censored))
    else:
        doubtful = [value for value in others if others[value] is None]
        events = {value for value in others if others[value]}
    if doubtful:
        raise Ambiguous(
            f"The event column '{column}' is ambiguous in {some(doubtful)}. Which of its values mean that the event "
            f"happened: {some(values)}?",
            setting="event_values",
            choices=[f"{column}={value}" for value in values],
            option="--event-value VALUE for each that does, and --censored-value VALUE for any still in doubt",
        )
    return status.isin(events).mask(status.isna())


def check_stated_values(statuses: Sequence[pd.Series], options: ImportOptions) -> None:
    held = {_same(value) for status in statuses for value in status.dropna()}
    stated = [*options.event_values, *options.censored_values]
    if absent := [value for value in stated if not {_same(value), _same(value.partition("=")[2])} & held]:
        raise InputError(f"No event column holds the value {some(absent)}. They hold {some(sorted(held))}.")
