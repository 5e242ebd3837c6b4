"""Markers and cell types that differ between groups."""

import numpy as np
import streamlit as st
from stratascope.figures.markers import heatmap, volcano
from stratascope.figures.patients import distribution, grouped_bars
from stratascope.stats.markers import FDR, differential, group_profile, marker_means, type_shares
from stratascope.stats.testing import NOT_HELD_OUT, SMALLEST_GROUP
from stratascope.ui.selection import compartments, pick_grouping, say_if_one_cluster, start_page
from stratascope.ui.widgets import chart, choose, plain, show_table, stop_with, tabs

OTHERS = "all others"
MOST_DRAWN = 50

run = start_page("Markers", "This page shows the markers and cell types that set groups of patients apart.")
if not run.has("profiles"):
    stop_with("This cohort has no cells, so there are no markers to compare.", "import", "Import cells")
cohort, profiles = run.cohort, run.table("profiles")
with st.container(horizontal=True):
    grouping = pick_grouping(run, without=[])
    sizes = grouping.groups.value_counts(sort=False).loc[lambda count: count > 0]
    testable = np.flatnonzero(np.minimum(sizes, sizes.sum() - sizes) >= SMALLEST_GROUP)
    group = st.selectbox("Compare", sizes.index, int(testable[-1]) if len(testable) else len(sizes) - 1)
    other = st.selectbox("With", [OTHERS, *sizes.index.drop(group)])
    in_regions = choose("Among", ["Important regions"] * run.has("cells") + ["All cells"], "cells") != "All cells"
say_if_one_cluster(run)
if in_regions:
    profiles = profiles[profiles["important"]]

if tabs(["Markers"] * bool(cohort.markers) + ["Cell types"] * bool(cohort.cell_types)) == "Markers":
    types = None
    if cohort.cell_types:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            place, compartment_of = st.container(width=260), compartments(run)
            with place:
                if within := st.selectbox("Within", sorted(set(compartment_of)), None, placeholder="All compartments"):
                    types = [code for code, name in enumerate(compartment_of) if name == within]
    values, unit = marker_means(profiles, cohort.markers, types), "Mean of {} over the patient's cells"
else:
    values, unit = type_shares(profiles, cohort.cell_types), "Share of the patient's cells that are {}"

groups = grouping.groups
values = values.reindex(groups.index)
against = groups.notna() & (groups != group) if other == OTHERS else groups == other
table = differential(values[groups == group], values[against])
by_model = grouping.by_model or in_regions
if withheld := by_model and run.held_out == "no":
    table[["p", "q"]] = np.nan
if by_model:
    st.caption(
        "**Descriptive.** The model chose these groups or cells from the same markers, so a small p says what it "
        "saw, not that the difference is a finding."
    )

left, right = st.columns(2)
with left:
    st.subheader(plain(f"{group} against {other}"))
    if table[["q", "difference"]].notna().all(axis=1).any():
        st.caption(
            f"{(table['q'] < FDR).sum()} of {table['q'].count()} differ at FDR {FDR}, by rank-sum tests on patients."
        )
        chart(volcano(table, group, other), table, "volcano")
    else:
        st.caption(f"No p-values: {NOT_HELD_OUT if withheld else f'each side needs {SMALLEST_GROUP} patients'}.")
        largest = table.head(15).rename(columns={"feature": "name", "difference": "value"}).assign(series=group)
        chart(grouped_bars(largest, "Standardised difference", ".1f"), table, "differences")
with right:
    feature = st.selectbox("Distribution of", table["feature"])
    points = groups.to_frame("group").assign(value=values[feature]).reset_index()
    chart(distribution(values[feature], groups, unit.format(feature)), points, "distribution")

st.subheader("Each group's profile")
if len(table) > MOST_DRAWN:
    st.caption(f"The {MOST_DRAWN} that differ most. The CSV has all.")
profile = group_profile(values, groups)[table["feature"]]
drawn = table.head(MOST_DRAWN).sort_values("difference")["feature"]
chart(heatmap(profile[drawn], "SD"), profile.T.rename_axis("feature").reset_index(), "profile")
with st.expander("All differences"):
    show_table(table, "tests", table.rename(columns={"q": "FDR", "difference": "standardised difference"}))
