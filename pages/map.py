"""Patients on a UMAP of their held-out embeddings."""

import pandas as pd
import streamlit as st
from stratascope.figures.patients import make_up_bars, patient_map
from stratascope.stats.groups import by_cluster, by_column, clusters_of, groupable, make_up, model_groups
from stratascope.ui.jobs import start_on_run, watch_run
from stratascope.ui.selection import clinical_of, say_if_one_cluster, start_page
from stratascope.ui.widgets import chart, choose, stop_with

run = start_page("Map", "This page places each patient near those whose tissue the model sees as alike.")
patients, clinical = run.patients, clinical_of(run)
if "umap_1" not in patients:
    stop_with("The map needs embeddings of at least six patients, or UMAP coordinates.", "import", "Load outputs")
say_if_one_cluster(run)

colours: dict[str, pd.Series] = {}
if "cluster" in patients:
    colours["Cluster"] = clusters_of(run)
if "score" in patients:
    colours["Score"] = patients["score"].rename("Score")
    if patients["cluster"].nunique() == 1 if "cluster" in patients else True:
        colours = {"Score halves": model_groups(run)["Score halves"], **colours}
if run.info:
    known = run.cohort.outcome_rows(run.info.name).reindex(patients.index)
    if run.info.classes:
        colours["Outcome"] = by_column(known["label"])
    else:
        colours["Outcome"] = by_column(known["event"].map({True: "Event", False: "Censored"}).astype("string"))
        colours["Time to event or last follow-up"] = known["time"].rename(run.info.unit or "Time")
for name, values in clinical.items():
    continuous = pd.api.types.is_numeric_dtype(values) and values.nunique() > 5
    colours[f"{name} (clinical)" if name in colours else name] = values if continuous else by_column(values)

subgroups = {f"{one.meta['column']}: {one.meta['value']}": one for one in run.subgroups()}
with st.container(horizontal=True):
    colour = choose("Colour by", colours, "colour", width=320)
    within = choose("Patients", subgroups, "within", index=None, placeholder="All", width=320) if subgroups else None
if within:
    patients = subgroups[within].table("patients").set_index("patient_id")
    colours["Cluster"] = by_cluster(patients["cluster"])
values = colours[colour].loc[patients.index]

st.caption("Each point is a patient. Click one to open their tissue.")
backdrop = run.table("backdrop") if run.has("backdrop") and not within else None
table = pd.concat([patients[["umap_1", "umap_2"]], values.rename(colour)], axis=1).reset_index()
event = chart(patient_map(patients, values, backdrop), table, "map", on_select="rerun", selection_mode="points")
if clicked := [point["customdata"] for point in event.selection.points if "customdata" in point]:
    samples = run.cohort.samples
    if len(own := samples[samples["patient_id"] == patients.index[clicked[0]]]):
        st.switch_page("pages/tissue.py", query_params={"sample": own.at[own["cells"].idxmax(), "sample_id"]})
    st.info("This cohort has no cells for that patient.")

if (columns := groupable(clinical)) and "Cluster" in colours:
    st.header("Clinical make-up of each cluster")
    named = [name for name in run.cohort.meta["covariates"] if name in columns]
    column = choose("Clinical column", dict.fromkeys([*named, *columns]), "column", width=320)
    shares = make_up(colours["Cluster"], clinical.loc[patients.index, column])
    chart(make_up_bars(shares, column), shares, "make-up")

columns = [name for name in columns if not (run.info and name in run.info.columns)]
if columns and run.has("embedding"):
    with st.expander("Cluster again within a subgroup"), st.container(horizontal=True, vertical_alignment="bottom"):
        column = st.selectbox("Subgroup column", columns)
        value = st.selectbox("Value", list(by_column(clinical[column]).cat.categories))
        if st.button("Cluster this subgroup"):
            start_on_run("Cluster a subgroup", "cluster_subgroup", run, column=column, value=value)
    watch_run("cluster_subgroup", run)
