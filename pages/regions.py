"""What the important cells are, where they lie and what they touch."""

from operator import methodcaller

import pandas as pd
import streamlit as st
from stratascope.figures.markers import heatmap
from stratascope.figures.patients import grouped_bars
from stratascope.results.regions import by_patient, important_against_all, mean_over_patients
from stratascope.store.run import Run
from stratascope.ui.access import may_change
from stratascope.ui.cached import cached
from stratascope.ui.charts import chart
from stratascope.ui.grouping import pick_grouping
from stratascope.ui.jobs import start_on_run, watch_run
from stratascope.ui.preferences import compartments
from stratascope.ui.view import start_run_page
from stratascope.ui.widgets import choose, choose_many, download, link, stop_with, tabs

MAX_RANKED = 40


def _measured(run: Run, measure: str, *arguments: object) -> pd.DataFrame:
    return by_patient(run, methodcaller(measure, *arguments))


measured = cached(_measured, "Reading the cells")


view = start_run_page("Regions", "This page describes the cells that the model finds important.")
run = view.run
if not run.has("cells"):
    stop_with("This page needs cell or edge importance.", "import", "Load outputs")
types = run.cohort.cell_types
with st.container(horizontal=True, vertical_alignment="bottom"):
    groups = pick_grouping(view).groups
    group = choose(
        "Patients", groups.cat.remove_unused_categories().cat.categories, "patients", index=None, placeholder="All"
    )
    compartment_of = compartments(run.cohort) if types else []
patients = groups.index if group is None else groups.index[groups == group]
st.caption("Descriptive: bars are means over patients with 95% intervals, and nothing here is a test of outcome.")
tab = tabs((["Cell types", "Zones", "Contacts", "Neighbourhoods"] if types else []) + ["Feature mask"])


def codes(names: list[str]) -> list[int]:
    return [types.index(name) for name in names]


def in_compartment(compartment: str) -> list[str]:
    return [name for name, own in zip(types, compartment_of, strict=True) if own == compartment]


if tab == "Cell types":
    profiles = run.table("profiles").loc[lambda rows: rows["patient_id"].isin(patients)]
    for place, name, names in zip(st.columns(2), ("types", "compartments"), (types, compartment_of), strict=True):
        with place:
            shares = important_against_all(profiles, names)
            chart(grouped_bars(shares, f"Share of cells, by {name[:-1]}"), shares, name)
elif tab == "Zones":
    if not (tumour := in_compartment("Tumour")):
        stop_with("Say which cell types are tumour, under Compartments.")
    margin = st.slider(
        "Width of the peritumoural zone, in cells", 1, 10, 3, key="margin", bind="query-params", width=320
    )
    zones = measured(run, "by_zone", codes(tumour), margin).reindex(patients)
    shares, importance = (
        mean_over_patients({name: zones[name] for name in names})
        for names in (("Important cells", "All cells"), ("Importance",))
    )
    chart(grouped_bars(shares, "Share of cells"), shares, "zones")
    chart(grouped_bars(importance, "Mean importance", ".2f"), importance, "importance-by-zone")
    st.caption("In the core, most cells within two contacts are tumour cells.")
elif tab == "Contacts":
    with st.container(horizontal=True):
        own = choose_many("Cells of type", types, "type", default=in_compartment("Immune")[:1])
        partners = choose_many("Touching cells of type", types, "touching", default=in_compartment("Tumour"))
    if not (own and partners):
        stop_with("Choose the cell types on both sides.")
    touching = measured(run, "touching", codes(own), codes(partners)).reindex(patients)
    groups = groups[patients]
    names = groups.cat.remove_unused_categories().cat.categories
    shares = mean_over_patients(
        {kind: pd.DataFrame({name: share[groups == name] for name in names}) for kind, share in touching.items()}
    )
    chart(grouped_bars(shares, "Share of the cells that touch a partner"), shares, "contacts")
    link("tissue", "Draw such contacts on the tissue", type=own, touching=partners)
elif tab == "Neighbourhoods":
    if (enrichment := run.analysis("enrichment")) is None:
        st.info("This shuffles cell types within each image, to see which types touch more than by chance.")
        if may_change() and st.button("Compute neighbourhood enrichment", type="primary"):
            start_on_run("Neighbourhood enrichment", "enrichment", run)
        watch_run("enrichment", run)
    else:
        table = enrichment.table("enrichment")
        rows = table[
            table["cells"]
            == st.segmented_control(
                "Among",
                table["cells"].unique(),
                default="Important cells",
                required=True,
                key="among",
                bind="query-params",
            )
        ]
        chart(heatmap(rows.pivot(index="type", columns="neighbour", values="z"), "z"), rows, "enrichment")
        st.caption("Over all patients' cells, whichever patients are chosen, against types shuffled within each image.")
elif not run.has("feature_masks"):
    st.info("This run has no feature masks. Load a table of patient_id, feature and mask.")
else:
    masks = run.table("feature_masks").loc[lambda rows: rows["patient_id"].isin(patients)]
    own_masks = masks.pivot_table("mask", "patient_id", "feature")
    ranking = mean_over_patients({"Mask": own_masks}).sort_values("value", ascending=False)
    chart(grouped_bars(ranking.head(MAX_RANKED), "Mean feature mask: 1 is needed, 0 is not", ".1f"), ranking, "ranking")
    of_graph = "These are the inputs that the network and the linear parts need. " if run.has("reasons") else ""
    st.caption(f"{of_graph}Each patient's own masks:")
    download(masks, "feature-masks")
