"""Which run or cohort a page is looking at."""

from datetime import datetime
from typing import overload

import streamlit as st

from stratascope.errors import InputError
from stratascope.store.cohort import Cohort
from stratascope.store.run import Run
from stratascope.store.sections import ExpressionRun, Sections
from stratascope.ui.access import workspace
from stratascope.ui.widgets import choose, plain, stop_with

_TAG_LENGTH = 4


def _list_runs() -> dict[str, Run | ExpressionRun]:
    """Newest first. A damaged run is named, and hides no other."""
    found = {}
    for run in workspace().all_runs():
        try:
            made = datetime.fromisoformat(run.meta["created"]).astimezone()
            label = f"{run.cohort.name} · {run.title} · {made:%d %b %H:%M} · {run.id[-_TAG_LENGTH:]}"
        except (InputError, OSError) as error:
            st.sidebar.warning(plain(f"Cannot open the run {run.id}: {error}"))
        else:
            found[f"{label} {run.id}" if label in found else label] = run
    return found


def labelled_runs() -> dict[str, Run | ExpressionRun]:
    return st.session_state["runs"]


def labelled_outcome_runs() -> dict[str, Run]:
    return {label: run for label, run in labelled_runs().items() if isinstance(run, Run)}


def labelled_expression_runs() -> dict[str, ExpressionRun]:
    return {label: run for label, run in labelled_runs().items() if isinstance(run, ExpressionRun)}


def pick_run(*, shows_results: bool) -> None:
    """The sidebar's choice of run, which holds for every page that can show its kind."""
    runs = st.session_state["runs"] = _list_runs()
    # The demo's sections are made last, but are not what it is about.
    in_turn = sorted(
        runs, key=lambda label: isinstance(run := runs[label], ExpressionRun) and run.cohort.meta["simulated"]
    )
    wanted = st.session_state.get("run", st.query_params.get("run"))
    if wanted and wanted not in runs:  # a label's tag outlasts renaming
        st.session_state["run"] = next((one for one in runs if one[-_TAG_LENGTH:] == wanted[-_TAG_LENGTH:]), None)
        if st.session_state["run"] is None and "runs_in_turn" not in st.session_state:
            st.warning("The run that this link names is not in the workspace, so the newest is shown.")
    elif not wanted and shows_results and runs and set(st.query_params) - {"run"}:
        st.session_state["run"] = in_turn[0]  # so that a link to this view outlasts a newer run
    with st.sidebar:
        label = choose(
            "Run", runs, "run", index=None, placeholder="The newest", disabled=not runs, persist_state="session"
        )
    st.session_state["runs_in_turn"] = [runs[one] for one in (label, *in_turn) if one in runs]


def shown_run() -> Run | None:
    return next((run for run in st.session_state["runs_in_turn"] if isinstance(run, Run)), None)


def shown_expression_run(*, only_if_first: bool = False) -> ExpressionRun | None:
    runs = st.session_state["runs_in_turn"][: 1 if only_if_first else None]
    return next((run for run in runs if isinstance(run, ExpressionRun)), None)


def open_run(run_id: str, page: str | None = None) -> None:
    """For a button's callback."""
    for label, run in _list_runs().items():
        if run.id == run_id:
            st.session_state["run"] = label
            st.session_state["go_to"] = f"pages/{page or ('overview' if isinstance(run, Run) else 'expression')}.py"


@overload
def pick_cohort(label: str = ..., key: str = ..., *, first: str | None = ...) -> Cohort: ...
@overload
def pick_cohort(label: str, key: str, kind: type[Sections]) -> Sections: ...
def pick_cohort(
    label: str = "Cohort", key: str = "cohort", kind: type[Cohort | Sections] = Cohort, *, first: str | None = None
) -> Cohort | Sections:
    """`first` or else the newest, unless another is chosen."""
    open_cohort = workspace().cohort if kind is Cohort else workspace().sections
    names = workspace().cohort_names(kind)
    names.sort(key=lambda name: (name == first, open_cohort(name).path.stat().st_mtime), reverse=True)
    if not names:
        stop_with(f"There is no cohort{'' if kind is Cohort else ' of sections'} yet.", "import", "Import one")
    return open_cohort(choose(label, names, key))
