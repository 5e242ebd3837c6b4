"""Dividing a page's patients into groups, and saving groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import streamlit as st

from stratascope.errors import InputError, counted
from stratascope.selection.divisions import TISSUE_CLUSTER
from stratascope.selection.filters import is_continuous, levels_of
from stratascope.selection.origins import exclusive_groups
from stratascope.store.cohort import Cohort
from stratascope.store.groups import LONGEST_NAME, Group, Origin, check_name_free, save_group
from stratascope.store.run import Run
from stratascope.ui.access import may_change
from stratascope.ui.view import View, groups_of, session_groups
from stratascope.ui.widgets import choose, choose_many, link, plain, stop_with

SAVED_GROUPS = "Saved groups"


@dataclass(frozen=True)
class Grouping:
    name: str
    groups: pd.Series  # a category for each of the view's patients, or none
    origin: Origin  # the filters' too

    @property
    def address(self) -> dict[str, str | list[str]]:
        """What makes another page group alike."""
        return {"group": self.name} | ({"saved": st.session_state["saved"]} if self.name == SAVED_GROUPS else {})


def pick_saved(view: View) -> Grouping:
    saved = view.facets.saved
    if not (names := choose_many("Groups", saved, "saved", default=list(saved)[:2], persist_state="session")):
        stop_with("Choose one group, to face everyone else, or several.")
    groups, overlapping = exclusive_groups([saved[name] for name in names], view.ids)
    if overlapping:
        st.info(f"Left out {counted(overlapping, 'patient')} in more than one of these groups.")
    if groups.isna().all():
        stop_with("No patient is in just one of these groups.")
    origin = view.filtered.origin
    for name in names:
        origin |= saved[name].origin
    return Grouping(SAVED_GROUPS, groups, origin)


def pick_grouping(view: View, without: Sequence[str] = (), *, or_everyone: bool = False) -> Grouping:
    """The model's groups, saved ones, or those of a clinical column other than the given ones."""

    def rank(name: str) -> tuple[bool, bool]:
        """Survival's own columns make poor groups, and named categories better ones than the rest."""
        is_survival = not view.cohort.survival_columns.isdisjoint(view.facets.origins[name].columns)
        return is_survival and not view.facets.origins[name].models, name == TISSUE_CLUSTER or is_continuous(
            view.facets.table[name]
        )

    offered = [*sorted(view.facets.groupable(without), key=rank), *([SAVED_GROUPS] if view.facets.saved else [])]
    if not offered and or_everyone:
        return Grouping("Everyone", pd.Series("Everyone", view.ids, "category"), view.filtered.origin)
    if not offered:
        stop_with("There is nothing to group patients by.", "groups", "Make a group", tab="Make and manage")
    name = choose("Group by", dict.fromkeys(offered), "group", persist_state="session")
    if name == SAVED_GROUPS and view.facets.saved:
        return pick_saved(view)
    groups = levels_of(view.facets.table[name]).loc[view.ids]
    if groups.isna().all():
        stop_with("None of these patients is in any of these groups.")
    return Grouping(name, groups, view.facets.origins[name] | view.filtered.origin)


def onward(grouping: Grouping, group: str | None, *pages: str) -> None:
    """Links that carry the groups, and one of them, on to the next pages."""
    labels = {"survival": "Survival", "markers": "Markers", "gallery": "Top regions", "groups": "Clinical columns"}
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(plain(f"Follow {group or 'these groups'}:"), width="content")
        for page in pages:
            link(page, labels[page], **grouping.address, **({"compare": group} if group and page == "markers" else {}))


def saving_form(cohort: Cohort, patients: pd.Index, made: str, origin: Origin, key: str) -> None:
    with st.form(f"save-{key}", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input(f"Name for these {counted(len(patients), 'patient')}", max_chars=LONGEST_NAME, width=320)
        asked = st.form_submit_button("Save as a group", disabled=patients.empty)
    if asked:
        try:
            group = Group(name.strip(), tuple(patients), made, origin)
            check_name_free(group, groups_of(cohort))
            save_group(cohort, group) if may_change() else session_groups(cohort).update({group.name: group})
        except InputError as error:
            st.error(plain(error))
        else:
            st.success(plain(f"Saved '{group.name}'{'' if may_change() else ', for this visit only'}."))
            link("groups", "Compare it", group=SAVED_GROUPS, saved=[group.name], tab="Compare")


def say_if_one_cluster(run: Run | None) -> None:
    if run and "cluster" in run.patients and run.patients["cluster"].nunique() == 1:
        halves = ", so the halves of the score are compared instead" if "score" in run.patients else ""
        st.info(f"The patients form only one cluster{halves}.")
