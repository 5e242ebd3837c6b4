"""The pieces that every page is built from."""

import io
import re
from collections.abc import Callable
from typing import Any, NoReturn

import pandas as pd
import streamlit as st

from stratascope.readers.tables import write_csv

QUIET: dict[str, Any] = {"on_click": "ignore", "type": "tertiary"}
_ONE, _MANY = "set.", "all."
_LINKED = (
    "group",
    "saved",
    "compare",
    "sample",
    "patient",
    "region",
    "left",
    "right",
    "layer",
    "type",
    "touching",
    "tab",
    "outcome",
    "measurement",
    "measured",
    "niche",
    "screen",
)


def plain(text: object) -> str:
    """Text from data, for the places that render Markdown."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", str(text))
    return re.sub(r"(\\:|www|\\@)(?=\S)", "\\1\u2060", escaped)  # links and emoji codes are found after unescaping


def download(table: pd.DataFrame | Callable[[], pd.DataFrame], name: str, label: str = "CSV") -> None:
    """`name` is ours, and unique on its page."""

    def as_csv() -> bytes:
        write_csv([table() if callable(table) else table], file := io.StringIO())
        return file.getvalue().encode("utf-8-sig")  # the mark tells spreadsheets the encoding

    st.download_button(label, as_csv, f"{name}.csv", "text/csv", key=f"csv-{name}", icon=":material/download:", **QUIET)


def show_table(table: pd.DataFrame, name: str, shown: pd.DataFrame | None = None) -> None:
    """`shown` is the table as it reads best; the download keeps every digit."""
    shown = table if shown is None else shown
    numbers = {column: st.column_config.NumberColumn(format="%.3g") for column in shown.select_dtypes(float)}
    st.dataframe(shown, hide_index=True, column_config=numbers, placeholder="")
    download(table, name)


def with_interval(
    table: pd.DataFrame, value: str, low: str, high: str, missing: str = "", decimals: int = 2
) -> list[str]:
    """Each row as 'value (low to high)', from the columns of these names."""

    def number(x: float) -> str:
        return (
            missing
            if pd.isna(x)
            else f"{x:,.0f}"
            if abs(x) >= 100
            else f"{x:.1f}"
            if abs(x) >= 10
            else f"{x:.{decimals}f}"
        )

    rows = table[[value, low, high]].to_numpy(float)
    return [number(v) if pd.isna(a) and pd.isna(b) else f"{number(v)} ({number(a)} to {number(b)})" for v, a, b in rows]


def _address(choices: dict[str, Any]) -> dict[str, Any]:
    marks = {key: (_MANY if isinstance(value, list) else _ONE) * (key in _LINKED) for key, value in choices.items()}
    return {marks[key] + key: value for key, value in choices.items()}


def take_linked_choices() -> None:
    """Between pages, Streamlit drops any parameter that the page before had bound. So links mark theirs."""
    for name in [name for name in st.query_params if name.startswith((_ONE, _MANY))]:
        if (key := name.partition(".")[2]) in _LINKED:
            st.session_state[key] = st.query_params.get_all(name) if name.startswith(_MANY) else st.query_params[name]
        del st.query_params[name]


def link(page: str, label: str, **choices: Any) -> None:
    """To another page, with the same cohort, run and filters. `label` is Markdown."""
    shared = [key for key in ("cohort", "run", "filter", "measured") if key not in choices]
    kept = {key: value for key in shared if (value := st.session_state.get(key))}  # for a new tab
    st.page_link(
        f"pages/{page}.py", label=label, icon=":material/arrow_forward:", query_params=kept | _address(choices)
    )


def go_to(page: str, **choices: Any) -> NoReturn:
    st.switch_page(f"pages/{page}.py", query_params=_address(choices))


def stop_with(message: str, page: str | None = None, label: str | None = None, **choices: Any) -> NoReturn:
    """An empty state: what is missing, and where to get it."""
    st.info(message)
    if page:
        link(page, label or page.title(), **choices)
    st.stop()


def choose(label: str, options: Any, key: str, **more: Any) -> Any:
    """A choice that the page's address remembers."""
    options, index = list(options), more.get("index", 0)
    others = [option for position, option in enumerate(options) if position != index]
    # The address omits a default. Where the default has since changed, setting the kept value puts it there.
    if key not in st.query_params and st.session_state.get(key) in others:
        st.session_state[key] = st.session_state[key]
    return st.selectbox(label, options, key=key, bind="query-params", **more)


def choose_named(label: str, options: pd.Index, key: str, **more: Any) -> str:
    """A patient or a sample. Where a link names one that is not on offer, no other takes its place."""
    asked, shown = st.session_state.get(key) or st.query_params.get(key), f"shown-{key}"
    if asked and asked not in options and asked != st.session_state.get(shown):
        st.error(plain(f"This link names the {key} '{asked}', which is not in this cohort, or is filtered out."))
        st.button(f"Choose another {key}", on_click=st.session_state.__setitem__, args=(shown, asked))
        st.stop()
    st.session_state[shown] = choose(label, options, key, **more)
    return st.session_state[shown]


def choose_many(label: str, options: Any, key: str, **more: Any) -> list[Any]:
    return st.multiselect(label, list(options), key=key, bind="query-params", **more)


def switch(label: str, key: str, on: bool = False) -> bool:
    return st.toggle(label, on, key=key, bind="query-params")


def tabs(labels: list[str]) -> str:
    """Only the open tab is computed."""
    made = st.tabs(labels, key="tab", on_change="rerun", bind="query-params")
    return next(label for label, tab in zip(labels, made, strict=True) if tab.open)


def confirm_deletion(kind: str, what: str, identity: str, delete: Callable[[], None]) -> None:
    """The widgets are named for `identity`, so no click can reach the next thing that takes its place."""
    with st.popover(f"Delete {kind}", key=f"ask-{kind}-{identity}"):
        st.markdown(plain(f"This deletes {what}."))
        st.button(f"Delete the {kind}, for good", key=f"delete-{kind}-{identity}", on_click=delete)
