"""What figures carry."""

import numpy as np
import pandas as pd
import pytest
from plotly.colors import hex_to_rgb
from scipy.spatial.distance import pdist
from stratascope.data.outcomes import Survival
from stratascope.figures import theme
from stratascope.figures.raster import Window
from stratascope.figures.scale_bar import ScaleBar
from stratascope.figures.style import Style
from stratascope.figures.survival import kaplan_meier_plot
from stratascope.results.regions import mean_over_patients
from stratascope.stats.summaries import curves_by_group


@pytest.mark.parametrize(("microns", "text", "units"), [(0.39, "100 µm", 100 / 0.39), (None, "500 units", 500)])
def test_a_scale_bar_is_as_long_as_it_says(microns, text, units):
    bar, label = ScaleBar(microns).drawn(Window(0, 0, 2048, 1000), "")
    assert (label["text"], bar["x1"] - bar["x0"]) == (text, pytest.approx(units))


def test_sixty_groups_have_sixty_colours():
    colours = [colour for _, colour, _ in theme.coloured(pd.Series(range(60), dtype="category"))]
    assert pdist([hex_to_rgb(colour) for colour in colours]).min() > 15


def test_a_new_colour_reaches_a_curves_band_and_its_numbers_at_risk():
    curves = curves_by_group(pd.Series([*"aabb"], dtype="category"), Survival(np.arange(1.0, 5), np.ones(4, bool)))
    style = Style.from_text(Style(colours=(theme.colour(1), "#102030")).to_text())
    styled = style.applied(kaplan_meier_plot(curves, None))
    assert [trace.line.color for trace in styled.data if trace.name] == [theme.colour(1), "#102030"]
    assert [trace.fillcolor for trace in styled.data if trace.fill][1] == "rgba(16, 32, 48, 0.13)"
    assert "#102030" in styled.layout.yaxis2.ticktext[1]


def test_a_shares_interval_ends_at_one():
    table = mean_over_patients({"few": pd.DataFrame({"T": [0.5, 0.9]})})
    assert table[["ci_low", "value", "ci_high"]].iloc[0].tolist() == pytest.approx([0, 0.7, 1])
