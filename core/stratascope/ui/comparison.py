"""A run's model beside its baselines."""

import numpy as np
import pandas as pd
import streamlit as st

from stratascope.data.withheld import Withheld
from stratascope.errors import some
from stratascope.figures.accuracy import intervals_plot
from stratascope.results.findings import METRIC_NAMES, covariates_text, model_titles
from stratascope.stats.metrics import PAIRWISE, Prediction, metric_tables
from stratascope.ui.charts import chart
from stratascope.ui.view import RunView, View
from stratascope.ui.widgets import choose, choose_many, plain, show_table, with_interval


def _measured(view: RunView) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The stored metrics and differences; under a filter, those that the stored scores give."""
    if view.is_whole:
        return view.run.metrics(), view.run.metrics("differences")
    patients, outcome = view.with_outcome()
    scores, probabilities = (
        {model: table.reindex(patients.index).to_numpy() for model, table in view.run.outputs(kind).items()}
        for kind in ("score", "probability")
    )
    predictions = {model: Prediction(score, probabilities.get(model)) for model, score in scores.items()}
    return metric_tables(predictions, outcome.within(view.run.batches(patients.index)), np.empty(0), view.inflation)


def pick_covariates(view: View, offered: list[str]) -> list[str]:
    """The run's own or the cohort's, unless the viewer has chosen others while looking at it."""
    named = view.run.covariates if view.run else view.cohort.meta["covariates"]
    own, subject = (
        [name for name in named if name in offered],
        (view.run.id if view.run else view.cohort.identity, named),
    )
    if st.session_state.get("adjusted", subject) != subject:
        st.session_state["adjust"] = own
    elif "adjust" in st.session_state:  # a click in flight can bring back the old choice, which must then show too
        st.session_state["adjust"] = [name for name in st.session_state["adjust"] if name in offered]
    st.session_state["adjusted"] = subject
    return choose_many("Adjust for", offered, "adjust", default=own, placeholder="Stage, grade or others")


def compare_models(view: RunView, models: list[str] | None = None) -> None:
    run, (metrics, differences) = view.run, _measured(view)
    metrics = metrics.dropna(subset="value")
    offered = [name for name in METRIC_NAMES if name in set(metrics["metric"])]
    if not offered:
        reason = (
            view.inflation if isinstance(view.inflation, Withheld) else "the outcome does not vary among these patients"
        )
        st.info(f"Accuracy cannot be measured: {reason}.")
        return
    metric = choose("Metric", offered, "metric", format_func=METRIC_NAMES.get)
    rows = metrics[(metrics["metric"] == metric) & metrics["model"].isin(models or metrics["model"])]
    gaps = differences.drop(columns="note").rename(
        columns={"value": "lead", "ci_low": "lead_low", "ci_high": "lead_high"}
    )
    rows = rows.merge(gaps, how="left", on=["model", "metric"])
    titles = model_titles(run)
    named, own = rows.replace({"model": titles}), titles[run.meta["model"]]
    chart(intervals_plot(named, METRIC_NAMES[metric], own, 0.5 if metric in PAIRWISE else None), rows, "models")
    shown = {
        METRIC_NAMES[metric]: with_interval(rows, "value", "ci_low", "ci_high", decimals=3),
        f"{own} less this": with_interval(rows, "lead", "lead_low", "lead_high", decimals=3),
    }
    show_table(rows, "metrics", named[["model"]].assign(**shown))
    widened = ", widened for cross-validation" if run.held_out == "cross-validated" else ""
    caption = f"On held-out patients, with 95% bootstrap intervals{widened}. Differences are paired."
    if metric == "time_auc":
        horizon, unit = run.measured.meta.get("horizon") or run.meta["horizon"], run.meta["unit"]
        caption += f" The AUC is at {horizon:g} {unit}." if unit else f" The AUC is at time {horizon:g}."
    if run.has("models") and "clinical" in set(rows["model"]):
        caption += f" The clinical columns are {covariates_text(run)}."
    for note, partial in named.groupby("note")["model"]:
        caption += f" For {some(partial)}, the figures are measured {note}."
    st.caption(plain(caption))
