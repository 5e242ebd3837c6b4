"""The map of patients, and bars and boxes that compare groups of them."""

import pandas as pd
import plotly.graph_objects as go

from stratascope.figures import theme
from stratascope.figures.theme import coloured, styled, text, texts

_MAX_POINTS_IN_BOXES = 500


def patient_map(patients: pd.DataFrame, values: pd.Series, backdrop: pd.DataFrame | None = None) -> go.Figure:
    """`values` are groups or numbers. A point's custom data is its row in `patients`."""
    figure, size = go.Figure(), 13 if len(patients) < 120 else 10 if len(patients) < 600 else 6
    if backdrop is not None:
        faint = {"color": theme.FAINT, "size": 7, "symbol": "circle-open"}
        figure.add_scatter(
            x=backdrop["umap_1"],
            y=backdrop["umap_2"],
            mode="markers",
            marker=faint,
            name="Training patients",
            hoverinfo="skip",
        )
    numeric = pd.api.types.is_numeric_dtype(values)
    shown = values.round(3) if numeric else values
    points = patients.assign(row=range(len(patients)), label=[f"{text(i)}<br>{text(v)}" for i, v in shown.items()])

    def add(rows: pd.DataFrame, name: str | None, **marker: object) -> None:
        figure.add_scatter(
            x=rows["umap_1"],
            y=rows["umap_2"],
            customdata=rows["row"].tolist(),
            hovertext=rows["label"].tolist(),
            hoverinfo="text",
            name=name,
            showlegend=name is not None,
            mode="markers",
            marker={"size": size, "line": {"color": "white", "width": 0.6}, **marker},
        )

    if values.isna().any():
        add(points[values.isna()], "Missing", color=theme.FAINT)
    if numeric:
        bar = {"title": text(values.name), "thickness": 14, "len": 0.7}
        add(
            points[values.notna()],
            None,
            color=values.dropna().to_numpy(float),
            colorscale=theme.SEQUENTIAL,
            colorbar=bar,
        )
    else:
        for name, colour, rows in coloured(values):
            add(points[rows], f"{name} ({rows.sum()})", color=colour)
    axis = {"showticklabels": False, "showgrid": False, "zeroline": False, "showline": True}
    figure.update_xaxes(axis).update_yaxes(axis, scaleanchor="x")
    return styled(figure, x="UMAP 1", y="UMAP 2", height=540, legend=theme.LEGEND_ABOVE)


def make_up_bars(table: pd.DataFrame, column: str) -> go.Figure:
    figure = go.Figure()
    for number, (level, rows) in enumerate(table.groupby("level", observed=True)):
        colour = theme.colour(number + 5)  # away from the first colours, which mean clusters
        figure.add_bar(
            x=texts(rows["group"]),
            y=rows["share"],
            name=text(level),
            marker_color=colour,
            text=rows["patients"].tolist(),
        )
    return styled(
        figure,
        y="Share of patients",
        height=340,
        barmode="stack",
        legend_title=text(column),
        yaxis_tickformat=".0%",
        xaxis_type="category",
    )


def class_rates(rates: pd.DataFrame) -> go.Figure:
    figure = go.Figure()
    for name, colour, chosen in coloured(rates["group"]):
        rows = rates[chosen]
        bars = theme.error_bars(rows, "rate", theme.GREY)
        figure.add_bar(
            x=texts(rows["class"]),
            y=rows["rate"],
            name=f"{name} ({rows['patients'].iat[0]})",
            marker_color=colour,
            error_y=bars,
        )
    axes = {"xaxis_type": "category", "yaxis": {"range": [0, 1.02], "tickformat": ".0%"}}
    return styled(
        figure, y="Share of the group in the class", legend=theme.LEGEND_ABOVE, bargroupgap=0.15
    ).update_layout(axes)


def distribution(values: pd.Series, groups: pd.Series, title: str) -> go.Figure:
    """A box for each group, with a point for each patient; of very many, for each outlier."""
    figure = go.Figure()
    for name, colour, rows in coloured(groups):
        own = values[rows].dropna()
        figure.add_box(
            y=own,
            name=name,
            marker={"color": colour, "size": 5},
            boxpoints="all" if len(values) <= _MAX_POINTS_IN_BOXES else "outliers",
            pointpos=0,
            hovertext=texts(own.index),
        )
    return styled(figure, y=title, showlegend=False, xaxis_type="category")


def grouped_bars(table: pd.DataFrame, title: str, tick_format: str = ".0%") -> go.Figure:
    """A row for each `name`, with a bar for the `value` of each `series`."""
    figure, names, series = go.Figure(), pd.Index(table["name"].unique()), table.groupby("series", sort=False)
    colours = [theme.RED, theme.BLUE, theme.FAINT] if len(series) == 3 else [theme.RED, theme.FAINT, *theme.PALETTE]
    for (label, rows), colour in zip(series, colours, strict=False):
        bar = {"error_x": theme.error_bars(rows, "value", theme.GREY)} if "ci_low" in rows else {}
        position = names.get_indexer(rows["name"])
        figure.add_bar(
            x=rows["value"], y=position, orientation="h", name=text(label), marker_color=colour, hoverinfo="x", **bar
        )
    height = theme.rows_height(len(names) * (len(series) + 1) // 2 + 1)
    layout = {"yaxis": theme.labelled_rows(names), "xaxis_tickformat": tick_format, "legend": theme.LEGEND_ABOVE}
    return styled(figure, x=title, height=height).update_layout(layout)
