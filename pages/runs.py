"""Start jobs, watch them, and manage the runs that they made."""

from typing import Any

import pandas as pd
import streamlit as st
from stratascope.data.outcomes import Classes, Survival
from stratascope.errors import InputError
from stratascope.figures.accuracy import intervals_plot, learning_curves
from stratascope.models import registry
from stratascope.store.run import Run
from stratascope.store.sections import ExpressionRun
from stratascope.ui.access import may_change, stop_unless_may_change, workspace
from stratascope.ui.actions import offer_to_delete_cohort, offer_to_delete_run
from stratascope.ui.charts import chart
from stratascope.ui.jobs import watch
from stratascope.ui.selection import choose_run, labelled_runs, open_run, shown_cohort
from stratascope.ui.training import evaluation_form, pick_model, start_training
from stratascope.ui.widgets import plain, show_table, with_interval


def training_form() -> None:
    cohort = shown_cohort()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        outcome = st.selectbox(
            plain(f"Outcome of '{cohort.name}'"), cohort.outcomes, placeholder="This cohort has none"
        )
        kind = Classes if outcome and cohort.outcomes[outcome].classes else Survival
        model, settings = pick_model(
            "outcome", [spec for spec in registry.specs("outcome").values() if kind in spec.outcomes]
        )
        start = st.button("Train", type="primary", disabled=outcome is None or cohort.samples.empty)
        offer_to_delete_cohort(cohort)
    if start and outcome:
        start_training(cohort.name, outcome, model, settings)


def changed_settings(run: Run | ExpressionRun) -> dict[str, Any]:
    spec = registry.specs("outcome" if isinstance(run, Run) else "expression").get(run.meta["model"])
    return spec.settings.of_run(run.meta["settings"]).changed() if spec else {}


def comparison(runs: dict[str, Run | ExpressionRun]) -> None:
    rows = []
    for label, run in runs.items():
        try:
            metrics, changed = run.metrics(), changed_settings(run)
        except InputError as error:
            st.warning(plain(error))
            continue
        own = metrics[
            (metrics["model"] == run.meta["model"]) & metrics["metric"].isin(["c_index", "auroc", "gene_pcc"])
        ]
        row = {"model": label, "kind": run.meta["kind"], "settings": ", ".join(f"{k} {v}" for k, v in changed.items())}
        rows.append(row | next(iter(own.to_dict("records")), {}) | {"model": label})
    table = pd.DataFrame(rows).reindex(columns=["model", "kind", "settings", "metric", "value", "ci_low", "ci_high"])
    shown = table[["model", "kind", "settings"]].assign(accuracy=with_interval(table, "value", "ci_low", "ci_high"))
    show_table(
        table,
        "runs",
        shown.rename(
            columns={"model": "run", "settings": "changed settings", "accuracy": "C-index, AUROC or per-gene PCC"}
        ),
    )
    if compared := st.multiselect("Compare", runs):
        chosen = table[table["model"].isin(compared)]
        chart(intervals_plot(chosen, "C-index, AUROC or per-gene PCC", None, None), chosen, "compared")
        st.caption(
            "The best of several runs on one cohort looks better than it is: choosing it used the held-out patients."
        )


def changes(run: Run | ExpressionRun, label: str) -> None:
    with st.popover("Rename"), st.form(f"rename-{run.id}", border=False):
        title = st.text_input("Title", run.title, max_chars=100).strip()
        if st.form_submit_button("Save") and title:
            run.rename(title)
            st.rerun()
    if isinstance(run, Run) and run.has("models"):
        with st.popover("Evaluate…"):
            evaluation_form(run)
    offer_to_delete_run(run, label)


def management(run: Run | ExpressionRun, label: str) -> None:
    with st.container(horizontal=True):
        st.button("Open this run", on_click=open_run, args=(run.id,))
        if may_change():
            changes(run, label)
    if run.has("curves"):
        chart(
            learning_curves(curves := run.table("curves"), higher_is_better=isinstance(run, Run)),
            curves,
            "learning-curves",
        )
    if run.has("blend"):
        with st.expander("Each fold's blend of parts, and its settings"):
            show_table(run.table("blend"), "blend")


st.title("Runs")
if not labelled_runs():
    stop_unless_may_change()
if may_change() and (workspace().cohort_names() or not labelled_runs()):
    try:
        training_form()
    except InputError as error:  # a damaged cohort must not hide the runs
        st.error(plain(error))
place_for_jobs = st.container()
if runs := labelled_runs():
    st.header("Finished runs")
    comparison(runs)
    managed = choose_run("Manage", runs)
    management(runs[managed], managed)
with place_for_jobs:  # last, so that it sees a job that a form above has just started
    watch()
