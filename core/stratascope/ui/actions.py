"""Changes to the workspace that a page makes itself. Each happens once, to the thing that was shown."""

import threading
from collections.abc import Callable

import streamlit as st

from stratascope.jobs import queue
from stratascope.store.cohort import Cohort
from stratascope.store.run import Run
from stratascope.store.sections import ExpressionRun, Sections
from stratascope.ui.access import workspace, workspace_to_change
from stratascope.ui.selection import turn_to
from stratascope.ui.widgets import confirm_deletion

# A double click's second click would land on whatever the first has put in that place.
_SINGLE_CLICKS = """<script>window.singleClicks ??= document.addEventListener("click", event => {
  if (event.detail > 1 && event.target.closest(".stButton, .stFormSubmitButton")) event.stopPropagation()
}, true) ?? true</script>"""


def ignore_double_clicks() -> None:
    with st.sidebar:
        st.html(_SINGLE_CLICKS, unsafe_allow_javascript=True)


def _cohort_names() -> set[str]:
    return set(workspace().all_cohort_names())


def add_cohort_once[Result](request: object, add: Callable[[], Result]) -> Result:
    """A second click starts the page again beside the first. It waits here, and gets the first one's result."""
    lock, done = st.session_state.setdefault("added", (threading.Lock(), {}))
    with lock:
        before = _cohort_names()
        if repr(request) not in done or not done[repr(request)][1] <= before:
            done[repr(request)] = add(), _cohort_names() - before
    result, added = done[repr(request)]
    for name in added:
        turn_to(name)
    return result


def offer_to_delete_cohort(cohort: Cohort | Sections) -> None:
    name, identity = cohort.name, cohort.identity

    def delete() -> None:
        if name in _cohort_names() and workspace().any_cohort(name).identity == identity:
            queue.delete_cohort(workspace_to_change(), name)

    confirm_deletion("cohort", f"'{name}' and all its runs", identity, delete)


def offer_to_delete_run(run: Run | ExpressionRun, label: str) -> None:
    confirm_deletion("run", f"the run {label}", run.id, lambda: queue.delete_run(workspace_to_change(), run))
