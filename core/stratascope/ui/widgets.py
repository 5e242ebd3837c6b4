"""The pieces that every page is built from."""

import io
import re
from collections.abc import Callable
from typing import Any, NoReturn

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from stratascope.workflows.exporting import write_csv

_CHART_CONFIG = {"displaylogo": False, "showSendToCloud": False, "toImageButtonOptions": {"format": "svg"}}


def plain(text: object) -> str:
    """Text from data, for the places that render Markdown."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", str(text))
    return re.sub(r"(\\:|www|\\@)(?=\S)", "\\1\u2060", escaped)  # links and emoji codes are found after unescaping


def download(table: pd.DataFrame | Callable[[], pd.DataFrame], name: str) -> None:
    """`name` is ours, and unique on its page."""

    def as_csv() -> bytes:
        write_csv([table() if callable(table) else table], file := io.StringIO())
        return file.getvalue().encode("utf-8-sig")  # the mark tells spreadsheets the encoding

    st.download_button(
        "CSV",
        as_csv,
        f"{name}.csv",
        "text/csv",
        key=f"csv-{name}",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )


def chart(figure: go.Figure, table: pd.DataFrame | Callable[[], pd.DataFrame], name: str, **options: Any) -> Any:
    """A figure, with its data to download."""
    event = st.plotly_chart(figure, key=f"chart-{name}", config=_CHART_CONFIG, **options)
    download(table, name)
    return event


def show_table(table: pd.DataFrame, name: str, shown: pd.DataFrame | None = None) -> None:
    """`shown` is the table as it reads best; the download keeps every digit."""
    shown = table if shown is None else shown
    numbers = {column: st.column_config.NumberColumn(format="%.3g") for column in shown.select_dtypes(float)}
    st.dataframe(shown, hide_index=True, column_config=numbers, placeholder="")
    download(table, name)


def with_interval(
    table: pd.DataFrame, value: str, low: str, high: str, missing: str = "", decimals: int = 2
) -> list[str]:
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


def stop_with(message: str, page: str | None = None, label: str | None = None) -> NoReturn:
    """An empty state: what is missing, and where to get it."""
    st.info(message)
    if page:
        st.page_link(f"pages/{page}.py", label=label, icon=":material/arrow_forward:")
    st.stop()


def choose(label: str, options: Any, key: str, **more: Any) -> Any:
    """A choice that the page's address remembers."""
    return st.selectbox(label, list(options), key=key, bind="query-params", **more)


def tabs(labels: list[str]) -> str:
    """Only the open tab is computed."""
    made = st.tabs(labels, key="tab", on_change="rerun", bind="query-params")
    return next(label for label, tab in zip(labels, made, strict=True) if tab.open)
