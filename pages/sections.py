"""Cohorts of sections, and the work that starts from them."""

import streamlit as st
from stratascope.errors import counted
from stratascope.store.sections import Sections
from stratascope.ui import section_forms
from stratascope.ui.access import stop_unless_may_change, workspace
from stratascope.ui.actions import offer_to_delete_cohort
from stratascope.ui.jobs import watch
from stratascope.ui.selection import shown_name
from stratascope.ui.widgets import plain, stop_with, tabs

FORMS = {
    "Train": section_forms.training_form,
    "Evaluate": section_forms.evaluation_form,
    "Predict": section_forms.prediction_form,
    "Link to outcome": section_forms.bridge_form,
}

st.title("Sections")
stop_unless_may_change()
if (name := shown_name()) is None:
    stop_with("There is no cohort of sections yet.", "import", "Import one", tab="Sections")
cohort = workspace().sections(name)
with st.container(horizontal=True, vertical_alignment="center"):
    st.caption(plain(f"{name} · {counted(len(cohort.sections), 'section')}"), width="content")
    offer_to_delete_cohort(cohort)
with st.expander("What was imported"):
    st.markdown("\n".join(f"- {plain(note)}" for note in cohort.meta["notes"]))
FORMS[tabs(list(FORMS))](cohort)
names = workspace().cohort_names(Sections)
watch(lambda request: request["arguments"].get("cohort") in names or request["action"] == "bridge")
