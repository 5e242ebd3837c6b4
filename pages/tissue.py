"""One sample's cells, and where in them the evidence lies."""

import numpy as np
import pandas as pd
import streamlit as st
from stratascope.figures.tissue import Panel, tissue_plot
from stratascope.ui.selection import start_page
from stratascope.ui.widgets import chart, choose, plain, stop_with

run = start_page("Tissue", "This page shows where in each sample the model finds its evidence.")
cohort, patients = run.cohort, run.patients
samples = cohort.samples[cohort.samples["patient_id"].isin(patients.index)].reset_index().set_index("sample_id")
if samples.empty:
    stop_with("This cohort has no cells to draw.", "import", "Import cells")
controls = st.container(horizontal=True)
with controls:
    sample = samples.loc[choose("Sample", samples.index, "sample")]
cells = run.sample_cells(sample["sample"])
explained = "importance" in cells and cells["importance"].notna().any()

panels = {}
if explained:
    panels["Importance"] = Panel("Importance", cells["importance"], "importance")
    by_class = {f"Contribution to {name}": f"contribution_{n}" for n, name in enumerate(run.meta["classes"] or [])}
    signed = {title: column for title, column in by_class.items() if column in cells} or {
        "Contribution": "contribution"
    }
    panels |= {title: Panel(title, cells[column], "signed") for title, column in signed.items() if column in cells}
if cohort.cell_types:
    panels["Cell type"] = Panel(
        "Cell type", pd.Series(pd.Categorical.from_codes(cells["cell_type"], cohort.cell_types))
    )
panels |= {f"Marker {name}": Panel(name, cells[f"m{n}"]) for n, name in enumerate(cohort.markers)}
with controls:
    left = choose("Left", panels, "left")
    right = choose("Right", panels, "right", index=min(1, len(panels) - 1))

outlined, edges, contacts = np.zeros(len(cells), bool), np.empty((0, 2), int), np.empty((0, 2), int)
if explained:
    important = cells["important"].eq(True).fillna(False).to_numpy(bool)
    with st.container(horizontal=True, vertical_alignment="center"):
        outlined = important & st.toggle("Region outlines", True)
        with_edges, ends = st.toggle("Graph edges"), [list[str](), list[str]()]
        if cohort.cell_types:
            with st.popover("Contacts between important cells"):
                ends = [
                    st.multiselect(label, cohort.cell_types) for label in ("Cells of type", "Touching cells of type")
                ]
    if with_edges or all(ends):
        pairs = (
            pd.Index(cells["cell"])
            .get_indexer(run.edges(sample["sample"])[["source", "target"]].to_numpy().ravel())
            .reshape(-1, 2)
        )
        edges = pairs if with_edges else edges
        if all(ends):
            first, second = ((important & panels["Cell type"].values.isin(end).to_numpy())[pairs] for end in ends)
            contacts = pairs[(first & second[:, ::-1]).any(axis=1)]
elif run.has("cells"):
    st.info("This image was not explained: it has too few cells, or no importance was loaded for it.")
else:
    st.info("Load cell or edge importance to see where the evidence lies.")

patient = patients.loc[sample["patient_id"]]
facts = [f"Patient {sample['patient_id']}", f"{len(cells):,} cells"]
facts += [f"cluster {patient['cluster']}"] if "cluster" in patient else []
facts += [f"score {patient['score']:+.2f}"] if "score" in patient else []
facts += [f"this image contributes {cells['contribution'].sum():+.2f}"] if explained and "contribution" in cells else []
facts += [f"{len(contacts):,} contacts in bold"] if len(contacts) else []
st.markdown(plain(" · ".join(facts)))


def as_table() -> pd.DataFrame:
    columns = [
        cells.filter(["cell_id", "x", "y", "region"]),
        *(panel.values.rename(panel.title) for panel in panels.values()),
    ]
    return pd.concat(columns, axis=1)


chart(
    tissue_plot(cells, [panels[left], panels[right]], outlined=outlined, edges=edges, contacts=contacts),
    as_table,
    "tissue",
)
if explained:
    raised = f"towards '{run.meta['classes'][-1]}'" if len(run.meta["classes"] or ()) == 2 else "up"
    st.caption(
        "**Importance** marks the cells that support this patient's score, high or low; outlines "
        "enclose the top share. "
        f"**Contribution** has a sign: orange cells push the score {plain(raised)}, and blue cells the other way."
    )
