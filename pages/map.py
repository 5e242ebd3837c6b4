"""Patients on a UMAP of their held-out embeddings."""

import pandas as pd
import streamlit as st
from stratascope.figures.patients import make_up_bars, patient_map
from stratascope.selection.divisions import (
    as_colours,
    by_cluster,
    by_column,
    colourings,
    groupable,
    make_up,
    subgroup_name,
)
from stratascope.selection.origins import BY_OUTCOME
from stratascope.stats.significance import MEASURED
from stratascope.store.groups import Origin
from stratascope.ui.access import may_change
from stratascope.ui.charts import chart
from stratascope.ui.grouping import Grouping, onward, saving_form, say_if_one_cluster
from stratascope.ui.jobs import start_on_run, watch_run
from stratascope.ui.view import start_run_page
from stratascope.ui.widgets import choose, go_to, stop_with, switch

view = start_run_page("Map", "This page places each patient near those whose tissue the model sees as alike.")
run, patients, clinical = view.run, view.patients, view.clinical
if "umap_1" not in patients:
    stop_with("The map needs embeddings of at least six patients, or UMAP coordinates.", "import", "Load outputs")
say_if_one_cluster(run)

colours, of_outcome = colourings(run)
colours |= {name: view.facets.table[name] for name in view.facets.table if MEASURED in view.facets.origins[name].models}
subgroups = {f"{one.meta['column']}: {one.meta['value']}": one for one in run.subgroups()}
with st.container(horizontal=True, vertical_alignment="bottom"):
    colour = choose("Colour by", colours, "colour", width=320)
    within = choose("Patients", subgroups, "within", index=None, placeholder="All", width=320) if subgroups else None
    draws = switch("Lasso a group", "lasso")
if within:
    patients = subgroups[within].table("patients").set_index("patient_id")
    colours["Cluster"] = by_cluster(patients["cluster"])
    patients = patients[patients.index.isin(view.ids)]
values = as_colours(colours[colour]).loc[patients.index]

st.caption(f"Each point is a patient. {'Draw around several.' if draws else 'Click one to open their tissue.'}")
backdrop = run.table("backdrop") if run.has("backdrop") and not within else None
table = pd.concat([patients[["umap_1", "umap_2"]], values.rename(colour)], axis=1).reset_index()
figure = patient_map(patients, values, backdrop).update_layout(dragmode="lasso" if draws else "pan")
selection = chart(figure, table, "map", on_select="rerun", selection_mode="lasso" if draws else "points").selection
picked = patients.index[sorted({point["customdata"] for point in selection.points if "customdata" in point})]
if selection.lasso:
    drawn = Origin((), (run.held_out,), BY_OUTCOME if colour in of_outcome else None)
    drawn |= view.facets.origins.get(colour, Origin())
    if within:
        drawn |= view.facets.origins[subgroup_name(subgroups[within])]
    saving_form(view.cohort, picked, f"drawn on the map of {run.title}", drawn | view.filtered.origin, "drawn")
elif len(picked):
    if len(own := run.cohort.samples_of(picked[:1])):
        go_to("tissue", sample=own.at[own["cells"].idxmax(), "sample_id"])
    st.info("This cohort has no cells for that patient.")
if not within and (first := next(iter(view.facets.table), None)) in ("Cluster", "Score halves"):
    onward(Grouping(first, view.facets.table[first], Origin()), None, "survival", "markers", "gallery", "groups")

if (columns := groupable(clinical)) and "Cluster" in colours and len(patients):
    st.header("Clinical make-up of each cluster")
    named = [name for name in run.covariates if name in columns]
    column = choose("Clinical column", dict.fromkeys([*named, *columns]), "column", width=320)
    shares = make_up(colours["Cluster"].loc[patients.index], clinical.loc[patients.index, column])
    chart(make_up_bars(shares, column), shares, "make-up")

columns = [name for name in columns if not (run.info and name in run.info.columns)]
if columns and run.has("embedding") and may_change():
    with st.expander("Cluster again within a subgroup"), st.container(horizontal=True, vertical_alignment="bottom"):
        column = st.selectbox("Subgroup column", columns)
        value = st.selectbox(
            "Value", list(by_column(view.cohort.clinical.loc[run.patients.index, column]).cat.categories)
        )
        if st.button("Cluster this subgroup"):
            start_on_run("Cluster a subgroup", "cluster_subgroup", run, column=column, value=value)
    watch_run("cluster_subgroup", run)
