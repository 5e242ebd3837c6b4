"""Cell types from intensities, and corrections of the types in use."""

from collections.abc import Callable
from functools import partial

import numpy as np
import streamlit as st
from stratascope.errors import InputError
from stratascope.figures.accuracy import histogram
from stratascope.figures.markers import heatmap
from stratascope.figures.tissue import Layers, Overlays, Panel, cell_map, tissue_plot
from stratascope.results.cell_types import cluster_levels, mapped_cells
from stratascope.settings import Gate, PhenotypeSettings
from stratascope.spatial.panel import MarkerScale
from stratascope.store.derived import CellClusters
from stratascope.store.workspace import Workspace
from stratascope.ui.access import may_change, workspace_to_change
from stratascope.ui.charts import chart
from stratascope.ui.preferences import compartments
from stratascope.ui.screening import start_on_cohort, watch_cohort
from stratascope.ui.training import settings_form
from stratascope.ui.view import start_page
from stratascope.ui.widgets import choose, link, plain, stop_with, tabs
from stratascope.workflows.retyping import edit_types, restore_types

MAX_MARKERS_DRAWN = 60

view = start_page("Phenotype", "This page finds cell types from intensities, and corrects them.")
cohort, layers = view.cohort, Layers(view.cohort, None)
samples = cohort.samples_of(view.ids).reset_index().set_index("sample_id")
if samples.empty:
    stop_with("This cohort has no cells.", "import", "Import cells")
clusters = CellClusters.find(cohort, CellClusters.NAME)


def change(label: str, edit: Callable[[Workspace, str], list[str]], *, disabled: bool = False) -> None:
    """A button that changes the types, and draws the page again with what it did."""
    if st.button(label, key=f"{label}-{cohort.version}", disabled=disabled):
        try:
            st.session_state["retyped"] = st.success, " ".join(edit(workspace_to_change(), cohort.name))
        except InputError as error:
            st.session_state["retyped"] = st.error, error
        st.rerun()


def start() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        usual = "The most variable markers" if cohort.is_wide else "The known lineage markers"
        markers = st.multiselect("Cluster by", cohort.markers, placeholder=usual, width=420)
        with st.popover("Settings", icon=":material/tune:"):
            settings = settings_form(PhenotypeSettings, "phenotype", without=["markers"], columns=1)
        if st.button("Find cell types", type="secondary" if cohort.cell_types else "primary"):
            start_on_cohort("Phenotype", "phenotype", cohort, settings=settings | {"markers": markers})
    st.caption("What it finds takes the place of the present types, which can be restored. It takes about a minute.")


def rename() -> None:
    old = st.multiselect("Types to rename or merge", cohort.cell_types, key=f"old-{cohort.version}", width=420)
    new = st.text_input("New name", width=240)
    change("Rename", partial(edit_types, renames=dict.fromkeys(old, new)), disabled=not old)


def name_clusters() -> None:
    labels = cluster_levels(clusters, cohort).index if clusters else ()
    chosen = st.multiselect("Clusters", range(len(labels)), format_func=labels.__getitem__, width=420)
    new = st.text_input("Their type", width=240)
    change("Name the clusters", partial(edit_types, clusters=dict.fromkeys(chosen, new)), disabled=not chosen)


def gate() -> None:
    marker = st.selectbox("Marker", cohort.markers, width=180)
    within = st.selectbox("Among", cohort.cell_types, None, placeholder="All cells", width=200)
    values = cohort.marker_sample(marker, within)
    scale = MarkerScale.fit(column := values.to_numpy(float)[:, None])
    proposed = float(np.nan_to_num(scale.thresholds(column)[0], posinf=0))
    threshold = st.number_input("Threshold", value=float(f"{proposed:.3g}"), format="%g", width=160)
    new = st.text_input("Type above it", f"{within or ''} {marker}+".strip(), width=220)
    change("Gate", partial(edit_types, gate=Gate(marker, threshold, new, within)))
    with below:
        figure = histogram(values, marker, "Cells", (threshold, f"{(values >= threshold).mean():.1%} pass"))
        chart(figure.update_yaxes(type="log"), values.to_frame(marker), "gate")


def restore() -> None:
    change("Undo the last change", partial(restore_types, which="previous"))
    change("Restore the imported types", partial(restore_types, which="imported"))


if may_change() and cohort.markers:
    start()
watch_cohort(cohort, "phenotype")

if clusters:
    levels = cluster_levels(clusters, cohort)
    st.caption("Each marker's mean in each cluster, from 0 in its lowest cluster to 1 in its highest.")
    drawn = levels.iloc[:, :MAX_MARKERS_DRAWN].sort_index(
        key=lambda names: names.str.partition(": ").get_level_values(2)
    )
    chart(heatmap(drawn.T, "Level", is_signed=False), levels.reset_index(), "clusters")
left, right = st.columns(2)
if clusters:
    with left:
        cells = mapped_cells(clusters, cohort)
        colour = choose("Colour the UMAP by", ["Cell type", "Cluster"], "colour")
        panel = (
            layers.panel(cells, colour)
            if colour in layers.columns
            else Panel(colour, cells["cluster"].astype("category"))
        )
        chart(cell_map(cells, panel), cells[["umap_1", "umap_2"]].assign(**{colour: panel.values}), "umap")
with right if clusters else st.container():
    with st.container(horizontal=True):
        sample, title = choose("Sample", samples.index, "sample"), choose("Show", layers.columns, "layer")
    cells = layers.cells([samples.at[sample, "sample"]], [title])
    panel = layers.panel(cells, title)
    chart(tissue_plot(cells, [panel], Overlays()), cells[["x", "y"]].assign(value=panel.values), "tissue")

if may_change():
    st.header("Correct the types")
    edits = {
        "Rename or merge": (rename, cohort.cell_types, "The cells have no types yet."),
        "Name clusters": (name_clusters, clusters, "There are no clusters yet: find cell types first."),
        "Gate by a threshold": (gate, cohort.markers, "The cells have no markers."),
        "Undo": (restore, cohort.labels, "The types are still those of the import."),
    }
    edit, needed, lacking = edits[tabs(list(edits))]
    row, below = st.container(horizontal=True, vertical_alignment="bottom"), st.container()
    with row:
        edit() if needed else st.caption(lacking)
    if said := st.session_state.pop("retyped", None):
        said[0](plain(said[1]))
if cohort.cell_types:
    with st.container(horizontal=True, vertical_alignment="center"):
        compartments(cohort)
        link("findings", "Screen with these types")
