"""The patients that a page is looking at: a cohort's or its run's, less those that the filters leave out."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd
import streamlit as st

from stratascope.data.outcomes import Outcome
from stratascope.figures.tissue import Layers
from stratascope.selection.divisions import measured_columns
from stratascope.selection.filters import Facets, Filtered
from stratascope.selection.origins import inflation_of
from stratascope.stats.significance import INFLATION, Inflation, strictest
from stratascope.store.cohort import Cohort
from stratascope.store.derived import Measurements
from stratascope.store.groups import Group, Origin, saved_groups
from stratascope.store.run import Run
from stratascope.ui.selection import labelled_runs, shown_cohort, shown_run
from stratascope.ui.training import offer_training
from stratascope.ui.widgets import choose_many, plain, stop_with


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


def pinned() -> list[str]:
    """The measurements that every page treats as columns."""
    return st.session_state.get("measured", [])


def _pick_measured(measurements: Measurements | None) -> pd.DataFrame:
    if measurements:
        with st.sidebar:
            hint = "To group, filter and colour by, and to light up in the tissue."
            names = measurements.catalogue.index
            choose_many("Measurements", names, "measured", placeholder="None", help=hint, persist_state="session")
    return measured_columns(measurements, pinned())


def apply_filters(cohort: Cohort, run: Run | None) -> tuple[Facets, Filtered]:
    """Also shows the count of patients left."""
    saved = saved_groups(cohort, report=lambda problem: st.sidebar.warning(plain(problem)))
    facets = Facets.of(cohort, run, saved | session_groups(cohort), _pick_measured(Measurements.current(cohort)))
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
    cohort: Cohort  # as it is now. A run's own `cohort` is as the run used it
    run: Run | None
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
        """The run's outputs; no column without one."""
        return self.run.patients.loc[self.ids] if self.run else pd.DataFrame(index=self.ids)

    @cached_property
    def clinical(self) -> pd.DataFrame:
        return self.cohort.clinical.loc[self.ids]

    @cached_property
    def measurements(self) -> Measurements | None:
        return Measurements.current(self.cohort)

    @cached_property
    def measured(self) -> pd.DataFrame:
        """The measurements that are chosen in the sidebar."""
        return self.facets.table.loc[
            self.ids, [name for name in pinned() if self.measurements and name in self.facets.table]
        ]

    @cached_property
    def columns(self) -> pd.DataFrame:
        """Those and the clinical columns."""
        return self.measured.join(self.clinical, rsuffix=" (clinical)")

    def origin_of(self, column: str) -> Origin:
        """Of groups that are cut from one of `columns`."""
        return self.facets.origins[column] if column in self.measured else Origin((column,))

    def adjustable(self, clinical: pd.DataFrame) -> pd.DataFrame:
        """This version of the clinical columns, and the chosen measurements that no screen has picked."""
        unpicked = [name for name in self.measured if not self.origin_of(name).untestable]
        return self.measured[unpicked].join(clinical, rsuffix=" (clinical)")

    @property
    def layers(self) -> Layers:
        return Layers(self.cohort, self.run, self.measurements, list(self.measured))


@dataclass(frozen=True)
class RunView(View):
    run: Run

    @property
    def inflation(self) -> Inflation:
        """For tests of the run's score among these patients."""
        return strictest(INFLATION[self.run.held_out], inflation_of(self.filtered.origin, self.cohort, self.run.info))

    def with_outcome(self) -> tuple[pd.DataFrame, Outcome]:
        patients, outcome = self.run.with_outcome(self.ids)
        if patients.empty:
            stop_with("None of these patients has a known outcome.", "cohort", "Change the filters")
        return patients, outcome


def start_page(title: str | None, purpose: str, *, may_be_empty: bool = False) -> View:
    """The page's heading and its patients; or else its empty state. Unless `may_be_empty`, it stops if none is left."""
    if title:
        st.title(title)
    cohort, run = shown_cohort(purpose), shown_run()
    with st.container(horizontal=True, vertical_alignment="center", key="subject"):
        st.caption(plain(f"{cohort.name} · {run.title}" if run else cohort.name), width="content")
        if cohort.meta["simulated"]:
            st.badge("Simulated data", color="orange")
        if run and run.held_out == "external" and run.info:
            st.badge("External validation", color="green")
        view = View(cohort, run, *apply_filters(cohort, run))
    if run and run.held_out == "no":
        st.warning("These outputs are not known to be held out, so no p-value or accuracy is given for them.")
    for caution in run.cautions if run else ():
        st.warning(plain(caution))
    if view.ids.empty and not may_be_empty:
        stop_with("The filters leave no one. Clear them, or remove one in the sidebar.", "cohort", "Change the filters")
    return view


def start_run_page(title: str | None, purpose: str) -> RunView:
    """For a page that needs a model."""
    view = start_page(title, purpose)
    if view.run is None:
        has_runs = any(run.cohort.name == view.cohort.name for run in labelled_runs().values())
        lack = "no run is chosen in the sidebar" if has_runs else "this cohort has no run yet"
        st.info(f"{purpose} It needs a model, and {lack}.")
        offer_training(view.cohort)
        st.stop()
    return RunView(view.cohort, view.run, view.facets, view.filtered)
