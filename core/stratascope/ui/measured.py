"""One measurement: against an outcome, by group, and in the tissue."""

import pandas as pd
import streamlit as st

from stratascope.data.outcomes import Classes
from stratascope.data.withheld import Withheld
from stratascope.figures.screens import boxes, lit_sample
from stratascope.figures.survival import kaplan_meier_plot
from stratascope.figures.tissue import LIT
from stratascope.results.captions import survival_caption, survival_notes
from stratascope.results.measured import halves, ranked_samples, value_text
from stratascope.results.screens import title
from stratascope.selection.clinical_differences import rank_test
from stratascope.selection.divisions import TISSUE_CLUSTER
from stratascope.selection.origins import batches_for, inflation_of, measured_origin
from stratascope.stats.significance import compare_groups, comparison_text, p_text
from stratascope.stats.summaries import curves_by_group
from stratascope.store.cohort import OutcomeInfo
from stratascope.store.derived import Measurements, Screen
from stratascope.store.groups import Origin
from stratascope.ui.cached import hazard_ratios
from stratascope.ui.charts import chart
from stratascope.ui.grouping import pick_grouping
from stratascope.ui.view import View, pinned
from stratascope.ui.widgets import choose, link, plain

EXAMPLES = 3


def _boxes(
    view: View, measurements: Measurements, values: pd.Series, groups: pd.Series, origin: Origin, key: str
) -> None:
    table = pd.DataFrame({"group": groups, "value": values}).dropna()
    origin |= measured_origin(view.cohort, str(values.name))
    inflation = inflation_of(Origin(models=origin.models, untestable=origin.untestable), view.cohort, None)
    if origin.columns.count(str(values.name)) > 1 or TISSUE_CLUSTER in origin.columns:
        inflation = Withheld("the groups were made from this measurement")
    batch = batches_for(origin, view.cohort, table.index)
    test = rank_test(table["group"].cat.codes.to_numpy(), table["value"], inflation, batch)
    st.caption(plain(tested := f"Kruskal-Wallis test of {len(table):,} patients, {test}."))
    figure = boxes(measurements, table["value"].rename(values.name), table["group"])
    chart(figure, table.reset_index(), key, caption=f"{values.name}, with a point for each patient. {tested}")


def against_outcome(view: View, measurements: Measurements, values: pd.Series) -> None:
    cohort, name = view.cohort, str(values.name)
    screens = [screen for screen in Screen.all_of(cohort) if screen.is_current and name in screen.results.index]
    first = list(cohort.outcomes).index(screens[-1].info.name) if screens else 0
    info: OutcomeInfo = cohort.outcomes[choose("Outcome", cohort.outcomes, "outcome", index=first)]
    known, outcome = cohort.outcome(info, values.index)
    values = values.iloc[known]
    if values.empty:
        st.info("No patient has both this outcome and this measurement.")
    elif isinstance(outcome, Classes):
        classes = pd.Series(pd.Categorical.from_codes(outcome.label, outcome.names), values.index)
        _boxes(view, measurements, values, classes, view.filtered.origin, "by-class")
    else:
        groups, origin = halves(values), view.filtered.origin | measured_origin(cohort, name)
        batch, inflation = batches_for(origin, cohort, values.index), inflation_of(origin, cohort, info)
        test = compare_groups(groups.cat.codes.to_numpy(), outcome, inflation, batch)
        median = value_text(measurements, name, values.median())
        st.caption(plain(tested := f"Cut at the median, {median}. {comparison_text(test, outcome)}"))
        notes = survival_notes(test, hazard_ratios(groups.to_frame("group"), outcome, inflation, batch))
        figure = kaplan_meier_plot(curves := curves_by_group(groups, outcome), info.unit, notes)
        chart(figure, curves, "kaplan-meier", caption=survival_caption(info.name, name, tested))
    for screen in [screen for screen in screens if screen.info.name == info.name][-1:]:
        p = p_text(screen.results.at[name, "p_adjusted"])
        st.markdown(plain(f"In the screen of {title(screen)}, allowing for the search: {p}."))


def by_group(view: View, measurements: Measurements, values: pd.Series) -> None:
    of_outcomes = [column for info in view.cohort.outcomes.values() for column in info.columns]
    grouping = pick_grouping(view, without=of_outcomes, or_everyone=True)
    _boxes(view, measurements, values, grouping.groups, grouping.origin, "by-group")


def extreme_samples(view: View, measurements: Measurements, name: str) -> None:
    """The highest and the lowest, with the cells in question lit up, and links to them and the next few."""
    samples = view.cohort.samples_of(view.ids)
    choices = {"measured": list(dict.fromkeys([*pinned(), name])), "left": LIT + name}
    choices |= {"right": "Cell type"} if view.cohort.cell_types else {}
    for place, end in zip(st.columns(2), ("highest", "lowest"), strict=True):
        ranked = ranked_samples(measurements, name, samples, highest=end == "highest")
        if ranked.empty:
            continue
        with place:
            st.subheader(f"The {end} samples")
            with st.container(horizontal=True, key=end):
                for sample in ranked.head(EXAMPLES).itertuples():
                    label = f"{sample.sample_id} ({value_text(measurements, name, sample.value)})"
                    link("tissue", plain(label), sample=sample.sample_id, **choices)
            chart(lit_sample(measurements, name, ranked.iloc[0]), ranked[["sample_id", "patient_id", "value"]], end)


def show_measurement(view: View, measurements: Measurements, name: str) -> None:
    row, values = measurements.catalogue.loc[name], measurements.by_patient([name])[name].reindex(view.ids).dropna()
    facts = (
        f"{row['definition']} A patient's samples are pooled. {len(values):,} of {len(view.ids):,} patients have it."
    )
    if pd.notna(row["agreement"]):
        facts += f" Samples of one patient agree with an intraclass correlation of {row['agreement']:.2f}."
    st.markdown(plain(facts))
    parts = [against_outcome, by_group] if view.cohort.outcomes else [by_group]
    if len(values):
        for place, part in zip(st.columns(len(parts)), parts, strict=True):
            with place:
                part(view, measurements, values)
    extreme_samples(view, measurements, name)
