"""Small charts of a cohort's columns, and a gallery of its regions. Each is one figure, which paints fastest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from stratascope.figures import theme
from stratascope.figures.raster import Canvas, Window, data_address
from stratascope.figures.theme import styled, text, texts
from stratascope.figures.tissue import Panel, colour_scale, key_traces, picture_at

_COLUMNS = 3
_ROW_PIXELS = 190
_THUMBNAIL_PIXELS = 240
_LONGEST_LABEL = 14


def _short(label: object, most: int) -> str:
    return str(label) if len(str(label)) <= most else f"{str(label)[: most - 1]}…"


def facet_charts(bars: pd.DataFrame) -> go.Figure:
    """A panel for each `column`: all `patients` pale, and those `left` in colour. Custom data is a bar's row."""
    columns, data = bars["column"].unique(), list[dict[str, Any]]()
    rows = -(-len(columns) // _COLUMNS)
    layout = theme.panel_grid([_short(name, 30) for name in columns], _COLUMNS, gaps=(0.06, 0.5 / rows))
    for number, name in enumerate(columns):
        own, axes = bars[bars["column"] == name], theme.axis_suffix(number)
        shared = {"type": "bar", "xaxis": f"x{axes}", "yaxis": f"y{axes}", "customdata": own.index.tolist()}
        said = own["filter"].fillna(own["label"])
        hover = [
            f"{text(what)}<br>{left} of {every}"
            for what, left, every in zip(said, own["left"], own["patients"], strict=True)
        ]
        pale = {"marker": {"color": theme.translucent(theme.GREY, 0.3)}, "hovertext": hover, "hoverinfo": "text"}
        data.append({"y": own["patients"].tolist(), **shared, **pale})
        data.append({"y": own["left"].tolist(), **shared, "marker": {"color": theme.BLUE}, "hoverinfo": "skip"})
        labels = texts(_short(label, _LONGEST_LABEL) for label in own["label"])
        layout[f"xaxis{axes}"] |= {
            "tickvals": list(range(len(own))),
            "ticktext": labels,
            "tickfont": {"size": 11},
            "fixedrange": True,
        }
        layout[f"yaxis{axes}"] |= {"nticks": 3, "fixedrange": True}
    layout |= {"barmode": "overlay", "showlegend": False}
    return styled(go.Figure(data, layout), height=_ROW_PIXELS * rows + 10)


def region_gallery(regions: pd.DataFrame, canvases: Sequence[Canvas], panel: Panel, inside: np.ndarray) -> go.Figure:
    """A row for each `group`, with its regions by `rank`. `panel` and `inside` list the canvases' cells."""
    groups, scale, images, labels, grounds = pd.Index(regions["group"].unique()), colour_scale(panel), [], [], []
    across, down = regions["rank"].to_numpy(float), groups.get_indexer(regions["group"]) * 1.12
    ends = np.cumsum([0, *(len(canvas.xy) for canvas in canvases)])
    for n, canvas in enumerate(canvases):
        rows = slice(ends[n], ends[n + 1])
        picture = data_address(
            canvas.paint(panel.values.iloc[rows], scale, canvas.outline(inside[rows]), panel.palette)
        )
        frame = Window(across[n], down[n], across[n], down[n]).grown(0.47)
        images.append(picture_at(frame, picture) | {"layer": "above"})
        sides = {"x0": frame.left, "x1": frame.right, "y0": frame.top, "y1": frame.bottom}
        grounds.append(
            {
                "type": "rect",
                "fillcolor": "white",
                "opacity": 1,
                "layer": "below",
                "line": {"color": theme.FAINT, "width": 1},
                **sides,
            }
        )
        place = {"x": across[n], "y": down[n] + 0.47, "yanchor": "top", "showarrow": False, "font": {"size": 11}}
        labels.append({"text": text(_short(regions["caption"].iat[n], 30)), **place})
    targets = {
        "x": across,
        "y": down,
        "customdata": list(range(len(regions))),
        "marker": {"size": 130, "symbol": "square"},
    }
    targets |= {"hovertext": texts(regions["caption"]), "hoverinfo": "text", **theme.INVISIBLE}
    side = {"tickvals": np.arange(len(groups)) * 1.12, "ticktext": texts(groups), "range": [down.max() + 0.62, -0.5]}
    layout = {
        "xaxis": {"visible": False, "range": [-0.5, across.max() + 0.5], "constrain": "domain", "fixedrange": True},
        "yaxis": side
        | {
            "scaleanchor": "x",
            "constrain": "domain",
            "constraintoward": "top",
            "showgrid": False,
            "zeroline": False,
            "fixedrange": True,
        },
        "images": images,
        "shapes": grounds,
        "annotations": labels,
        "legend": theme.LEGEND_ABOVE,
        "showlegend": True,
    }
    figure = go.Figure([targets, *key_traces(panel, scale, 0.3, 0.4)], layout)
    return styled(figure, height=_THUMBNAIL_PIXELS * len(groups) + 110)
