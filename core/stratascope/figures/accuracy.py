"""How well models predict, and how training and the controls went."""

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from stratascope.figures import theme
from stratascope.figures.theme import styled, text


def calibration_plot(bins: pd.DataFrame, what: str) -> go.Figure:
    figure = go.Figure(go.Scatter(x=[0, 1], y=[0, 1], mode="lines", line=theme.GUIDE_LINE, hoverinfo="skip"))
    figure.add_scatter(
        x=bins["predicted"],
        y=bins["observed"],
        error_y=theme.error_bars(bins, "observed", theme.BLUE),
        mode="lines+markers",
        line={"color": theme.BLUE, "width": 1},
        marker_size=10,
        hovertext=[f"{count} patients" for count in bins["patients"]],
        hoverinfo="x+y+text",
    )
    axis = {"range": [-0.02, 1.02], "tickformat": ".0%", "constrain": "domain", "zeroline": False, "showline": True}
    figure.update_xaxes(axis).update_yaxes(axis, scaleanchor="x")
    return styled(figure, x=f"Predicted {what}", y=f"Observed {what}", height=440, showlegend=False)


def intervals_plot(rows: pd.DataFrame, title: str, highlight: str | None, guide: float | None) -> go.Figure:
    """A value with its interval for each `model`."""
    figure, rows = go.Figure(), rows.reset_index(drop=True)
    for own, colour in ((rows[rows["model"] == highlight], theme.RED), (rows[rows["model"] != highlight], theme.GREY)):
        bars = theme.error_bars(own, "value", colour)
        figure.add_scatter(
            x=own["value"],
            y=own.index,
            error_x=bars,
            mode="markers",
            marker={"color": colour, "size": 10},
            hoverinfo="x",
        )
    if guide is not None:
        figure.add_scatter(x=[guide, guide], y=[-1, len(rows)], mode="lines", line=theme.GUIDE_LINE, hoverinfo="skip")
    layout = {"yaxis": theme.labelled_rows(rows["model"]), "xaxis_zeroline": False, "showlegend": False}
    return styled(figure, x=title, height=max(theme.rows_height(len(rows)), 260)).update_layout(layout)


def learning_curves(curves: pd.DataFrame, *, higher_is_better: bool = True) -> go.Figure:
    figure = make_subplots(
        cols=2,
        subplot_titles=[
            "Training loss",
            "Fit among inner held-out patients" if higher_is_better else "Error on inner held-out spots",
        ],
    )
    for number, (name, curve) in enumerate(curves.groupby("model", sort=False)):
        shared = {"x": curve["epoch"], "name": text(name), "legendgroup": name, "line_color": theme.colour(number)}
        figure.add_scatter(y=curve["loss"], **shared, row=1, col=1)
        figure.add_scatter(y=curve["fit"], **shared, showlegend=False, row=1, col=2)
    return styled(figure, height=300).update_xaxes(title="Epoch").update_annotations(font_size=13)


def removal_plot(removal: pd.DataFrame, column: str, title: str) -> go.Figure:
    figure = go.Figure()
    for (name, rows), colour in zip(removal.groupby("removed"), (theme.RED, theme.GREY), strict=True):
        figure.add_scatter(x=rows["share"], y=rows[column], name=name, mode="lines+markers", line_color=colour)
    axis = {"type": "log", "tickvals": removal["share"].unique(), "tickformat": ".0%"}
    return styled(figure, x="Cells removed", y=title, height=340, legend=theme.LEGEND_ABOVE).update_layout(xaxis=axis)


def histogram(values: pd.Series, title: str, counted: str, mark: tuple[float, str] | None = None) -> go.Figure:
    figure = go.Figure(go.Histogram(x=values, marker={"color": theme.GREY, "line": {"color": "white", "width": 1}}))
    if mark:
        figure.add_vline(
            mark[0], line={"color": theme.RED, "width": 2}, annotation_text=mark[1], annotation_position="top"
        )
        figure.add_scatter(
            x=[mark[0]], y=[0], mode="markers", marker_color=theme.RED, hoverinfo="x"
        )  # keeps it in range
    return styled(figure, x=title, y=counted, height=300, showlegend=False)


def quantile_boxes(boxes: pd.DataFrame, title: str) -> go.Figure:
    """`boxes` has a `batch`, a mean and five percentiles a row."""
    ends = dict(
        zip(("mean", "lowerfence", "q1", "median", "q3", "upperfence"), boxes.iloc[:, 1:].T.to_numpy(), strict=True)
    )
    figure = go.Figure(go.Box(x=theme.texts(boxes["batch"]), **ends, marker_color=theme.BLUE))
    return styled(figure, y=title, height=340, xaxis_type="category")
