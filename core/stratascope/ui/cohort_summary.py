"""What a cohort holds, in a few figures."""

import numpy as np
import pandas as pd
import streamlit as st

from stratascope.data.outcomes import Survival
from stratascope.stats.survival import kaplan_meier, median_survival
from stratascope.store.cohort import Cohort


def show_counts(cohort: Cohort, patient_ids: pd.Index) -> None:
    samples = cohort.samples_of(patient_ids)
    counts = {"Patients": len(patient_ids), "Images": len(samples), "Cells": samples["cells"].sum()}
    counts |= {"Markers": len(cohort.markers), "Cell types": len(cohort.cell_types)}
    with st.container(horizontal=True):
        for label, count in counts.items():
            st.metric(label, f"{count:,}", border=True, width="content")


def outcome_summary(cohort: Cohort, patient_ids: pd.Index) -> pd.DataFrame:
    """A row an outcome: its patients, and their events and follow-up or their classes."""
    rows = []
    for info in cohort.outcomes.values():
        known, outcome = cohort.outcome(info, patient_ids)
        row = {"outcome": info.name, "patients": len(known), "missing": len(patient_ids) - len(known)}
        if not isinstance(outcome, Survival):
            row["classes"] = ", ".join(f"{name}: {(outcome.label == n).sum()}" for n, name in enumerate(outcome.names))
        elif len(known):
            follow_up = median_survival(kaplan_meier(Survival(outcome.time, ~outcome.event)))[0]
            row["events"] = outcome.event.sum()
            row["median follow-up"] = "not reached" if np.isnan(follow_up) else f"{follow_up:,.1f} {info.unit or ''}"
        rows.append(row)
    return pd.DataFrame(rows).convert_dtypes()
