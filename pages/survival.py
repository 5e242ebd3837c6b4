"""Outcome by group."""

import numpy as np
import pandas as pd
import streamlit as st
from stratascope.data.outcomes import Survival
from stratascope.figures.patients import class_rates
from stratascope.figures.survival import forest_plot, kaplan_meier_plot
from stratascope.results.captions import survival_caption, survival_notes
from stratascope.selection.filters import is_continuous
from stratascope.selection.origins import SEARCHED, batches_for, inflation_of
from stratascope.stats.covariates import covariate_table
from stratascope.stats.cut_points import best_cut
from stratascope.stats.significance import LEVEL, compare_pairs, comparison_text
from stratascope.stats.summaries import curves_by_group, longest_shared_follow_up, rates_by_group, survival_by_group
from stratascope.store.groups import Origin
from stratascope.ui.cached import compare_groups, hazard_ratios
from stratascope.ui.charts import chart
from stratascope.ui.comparison import pick_covariates
from stratascope.ui.grouping import pick_grouping, say_if_one_cluster
from stratascope.ui.view import start_page
from stratascope.ui.widgets import choose, link, plain, show_table, stop_with, switch, tabs, with_interval

view = start_page("Survival", "This page shows how groups of patients fare.")
run, cohort = view.run, view.cohort
# Each outcome, with the version of the cohort that has its values. The run's own comes first, as the run used it.
outcomes = {run.info.name: (run.info, run.cohort)} if run and run.info else {}
for name, own in cohort.outcomes.items():
    has_changed = run and name in outcomes and run.outcome_has_changed()
    outcomes.setdefault(f"{name}, as it is now" if has_changed else name, (own, cohort))
if not outcomes:
    stop_with("This cohort has no outcome.", "import", "Add one", tab="More columns")

with st.container(horizontal=True):
    info, source = outcomes[choose("Outcome", outcomes, "outcome") if len(outcomes) > 1 else next(iter(outcomes))]
    grouping = pick_grouping(view, without=info.columns, or_everyone=True)
    numbers = {
        f"{name} (clinical)" if name == "Score" else name: values
        for name, values in view.columns.items()
        if name not in info.columns and is_continuous(values)
    }
    numbers = ({"Score": view.patients["score"]} if "score" in view.patients else {}) | numbers
    cut = (
        None
        if info.classes
        else choose("Or search for the best cut of", numbers, "cut", index=None, placeholder="None")
    )
say_if_one_cluster(run)

origin, of_the_model = grouping.origin, Origin(models=(run.held_out,) if run else ())
if cut:
    origin = view.filtered.origin | (of_the_model if cut == "Score" else view.origin_of(numbers[cut].name))
groups, inflation = (numbers[cut] if cut else grouping.groups).dropna(), inflation_of(origin, cohort, info)
known, outcome = source.outcome(info, groups.index)
groups = groups.iloc[known]
if groups.empty:
    stop_with("No patient has both this outcome and a group.")
batch = batches_for(origin, cohort, groups.index)
corrected = ", corrected for cross-validation" if inflation == 2 else ""
if cut and isinstance(outcome, Survival):
    groups, test = best_cut(groups, outcome, inflation, batch)
    corrected, inflation = f"{corrected or ', corrected'}{' and' if corrected else ''} for the search", SEARCHED
else:
    test = compare_groups(groups.cat.codes.to_numpy(), outcome, inflation, batch)
tested = comparison_text(test, outcome, corrected)
st.markdown(f"**{plain(tested)}**")


def pairs() -> None:
    within = "" if batch is None else " within batches"
    st.caption(f"Tests of each pair{within}{corrected}, before and after Holm's correction.")
    table = compare_pairs(groups.array, outcome, inflation, batch)
    show_table(table, "pairs", table.dropna(axis=1, how="all").rename(columns={"p_holm": "p, after Holm"}))


def allowances() -> str:
    widened = " Intervals and p-values for the model's term are widened for cross-validation." if inflation == 2 else ""
    return widened + (" Ratios allow for the batches." if batch is not None else "")


if not isinstance(outcome, Survival):
    rates = rates_by_group(groups, outcome)
    chart(class_rates(rates), rates, "rates", caption=f"{info.name} by {grouping.name}, with 95% intervals. {tested}")
    shown = rates[["group", "class", "patients", "in_class"]].assign(
        rate=with_interval(rates, "rate", "ci_low", "ci_high")
    )
    show_table(
        rates, "rates-by-group", shown.rename(columns={"in_class": "in the class", "rate": "rate (95% interval)"})
    )
    pairs()
    st.stop()

curves = curves_by_group(groups, outcome)
ratios = hazard_ratios(groups.to_frame("group"), outcome, inflation, batch)
with st.popover("Time axis", type="tertiary", icon=":material/schedule:"):
    axis = {
        name: st.number_input(label, 0.0, value=None, key=f"axis-{name}", bind="query-params", placeholder="Automatic")
        for name, label in (("until", "Up to"), ("step", "A tick every"))
    }
figure = kaplan_meier_plot(curves, info.unit, survival_notes(test, ratios), **axis)
chart(figure, curves, "kaplan-meier", caption=survival_caption(info.name, cut or grouping.name, tested))
if not cut:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("The markers of:", width="content")
        for name in groups.cat.remove_unused_categories().cat.categories if len(cohort.samples) else ():
            link("markers", plain(name), compare=name, **grouping.address)
        link("groups", "Clinical columns", **grouping.address)
tab = tabs(["Groups", "Pairs", "Adjusted hazard ratios"])
if tab == "Groups":
    longest = longest_shared_follow_up(curves)
    until = st.number_input(
        "Restricted mean up to",
        0.0,
        longest,
        float(np.floor(longest) or longest),
        key="until",
        bind="query-params",
        width=200,
    )
    table = survival_by_group(curves, until).join(ratios[["hazard_ratio", "ci_low", "ci_high", "p", "note"]])
    shown = table[["group", "patients", "events"]].assign(
        median=with_interval(table, "median", "median_low", "median_high", "not reached"),
        mean=with_interval(table, "restricted_mean", "restricted_mean_low", "restricted_mean_high"),
        ratio=with_interval(table, "hazard_ratio", "ci_low", "ci_high"),
        p=table["p"],
        note=table["note"],
    )
    show_table(table, "groups", shown.rename(columns={"mean": "restricted mean", "ratio": "hazard ratio"}))
    st.caption("In brackets, 95% intervals." + allowances())
elif tab == "Pairs":
    pairs()
else:
    clinical = view.adjustable(run.clinical if run and source is not cohort else cohort.clinical)
    offered = [name for name in clinical if name not in (*info.columns, grouping.name)]
    covariates = covariate_table(clinical.loc[groups.index], pick_covariates(view, offered), info.columns)
    term = groups.rename(cut or grouping.name)
    if "score" in view.patients and switch("Use the score itself, in place of the groups", "score"):
        term = view.patients.loc[groups.index, "score"].rename("Score")
        origin |= of_the_model  # the groups still choose the patients
        inflation, batch = inflation_of(origin, cohort, info), batches_for(origin, cohort, groups.index)
    ratios = hazard_ratios(
        pd.concat([term, covariates.drop(columns=term.name, errors="ignore")], axis=1), outcome, inflation, batch
    )
    if ratios.empty or not ratios["patients"].any():
        stop_with("No patient has a value in all of these columns.")
    method = f"One Cox model, on the {len(covariates.dropna()):,} patients who have every column." + allowances()
    chart(forest_plot(ratios), ratios, "forest", caption=method)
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
    st.caption(method)
