"""A cohort as it was imported."""

import pandas as pd
import streamlit as st
from stratascope.figures.accuracy import histogram, quantile_boxes
from stratascope.outcomes import Survival
from stratascope.settings import TrainSettings
from stratascope.stats.survival import kaplan_meier, median_survival
from stratascope.ui.cached import marker_quantiles
from stratascope.ui.selection import pick_cohort, shown_run
from stratascope.ui.view import apply_filters, filters
from stratascope.ui.widgets import chart, choose, plain, show_table

st.title("Quality")
with st.container(width=400):
    cohort = pick_cohort()
run = shown_run()
ids = apply_filters(cohort, run if run and run.cohort.name == cohort.name else None)[1].ids
clinical = cohort.clinical.loc[ids] if filters() else cohort.clinical
samples = cohort.samples_of(clinical.index)
counts = {"Patients": len(clinical), "Images": len(samples), "Cells": samples["cells"].sum()}
counts |= {"Markers": len(cohort.markers), "Cell types": len(cohort.cell_types)}
with st.container(horizontal=True):
    for label, count in counts.items():
        st.metric(label, f"{count:,}", border=True, width="content")
if cohort.meta["simulated"]:
    st.badge("Simulated data", color="orange")
for warning in cohort.meta["warnings"]:
    st.warning(plain(warning))

left, right = st.columns(2)
if len(samples):
    with left:
        st.subheader("Cells per image")
        small = (samples["cells"] < TrainSettings.min_cells).sum()
        st.caption(f"Images with under {TrainSettings.min_cells} cells, which training leaves out by default: {small}.")
        chart(
            histogram(samples["cells"], "Cells", "Images"),
            samples[["sample_id", "patient_id", "batch", "cells"]],
            "images",
        )
if cohort.markers and len(samples):
    with right:
        st.subheader("Markers by batch")
        marker = choose("Marker", cohort.markers, "marker", label_visibility="collapsed")
        boxes = marker_quantiles(cohort, marker, samples.index)
        chart(quantile_boxes(boxes, f"{marker}: 5th to 95th percentile, and mean"), boxes, "batches")
        st.caption("Of up to half a million cells, evenly spread.")

st.subheader("Follow-up and events")
rows = []
for info in cohort.outcomes.values():
    known, outcome = cohort.outcome(info, clinical.index)
    row = {"outcome": info.name, "patients": len(known), "missing": len(clinical) - len(known)}
    if not isinstance(outcome, Survival):
        row["classes"] = ", ".join(f"{name}: {(outcome.label == n).sum()}" for n, name in enumerate(outcome.names))
    elif len(known):
        follow_up = median_survival(kaplan_meier(Survival(outcome.time, ~outcome.event)))[0]
        row |= {
            "events": outcome.event.sum(),
            "median follow-up": f"{follow_up:,.1f} {info.unit or ''}".replace("nan", "not reached"),
        }
    rows.append(row)
if rows:
    show_table(pd.DataFrame(rows).convert_dtypes(), "outcomes")
else:
    st.info("This cohort has no outcome. It can be scored on the Predict page, but not trained on.")

left, right = st.columns(2)
with left:
    st.subheader("Missing values")
    markers = pd.DataFrame(
        {
            "column": cohort.markers,
            "missing": cohort.meta["missing_values"],
            "of": f"{cohort.samples['cells'].sum():,} cells",
        }
    )
    columns = pd.DataFrame(
        {"column": clinical.columns, "missing": clinical.isna().sum(), "of": f"{len(clinical):,} patients"}
    )
    if len(missing := pd.concat([table[table["missing"] > 0] for table in (markers, columns)])):
        show_table(missing.astype({"missing": int}), "missing")
    else:
        st.markdown("None.")
with right:
    st.subheader("Left out, and why")
    if len(left_out := cohort.table("left_out")):
        show_table(left_out, "left-out")
    elif cohort.meta.get("left_out_unsent"):
        st.markdown("Not known here: this cohort came in a pack, and the list stayed with its sender.")
    else:
        st.markdown("Nothing.")
with st.expander("The import's notes"):
    st.markdown("\n".join(f"- {plain(note)}" for note in cohort.meta["notes"]))
