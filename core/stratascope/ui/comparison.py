"""A run's model beside its baselines."""

import streamlit as st

from stratascope.figures.accuracy import intervals_plot
from stratascope.stats.findings import METRIC_NAMES
from stratascope.store.run import Run
from stratascope.ui.widgets import chart, choose, show_table, with_interval

_MODEL_NAMES = {
    "spacey": "SpaCEy",
    "loaded": "Loaded outputs",
    "means": "Patient means",
    "contacts": "Means and contacts",
    "network": "SpaCEy's network alone",
    "clinical": "Clinical columns",
    "clinical and spacey": "Clinical columns and SpaCEy",
    "mlp": "Pseudobulk MLP",
    "positions shuffled": "SpaCEy, positions shuffled",
}
_HALF_IS_CHANCE = ("c_index", "uno_c", "time_auc", "auroc")


def compare_models(run: Run, models: list[str] | None = None) -> None:
    metrics = run.metrics().dropna(subset="value")
    offered = [name for name in METRIC_NAMES if name in set(metrics["metric"])]
    if not offered:
        st.info("Accuracy cannot be measured: the outcome does not vary among these patients.")
        return
    metric = choose("Metric", offered, "metric", format_func=METRIC_NAMES.get)
    rows = metrics[(metrics["metric"] == metric) & metrics["model"].isin(models or metrics["model"])].drop(
        columns="note"
    )
    gaps = (
        run.metrics("differences")
        .drop(columns="note")
        .rename(columns={"value": "lead", "ci_low": "lead_low", "ci_high": "lead_high"})
    )
    rows = rows.merge(gaps, how="left", on=["model", "metric"])
    named, own = rows.replace({"model": _MODEL_NAMES}), _MODEL_NAMES[run.meta["model"]]
    chart(intervals_plot(named, METRIC_NAMES[metric], own, 0.5 if metric in _HALF_IS_CHANCE else None), rows, "models")
    shown = {
        METRIC_NAMES[metric]: with_interval(rows, "value", "ci_low", "ci_high", decimals=3),
        f"{own} less this": with_interval(rows, "lead", "lead_low", "lead_high", decimals=3),
    }
    show_table(rows, "metrics", named[["model"]].assign(**shown))
    widened = ", widened for cross-validation" if run.held_out == "cross-validated" else ""
    at = f" The AUC is at time {run.meta['horizon']:g}." if metric == "time_auc" else ""
    st.caption(f"On held-out patients, with 95% bootstrap intervals{widened}. Differences are paired.{at}")
