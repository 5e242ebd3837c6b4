"""Differences in markers and cell types."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from stratascope.figures import theme
from stratascope.figures.theme import styled, text, texts
from stratascope.stats.markers import FDR

MAX_LABELS = 10


def _uncrowded(x: pd.Series, y: pd.Series, labels: pd.Series) -> list[int]:
    """The first points whose labels would not overlap, in a plot that runs from -1 to 1 and from 0 to 1."""
    chosen: list[int] = []
    width = max(0.3, 0.015 * labels[x.index].astype(str).str.len().max())
    for row in x.index:
        if len(chosen) < MAX_LABELS and all(
            abs(x[row] - x[other]) > width or abs(y[row] - y[other]) > 0.05 for other in chosen
        ):
            chosen.append(row)
    return chosen


def volcano(table: pd.DataFrame, group: str, other: str, x: str = "Standardised difference") -> go.Figure:
    """`table` has feature, difference, p and q, and is sorted by p."""
    table = table.dropna(subset=["q", "difference"])
    called, height = table["q"] < FDR, -np.log10(table["p"].clip(lower=1e-300))
    figure = go.Figure()
    kinds = {
        f"Higher in {text(group)}": (called & (table["difference"] > 0), theme.RED),
        f"Higher in {text(other)}": (called & (table["difference"] <= 0), theme.BLUE),
        f"FDR above {FDR}": (~called, theme.GREY),
    }
    reach, top = 1.25 * table["difference"].abs().max() or 1, 1.12 * max(height.max(), 2)
    wanted = called if called.any() else height == height.max()
    labels = table["feature"].where(
        table.index.isin(_uncrowded(table["difference"][wanted] / reach, height / top, table["feature"])), ""
    )
    for name, (rows, colour) in kinds.items():
        figure.add_scatter(
            x=table["difference"][rows],
            y=height[rows],
            text=texts(labels[rows]),
            hovertext=[
                f"{text(feature)}<br>FDR {q:.2g}" for feature, q in table.loc[rows, ["feature", "q"]].to_numpy()
            ],
            hoverinfo="text",
            name=name,
            mode="markers+text",
            textposition="top center",
            cliponaxis=False,
            marker={"color": colour, "size": 9},
        )
    axes = {
        "xaxis_range": [-reach, reach],
        "yaxis_range": [0, top],
        "legend": theme.LEGEND_ABOVE,
    }
    return styled(figure, x=x, y="−log10 p").update_layout(axes)


def heatmap(table: pd.DataFrame, title: str, *, is_signed: bool = True) -> go.Figure:
    """Centred on 0, or else from 0 up."""
    reach = np.nanquantile(np.abs(np.r_[table.to_numpy().ravel(), 0]), 0.98 if is_signed else 1) or 1
    cells = go.Heatmap(
        z=table.to_numpy(),
        x=texts(table.columns),
        y=texts(table.index),
        colorscale=theme.DIVERGING if is_signed else "Blues",
        zmin=-reach * is_signed,
        zmax=reach,
        xgap=1,
        ygap=1,
        colorbar={"title": title, "thickness": 14},
        hovertemplate="%{y}<br>%{x}<br>%{z:.2f}<extra></extra>",
    )
    axis = {"type": "category", "showgrid": False, "dtick": 1}
    return styled(go.Figure(cells), height=theme.rows_height(len(table)) + 110).update_layout(
        xaxis=axis, yaxis=axis | {"autorange": "reversed"}
    )
