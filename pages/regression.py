"""Cox and logistic models of clinical columns and measurements."""

import pandas as pd
import streamlit as st
from stratascope.data.outcomes import Survival
from stratascope.data.withheld import Withheld
from stratascope.figures.survival import forest_plot, incidence_plot
from stratascope.results.regression import ALONE, Regression, as_levels, level_choices
from stratascope.selection.origins import inflation_of
from stratascope.settings import RegressionSettings
from stratascope.stats.covariates import MAX_LEVELS
from stratascope.stats.risk_sets import cumulative_incidence
from stratascope.stats.significance import LEVEL
from stratascope.ui.charts import chart
from stratascope.ui.view import pinned, start_page
from stratascope.ui.widgets import choose, choose_many, plain, show_table, stop_with, switch, with_interval

view = start_page("Regression", "This page gives hazard or odds ratios, for each variable alone and for all together.")
cohort = view.cohort
if not (outcomes := {name: info for name, info in cohort.outcomes.items() if len(info.classes or ()) <= 2}):
    stop_with("This page needs survival, or an outcome of two classes.", "import", "Add one", tab="More columns")

with st.container(horizontal=True):
    info = outcomes[choose("Outcome", outcomes, "outcome", width=220)]
    columns = view.adjustable(view.clinical).drop(columns=info.columns, errors="ignore")
    columns = columns.filter([name for name in columns if name in view.clinical or name in pinned()])
    numbers, few = columns.select_dtypes("number").columns, columns.columns[columns.nunique() <= MAX_LEVELS]
    offered = [name for name in columns if name in numbers or name in few]
    named = [name for name in cohort.meta["covariates"] if name in offered]
    hint = "Measurements that are chosen in the sidebar are offered too, unless a screen picked them."
    variables = choose_many("Variables", offered, "variables", default=named, help=hint)
inflation = inflation_of(view.filtered.origin, cohort, info)
if inflation != 1:
    reason = inflation.reason if isinstance(inflation, Withheld) else "a model chose them"
    stop_with(f"These patients cannot be tested here: {reason}. Clear the filters.")
if not variables:
    stop_with("Choose the variables, such as age, stage or a measurement.")

with st.container(horizontal=True, vertical_alignment="bottom"):
    none = {"placeholder": "None"}
    categorical = choose_many(
        "Numbers as categories", numbers.intersection(few).intersection(variables), "categorical", **none
    )
    levels = level_choices(columns[[name for name in variables if name in categorical or name not in numbers]])
    reference = choose_many("Reference levels", levels, "reference", placeholder="The first")
    strata = choose_many("Strata", few.intersection(view.clinical.columns).difference(variables), "strata", **none)
    per_sd = switch("Per standard deviation", "per-sd")
entry, competing = None, []
if not info.classes:
    with st.container(horizontal=True):
        hint = "When each patient came under observation, on the outcome's own time scale."
        entry = choose(
            "Delayed entry at", numbers.intersection(view.clinical.columns), "entry", index=None, help=hint, **none
        )
        hint = "What marks a follow-up that ended otherwise, such as in death from another cause."
        competing = choose_many("Competing events", level_choices(view.clinical), "competing", help=hint, **none)

lists = {
    "variables": variables,
    "categorical": categorical,
    "reference": reference,
    "strata": strata,
    "competing": competing,
}
settings = RegressionSettings(per_sd=per_sd, entry=entry, **{name: tuple(own) or None for name, own in lists.items()})
regression = Regression.of(cohort, info, settings, view.ids)
caption, whole = regression.caption(), regression.table()
st.caption(plain(caption))
for number, (measure, table) in enumerate(whole.groupby("measure", sort=False)):
    st.subheader(f"{measure}s".capitalize())
    shown = table.loc[table["model"] == ALONE, ["term", "level", "patients", "events"]]
    for model, rows in table.groupby("model", sort=False):
        ratios = pd.Series(with_interval(rows, "ratio", "ci_low", "ci_high"), rows.index)
        texts = {model: ratios.mask(rows["ci_low"].isna(), rows["note"]), f"p, {model}": rows["p"]}
        shown = shown.merge(rows[["term", "level"]].assign(**texts), how="left")
    show_table(table, f"regression-{number}", shown)
    if drifting := list(rows.loc[rows["proportional_p"] < LEVEL, "term"].unique()):
        st.warning(plain(f"The effect of {', '.join(drifting)} may change over time, so its ratio is an average."))
    forest = forest_plot(rows.rename(columns={"ratio": "hazard_ratio"}), f"{measure}, {model}")
    chart(forest, rows, f"forest-{number}", caption=caption)

if isinstance(outcome := regression.outcome, Survival) and (entry or competing):
    st.subheader("Cumulative incidence")
    by = choose("Curves by", regression.terms.select_dtypes("category"), "curves", index=None, placeholder="Everyone")
    groups = regression.terms[by] if by else as_levels(pd.Series("Everyone", regression.terms.index))
    members = {name: (groups == name).to_numpy() for name in groups.dropna().unique()}
    parts = {name: cumulative_incidence(outcome[own], regression.sets[own]) for name, own in members.items()}
    if parts:
        curves = pd.concat(parts, names=["group"]).reset_index(level=0).astype({"group": groups.dtype})
        described = f"Aalen-Johansen estimates for {info.name} in {groups.count():,} patients. No test is shown."
        chart(incidence_plot(curves, info.unit), curves, "incidence", caption=described)
