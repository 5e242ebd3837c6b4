"""Spots over their H&E, and the expression model's diagnostics."""

import base64
from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from stratascope.figures import theme
from stratascope.figures.theme import coloured, styled, text, texts
from stratascope.figures.tissue import Panel, colour_scale

_PANEL_PIXELS = 430
_COLUMNS = 2


def spots_over_image(
    spots: pd.DataFrame,
    panels: list[Panel],
    thumbnail: bytes,
    size: tuple[int, int],
    opacity: float,
    ranges: Mapping[str, tuple[float, float]] | None = None,
) -> go.Figure:
    """`size` is that of the image that positions refer to. `ranges` puts panels, by title, on one scale."""
    rows, xy = -(-len(panels) // _COLUMNS), spots[["x", "y"]].to_numpy()
    figure = make_subplots(
        rows,
        _COLUMNS,
        subplot_titles=[text(p.title) for p in panels],
        horizontal_spacing=0.1,
        vertical_spacing=0.1 / rows,
    )
    margin = 0.05 * np.ptp(xy, axis=0).max() + 1
    low, high = xy.min(axis=0) - margin, xy.max(axis=0) + margin
    dot = float(np.clip(0.48 * _PANEL_PIXELS / np.sqrt(len(xy)), 2, 20))
    scatter = go.Scatter if len(xy) <= 5000 else go.Scattergl
    source = f"data:image/jpeg;base64,{base64.b64encode(thumbnail).decode()}"
    for number, panel in enumerate(panels):
        row, column = number // _COLUMNS + 1, number % _COLUMNS + 1
        axes, known = figure.get_subplot(row, column), panel.values.notna().to_numpy()
        marks: list[tuple[np.ndarray, dict[str, object], str | None]] = []
        if pd.api.types.is_numeric_dtype(panel.values):
            bar = {
                "x": axes.xaxis.domain[1],
                "y": np.mean(axes.yaxis.domain),
                "len": 0.7 / rows,
                "thickness": 10,
                "xpad": 4,
            }
            scale = (
                (colour_scale(panel) or {})
                | {"colorbar": bar}
                | dict(zip(("cmin", "cmax"), (ranges or {}).get(panel.title, ()), strict=False))
            )
            marks.append((known, {"color": panel.values[known].to_numpy(float), **scale}, None))
        else:
            marks += [(own, {"color": colour}, name) for name, colour, own in coloured(panel.values, panel.palette)]
        for own, marker, name in marks:
            hover = [
                f"{text(i)}: {f'{v:.3g}' if name is None else name}"
                for i, v in zip(spots["spot_id"][own], panel.values[own], strict=True)
            ]
            marker |= {"size": dot, "opacity": opacity}
            figure.add_trace(
                scatter(
                    x=xy[own, 0],
                    y=xy[own, 1],
                    mode="markers",
                    marker=marker,
                    name=name,
                    showlegend=bool(name),
                    hovertext=hover,
                    hoverinfo="text",
                ),
                row,
                column,
            )
        figure.add_layout_image(
            source=source, x=0, y=0, sizex=size[0], sizey=size[1], sizing="stretch", layer="below", row=row, col=column
        )
        axes.yaxis.scaleanchor = axes.yaxis.anchor
    figure.update_xaxes(visible=False, range=[low[0], high[0]], constrain="domain")
    figure.update_yaxes(visible=False, range=[high[1], low[1]], constrain="domain")
    legend = {"orientation": "h", "y": 0, "yanchor": "top", "itemsizing": "constant"}
    return styled(figure, height=rows * (_PANEL_PIXELS + 30) + 40, legend=legend).update_annotations(font_size=14)


def against_guide(x: pd.Series, y: pd.Series, guide: tuple[float, float], titles: tuple[str, str]) -> go.Figure:
    """A line of points, and a dotted line that runs between the guide's two heights."""
    figure = go.Figure(go.Scatter(x=[x.min(), x.max()], y=guide, mode="lines", line=theme.GUIDE_LINE, hoverinfo="skip"))
    figure.add_scatter(x=x, y=y, mode="lines+markers", line_color=theme.BLUE, hoverinfo="x+y")
    return styled(figure, x=titles[0], y=titles[1], height=320, showlegend=False)


def gene_neighbours(gene: str, edges: pd.DataFrame) -> go.Figure:
    """The gene in the middle, and around it those that send to it."""
    names = pd.Index(edges["neighbour"].unique())
    places = np.exp(2j * np.pi * np.arange(len(names)) / max(len(names), 1))
    figure = go.Figure()
    for (source, rows), line in zip(
        edges.groupby("source"), ({"color": theme.BLUE, "width": 5}, {"color": theme.RED, "width": 2}), strict=False
    ):
        ends = np.c_[np.zeros(len(rows)), places[names.get_indexer(rows["neighbour"])]].ravel()
        figure.add_scatter(x=ends.real, y=ends.imag, mode="lines", name=source, line=line, hoverinfo="skip")
    nodes, marker = np.r_[0, places], {"size": 16, "color": theme.FAINT, "line": {"color": theme.GREY, "width": 1}}
    positions = ["top center" if y >= 0 else "bottom center" for y in nodes.imag]
    figure.add_scatter(
        x=nodes.real,
        y=nodes.imag,
        text=texts(["", *names]),
        mode="markers+text",
        textposition=positions,
        marker=marker,
        showlegend=False,
        hoverinfo="text",
    )
    figure.add_annotation(x=0, y=0, text=f"<b>{text(gene)}</b>", showarrow=False, bgcolor="white", font_color="black")
    axis = {"visible": False, "range": [-1.3, 1.3], "constrain": "domain"}
    return styled(
        figure.update_xaxes(axis).update_yaxes(axis, scaleanchor="x"), legend=theme.LEGEND_ABOVE, showlegend=True
    )
