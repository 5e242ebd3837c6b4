"""The risk groups, in plain words."""

import numpy as np
import pandas as pd
import streamlit as st
from stratascope.data.outcomes import Classes, Survival
from stratascope.data.withheld import Withheld
from stratascope.errors import listed
from stratascope.figures.patients import class_rates
from stratascope.figures.survival import decision_curve_plot, kaplan_meier_plot
from stratascope.results.captions import survival_notes
from stratascope.results.findings import added_text
from stratascope.selection.divisions import risk_groups
from stratascope.stats.batches import patient_batches
from stratascope.stats.calibration import default_horizon, time_grid, usable_times
from stratascope.stats.covariates import added_value, complete_cases, covariate_table
from stratascope.stats.decisions import decision_curve, last_class_against_rest
from stratascope.stats.summaries import curves_by_group, rates_by_group
from stratascope.stats.survival import survival_at
from stratascope.ui.cached import clinical_risk, hazard_ratios
from stratascope.ui.charts import chart
from stratascope.ui.clinicians import named_times, quoted_times, start_clinical_page
from stratascope.ui.comparison import pick_covariates
from stratascope.ui.widgets import choose, choose_many, link, plain, show_table, stop_with, with_interval

view, signal = start_clinical_page("Stratification", "This page divides patients into three risk groups.")
run, inflation = view.run, view.inflation
if (info := run.info) is None:
    stop_with("These patients have no outcome, so the groups cannot be checked here.", "patient", "See each patient")
patients, outcome = view.with_outcome()
groups = risk_groups(run).loc[patients.index].cat.remove_unused_categories()
clinical = view.adjustable(run.clinical)
offered = [name for name in clinical if name not in info.columns]
grid = run.survival().columns.to_numpy(float) if run.has("survival") else time_grid(outcome, info.unit)
times = named_times(grid[usable_times(outcome, grid)], info.unit) if isinstance(outcome, Survival) else {}
with st.container(horizontal=True):
    usual = quoted_times(times)
    years = choose_many("Survival at", times, "years", default=usual) if times else []
    adjusted_for = pick_covariates(view, offered)
covariates, columns = (
    covariate_table(clinical.loc[patients.index], adjusted_for, info.columns),
    listed(adjusted_for),
)
batch, scores = patient_batches(run.cohort.samples, patients.index), run.outputs("score")[run.meta["model"]]
added = added_value(scores.loc[patients.index].to_numpy(), outcome, inflation, covariates, batch)

if isinstance(outcome, Classes):
    outcome = last_class_against_rest(outcome)
unadjusted = hazard_ratios(groups.to_frame(), outcome, inflation, batch)
if isinstance(outcome, Classes):
    rates, kind = rates_by_group(groups, outcome), "odds ratio"
    shares = {f"in the class {outcome.names[-1]}": rates[["rate", "ci_low", "ci_high"]].to_numpy()}
    figure, data = class_rates(rates), rates
else:
    data, kind = curves_by_group(groups, outcome), "hazard ratio"
    curves = [curve for _, curve in data.groupby("group", observed=True)]
    figure = kaplan_meier_plot(data, info.unit, survival_notes(None, unadjusted))
    shares = {f"event-free at {year}": np.array([survival_at(c, times[year]) for c in curves]) for year in years}
ratios = {kind: unadjusted}
if adjusted_for:
    terms = pd.concat([groups, covariates.drop(columns=groups.name, errors="ignore")], axis=1)
    ratios[f"{kind}, adjusted"] = hazard_ratios(terms, outcome, inflation, batch).loc[
        lambda rows: rows["term"] == groups.name
    ]

table = groups.value_counts(sort=False).rename_axis("group").reset_index(name="patients")
shown, sentences = table.copy(), [f"**{plain(name)}**: {count:,} patients." for name, count in table.to_numpy()]
for name, values in shares.items():
    table[[name, f"{name}, low", f"{name}, high"]] = values
    shown[name] = [
        f"{v:.0%} ({a:.0%} to {b:.0%})".replace(" (nan% to nan%)", "").replace("nan%", "not known")
        for v, a, b in values
    ]
for name, rows in ratios.items():
    rows = rows.set_index("level").reindex(table["group"])
    table[[name, f"{name}, low", f"{name}, high"]] = rows[["hazard_ratio", "ci_low", "ci_high"]].to_numpy(float)
    text = pd.Series(with_interval(rows, "hazard_ratio", "ci_low", "ci_high"), rows.index)
    shown[name] = text.mask((text == "") | (rows["note"] == "reference"), rows["note"]).tolist()

st.header("How the groups fared")
if not signal:
    st.caption("Without a signal, any difference below may well be chance.")
for row, sentence in zip(shown.to_dict("records"), sentences, strict=True):
    known = [f" {row[name]} were {name}." for name in shares if "%" in row[name]]
    st.markdown(sentence + plain("".join(known[-1:])))
show_table(table, "risk-groups", shown)
meaning = "the event came twice as fast as" if kind == "hazard ratio" else "the odds were twice those"
complete = f" Adjusted ratios are of the {len(covariates.dropna()):,} patients who have {columns}." if columns else ""
complete += " Ratios compare patients whose tissue was processed in the same batch." if batch is not None else ""
st.caption(
    plain(
        f"A {kind} of 2 means that {meaning} in the reference group. In brackets, 95% intervals.{complete}".replace(
            "A odds", "An odds"
        )
    )
)
chart(figure, data, "risk-curves")

st.header("Does the tissue add to what is known already?")
figures = added_text(added, len(patients))
if not adjusted_for:
    st.markdown("Choose columns to adjust for, above.")
elif added.withheld:
    st.markdown(plain(f"This cannot be told: {added.withheld}."))
elif added.found:
    st.markdown(
        plain(f"Yes. Among patients who are alike in {columns}, the score still goes with outcome ({figures}).")
    )
else:
    st.markdown(
        plain(f"Not as far as these patients show: there is no evidence that it adds to {columns} ({figures}).")
    )

st.header("Would acting on it help?")
horizon, risks, classes = 0.0, {}, len(run.meta["classes"] or ())
if times and isinstance(outcome, Survival) and run.has("survival"):
    usual_time = default_horizon(outcome, np.array(list(times.values())), info.unit) or 0
    horizon = times[choose("The event by", times, "by", index=list(times.values()).index(usual_time), width=240)]
    risks["The model"] = 1 - run.survival().loc[patients.index, horizon].to_numpy()
elif f"probability_{classes - 1}" in patients:
    risks["The model"] = patients[f"probability_{classes - 1}"].to_numpy()
if isinstance(inflation, Withheld) or not risks:
    st.markdown(f"There is no decision curve: {inflation if risks else 'it needs predicted probabilities'}.")
else:
    if adjusted_for and outcome[rows := complete_cases(covariates)].can_be_fitted():
        outcome, risks = outcome[rows], {name: risk[rows] for name, risk in risks.items()}
        risks["The clinical columns"] = clinical_risk(covariates[rows], outcome, horizon)
        st.caption(plain(f"The clinical columns are {columns}. The lines are of the {len(outcome):,} who have them."))
    chart(decision_curve_plot(curve := decision_curve(risks, outcome, horizon)), curve, "decision-curve")
    st.caption(
        "Find the risk at which you would act. The highest line there is the best policy. A net benefit of 0.1 is "
        "worth ten more right calls in a hundred patients, with no more wrong ones."
    )
link("patient", "See one patient")
