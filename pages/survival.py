"""Outcome by group."""

import numpy as np
import pandas as pd
import streamlit as st
from stratascope.figures.patients import class_rates
from stratascope.figures.survival import forest_plot, kaplan_meier_plot
from stratascope.outcomes import Survival
from stratascope.stats.covariates import covariate_table
from stratascope.stats.cox import hazard_ratios
from stratascope.stats.summaries import curves_by_group, longest_shared_follow_up, rates_by_group, survival_by_group
from stratascope.stats.testing import INFLATION, LEVEL, compare_groups, compare_pairs
from stratascope.ui.selection import clinical_of, pick_grouping, say_if_one_cluster, start_page
from stratascope.ui.widgets import chart, choose, plain, show_table, stop_with, tabs, with_interval

run = start_page("Survival", "This page shows how groups of patients fare.")
outcomes = ({run.info.name: run.info} if run.info else {}) | run.cohort.outcomes
if not outcomes:
    stop_with("This cohort has no outcome. Import it again with one.", "import", "Import a cohort")
with st.container(horizontal=True):
    info = outcomes[choose("Outcome", outcomes, "outcome") if len(outcomes) > 1 else next(iter(outcomes))]
    grouping = pick_grouping(run, without=info.columns)
say_if_one_cluster(run)

groups = grouping.groups.dropna()
known, outcome = run.cohort.outcome(info, groups.index)
groups = groups.iloc[known]
if groups.empty:
    stop_with("No patient has both this outcome and a group.")
test = compare_groups(groups.cat.codes.to_numpy(), outcome, grouping.inflation)
method = "Log-rank test" if isinstance(outcome, Survival) else "Chi-square test"
corrected = ", corrected for cross-validation" if grouping.inflation == 2 else ""
st.markdown(f"**{method}{corrected}: {plain(test)}**, among {len(groups):,} patients.")


def pairs() -> None:
    st.caption(f"{method}s of each pair{corrected}, before and after Holm's correction.")
    table = compare_pairs(groups.array, outcome, grouping.inflation)
    show_table(table, "pairs", table.dropna(axis=1, how="all").rename(columns={"p_holm": "p, after Holm"}))


if not isinstance(outcome, Survival):
    rates = rates_by_group(groups, outcome)
    chart(class_rates(rates), rates, "rates")
    shown = rates[["group", "class", "patients", "in_class"]].assign(
        rate=with_interval(rates, "rate", "ci_low", "ci_high")
    )
    show_table(
        rates, "rates-by-group", shown.rename(columns={"in_class": "in the class", "rate": "rate (95% interval)"})
    )
    pairs()
    st.stop()

curves = curves_by_group(groups, outcome)
chart(kaplan_meier_plot(curves, info.unit), curves, "kaplan-meier")
tab = tabs(["Groups", "Pairs", "Adjusted hazard ratios"])
widened = " Intervals and p-values for the model's term are widened for cross-validation."

if tab == "Groups":
    longest = longest_shared_follow_up(curves)
    until = st.number_input("Restricted mean up to", 0.0, longest, float(np.floor(longest) or longest), width=200)
    ratios = hazard_ratios(groups.to_frame("group"), outcome, grouping.inflation)
    table = survival_by_group(curves, until).join(ratios[["hazard_ratio", "ci_low", "ci_high", "p", "note"]])
    shown = table[["group", "patients", "events"]].assign(
        median=with_interval(table, "median", "median_low", "median_high", "not reached"),
        mean=with_interval(table, "restricted_mean", "restricted_mean_low", "restricted_mean_high"),
        ratio=with_interval(table, "hazard_ratio", "ci_low", "ci_high"),
        p=table["p"],
        note=table["note"],
    )
    show_table(table, "groups", shown.rename(columns={"mean": "restricted mean", "ratio": "hazard ratio"}))
    st.caption("In brackets, 95% intervals." + widened * (grouping.inflation == 2))
elif tab == "Pairs":
    pairs()
else:
    offered = [name for name in clinical_of(run) if name not in (*info.columns, grouping.name)]
    named = [name for name in run.cohort.meta["covariates"] if name in offered]
    covariates = covariate_table(run.cohort, st.multiselect("Adjust for", offered, named), info.name, groups.index)
    term, inflation = groups.rename(grouping.name), grouping.inflation
    if "score" in run.patients and st.toggle("Use the score itself, in place of the groups"):
        term, inflation = run.patients.loc[groups.index, "score"].rename("Score"), INFLATION[run.held_out]
    ratios = hazard_ratios(
        pd.concat([term, covariates.drop(columns=term.name, errors="ignore")], axis=1), outcome, inflation
    )
    if ratios.empty or not ratios["patients"].any():
        stop_with("No patient has a value in all of these columns.")
    chart(forest_plot(ratios), ratios, "forest")
    if drifting := list(ratios.loc[ratios["proportional_p"] < LEVEL, "term"].unique()):
        st.warning(plain(f"The effect of {', '.join(drifting)} may change over time, so its ratio is an average."))
    shown = ratios.drop(columns=["ci_low", "ci_high"]).assign(
        hazard_ratio=with_interval(ratios, "hazard_ratio", "ci_low", "ci_high")
    )
    show_table(
        ratios,
        "hazard-ratios",
        shown.rename(columns={"hazard_ratio": "hazard ratio", "proportional_p": "p, proportional hazards"}),
    )
    st.caption("One Cox model, on the patients who have every column." + widened * (inflation == 2))
