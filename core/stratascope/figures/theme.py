"""What all figures share: colours that colour-blind readers can tell apart, and users' text kept as text."""

import html
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import hex_to_rgb

# Okabe and Ito's palette, then Tol's muted and light ones. `colour` goes on beyond them.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#332288", "#999933", "#882255", "#44AA99"),
    *("#DDCC77", "#AA4499", "#117733", "#CC6677", "#99DDFF", "#BBCC33", "#FFAABB", "#EE8866", "#77AADD", "#663333"),
)
BLUE, RED, GREY, FAINT = PALETTE[0], PALETTE[4], "#80868B", "#C8CCD0"
SEQUENTIAL = "Viridis"
DIVERGING = [[0, "#08519C"], [0.25, "#6BAED6"], [0.5, "#E8E8E8"], [0.75, "#F4A063"], [1, "#A63603"]]
GUIDE_LINE = {"color": GREY, "width": 1, "dash": "dot"}
CHART_CONFIG = {"displaylogo": False, "showSendToCloud": False, "toImageButtonOptions": {"format": "svg"}}
INVISIBLE = {"mode": "markers", "opacity": 0, "showlegend": False}
LEGEND_ABOVE = {"orientation": "h", "y": 1.02, "yanchor": "bottom", "x": 0}
_MAX_COLOURS = 100
_MARGIN = {"l": 10, "r": 10, "t": 30, "b": 10}
_TEMPLATE = {
    "layout": {
        "font": {"size": 13},
        "hovermode": "closest",
        "xaxis": {"automargin": True},
        "yaxis": {"automargin": True},
    }
}


def text(value: object) -> str:
    """Plotly reads tags in labels."""
    return html.escape(str(value), quote=False)


def texts(values: Iterable[object]) -> list[str]:
    return [text(value) for value in values]


@cache
def colour(position: int) -> str:
    """Past the palette, the colour furthest from all before it and from the background, as the eye weighs them."""
    if position < len(PALETTE):
        return PALETTE[position]
    if position >= _MAX_COLOURS:
        return colour(position % _MAX_COLOURS)
    taken = np.array([hex_to_rgb(own) for own in ("#FFFFFF", "#000000", FAINT, *map(colour, range(position)))])
    offered = np.array(list(product(range(0, 256, 34), repeat=3)))
    gaps = ((offered[:, None] - taken) ** 2 @ [3, 4, 2]).min(axis=1)
    return "#{:02X}{:02X}{:02X}".format(*offered[gaps.argmax()])


def extended(palette: Sequence[str], count: int) -> list[str]:
    """At least this many colours."""
    return [*palette, *map(colour, range(len(palette), count))]


def translucent(hex_colour: str, opacity: float) -> str:
    return "rgba({}, {}, {}, {})".format(*hex_to_rgb(hex_colour), opacity)


def coloured(groups: pd.Series, colours: Sequence[str] = PALETTE) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each group that has members: its label, colour and rows. The colour goes by its place among the categories."""
    codes, colours = groups.cat.codes.to_numpy(), extended(colours, len(groups.cat.categories))
    for code in np.unique(codes[codes >= 0]):
        name = str(groups.cat.categories[code])
        is_highest = code in (1, 2) and name.startswith(("Higher risk", "Higher chance", "High score"))  # never green
        yield text(name), RED if is_highest else colours[code], codes == code


def error_bars(table: pd.DataFrame, value: str, colour: str) -> dict[str, Any]:
    above, below = table["ci_high"] - table[value], table[value] - table["ci_low"]
    return {"array": above, "arrayminus": below, "thickness": 1.5, "width": 0, "color": colour}


def styled(
    figure: go.Figure, *, x: str | None = None, y: str | None = None, height: int = 420, **layout: Any
) -> go.Figure:
    titles = {f"{axis}axis_title": text(title) for axis, title in (("x", x), ("y", y)) if title}
    figure.layout.template = _TEMPLATE  # `update_layout` would merge it into the process's default
    return figure.update_layout(height=height, margin=_MARGIN, **titles, **layout)


def axis_suffix(number: int) -> str:
    return str(number + 1) if number else ""


def panel_grid(titles: Sequence[str], columns: int, gaps: tuple[float, float]) -> dict[str, Any]:
    """The layout of titled panels, row by row. `make_subplots` takes ten times as long."""
    rows, layout = -(-len(titles) // columns), dict[str, Any](annotations=[])
    width, height = (1 + gaps[0]) / columns, (1 + gaps[1]) / rows
    for number, title in enumerate(titles):
        left, top, axes = number % columns * width, 1 - number // columns * height, axis_suffix(number)
        layout[f"xaxis{axes}"] = {"domain": [left, min(1, left + width - gaps[0])], "anchor": f"y{axes}"}
        layout[f"yaxis{axes}"] = {"domain": [max(0, top - height + gaps[1]), top], "anchor": f"x{axes}"}
        place = {"x": left + (width - gaps[0]) / 2, "y": top, "xanchor": "center", "yanchor": "bottom"}
        layout["annotations"].append(
            {"text": text(title), "showarrow": False, "xref": "paper", "yref": "paper", **place}
        )
    return layout


def rows_height(rows: int) -> int:
    return 110 + 26 * rows


def labelled_rows(labels: Iterable[object]) -> dict[str, Any]:
    """A y axis with one label for each of the positions 0, 1, 2..., from the top down."""
    names = texts(labels)
    return {
        "tickvals": list(range(len(names))),
        "ticktext": names,
        "range": [len(names) - 0.5, -0.5],
        "zeroline": False,
    }
