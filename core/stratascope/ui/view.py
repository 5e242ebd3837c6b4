"""The patients that a page is looking at: a run's, less those that the filters leave out."""

from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import pandas as pd
import streamlit as st

from stratascope.outcomes import Outcome
from stratascope.stats.comparing import inflation_of
from stratascope.stats.filters import Facets, Filtered
from stratascope.stats.testing import INFLATION, Inflation, strictest
from stratascope.store.cohort import Cohort
from stratascope.store.groups import Group, saved_groups
from stratascope.store.run import Run
from stratascope.store.sections import Sections
from stratascope.ui.access import workspace
from stratascope.ui.selection import shown_run
from stratascope.ui.widgets import plain, stop_with


def filters() -> list[str]:
    return st.session_state.get("filter", [])


def set_filters(lines: list[str]) -> None:
    """For a callback."""
    st.session_state["filter"] = list(dict.fromkeys(lines))


def pick_filters() -> None:
    with st.sidebar:
        st.multiselect(
            "Filters",
            filters(),
            key="filter",
            bind="query-params",
            accept_new_options=True,
            placeholder="None: see Cohort",
            persist_state="session",
        )


def session_groups(cohort: Cohort) -> dict[str, Group]:
    """The groups of a visitor who may not change the workspace."""
    return st.session_state.setdefault(f"groups-{cohort.name}", {})


def groups_of(cohort: Cohort) -> dict[str, Group]:
    return saved_groups(cohort) | session_groups(cohort)


def apply_filters(cohort: Cohort, run: Run | None) -> tuple[Facets, Filtered]:
    """Also shows the count of patients left."""
    saved = saved_groups(cohort, report=lambda problem: st.sidebar.warning(plain(problem)))
    facets = Facets.of(cohort, run, saved | session_groups(cohort))
    filtered = facets.apply(filters())
    left, every = len(filtered.ids), len(facets.table)
    with st.container(key="count", horizontal=True, vertical_alignment="center", gap="small"):
        st.badge(
            f"{left:,} of {every:,} patients", icon=":material/filter_alt:", color="blue" if left < every else "gray"
        )
        if filters():
            st.button("Clear filters", type="tertiary", on_click=set_filters, args=([],))
    if filtered.unused:
        st.warning(
            plain(f"These filters name nothing in this cohort, and are not applied: {'; '.join(filtered.unused)}.")
        )
    return facets, filtered


@dataclass(frozen=True)
class View:
    run: Run
    facets: Facets
    filtered: Filtered

    @property
    def ids(self) -> pd.Index:
        return self.filtered.ids

    @property
    def is_whole(self) -> bool:
        return len(self.ids) == len(self.facets.table)

    @cached_property
    def patients(self) -> pd.DataFrame:
        return self.run.patients.loc[self.ids]

    @cached_property
    def clinical(self) -> pd.DataFrame:
        return self.run.cohort.clinical.loc[self.ids]

    @property
    def inflation(self) -> Inflation:
        """For tests of the run's score among these patients."""
        return strictest(
            INFLATION[self.run.held_out], inflation_of(self.filtered.origin, self.run.cohort, self.run.info)
        )

    def with_outcome(self) -> tuple[pd.DataFrame, Outcome]:
        patients, outcome = self.run.with_outcome(self.ids)
        if patients.empty:
            stop_with("None of these patients has a known outcome.", "cohort", "Change the filters")
        return patients, outcome


def _stop_without_run(purpose: str) -> NoReturn:
    if workspace().cohort_names(Sections) and not workspace().cohort_names():
        stop_with(f"{purpose} Sections must first be linked to a clinical table.", "sections", "Link them to outcome")
    if workspace().cohort_names():
        stop_with(f"{purpose} There is no run yet: train a cohort, or load outputs.", "runs", "Train a model")
    stop_with(f"{purpose} There is no cohort yet: import one, or try `stratascope demo`.", "import", "Import a cohort")


def start_page(title: str | None, purpose: str) -> View:
    """The page's heading and its patients; or else its empty state."""
    if title:
        st.title(title)
    if (run := shown_run()) is None:
        _stop_without_run(purpose)
    with st.container(horizontal=True, vertical_alignment="center", key="subject"):
        st.caption(plain(f"{run.cohort.name} · {run.title}"), width="content")
        if run.cohort.meta["simulated"]:
            st.badge("Simulated data", color="orange")
        if run.held_out == "external" and run.info:
            st.badge("External validation", color="green")
        view = View(run, *apply_filters(run.cohort, run))
    if run.held_out == "no":
        st.warning("These outputs are not known to be held out, so no p-value or accuracy is given for them.")
    for warning in run.meta.get("warnings", []):
        st.warning(plain(warning))
    if view.ids.empty:
        stop_with("The filters leave no one. Clear them, or remove one in the sidebar.", "cohort", "Change the filters")
    return view
