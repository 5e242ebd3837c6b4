"""What is in the cohort, and what its run found."""

from itertools import batched

import streamlit as st
from stratascope.results.findings import details, has_signal, verdict
from stratascope.store.cohort import Cohort
from stratascope.store.run import Run
from stratascope.ui.cohort_summary import outcome_summary, show_counts
from stratascope.ui.training import offer_training
from stratascope.ui.view import start_page
from stratascope.ui.widgets import link, plain, show_table
from stratascope.workflows.exporting import run_table, whole

QUESTIONS = {
    "cohort": "Who is in the cohort?",
    "groups": "How do groups of patients differ?",
    "survival": "How do the groups fare?",
    "markers": "What sets the groups apart?",
    "tissue": "What does each sample look like?",
    "quality": "What was imported, and what is missing?",
    "share": "How do I send this to a collaborator?",
}
OF_A_RUN = {
    "map": "Which patients group together?",
    "calibration": "Can the predictions be taken at face value?",
    "tissue": "Where in each sample does the evidence lie?",
    "evidence": "Does the result survive controls and stronger baselines?",
    "stratification": "What would a clinician want to know?",
}


def run_findings(run: Run) -> None:
    (st.success if has_signal(run) else st.info)(plain(verdict(run)))
    st.markdown("\n".join(f"- {plain(line)}" for line in details(run)))
    if not view.is_whole:
        st.caption("These findings are of all the run's patients. The other pages show those that the filters leave.")
    if run.info and run.info.classes:
        st.markdown(plain(f"A higher score means the class '{run.info.classes[-1]}'."))
    elif "score" in run.patients:
        st.markdown("A higher score means a higher risk.")
    if run.info and not has_signal(run):
        st.caption(
            "The other pages still draw the model's groups and regions, but without a signal those may be noise."
        )


def contents(cohort: Cohort) -> None:
    show_counts(cohort, view.ids)
    if cohort.outcomes:
        show_table(outcome_summary(cohort, view.ids), "outcomes")
    for caution in cohort.cautions:
        st.warning(plain(caution))


view = start_page("Overview", "Stratascope asks what in a tumour's spatial organisation goes with patient outcome.")
cohort, run = view.cohort, view.run
if run:
    run_findings(run)
else:
    contents(cohort)
if cohort.meta["simulated"] and "T cell" in cohort.cell_types:
    st.caption(
        "In this simulation, risk rises with the share of T cells outside the tumour. Their number says nothing."
    )

pages = QUESTIONS | OF_A_RUN if run else QUESTIONS
for row in batched(pages.items(), 4, strict=False):
    for place, (page, question) in zip(st.columns(4), row, strict=False):
        with place.container(border=True, height="stretch"):
            link(page, f"**{page.title()}**")
            st.caption(question)

if run:
    with st.expander("Patients and notes"):
        predictions = whole(run_table(run, "predictions"))
        show_table(predictions[predictions["patient_id"].isin(view.ids)], "predictions")
        for note in run.meta["notes"]:
            st.text(note)
else:
    st.header("Can the outcome be predicted?")
    offer_training(cohort)
