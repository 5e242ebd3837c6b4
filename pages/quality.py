"""What a cohort holds, and what its import left out."""

import pandas as pd
import streamlit as st
from stratascope.figures.accuracy import histogram, quantile_boxes
from stratascope.models.base_settings import OutcomeSettings
from stratascope.ui.cached import marker_quantiles
from stratascope.ui.charts import chart
from stratascope.ui.cohort_summary import outcome_summary, show_counts
from stratascope.ui.view import filters, start_page
from stratascope.ui.widgets import choose, link, plain, show_table

view = start_page("Quality", "This page shows what was imported, and what is missing.", may_be_empty=True)
cohort = view.cohort
clinical = view.clinical if filters() else cohort.clinical
samples = cohort.samples_of(clinical.index)
show_counts(cohort, clinical.index)
for warning in cohort.cautions:
    st.warning(plain(warning))

left, right = st.columns(2)
if len(samples):
    with left:
        st.subheader("Cells per image")
        small = (samples["cells"] < OutcomeSettings.min_cells).sum()
        st.caption(
            f"Images with under {OutcomeSettings.min_cells} cells, which training leaves out by default: {small}."
        )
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
if cohort.outcomes:
    show_table(outcome_summary(cohort, clinical.index), "outcomes")
else:
    st.info("This cohort has no outcome. It can be explored and scored, but not trained on.")
    link("import", "Add an outcome", tab="More columns")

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
with st.expander("Notes on the import and on additions"):
    st.markdown("\n".join(f"- {plain(note)}" for note in cohort.meta["notes"]))
