"""What in the tissue goes with outcome, whether that can be predicted, and what the cohort holds."""

from itertools import batched

import pandas as pd
import streamlit as st
from stratascope.figures.screens import finding_figure
from stratascope.results import screens
from stratascope.results.findings import details, has_signal, verdict
from stratascope.results.screens import Finding
from stratascope.store.cohort import Cohort
from stratascope.store.derived import Screen
from stratascope.store.run import Run
from stratascope.ui.cohort_summary import outcome_summary, show_counts
from stratascope.ui.screening import pick_screen, screen_form, watch_cohort
from stratascope.ui.training import offer_training
from stratascope.ui.view import start_page
from stratascope.ui.widgets import link, plain, show_table
from stratascope.workflows.exporting import run_table, whole

MAX_LISTED = 40
QUESTIONS = {
    "cohort": "Who is in the cohort?",
    "measurements": "What can be measured in the tissue?",
    "niches": "Which neighbourhoods recur?",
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


def card(screen: Screen, finding: Finding, values: pd.Series, number: int) -> None:
    st.badge("Finding" if finding.is_firm else "A lead only", color="green" if finding.is_firm else "gray")
    st.markdown(f"**{plain(finding.sentence)}**")
    st.plotly_chart(finding_figure(screen, values), key=f"finding-{number}", config={"displayModeBar": False})
    st.caption(plain(finding.evidence))
    with st.container(horizontal=True, vertical_alignment="center"):
        if screen.is_current:
            label = f"Its {'box plot' if screen.info.classes else 'curve'} and tissue"
            link(
                "measurements", label, measurement=finding.measurement, outcome=screen.info.name, tab="One measurement"
            )
        with st.popover("Definition", type="tertiary", key=f"definition-{number}"):
            st.markdown(plain(screen.measurements.catalogue.at[finding.measurement, "definition"]))
        if alike := finding.near_copies:
            with st.popover(f"{len(alike):,} nearly the same", type="tertiary", key=f"alike-{number}"):
                st.markdown("\n".join(f"- {plain(name)}" for name in alike[:MAX_LISTED]))


def cards(screen: Screen) -> None:
    findings = screens.leading_findings(screen)
    values = screen.values([finding.measurement for finding in findings])
    for row in batched(enumerate(findings), 3, strict=False):
        for place, (number, finding) in zip(st.columns(3), row, strict=False):
            with place.container(border=True, height="stretch"):
                card(screen, finding, values[finding.measurement], number)


def screen_findings(screen: Screen) -> None:
    (st.success if screens.has_finding(screen) else st.info)(plain(screens.verdict(screen)))
    for caution in screen.cautions:
        st.warning(plain(caution))
    if screens.has_finding(screen):
        cards(screen)
    st.markdown("\n".join(f"- {plain(line)}" for line in screens.details(screen)))
    whole_cohort = [] if view.is_whole else ["The screen is of all patients, whatever the filters."]
    st.caption(plain(" ".join([*whole_cohort, *screen.measurements.meta["remarks"]])))
    link("measurements", "Every measurement's result", tab="Screen")


view = start_page("Findings", "Stratascope asks what in a tumour's spatial organisation goes with patient outcome.")
cohort, run = view.cohort, view.run
if cohort.meta["simulated"] and "T cell" in cohort.cell_types:
    st.caption(
        "In this simulation, risk rises with the share of T cells outside the tumour. Their number says nothing."
    )
st.header("What in the tissue goes with outcome?")
if len(cohort.samples) and not cohort.cell_types:
    link("phenotype", "These cells have no types yet. Find them first, to measure where they lie")
if screen := pick_screen(cohort):
    screen_findings(screen)
else:
    st.markdown("A screen measures the tissue and tests every measurement against one outcome. It needs no model.")
screen_form(cohort)
watch_cohort(cohort, "screen")

st.header("Can the outcome be predicted?")
if run:
    run_findings(run)
    with st.expander("Patients and notes"):
        predictions = whole(run_table(run, "predictions"))
        show_table(predictions[predictions["patient_id"].isin(view.ids)], "predictions")
        for note in run.meta["notes"]:
            st.text(note)
else:
    offer_training(cohort)

st.header("What is in the cohort?")
contents(cohort)
for row in batched((QUESTIONS | OF_A_RUN if run else QUESTIONS).items(), 4, strict=False):
    for place, (page, question) in zip(st.columns(4), row, strict=False):
        with place.container(border=True, height="stretch"):
            link(page, f"**{page.title()}**")
            st.caption(question)
