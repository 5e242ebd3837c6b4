"""Apply a trained run to another cohort."""

import streamlit as st
from stratascope.ui.access import stop_unless_may_change
from stratascope.ui.jobs import new_job, watch
from stratascope.ui.selection import choose_run, labelled_outcome_runs, shown_cohort
from stratascope.ui.widgets import plain, show_table, stop_with
from stratascope.workflows.exporting import run_table, whole

st.title("Predict")
stop_unless_may_change()
st.caption(
    "Score, place and explain new samples. Import them as a cohort first, and choose it in the sidebar. With "
    "outcomes, this is an external validation."
)
runs = labelled_outcome_runs()
if not (trained := {label: run for label, run in runs.items() if run.has("models")}):
    stop_with("There is no trained model yet.", "runs", "Train a model")
with st.container(horizontal=True, vertical_alignment="bottom"):
    model = trained[choose_run("Model", trained)]
    cohort = shown_cohort()
    st.text_input("New samples", cohort.name, disabled=True, help="The sidebar chooses the cohort.")
    outcome = st.selectbox("Validate against", cohort.outcomes, None, placeholder="The matching outcome, if any")
    if st.button("Predict", type="primary"):
        arguments = {"cohort": cohort.name, "trained_on": model.cohort.name, "run": model.id, "outcome": outcome}
        new_job().submit(f"Predict {cohort.name} from {model.cohort.name}", "predict", **arguments)
watch(lambda request: request["action"] == "predict")

if applied := next(
    (run for run in runs.values() if run.meta["kind"] == "applied" and run.cohort.name == cohort.name), None
):
    st.header(plain(f"{cohort.name}: {applied.title}"))
    for warning in applied.cautions:
        st.warning(plain(warning))
    for note in applied.meta["notes"]:
        st.caption(plain(note))
    table = whole(run_table(applied, "predictions")).dropna(axis=1, how="all")
    if applied.has("shift"):
        names = {"feature": "most unusual input", "unlike": "unlike the training data"}
        table = table.merge(applied.table("shift").rename(columns=names))
    show_table(table, "predictions")
