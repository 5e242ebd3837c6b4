"""Differences in markers and cell types."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from stratascope.figures import theme
from stratascope.figures.theme import styled, text, texts
from stratascope.stats.markers import FDR

MAX_LABELS = 10


def _uncrowded(x: pd.Series, y: pd.Series) -> list[int]:
    """The first points whose labels would not overlap, in a plot that runs from -1 to 1 and from 0 to 1."""
    chosen: list[int] = []
    for row in x.index:
        if len(chosen) < MAX_LABELS and all(
            abs(x[row] - x[other]) > 0.3 or abs(y[row] - y[other]) > 0.05 for other in chosen
        ):
            chosen.append(row)
    return chosen


def volcano(table: pd.DataFrame, group: str, other: str) -> go.Figure:
    """`table` is sorted by p."""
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
    labels = table["feature"].where(table.index.isin(_uncrowded(table["difference"][wanted] / reach, height / top)), "")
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
    return styled(figure, x="Standardised difference", y="−log10 p").update_layout(axes)


def heatmap(table: pd.DataFrame, title: str) -> go.Figure:
    """Centred on 0."""
    reach = np.nanquantile(np.abs(np.r_[table.to_numpy().ravel(), 0]), 0.98) or 1
    cells = go.Heatmap(
        z=table.to_numpy(),
        x=texts(table.columns),
        y=texts(table.index),
        colorscale=theme.DIVERGING,
        zmin=-reach,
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
