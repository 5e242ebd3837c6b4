"""Starting measurements and screens, and choosing among a cohort's screens."""

from dataclasses import asdict
from typing import Any

import streamlit as st

from stratascope.results.screens import title
from stratascope.settings import ScreenSettings
from stratascope.store.cohort import Cohort
from stratascope.store.derived import Measurements, Screen
from stratascope.ui.access import may_change
from stratascope.ui.jobs import new_job, watch
from stratascope.ui.training import has_cells_and_outcome, settings_form
from stratascope.ui.view import View
from stratascope.ui.widgets import choose, stop_with


def start_on_cohort(title: str, action: str, cohort: Cohort, **arguments: Any) -> None:
    """For a callback."""
    new_job().submit(f"{title}: {cohort.name}", action, cohort=cohort.name, **arguments)


def watch_cohort(cohort: Cohort, *actions: str) -> None:
    watch(
        lambda request: request["action"] in actions and request["arguments"].get("cohort") == cohort.name,
        keep_done=False,
    )


def need_measurements(view: View) -> Measurements:
    """Or else the page's empty state, which offers to make them."""
    if view.cohort.samples.empty:
        stop_with("This cohort has no cells to measure.", "import", "Import cells")
    if view.measurements is None:
        st.info("This cohort has not been measured with its present cell types. That needs no outcome and no model.")
        if may_change():
            arguments = "Measure", "measure", view.cohort
            st.button("Measure", type="primary", on_click=start_on_cohort, args=arguments, kwargs={"and_map": False})
        watch_cohort(view.cohort, "measure", "screen")
        st.stop()
    return view.measurements


def pick_screen(cohort: Cohort) -> Screen | None:
    """By default the newest."""
    screens = {f"{int(screen.name)}. {title(screen)}": screen for screen in reversed(Screen.all_of(cohort))}
    if len(screens) < 2:
        return next(iter(screens.values()), None)
    if st.session_state.get(seen := f"screens-{cohort.identity}", len(screens)) != len(screens):
        st.session_state["screen"] = next(iter(screens))
    st.session_state[seen] = len(screens)
    return screens[choose("Screen", screens, "screen", width=520)]


def screen_form(cohort: Cohort) -> None:
    if not (has_cells_and_outcome(cohort, "A screen") and may_change()):
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        info = cohort.outcomes[st.selectbox("Outcome to screen", cohort.outcomes, width=220)]
        key, classes = f"screen-{cohort.identity}-{info.name}", None
        if info.classes and len(info.classes) > 2:
            classes = st.multiselect("Classes to compare", info.classes, placeholder="All", key=f"{key}-c", width=280)
        offered = [name for name in cohort.clinical if name not in (*info.columns, *cohort.survival_columns)]
        adjust = st.multiselect("Allow for", offered, placeholder="Nothing", key=f"{key}-a", width=240)
        with st.popover("Settings", icon=":material/tune:"):
            more = settings_form(ScreenSettings, "screen", without=("adjust", "classes"), columns=1)
        settings = asdict(ScreenSettings(adjust=tuple(adjust), classes=tuple(classes or ()), **more))
        if st.button("Screen", type="primary"):
            start_on_cohort(f"Screen for {info.name}", "screen", cohort, outcome=info.name, settings=settings)
