"""A figure on a page, with its downloads, its style and its caption."""

import html
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from stratascope.figures.saving import FORMATS, as_file, can_save
from stratascope.figures.style import FONTS, Style, named_colours
from stratascope.figures.theme import CHART_CONFIG
from stratascope.ui.widgets import QUIET, download, plain

_MAX_PICKERS = 12
_can_save = cache(can_save)


@st.dialog("Style and caption")
def _style_dialog(figure: go.Figure, style: Style, parameter: str, caption: str | None) -> None:
    limits: dict[str, Any] = {own.name: own.within for own in Style.declared()}
    with st.form("style", border=False):
        title = st.text_input("Title", style.title or "", max_chars=200).strip() or None
        with st.container(horizontal=True):
            sizes = {
                name: st.number_input(
                    label, limits[name][0], limits[name][1], getattr(style, name), placeholder="Automatic"
                )
                for name, label in (("width", "Width in pixels"), ("height", "Height"), ("font_size", "Font size"))
            }
        font = st.selectbox("Font", FONTS, FONTS.index(style.font) if style.font else None, placeholder="Automatic")
        own = list(named_colours(figure).items())[:_MAX_PICKERS]
        with st.container(horizontal=True):
            colours = tuple(
                st.color_picker(plain(html.unescape(name)), (*style.colours[n:], colour)[0], key=f"colour-{n}")
                for n, (colour, name) in enumerate(own)
            )
        if st.form_submit_button("Apply", type="primary"):
            is_changed = [colour.lower() for colour in colours] != [colour.lower() for colour, _ in own]
            st.query_params[parameter] = Style(title=title, font=font, colours=colours * is_changed, **sizes).to_text()
            st.rerun()
    if caption:
        st.code(caption, None, wrap_lines=True)


def chart(
    figure: go.Figure,
    table: pd.DataFrame | Callable[[], pd.DataFrame],
    name: str,
    *,
    caption: str | None = None,
    **options: Any,
) -> Any:
    """`name` is ours, and unique on its page. `caption` is for a paper, and is offered to copy."""
    stored = st.query_params.get(parameter := f"style-{name}")
    style = Style.from_text(stored) if stored else Style()
    shown = style.applied(figure) if stored else figure
    # The camera button would save the dark theme's pale text on a clear ground.
    config = CHART_CONFIG | ({"modeBarButtonsToRemove": ["toImage"]} if _can_save() else {})
    event = st.plotly_chart(shown, key=f"chart-{name}", config=config, width=style.width or "stretch", **options)
    with st.container(horizontal=True, key=f"saving-{name}"):
        download(table, name)
        lacking = (
            None if _can_save() else "This needs Chrome or Chromium on the server. The camera button saves an SVG."
        )
        for kind, mime in FORMATS.items():
            make, state = partial(as_file, shown, kind), {"disabled": bool(lacking), "help": lacking, **QUIET}
            st.download_button(kind.upper(), make, f"{name}.{kind}", mime, key=f"{kind}-{name}", **state)
        if st.button("Style and caption" if caption else "Style", key=parameter, type="tertiary"):
            _style_dialog(figure, style, parameter, caption)
    return event
