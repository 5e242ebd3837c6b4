"""Cohorts of sections, and the work that starts from them."""

import streamlit as st
from stratascope.store.sections import Sections
from stratascope.ui import section_forms
from stratascope.ui.access import stop_unless_may_change, workspace, workspace_to_change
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
    with st.popover("Delete cohort"):
        st.markdown(plain(f"This deletes '{cohort.name}' and all its runs, for good."))
        st.button("Delete the cohort", on_click=workspace_to_change().delete_cohort, args=(cohort.name,))
with st.expander("What was imported"):
    st.markdown("\n".join(f"- {plain(note)}" for note in cohort.meta["notes"]))
FORMS[tabs(list(FORMS))](cohort)
names = workspace().cohort_names(Sections)
watch(lambda request: request["arguments"].get("cohort") in names or request["action"] == "bridge")
