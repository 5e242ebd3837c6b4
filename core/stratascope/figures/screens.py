"""A screen's effects, and the measurements that carry them."""

import textwrap
from dataclasses import replace

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from stratascope.data.outcomes import Classes
from stratascope.figures.accuracy import intervals_plot
from stratascope.figures.markers import volcano
from stratascope.figures.patients import distribution
from stratascope.figures.scale_bar import ScaleBar
from stratascope.figures.survival import small_curves
from stratascope.figures.theme import texts
from stratascope.figures.tissue import LIT, Layers, Overlays, tissue_plot
from stratascope.results.measured import halves, value_text
from stratascope.results.screens import ratio_name
from stratascope.stats.summaries import curves_by_group
from stratascope.store.derived import Measurements, Screen

FOREST_ROWS = 20
_CARD_PIXELS = 220
_TITLE_WIDTH = 48


def boxes(measurements: Measurements, values: pd.Series, groups: pd.Series) -> go.Figure:
    """One measurement by group."""
    title = "<br>".join(texts(textwrap.wrap(str(values.name), _TITLE_WIDTH)))
    figure = distribution(values, groups, "").update_yaxes(title=title)
    return figure.update_yaxes(tickformat=".3~%") if measurements.catalogue.at[values.name, "is_share"] else figure


def finding_figure(screen: Screen, values: pd.Series) -> go.Figure:
    """Small: the survival of the measurement's halves, or its values by class."""
    values = values.dropna()
    outcome = screen.cohort.outcome(screen.info, values.index)[1]
    if isinstance(outcome, Classes):
        classes = pd.Series(pd.Categorical.from_codes(outcome.label, outcome.names), values.index)
        figure = boxes(screen.measurements, values, classes).update_yaxes(title=None)
    else:
        figure = small_curves(curves_by_group(halves(values), outcome), screen.info.unit)
    return figure.update_layout(height=_CARD_PIXELS)


def screen_volcano(screen: Screen) -> go.Figure:
    table = screen.results.reset_index().rename(columns={"measurement": "feature", "effect": "difference"})
    classes = screen.info.classes or ["lower risk", "higher risk"]
    sides = classes[::-1] if len(classes) == 2 else ["its class", "the other classes"]
    return volcano(table, sides[0], sides[1], f"Log {ratio_name(screen)} for one SD")


def screen_forest(screen: Screen) -> go.Figure:
    rows = screen.results.head(FOREST_ROWS)
    names = rows.index + ": " + rows["class"] if len(screen.info.classes or ()) > 2 else rows.index
    table = np.exp(rows[["effect", "ci_low", "ci_high"]]).rename(columns={"effect": "value"}).assign(model=names)
    title = f"{ratio_name(screen).capitalize()} for one SD, with its 95% interval"
    return intervals_plot(table, title, None, 1).update_xaxes(type="log", dtick="D2")


def lit_sample(measurements: Measurements, name: str, sample: pd.Series) -> go.Figure:
    """The cells that a measurement is about, in a row of `ranked_samples`."""
    layers, title = Layers(measurements.cohort, None, measurements, [name]), LIT + name
    cells = layers.cells([sample.name], [title])
    panel = layers.panel(cells, title)
    said = f"{sample['sample_id']}: {value_text(measurements, name, sample['value'])}"
    return tissue_plot(
        cells, [replace(panel, title=said)], Overlays(scale_bar=ScaleBar.of(measurements.cohort)), max_single_cells=0
    )
