"""The tissue page's side tasks: saying what lassoed cells are, and taking the original images."""

import numpy as np
import pandas as pd
import shapely
import streamlit as st

from stratascope.errors import Ambiguous, InputError
from stratascope.figures.patients import grouped_bars
from stratascope.figures.tissue import Layers
from stratascope.histology.slides import IMAGES
from stratascope.histology.stacks import MAX_CHANNELS
from stratascope.readers.underlay_import import add_images
from stratascope.store.cohort import Cohort
from stratascope.ui.access import may_change, workspace_to_change
from stratascope.ui.charts import chart
from stratascope.ui.uploads import pick_files
from stratascope.ui.widgets import download, plain

_MAX_BARS = 12


def describe_lasso(layers: Layers, sample: int, corners: np.ndarray) -> None:
    cohort = layers.cohort
    beyond_panel = {f"Marker {name}" for name in cohort.markers} - {f"Marker {name}" for name in cohort.panel}
    titles = [title for title in layers.columns if title not in beyond_panel]
    cells = layers.cells([sample], titles, "cell_id")
    inside = shapely.contains_xy(shapely.Polygon(corners if len(corners) > 2 else None), cells["x"], cells["y"])
    st.subheader(f"The {inside.sum():,} cells in the lasso")
    if not inside.any():
        return
    values = {title: layers.panel(cells, title).values for title in titles}
    if "Contribution" in values:
        st.markdown(f"Together they move the score by {values['Contribution'][inside].sum():+.2f}.")
    left, right = st.columns(2)
    if "Cell type" in values:
        parts = {"In the lasso": values["Cell type"][inside], "In the sample": values["Cell type"]}
        order = parts["In the lasso"].value_counts().index[:_MAX_BARS]
        shares = pd.concat({name: part.value_counts(normalize=True)[order] for name, part in parts.items()})
        table = shares.rename_axis(["series", "name"]).reset_index(name="value")
        with left:
            chart(grouped_bars(table, "Share of cells"), table, "lasso-types")
    if markers := cohort.panel:
        every = cells[[*map(cohort.marker_column, markers)]].set_axis(markers, axis=1)
        z = ((every[inside].mean() - every.mean()) / every.std()).dropna().sort_values(key=abs, ascending=False)
        table = z.rename_axis("name").reset_index(name="value").assign(series="In the lasso")
        with right:
            chart(
                grouped_bars(table.head(_MAX_BARS), "Standard deviations above the sample's mean", ".1f"),
                table,
                "lasso-markers",
            )
    chosen = pd.concat([cells[["cell_id", "x", "y"]], pd.DataFrame(values)], axis=1)[inside]
    download(chosen, "lasso-cells", "These cells as CSV")


def image_form(cohort: Cohort, sample_id: str) -> None:
    if not may_change():
        return
    if matched := st.session_state.pop("matched", None):
        st.toast(plain(" ".join(matched)), duration="infinite")
    with st.popover("Add images", icon=":material/add_photo_alternate:"):
        files = pick_files(
            "One image of this sample, or many named as their samples", "underlays", many=True, endings=IMAGES
        )
        scale = st.number_input("Width of a pixel, in the cells' units", 1e-6, value=1.0, format="%g")
        asked = st.session_state.get("channels-of", {}).get(tuple(files))
        channels = (
            st.multiselect("Channels for red, green and blue", asked, max_selections=MAX_CHANNELS) if asked else []
        )
        if st.button("Add", type="primary", disabled=not files):
            try:
                with st.spinner("Reading the images", show_time=True):
                    only = sample_id if len(files) == 1 else None
                    st.session_state["matched"] = add_images(
                        workspace_to_change().cohort(cohort.name), files, scale, only, channels
                    )
            except Ambiguous as error:
                st.session_state["channels-of"] = {tuple(files): error.choices}
                st.rerun()
            except InputError as error:
                st.error(plain(error))
            else:
                st.rerun()
