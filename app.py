"""The dashboard's entry point: navigation and access."""

import streamlit as st
from stratascope.errors import InputError
from stratascope.store.cohort import Cohort
from stratascope.store.sections import Sections
from stratascope.ui.access import show_account
from stratascope.ui.actions import ignore_double_clicks
from stratascope.ui.guard import gates
from stratascope.ui.navigation import entry_of, merge_history_steps, navigate, run_in_frame
from stratascope.ui.selection import CohortKind, pick_subject
from stratascope.ui.view import pick_filters
from stratascope.ui.widgets import plain, take_linked_choices

# The pages that are not, or not only, about cohorts of cells.
COHORT_KINDS: dict[str, list[CohortKind]] = {
    "expression": [Sections],
    "sections": [Sections],
    "calibration": [Cohort, Sections],
    "share": [Cohort, Sections],
}
# What the theme cannot do: put the cohort above the pages, stack columns on a tablet, and keep the count in sight.
STYLE = """<style>
[data-testid=stSidebarContent] { display: flex; flex-direction: column }
[data-testid=stSidebarUserContent] { padding-top: 0; padding-bottom: 0 }
[data-testid=stSidebarNav] { order: 1 }
@media (max-width: 1050px) { [data-testid=stColumn] { min-width: min(100%, 340px) } }
.st-key-count { position: fixed; top: .55rem; right: 12rem; z-index: 999991; width: auto }
@media print { .st-key-count, .st-key-views, .st-key-next-step { display: none } }
</style>"""


def main() -> None:
    # A Material icon would be fetched from Google.
    st.set_page_config(page_icon="🔬", layout="wide", initial_sidebar_state=250)
    st.html(STYLE)
    page, name = navigate()
    try:
        pick_subject(COHORT_KINDS.get(name, [Cohort]), shows_results=entry_of(name).shows_results)
        pick_filters()
        take_linked_choices()
        show_account()
        ignore_double_clicks()
        merge_history_steps()
        if target := st.session_state.pop("go_to", None):
            st.switch_page(target)
        run_in_frame(page, name)
    except (InputError, OSError) as error:
        st.error(plain(error))


app = st.App(main, middleware=gates(st.get_option("server.allowedHosts")))
