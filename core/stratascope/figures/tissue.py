"""One sample's cells, in panels side by side, at true aspect and with y pointing down as in the image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import shapely
from plotly.subplots import make_subplots
from scipy.spatial import KDTree

from stratascope.figures import theme
from stratascope.figures.theme import coloured, styled, text

_PANEL_PIXELS = 470
_MOST_VECTOR_CELLS = 1500
_BAR_BELOW: dict[str, Any] = {
    "orientation": "h",
    "thickness": 10,
    "len": 0.4,
    "xanchor": "left",
    "y": -0.01,
    "yanchor": "top",
    "exponentformat": "e",
}
_IMPORTANCE_COLOURS = [[0, "#E4E4E4"], [0.35, "#F4B860"], [0.7, "#C8412D"], [1, "#4A0C3B"]]


@dataclass(frozen=True)
class Panel:
    title: str
    values: pd.Series  # groups or numbers
    kind: str = "marker"  # or "importance", or "signed"


def _path(lines: Iterable[np.ndarray]) -> str:
    """Lines [points, 2] as one SVG path."""
    return "".join("M" + "L".join(f"{x:.10g},{y:.10g}" for x, y in line.round(6).tolist()) for line in lines)


def region_outlines(xy: np.ndarray, spacing: float) -> list[np.ndarray]:
    """The borders of the area that these cells cover."""
    discs = shapely.buffer(shapely.points(xy), 1.3 * spacing, quad_segs=3)
    area = shapely.union_all(discs).buffer(-0.5 * spacing, quad_segs=2).simplify(spacing / 10)
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(area))]


def colour_scale(panel: Panel) -> dict[str, Any]:
    """The extreme half per cent of values share the end colours."""
    values = panel.values.dropna().to_numpy(float) if panel.values.notna().any() else np.zeros(1)
    if panel.kind == "signed":
        reach = np.quantile(np.abs(values), 0.995) or 1
        return {"colorscale": theme.DIVERGING, "cmin": -reach, "cmax": reach}
    colours = _IMPORTANCE_COLOURS if panel.kind == "importance" else theme.SEQUENTIAL
    top = np.quantile(values, 0.995)
    return {"colorscale": colours, "cmin": values.min(), "cmax": top if top > values.min() else values.max()}


def tissue_plot(
    cells: pd.DataFrame, panels: Sequence[Panel], *, outlined: np.ndarray, edges: np.ndarray, contacts: np.ndarray
) -> go.Figure:
    """`outlined` marks cells. `edges` and the bold `contacts` are pairs of row numbers."""
    xy = cells[["x", "y"]].to_numpy()
    spacing = np.median(KDTree(xy).query(xy[:: len(xy) // 2000 + 1], min(4, len(xy)))[0].max(axis=-1)) or 1
    extent = np.ptp(xy, axis=0) + 4 * spacing
    size = float(np.clip(0.85 * spacing * _PANEL_PIXELS / extent.max(), 2.5, 16))
    figure = make_subplots(cols=len(panels), horizontal_spacing=0.02, subplot_titles=[text(p.title) for p in panels])
    ids, scatter = np.array(theme.texts(cells["cell_id"])), go.Scattergl if len(xy) > _MOST_VECTOR_CELLS else go.Scatter
    # Lines are shapes, because no SVG trace can lie above WebGL points.
    lines = [
        {"path": _path(xy[edges]), "line": {"color": theme.GREY, "width": 0.6}, "layer": "below"},
        {"path": _path(xy[contacts]), "line": {"color": "#000000", "width": 2.5}},
        {"path": _path(region_outlines(xy[outlined], spacing)), "line": {"color": "#222222", "width": 1.3}},
    ]

    def dots(column: int, rows: np.ndarray, marker: dict[str, Any], hover: str, **trace: Any) -> None:
        trace |= {"marker": marker | {"size": size}, "hovertemplate": f"Cell %{{text}}<br>{hover}<extra></extra>"}
        figure.add_trace(scatter(x=xy[rows, 0], y=xy[rows, 1], text=ids[rows], mode="markers", **trace), 1, column)

    has_legend = False
    for column, panel in enumerate(panels, 1):
        dots(column, np.flatnonzero(panel.values.isna()), {"color": theme.FAINT}, "no value", showlegend=False)
        if pd.api.types.is_numeric_dtype(panel.values):
            values = panel.values.to_numpy(np.float32, na_value=np.nan)
            order = np.argsort(np.abs(values))[: np.isfinite(values).sum()]  # the strongest on top
            marker = {
                "color": values[order],
                "colorbar": _BAR_BELOW | {"x": (column - 0.9) / len(panels)},
                **colour_scale(panel),
            }
            dots(column, order, marker, "%{marker.color:.3g}", showlegend=False)
        else:
            for name, colour, rows in coloured(panel.values):
                entry = {"name": name, "legendgroup": name, "showlegend": not has_legend}
                dots(column, rows, {"color": colour}, "%{fullData.name}", **entry)
            has_legend = True
        for shape in lines:
            if shape["path"]:
                figure.add_shape(type="path", fillcolor="rgba(0, 0, 0, 0)", opacity=1, **shape, row=1, col=column)
    low, high = xy.min(axis=0) - 2 * spacing, xy.max(axis=0) + 2 * spacing
    figure.update_xaxes(visible=False, range=[low[0], high[0]], constrain="domain")
    figure.update_yaxes(visible=False, range=[high[1], low[1]], constrain="domain")
    figure.update_layout(yaxis_scaleanchor="x", xaxis2_matches="x", yaxis2_matches="y")
    height = int(np.clip(_PANEL_PIXELS * extent[1] / extent[0], 280, 620)) + 110
    legend = {"orientation": "h", "y": -0.14, "yanchor": "top", "itemsizing": "constant"}
    legend_rows = max((p.values.nunique() // 5 + 1 for p in panels if p.values.dtype == "category"), default=0)
    return styled(figure, height=height + 24 * legend_rows, legend=legend).update_annotations(font_size=14)
