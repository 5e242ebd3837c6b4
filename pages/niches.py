"""The neighbourhoods that recur in the tissue."""

import streamlit as st
from stratascope.figures.markers import heatmap
from stratascope.results.measured import niche_make_up, niche_measurements
from stratascope.ui.access import may_change, workspace_to_change
from stratascope.ui.charts import chart
from stratascope.ui.measured import show_measurement
from stratascope.ui.screening import need_measurements
from stratascope.ui.view import start_page
from stratascope.ui.widgets import choose, go_to, stop_with
from stratascope.workflows.retyping import use_niches

MAX_TYPES_DRAWN = 40

view = start_page("Niches", "This page shows the neighbourhoods of cell types that recur in the tissue.")
if len(view.cohort.samples) and len(view.cohort.cell_types) < 2:
    stop_with("Niches need at least two cell types.", "phenotype", "Find cell types")
measurements = need_measurements(view)
make_up = niche_make_up(measurements)
st.caption("What each niche is made of: the share of each type among the cells around its cells.")
drawn = make_up[make_up.max().nlargest(MAX_TYPES_DRAWN).index]
drawn = drawn.iloc[:, drawn.to_numpy().argmax(axis=0).argsort(kind="stable")]
chart(heatmap(drawn, "Share", is_signed=False), make_up.reset_index(), "make-up")

names = niche_measurements(measurements)
show_measurement(view, measurements, names[choose("Niche", names, "niche")])
if may_change():
    with st.popover("Use the niches as cell types"):
        st.markdown("Every page, screen and model then sees each cell's niche as its type. Phenotype can undo it.")
        if st.button("Use them"):
            use_niches(workspace_to_change(), measurements)
            go_to("phenotype")
