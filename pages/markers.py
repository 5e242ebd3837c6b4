"""Markers and cell types that differ between groups."""

import numpy as np
import pandas as pd
import streamlit as st
from stratascope.figures.markers import heatmap, volcano
from stratascope.figures.patients import distribution, grouped_bars
from stratascope.results.measured import niche_measurements
from stratascope.stats.batches import patient_batches
from stratascope.stats.markers import FDR, differential, group_profile, marker_means, type_shares
from stratascope.stats.significance import NOT_HELD_OUT, SMALLEST_GROUP
from stratascope.store.cohort import Cohort
from stratascope.ui.cached import cached
from stratascope.ui.charts import chart
from stratascope.ui.grouping import onward, pick_grouping, say_if_one_cluster
from stratascope.ui.preferences import compartments
from stratascope.ui.view import start_page
from stratascope.ui.widgets import choose, link, plain, show_table, stop_with, tabs

OTHERS = "all others"
MAX_DRAWN = 50
EXAMPLES = 4

view = start_page("Markers", "This page shows the markers and cell types that set groups of patients apart.")
run = view.run
if view.cohort.samples.empty:
    stop_with("This cohort has no cells, so there are no markers to compare.", "import", "Import cells")
explained = run is not None and run.has("cells")

if not view.facets.can_group:
    cohort = view.cohort
    values = (
        marker_means(cohort.profiles, cohort.markers)
        if cohort.markers
        else type_shares(cohort.profiles, cohort.cell_types)
    )
    profile = group_profile(values, values.index.to_series()).reindex(view.ids)
    st.caption(f"There is nothing to group patients by, so each has a row. The CSV goes on past {MAX_DRAWN} of them.")
    chart(heatmap(profile.iloc[:MAX_DRAWN, :MAX_DRAWN], "SD"), profile.reset_index(), "profile")
    link("import", "Add clinical columns", tab="More columns")
    st.stop()

with st.container(horizontal=True):
    grouping = pick_grouping(view)
    sizes = grouping.groups.value_counts(sort=False).loc[lambda count: count > 0]
    testable = np.flatnonzero(np.minimum(sizes, sizes.sum() - sizes) >= SMALLEST_GROUP)
    group = choose("Compare", sizes.index, "compare", index=int(testable[-1]) if len(testable) else len(sizes) - 1)
    other = choose("With", [OTHERS, *sizes.index.drop(group)], "with")
    in_regions = explained and choose("Among", ["Important regions", "All cells"], "cells") != "All cells"
say_if_one_cluster(run)
if run and (in_regions or run.cohort.labels == view.cohort.labels):  # a run has summed its cells already
    cohort, profiles = run.cohort, run.table("profiles")
else:
    with st.spinner("Reading the cells"):
        cohort, profiles = view.cohort, view.cohort.profiles
if in_regions:
    profiles = profiles[profiles["important"]]

measurements = None if in_regions else view.measurements
features = {
    "Markers": cohort.markers,
    "Cell types": cohort.cell_types,
    "Niches": measurements and measurements.niche_names,
}
tab = tabs([label for label, present in features.items() if present])
if of_markers := tab == "Markers":
    types = None
    if cohort.cell_types:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            place, compartment_of = st.container(width=260), compartments(cohort)
            with place:
                if within := choose(
                    "Within", sorted(set(compartment_of)), "within", index=None, placeholder="All compartments"
                ):
                    types = [code for code, name in enumerate(compartment_of) if name == within]
    values, unit = marker_means(profiles, cohort.markers, types), "Mean of {} over the patient's cells"
elif measurements and tab == "Niches":
    names = niche_measurements(measurements)
    values, unit = measurements.by_patient(list(names.values())).set_axis(list(names), axis=1), "Share of cells in {}"
else:
    values, unit = type_shares(profiles, cohort.cell_types), "Share of the patient's cells that are {}"

groups = grouping.groups
values = values.reindex(groups.index)
against = groups.notna() & (groups != group) if other == OTHERS else groups == other
sides = values[groups == group], values[against]
table = differential(*sides, batch := patient_batches(cohort.samples, sides[0].index.append(sides[1].index)))
by_model = bool(grouping.origin.models) or in_regions
if withheld := "no" in (*grouping.origin.models, run.held_out if run and in_regions else None):
    table[["p", "q"]] = np.nan
if by_model:
    st.caption(
        "**Descriptive.** These groups or cells were chosen from the same tissue, so a small p says what "
        "chose them, not that the difference is a finding."
    )

left, right = st.columns(2)
with left:
    st.subheader(plain(f"{group} against {other}"))
    if table[["q", "difference"]].notna().all(axis=1).any():
        method = "rank-sum tests on patients" + (" within batches" if batch is not None else "")
        called = table.loc[table["q"] < FDR, "difference"]
        found = f"{len(called)} of {table['q'].count()} differ at FDR {FDR}, by {method}"
        found += f": {(called > 0).sum()} higher in {group}, and {(called < 0).sum()} lower." if len(called) else "."
        st.caption(plain(found))
        sizes_text = f"{tab} in {len(sides[0]):,} patients of {group} against {len(sides[1]):,} of {other}."
        chart(
            volcano(table, group, other),
            table,
            "volcano",
            caption=f"{sizes_text} {found} The FDR is Benjamini and Hochberg's.",
        )
    else:
        needed = f"each side needs {SMALLEST_GROUP} patients" + (
            ", and a batch that holds both" if batch is not None else ""
        )
        st.caption(f"No p-values: {NOT_HELD_OUT if withheld else needed}.")
        largest = table.head(15).rename(columns={"feature": "name", "difference": "value"}).assign(series=group)
        chart(grouped_bars(largest, "Standardised difference", ".1f"), table, "differences")
with right:
    feature = choose("Distribution of", table["feature"], "feature")
    points = groups.to_frame("group").assign(value=values[feature]).reset_index()
    chart(distribution(values[feature], groups, unit.format(feature)), points, "distribution")

own, other_mean = table.set_index("feature").loc[feature, ["mean", "other_mean"]]
if pd.notna(own - other_mean):
    direction = "higher" if own > other_mean else "lower" if own < other_mean else "no different"
    right.caption(
        plain(f"On average {feature} is {direction} in {group} than in {other}: {own:.3g} against {other_mean:.3g}.")
    )

samples, layer = (
    cohort.samples_of(groups.index[groups == group]),
    f"Marker {feature}" if of_markers else tab.removesuffix("s"),
)
if measurements and tab == "Niches":
    by_sample = measurements.by_sample([names[feature]])[names[feature]]
else:
    by_sample = (cached(Cohort.sample_means) if of_markers else cached(Cohort.sample_shares))(
        cohort, samples.index, feature
    )
with st.container(horizontal=True, vertical_alignment="center", key="examples"):
    st.caption(plain(f"The samples of {group} with most {feature}, over all their cells:"), width="content")
    for sample_id in samples.loc[by_sample.reindex(samples.index).nlargest(EXAMPLES).dropna().index, "sample_id"]:
        link("tissue", plain(sample_id), sample=sample_id, left=layer, right="Importance" if explained else layer)
    if run and run.has("regions"):
        link("gallery", "Top regions", layer=layer, **grouping.address)
onward(grouping, group, "survival", "groups")

st.subheader("Each group's profile")
if len(table) > MAX_DRAWN:
    st.caption(f"The {MAX_DRAWN} that differ most. The CSV has all.")
profile = group_profile(values, groups)[table["feature"]]
drawn = table.head(MAX_DRAWN).sort_values("difference")["feature"]
chart(heatmap(profile[drawn], "SD"), profile.T.rename_axis("feature").reset_index(), "profile")
with st.expander("All differences"):
    show_table(table, "tests", table.rename(columns={"q": "FDR", "difference": "standardised difference"}))
