"""Kaplan-Meier curves and hazard ratios."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from stratascope.errors import counted
from stratascope.figures import theme
from stratascope.figures.theme import coloured, styled, text
from stratascope.stats.calibration import A_YEAR

_RISK_ROW_PIXELS = 22
_CURVE_PIXELS = 400
_MAX_TICKS = 40


def _ticks(longest: float, unit: str | None) -> np.ndarray:
    year = A_YEAR.get(unit or "", 1)
    base = year if longest >= 3 * year else 1
    decade = 10 ** np.floor(np.log10(longest / base / 8))
    steps = (base * max(decade * factor, 1 if base > 1 else 0) for factor in (1, 2, 5, 10))
    return np.arange(0, longest * 1.0001, next(step for step in steps if longest / step <= 8))


def kaplan_meier_plot(
    curves: pd.DataFrame,
    unit: str | None,
    notes: Sequence[str] = (),
    *,
    until: float | None = None,
    step: float | None = None,
) -> go.Figure:
    """Curves with their bands and censor marks, above the numbers at risk. `notes` follow the n, inside the plot."""
    data, longest, groups = list[dict[str, Any]](), until or curves["time"].max() or 1, list(coloured(curves["group"]))
    ticks = np.arange(0, longest * 1.0001, max(step, longest / _MAX_TICKS)) if step else _ticks(longest, unit)
    for position, (name, colour, rows) in enumerate(groups):
        curve, shared = curves[rows], {"legendgroup": name, "showlegend": False, "hoverinfo": "skip"}
        time, edge = curve["time"], {"width": 0, "shape": "hv"}
        data.append(dict(x=time, y=curve["ci_high"].ffill(), mode="lines", line=edge, **shared))
        band = {"fill": "tonexty", "fillcolor": theme.translucent(colour, 0.13)}
        data.append(dict(x=time, y=curve["ci_low"].ffill(), mode="lines", line=edge, **band, **shared))
        line = {"color": colour, "width": 2.2, "shape": "hv"}
        data.append(
            {"x": time, "y": curve["survival"], "mode": "lines", "line": line, "name": name, "legendgroup": name}
        )
        censored = curve[curve["censored"] > 0]
        mark = {"symbol": "line-ns", "size": 7, "line": {"color": colour, "width": 1.3}}
        data.append(dict(x=censored["time"], y=censored["survival"], mode="markers", marker=mark, **shared))
        at_risk = np.r_[curve["at_risk"], 0][time.searchsorted(ticks)].astype(str)
        data.append(
            dict(x=ticks, y=[position] * len(ticks), text=at_risk, mode="text", yaxis="y2", cliponaxis=False, **shared)
        )
    figure = go.Figure(data)
    table_pixels = _RISK_ROW_PIXELS * len(groups)
    total = _CURVE_PIXELS + 85 + table_pixels
    figure.add_annotation(
        text="<b>Number at risk</b>",
        x=0,
        y=table_pixels / total,
        xref="paper",
        yref="paper",
        yanchor="bottom",
        showarrow=False,
    )
    patients = curves.groupby("group", observed=True)["at_risk"].first().sum()
    size = f"n = {patients:,}, {counted(curves['events'].sum(), 'event')}"
    corner = {"x": 0.01, "y": 0.01, "xref": "x domain", "yref": "y domain", "xanchor": "left", "yanchor": "bottom"}
    figure.add_annotation(text="<br>".join(theme.texts([size, *notes])), align="left", showarrow=False, **corner)
    labels = theme.labelled_rows([""] * len(groups)) | {
        "ticktext": [f"<span style='color:{c}'>■</span> {n}" for n, c, _ in groups]
    }
    return styled(
        figure, x=f"Time ({unit})" if unit else "Time", y="Share without the event", height=total + 70
    ).update_layout(
        xaxis={
            "range": [-0.025 * longest, 1.02 * longest],
            "tickvals": ticks,
            "anchor": "y",
            "showline": True,
            "zeroline": False,
        },
        yaxis={"domain": [1 - _CURVE_PIXELS / total, 1], "range": [0, 1.02], "tickformat": ".0%"},
        yaxis2={
            "domain": [0, table_pixels / total],
            "showgrid": False,
            "fixedrange": True,
            "automargin": True,
            **labels,
        },
        legend=theme.LEGEND_ABOVE,
    )


def incidence_plot(curves: pd.DataFrame, unit: str | None) -> go.Figure:
    data = [
        {"x": [0, *curves["time"][rows]], "y": [0, *curves["incidence"][rows]], "name": name, "mode": "lines"}
        | {"line": {"color": colour, "shape": "hv"}}
        for name, colour, rows in coloured(curves["group"])
    ]
    layout = {"yaxis": {"rangemode": "tozero", "tickformat": ".0%"}, "legend": theme.LEGEND_ABOVE}
    return styled(go.Figure(data, layout), x=f"Time ({unit})" if unit else "Time", y="Share with the event")


def small_curves(curves: pd.DataFrame, unit: str | None) -> go.Figure:
    """Kaplan-Meier curves alone, for a card."""
    data = [
        {"x": curves["time"][rows], "y": curves["survival"][rows], "name": name, "mode": "lines"}
        | {"line": {"color": colour, "shape": "hv"}}
        for name, colour, rows in coloured(curves["group"])
    ]
    layout = {"yaxis": {"range": [0, 1.02], "tickformat": ".0%"}, "legend": theme.LEGEND_ABOVE}
    return styled(go.Figure(data, layout), x=f"Time ({unit})" if unit else "Time", y="Without the event")


def patient_curve_plot(predicted: pd.Series, cohort: pd.DataFrame | None, unit: str | None) -> go.Figure:
    """One patient's predicted survival by time, against the cohort's Kaplan-Meier curve."""
    own = {"x": [0, *predicted.index], "y": [1, *predicted], "line": {"color": theme.RED, "width": 3}}
    data = [own | {"name": "This patient, predicted", "mode": "lines"}]
    if cohort is not None:
        line = {"color": theme.GREY, "shape": "hv"}
        data.append({"x": cohort["time"], "y": cohort["survival"], "line": line, "name": "The cohort", "mode": "lines"})
    layout = {"yaxis": {"range": [0, 1.02], "tickformat": ".0%"}, "legend": theme.LEGEND_ABOVE, "showlegend": True}
    figure = go.Figure(data, layout | {"xaxis": {"tickvals": _ticks(predicted.index.max() or 1, unit)}})
    return styled(figure, x=f"Time ({unit})" if unit else "Time", y="Without the event", height=250)


def decision_curve_plot(curve: pd.DataFrame) -> go.Figure:
    """A line for each column but `threshold`; the last two are acting on everyone and on no one."""
    names = curve.columns[1:]
    models = [{"color": theme.RED, "width": 3}, {"color": theme.BLUE}]
    lines = [*models[: len(names) - 2], {"color": theme.GREY}, theme.GUIDE_LINE]
    data = [
        {"x": curve["threshold"], "y": curve[name], "name": text(name), "mode": "lines", "line": line}
        for name, line in zip(names, lines, strict=True)
    ]
    top = np.fmax(curve[names].max(axis=None), 0.02)
    layout = {
        "xaxis": {"tickformat": ".0%"},
        "yaxis": {"range": [-0.15 * top, 1.08 * top]},
        "legend": theme.LEGEND_ABOVE,
    }
    return styled(go.Figure(data, layout), x="The risk at which one would act", y="Net benefit", height=360)


def forest_plot(ratios: pd.DataFrame, measure: str = "hazard ratio") -> go.Figure:
    labels = [f"{term}: {level}" for term, level in zip(ratios["term"], ratios["level"], strict=True)]
    labels = [
        f"{label} ({note})" if note in ("reference", "no events") else label
        for label, note in zip(labels, ratios["note"], strict=True)
    ]
    points = go.Scatter(
        x=ratios["hazard_ratio"],
        y=list(range(len(ratios))),
        error_x=theme.error_bars(ratios, "hazard_ratio", theme.GREY),
        mode="markers",
        marker={"symbol": "square", "size": 10, "color": theme.GREY},
        hovertext=[f"{text(label)}: {ratio:.3g}" for label, ratio in zip(labels, ratios["hazard_ratio"], strict=True)],
        hoverinfo="text",
    )
    figure = styled(
        go.Figure(points), x=f"{measure.capitalize()}, with its 95% interval", height=theme.rows_height(len(ratios))
    )
    figure.add_scatter(x=[1, 1], y=[-1, len(ratios)], mode="lines", line=theme.GUIDE_LINE, hoverinfo="skip")
    ticks = [0.01, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 100]
    return figure.update_layout(
        xaxis={"type": "log", "tickvals": ticks}, yaxis=theme.labelled_rows(labels), showlegend=False
    )
