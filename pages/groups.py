"""Make and name groups of patients, and compare them."""

import re
from functools import partial, reduce
from operator import or_

import pandas as pd
import streamlit as st
from stratascope.data.withheld import Withheld
from stratascope.errors import some
from stratascope.figures.patients import distribution, make_up_bars
from stratascope.selection.clinical_differences import clinical_differences
from stratascope.selection.divisions import make_up
from stratascope.selection.filters import is_continuous
from stratascope.selection.origins import BY_OUTCOME, batches_for, inflation_of
from stratascope.store.groups import Origin, delete_group
from stratascope.ui.access import may_change, workspace_to_change
from stratascope.ui.charts import chart
from stratascope.ui.grouping import onward, pick_grouping, saving_form
from stratascope.ui.view import groups_of, session_groups, start_page
from stratascope.ui.widgets import choose, confirm_deletion, link, plain, show_table, stop_with, tabs

MAX_PASTED = 2_000_000

view = start_page("Groups", "This page makes groups of patients, and compares them.")
cohort, run = view.cohort, view.run


def pasted_ids(text: str) -> tuple[pd.Index, list[str]]:
    """Those that the cohort has, and the rest. An id may itself hold a space or a comma."""
    known = cohort.clinical.index
    spelt = {own.casefold(): own for own in known} | {own: own for own in known}
    words = [text]
    for separator in (r"[\r\n\t]", "[,;]", r"\s"):
        words = [
            p.strip() for word in words for p in ([word] if word.casefold() in spelt else re.split(separator, word))
        ]
    found = {word: spelt.get(word) or spelt.get(word.strip("\"'").casefold()) for word in words if word}
    return known[known.isin(found.values())], [word for word in found if found[word] is None]


def forget(name: str) -> None:
    if session_groups(cohort).pop(name, None) is None:
        delete_group(workspace_to_change().cohort(cohort.name), name)


def make() -> None:
    with st.container(horizontal=True):
        link("cohort", "By filter, on the Cohort page")
        if run:
            link("map", "By lasso, on the Map", lasso="true")
    patients, unknown = pasted_ids(st.text_area("Or paste patients' ids", max_chars=MAX_PASTED))
    if unknown:
        st.error(plain(f"The cohort has no patient {some(unknown)}."))
    elif len(patients):
        origins = {
            "Without outcomes or the model": Origin(),
            **({"From this model's scores or clusters": Origin(models=(run.held_out,))} if run else {}),
            "With outcomes in sight": Origin(untestable=BY_OUTCOME),
        }
        saving_form(cohort, patients, "pasted ids", origins[st.radio("How were they chosen?", origins)], "pasted")
    if saved := groups_of(cohort):
        st.header("Saved groups")
        rows = [(name, len(group.patients), group.made) for name, group in saved.items()]
        members = [(name, patient) for name, group in saved.items() for patient in group.patients]
        listed = pd.DataFrame(rows, columns=["group", "patients", "made by"])
        show_table(pd.DataFrame(members, columns=["group", "patient_id"]), "saved-groups", listed)
        if own := list(saved if may_change() else session_groups(cohort)):
            with st.container(horizontal=True, vertical_alignment="bottom"):
                name = st.selectbox("Group", own, width=320)
                confirm_deletion("group", f"the group '{name}'", name, partial(forget, name))


def compare() -> None:
    with st.container(horizontal=True):
        grouping = pick_grouping(view)
    sizes = grouping.groups.value_counts(sort=False).loc[lambda count: count > 0]
    st.markdown(plain(" · ".join(f"{name}: {count:,}" for name, count in sizes.items())))
    onward(grouping, None, "survival", "markers", *(["gallery"] if run else []))
    clinical = view.columns.drop(columns=[*cohort.survival_columns, *grouping.origin.columns], errors="ignore")
    inflation = inflation_of(grouping.origin, cohort, run.info if run else None)
    picked = [name for name in view.measured if view.origin_of(name).untestable]
    clinical = clinical.drop(columns=picked, errors="ignore")
    batch = batches_for(reduce(or_, map(view.origin_of, clinical), grouping.origin), cohort, clinical.index)
    if (table := clinical_differences(clinical, grouping.groups, inflation, batch)).empty:
        stop_with("There is no other clinical column to compare them in.")
    left, right = st.columns(2)
    with left:
        show_table(table, "clinical-differences", table.rename(columns={"q": "FDR"}))
        withheld = f" No p-values: {inflation}." if isinstance(inflation, Withheld) else ""
        within = " They compare patients within batches." if batch is not None else ""
        untested = (
            f"Survival, {'measurements that a screen picked, ' * bool(picked)}and the columns that chose the patients"
        )
        st.caption(f"{untested}, are not tested here.{withheld or within}")
    with right:
        values = clinical[choose("Clinical column", table["column"], "column")]
        if is_continuous(values):
            points = pd.DataFrame({"group": grouping.groups, "value": values}).reset_index()
            chart(distribution(values, grouping.groups, str(values.name)), points, "column")
        else:
            chart(make_up_bars(shares := make_up(grouping.groups, values), str(values.name)), shares, "column")


forms = {"Compare": compare, "Make and manage": make}
forms[tabs(list(forms) if view.facets.can_group else list(forms)[1:])]()
