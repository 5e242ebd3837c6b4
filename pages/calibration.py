"""Predictions against what happened, and the model beside its baselines."""

import numpy as np
import streamlit as st
from stratascope.data.outcomes import Classes, Survival
from stratascope.data.withheld import Withheld
from stratascope.figures.accuracy import calibration_plot
from stratascope.stats.calibration import default_horizon, reliability, survival_calibration, usable_times
from stratascope.stats.metrics import brier_score, interval, resamples
from stratascope.stats.survival import kaplan_meier, survival_at
from stratascope.ui import spot_accuracy
from stratascope.ui.charts import chart
from stratascope.ui.comparison import compare_models
from stratascope.ui.selection import shown_expression_run
from stratascope.ui.view import start_run_page
from stratascope.ui.widgets import choose, plain, stop_with

if expression_run := shown_expression_run():
    st.title("Calibration")
    spot_accuracy.calibration(expression_run)
    st.stop()
view = start_run_page("Calibration", "This page compares the model's predictions with what happened.")
run = view.run
if run.info is None or "score" not in run.patients:
    stop_with("Calibration needs an outcome, and scores or predicted probabilities.", "import", "Import or load them")
if isinstance(view.inflation, Withheld):
    stop_with(
        f"Calibration is a measure of accuracy, which does not hold here: {view.inflation}.", "runs", "See the runs"
    )
(patients, outcome), inflation = view.with_outcome(), float(view.inflation)


def show_brier(values: np.ndarray, without_model: float) -> None:
    value, low, high = interval(values, inflation)
    st.markdown(
        f"**Brier score {value:.3f}** ({low:.3f} to {high:.3f}). Lower is better; giving everyone the cohort's "
        f"own rate scores {without_model:.3f}."
    )


def survival_panel(outcome: Survival) -> None:
    predicted = run.survival().loc[patients.index]
    times = predicted.columns.to_numpy(float)
    if (default := default_horizon(outcome, times, run.meta["unit"])) is None:
        st.info("No predicted time lies between the first event and the end of follow-up.")
        return
    unit, offered = f" {run.meta['unit']}" if run.meta["unit"] else "", list(times[usable_times(outcome, times)])
    horizon = choose(
        "Horizon", offered, "horizon", index=offered.index(default), format_func=lambda time: f"{time:g}{unit}"
    )
    at_horizon = predicted[horizon].to_numpy()
    bins = survival_calibration(at_horizon, outcome, horizon)
    chart(calibration_plot(bins, f"survival at {horizon:g}{unit}"), bins, "calibration")
    overall = survival_at(kaplan_meier(outcome), horizon)[0]
    show_brier(brier_score(at_horizon, outcome, horizon, resamples(len(outcome))), overall * (1 - overall))
    st.caption("Patients are binned by prediction. Each bin's Kaplan-Meier estimate allows for censoring.")


def class_panel(outcome: Classes) -> None:
    name = outcome.names[-1] if outcome.outputs == 1 else choose("Class", outcome.names[::-1], "class")
    label = outcome.names.index(name)
    predicted, happened = patients[f"probability_{label}"].to_numpy(), outcome.label == label
    st.caption(plain(f"The probability of the class '{name}', with patients binned by prediction."))
    bins = reliability(predicted, happened)
    chart(calibration_plot(bins, f"share of {name}"), bins, "calibration")
    show_brier(resamples(len(outcome)) @ (predicted - happened) ** 2 / len(outcome), happened.var())


left, right = st.columns(2, gap="large")
with left:
    st.subheader("Predicted against observed")
    if isinstance(outcome, Survival) and run.has("survival"):
        survival_panel(outcome)
    elif isinstance(outcome, Classes) and "probability_0" in patients:
        class_panel(outcome)
    else:
        st.info("This plot needs predicted survival or class probabilities, and the run has scores alone.")
with right:
    st.subheader("Beside the baselines")
    quick = [run.meta["model"], *(run.table("baselines")["model"] if run.has("baselines") else ())]
    clinical = ["clinical", f"clinical and {run.meta['model']}"]
    compare_models(view, [*quick, *clinical] if run.has("models") else None)
