"""The regions that are typical of each group's evidence, side by side."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from stratascope.figures.cohort import region_gallery
from stratascope.figures.raster import Canvas, region_window, spacing_of
from stratascope.figures.tissue import Layers
from stratascope.results.regions import CANDIDATE_REGIONS, typical_regions
from stratascope.store.preferences import preferences_of
from stratascope.ui.cached import cached
from stratascope.ui.charts import chart
from stratascope.ui.grouping import onward, pick_grouping
from stratascope.ui.view import start_run_page
from stratascope.ui.widgets import choose, go_to, stop_with

REGIONS_A_GROUP = 4
PIXELS = 300


@cached
def drawn(layers: Layers, regions: pd.DataFrame, title: str, colours: Mapping[str, str]) -> dict[str, Any]:
    """`colours` are the cohort's, and here only so that a change draws it again."""
    cells, canvases, parts = layers.cells(regions["sample"], [title], "region"), [], []
    for region in regions.itertuples():
        own = cells[cells["sample"] == region.sample]
        spacing = spacing_of(xy := own[["x", "y"]].to_numpy())
        inside = (window := region_window(region, spacing)).holds(xy)
        canvases.append(Canvas(xy[inside], window, spacing, PIXELS))
        parts.append(own[inside].assign(within=own["region"] == region.region))
    shown = pd.concat(parts)
    return region_gallery(regions, canvases, layers.panel(shown, title), shown["within"].to_numpy(bool)).to_dict()


view = start_run_page("Gallery", "This page shows the regions that are typical of each group's evidence.")
run = view.run
if not run.has("regions"):
    stop_with("This page needs cell or edge importance.", "import", "Load outputs")
layers = [title for title in view.layers.columns if title not in view.layers.of_kind("reason")]
with st.container(horizontal=True):
    grouping = pick_grouping(view)
    title = choose("Colour by", layers, "layer", index=layers.index("Cell type") if "Cell type" in layers else 0)
if (regions := cached(typical_regions)(run, grouping.groups, REGIONS_A_GROUP)).empty:
    stop_with("None of these patients has an explained image.")
regions["caption"] = regions["typicality"].map("{:.2f} · ".format) + regions["sample_id"]
st.caption(
    f"A region, outlined, is a patch of touching important cells. Of each group's {CANDIDATE_REGIONS} weightiest, "
    "these have the highest **typicality**, which stands before the sample's name. It is 1 where a region's "
    f"{'cell types' if run.cohort.cell_types else 'markers'} differ from the rest of the tissue just as the group's "
    "important cells do, and 0 where the two are unrelated. Each patient gives at most one. Click one to open it."
)
figure = go.Figure(drawn(view.layers, regions, title, preferences_of(view.cohort).colours))
table = regions.drop(columns=["sample", "caption"])
for point in chart(figure, table, "gallery", on_select="rerun", selection_mode="points").selection.points:
    region = regions.iloc[point["customdata"]]
    go_to("tissue", sample=region["sample_id"], region=f"Region {region['region']}", left=title, right="Importance")
onward(grouping, None, "survival", "markers")
