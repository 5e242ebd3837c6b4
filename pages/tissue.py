"""One sample's cells, and where in them the evidence lies."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import streamlit as st
from stratascope.figures.raster import Window, region_window, spacing_of
from stratascope.figures.scale_bar import ScaleBar
from stratascope.figures.tissue import (
    MAX_CELLS_WITH_EDGES,
    MAX_SINGLE_CELLS,
    Overlays,
    important_cells,
    tissue_plot,
)
from stratascope.store.preferences import preferences_of
from stratascope.store.underlays import underlay_of
from stratascope.ui.charts import chart
from stratascope.ui.lasso import describe_lasso, image_form
from stratascope.ui.preferences import appearance
from stratascope.ui.view import start_page
from stratascope.ui.widgets import choose, choose_many, choose_named, link, plain, stop_with, switch

MAX_REGIONS = 20
DRAGS = {"Zoom": "select", "Lasso cells": "lasso"}

view = start_page("Tissue", "This page shows each sample's cells, and where a model finds its evidence.")
run, cohort, layers = view.run, view.cohort, view.layers
samples = cohort.samples_of(view.ids).reset_index().set_index("sample_id")
if samples.empty:
    stop_with("This cohort has no cells to draw.", "import", "Import cells")


def zoom_out(*, leave_region: bool = True) -> None:
    st.query_params.pop("window", None)
    if leave_region:
        st.session_state["region"] = None


def zoom_in() -> None:
    for box in st.session_state["chart-tissue"].selection.box:
        (left, right), (top, bottom) = sorted(box["x"]), sorted(box["y"])
        st.query_params["window"] = ",".join(f"{side:.8g}" for side in astuple(Window(left, top, right, bottom)))


with st.container(horizontal=True):
    sample = samples.loc[choose_named("Sample", samples.index, "sample", on_change=zoom_out)]
    titles = [choose("Left", layers.columns, "left")]
    if len(layers.columns) > 1:
        titles.append(choose("Right", layers.columns, "right", index=1))
    number, regions, region = sample["sample"], {}, None
    if run and run.has("regions"):
        regions = {f"Region {row.region}": row for row in run.regions(number, MAX_REGIONS).itertuples()}
        on_change = {"on_change": zoom_out, "kwargs": {"leave_region": False}}
        region = choose("Go to", regions, "region", index=None, placeholder="The whole sample", **on_change)

cells = layers.cells([number], titles, "important")
xy, window = cells[["x", "y"]].to_numpy(), Window.parse(st.query_params.get("window", ""))
if window is None and region:
    window = region_window(regions[region], spacing_of(xy))
shown = int(window.holds(xy).sum()) if window else len(cells)
if shown <= MAX_SINGLE_CELLS:
    cells["cell_id"] = cohort.ids_of_cells(number, cells.index[window.holds(xy)] if window else cells.index)

explained = (important := important_cells(cells)) is not None
overlays, underlay = dict[str, object](scale_bar=ScaleBar.of(cohort)), underlay_of(cohort, number)
with st.container(horizontal=True, vertical_alignment="center"):
    drag = st.segmented_control(
        "Drag to", DRAGS, default="Zoom", required=True, key="drag", bind="query-params", label_visibility="collapsed"
    )
    if window:
        st.button("Zoom out", icon=":material/zoom_out:", on_click=zoom_out)
    if explained and switch("Region outlines", "outlines", True):
        overlays["outlined"] = important
    if underlay and switch("Original image", "image", True):
        opacity = st.slider("Cells' opacity", 0.0, 1.0, 0.7, 0.1, key="opacity", bind="query-params", width=160)
        overlays |= {"underlay": underlay, "opacity": opacity}
    with_edges, ends = explained and switch("Graph edges", "edges"), [list[str]()]
    if explained and cohort.cell_types:
        with st.popover("Contacts between important cells"):
            sides = {"Cells of type": "type", "Touching cells of type": "touching"}
            ends = [choose_many(label, cohort.cell_types, key) for label, key in sides.items()]
    appearance(cohort)
    image_form(cohort, sample.name)
facts = [f"Patient {sample['patient_id']}", f"{shown:,} of {len(cells):,} cells" if window else f"{len(cells):,} cells"]
if microns := preferences_of(cohort).microns_per_unit:
    width, height = (window or Window.around(xy)).size * microns
    facts.append(f"{width:,.0f} × {height:,.0f} µm")
patient = view.patients.loc[sample["patient_id"]]
facts += [f"cluster {patient['cluster']}"] if "cluster" in patient else []
facts += [f"score {patient['score']:+.2f}"] if "score" in patient else []
facts += [f"this image contributes {cells['contribution'].sum():+.2f}"] if explained and "contribution" in cells else []
if (with_edges or all(ends)) and shown > MAX_CELLS_WITH_EDGES:
    st.info(f"Zoom in to under {MAX_CELLS_WITH_EDGES:,} cells to see edges and contacts.")
elif run and important is not None and (with_edges or all(ends)):
    pairs = cells.index.get_indexer(run.edges([number])[["source", "target"]].to_numpy().ravel()).reshape(-1, 2)
    overlays |= {"edges": pairs} if with_edges else {}
    if all(ends):
        types = layers.panel(layers.cells([number], ["Cell type"]), "Cell type").values
        first, second = ((important & types.isin(end).to_numpy())[pairs] for end in ends)
        overlays["contacts"] = contacts = pairs[(first & second[:, ::-1]).any(axis=1)]
        facts.append(f"{len(contacts):,} contacts in bold")
if run and not explained and run.has("cells"):
    st.info("This image was not explained: it has too few cells, or no importance was loaded for it.")
elif run and not explained:
    st.info("This run has no cell or edge importance to show where its evidence lies.")
st.markdown(plain(described := " · ".join(facts)))


def as_table() -> pd.DataFrame:
    whole = layers.cells([number], layers.columns, "cell_id", "region")
    panels = (layers.panel(whole, title) for title in layers.columns)
    return pd.concat(
        [whole.filter(["cell_id", "x", "y", "region"]), *(p.values.rename(p.title) for p in panels)], axis=1
    )


figure = tissue_plot(cells, [layers.panel(cells, title) for title in titles], Overlays(**overlays), window)  # type: ignore[arg-type]
figure.update_layout(dragmode=DRAGS[drag])
selection = chart(
    figure,
    as_table,
    "tissue",
    caption=f"{' and '.join(titles)} in the sample {sample.name}. {described}.",
    on_select=zoom_in,
    selection_mode=("box", "lasso"),
).selection
if shown > MAX_SINGLE_CELLS:
    st.caption("Every cell is drawn, and those on one pixel are blended. Drag a box to zoom in on single cells.")
if run and explained:
    raised = f"towards '{run.meta['classes'][-1]}'" if len(run.meta["classes"] or ()) == 2 else "up"
    st.caption(
        "**Importance** marks the cells that support this patient's score, high or low; outlines enclose the top "
        f"share. **Contribution** has a sign: orange cells push the score {plain(raised)}, and blue cells the other "
        "way."
        + (
            " Each **reason** is the part of it that one of this patient's weightiest measurements gives."
            if run.has("reasons")
            else ""
        )
    )
for lasso in selection.lasso[:1]:
    describe_lasso(layers, number, np.c_[lasso["x"], lasso["y"]])
if run:
    with st.container(horizontal=True):
        link("patient", "This patient's sheet", patient=sample["patient_id"])
        link("gallery", "Other patients' regions")
