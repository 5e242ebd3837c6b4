"""What the run found, or that it found nothing."""

import streamlit as st
from stratascope.stats.findings import details, has_signal, verdict
from stratascope.ui.view import start_page
from stratascope.ui.widgets import link, plain, show_table
from stratascope.workflows.exporting import run_table, whole

view = start_page("Overview", "Stratascope asks what in a tumour's spatial organisation goes with patient outcome.")
run = view.run
(st.success if has_signal(run) else st.info)(plain(verdict(run)))
st.markdown("\n".join(f"- {plain(line)}" for line in details(run)))
if not view.is_whole:
    st.caption("These findings are of all the run's patients. The other pages show those that the filters leave.")
if run.info and run.info.classes:
    st.markdown(plain(f"A higher score means the class '{run.info.classes[-1]}'."))
elif "score" in run.patients:
    st.markdown("A higher score means a higher risk.")
if run.info and not has_signal(run):
    st.caption("The other pages still draw the model's groups and regions, but without a signal those may be noise.")
if run.cohort.meta["simulated"] and "T cell" in run.cohort.cell_types:
    st.caption(
        "In this simulation, risk rises with the share of T cells outside the tumour. Their number says nothing."
    )

pages = {
    "cohort": "Who is in the cohort?",
    "map": "Which patients group together?",
    "survival": "How do the groups fare?",
    "markers": "What sets the groups apart?",
    "calibration": "Can the predictions be taken at face value?",
    "tissue": "Where in each sample does the evidence lie?",
    "evidence": "Does the result survive controls and stronger baselines?",
    "stratification": "What would a clinician want to know?",
    "share": "How do I send this to a collaborator?",
}
for place, (page, question) in zip([place for _ in range(3) for place in st.columns(3)], pages.items(), strict=True):
    with place.container(border=True, height="stretch"):
        link(page, f"**{page.title()}**")
        st.caption(question)

with st.expander("Patients and notes"):
    show_table(whole(run_table(run, "predictions")).loc[lambda rows: rows["patient_id"].isin(view.ids)], "predictions")
    for note in run.meta["notes"]:
        st.text(note)
