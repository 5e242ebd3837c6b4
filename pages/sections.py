"""Cohorts of sections, and the work that starts from them."""

import streamlit as st
from stratascope.store.sections import Sections
from stratascope.ui import section_forms
from stratascope.ui.access import stop_unless_may_change, workspace
from stratascope.ui.actions import offer_to_delete_cohort
from stratascope.ui.jobs import watch
from stratascope.ui.selection import pick_cohort
from stratascope.ui.widgets import plain, tabs

FORMS = {
    "Train": section_forms.training_form,
    "Evaluate": section_forms.evaluation_form,
    "Predict": section_forms.prediction_form,
    "Link to outcome": section_forms.bridge_form,
}

st.title("Sections")
stop_unless_may_change()
with st.container(horizontal=True, vertical_alignment="bottom"):
    cohort = pick_cohort("Sections", "sections", Sections)
    offer_to_delete_cohort(cohort)
with st.expander("What was imported"):
    st.markdown("\n".join(f"- {plain(note)}" for note in cohort.meta["notes"]))
FORMS[tabs(list(FORMS))](cohort)
names = workspace().cohort_names(Sections)
watch(lambda request: request["arguments"].get("cohort") in names or request["action"] == "bridge")
