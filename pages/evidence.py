"""Baselines and controls, ending in one sentence."""

import numpy as np
import streamlit as st
from stratascope.data.outcomes import Survival
from stratascope.figures.accuracy import histogram, removal_plot
from stratascope.figures.patients import class_rates
from stratascope.figures.survival import kaplan_meier_plot
from stratascope.results.findings import (
    METRIC_NAMES,
    added_text,
    covariates_text,
    has_signal,
    network_text,
    tests_of,
    verdict,
)
from stratascope.selection.divisions import by_cluster
from stratascope.stats.metrics import headline_metric
from stratascope.stats.summaries import curves_by_group, rates_by_group
from stratascope.store.database import Database
from stratascope.ui.access import may_change
from stratascope.ui.charts import chart
from stratascope.ui.comparison import compare_models
from stratascope.ui.jobs import watch_run
from stratascope.ui.training import evaluation_form
from stratascope.ui.view import start_run_page
from stratascope.ui.widgets import plain, show_table, stop_with, with_interval

CROP_COLUMNS = {
    "score_spearman": "score, Spearman",
    "same_tertile": "same tertile",
    "embedding_cosine": "embedding, cosine",
    "same_cluster": "same cluster",
    "important_types": "important types, Pearson",
}

view = start_run_page("Evidence", "This page tries to explain the result away, with baselines and controls.")
run = view.run
if run.info is None or "score" not in run.patients or run.held_out == "no":
    stop_with("Evidence needs an outcome and held-out scores.", "runs", "Train a model")
(patients, outcome), tests, evidence = run.with_outcome(), tests_of(run), run.analysis("evidence")
metric = headline_metric(outcome)
accuracy = METRIC_NAMES[metric]
if not view.is_whole:
    st.info("The comparison of models is of the filtered patients. The controls and the verdict are of all.")
if run.has("models") and may_change():
    with st.expander("Evaluate again" if evidence else "Gather more baselines and the controls", expanded=not evidence):
        evaluation_form(run)
    watch_run("evaluate", run)
elif not run.has("models"):
    st.info("The controls refit the model, so they need a run that was trained on this cohort.")

st.header("Does a simpler model do as well?")
compare_models(view)
if network := network_text(run):
    st.markdown(plain(network))
if "added_p" in tests:
    added = added_text(tests["added_p"], len(outcome))
    st.markdown(plain(f"The value that the score adds to {covariates_text(run) or 'the clinical columns'}: {added}."))

if run.has("repeats") and len(repeats := run.table("repeats")) > 1:
    st.header("Does it hold with other folds and seeds?")
    st.markdown(
        f"{accuracy} {repeats[metric].mean():.3f} on average, with a standard deviation of {repeats[metric].std():.3f}."
    )
    show_table(repeats, "repeats", repeats.rename(columns=METRIC_NAMES))


def mlp_clusters(evidence: Database) -> None:
    with st.expander(f"The pseudobulk MLP's clusters ({plain(tests['mlp_cluster_p'])})"):
        groups = by_cluster(evidence.table("mlp").set_index("patient_id")["cluster"])
        if isinstance(outcome, Survival):
            chart(kaplan_meier_plot(curves := curves_by_group(groups, outcome), run.meta["unit"]), curves, "mlp")
        else:
            chart(class_rates(rates := rates_by_group(groups, outcome)), rates, "mlp")


def cell_controls(evidence: Database) -> None:
    st.header("Does the score rest on the important cells?")
    removal = evidence.table("removal")
    important, matched = removal.loc[np.isclose(removal["share"], 0.1), "score_change"]
    st.markdown(
        f"Removing the most important 10% moves the score by {important:.2f}, and as many other cells by {matched:.2f}."
    )
    titles = {"score_change": "Mean change of score", "accuracy": accuracy}
    for place, (column, title) in zip(st.columns(2), titles.items(), strict=True):
        with place:
            chart(removal_plot(removal, column, title), removal, f"removal-{column}")

    st.header("Would a smaller image say the same?")
    st.caption("Five crops, each half the width and height, against the whole image.")
    show_table(crops := evidence.table("crops"), "crops", crops.rename(columns=CROP_COLUMNS))


def controls(evidence: Database) -> None:
    st.header("Does space matter?")
    metrics, gaps = (
        table[table["metric"] == metric].set_index("model") for table in map(run.metrics, ("metrics", "differences"))
    )
    lead = with_interval(gaps.loc[["positions shuffled"]], "value", "ci_low", "ci_high")[0]
    real, shuffled = metrics.loc[[run.meta["model"], "positions shuffled"], "value"]
    st.markdown(
        f"Trained again with the cells shuffled within each image, the {accuracy} goes from {real:.2f} to "
        f"{shuffled:.2f}: a loss of {lead}."
    )

    has_silhouette = np.isfinite(evidence.meta["silhouette"])
    if evidence.has("batches") or has_silhouette:
        st.header("Does it carry over to another batch?")
    if has_silhouette:
        st.markdown(
            f"The embedding's batch silhouette is {evidence.meta['silhouette']:.3f}; near 0, batches do not separate."
        )
    if evidence.has("batches"):
        batches = evidence.table("batches")
        shown = batches[["batch", "patients"]].assign(
            metric=batches["metric"].map(METRIC_NAMES), value=with_interval(batches, "value", "ci_low", "ci_high")
        )
        show_table(batches, "batches", shown)
        st.caption("Each batch is scored by models that saw neither that batch nor those patients.")

    st.header("Could chance do this?")
    refits = evidence.table("refits")
    st.markdown(plain(f"The exact test, from {len(refits)} refits on shuffled outcomes: {tests['exact_p']}."))
    if len(refits):
        chart(histogram(refits["accuracy"], accuracy, "Refits", (real, "Real outcomes")), refits, "refits")


if evidence:
    if evidence.has("mlp"):
        mlp_clusters(evidence)
    if evidence.has("removal"):
        cell_controls(evidence)
    controls(evidence)
st.header("In one sentence")
(st.success if has_signal(run) else st.info)(plain(verdict(run)))
