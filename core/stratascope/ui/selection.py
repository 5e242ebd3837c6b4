"""Which run or cohort a page is looking at."""

from collections.abc import Mapping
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

    def follow_the_run() -> None:
        if chosen := runs.get(st.session_state["run"]):
            turn_to(chosen.cohort.name)

    with st.sidebar:
        options = {"placeholder": "The newest", "disabled": not runs, "on_change": follow_the_run}
        label = choose("Run", runs, "run", index=None, persist_state="session", **options)
    if label and "runs_in_turn" not in st.session_state:  # a link names it
        st.session_state["subject"] = runs[label].cohort.name
    st.session_state["runs_in_turn"] = [runs[one] for one in (label, *in_turn) if one in runs]


def turn_to(cohort_name: str) -> None:
    """Make it the cohort that the next choice of a cohort starts from."""
    st.session_state["subject"], st.session_state["turned"] = cohort_name, True


def choose_run(label: str, runs: Mapping[str, Run | ExpressionRun]) -> str:
    """The label of a run. The choice stays with the run when it is renamed, or when others come and go."""
    ids, chosen = [run.id for run in runs.values()], st.session_state.get(f"chosen-{label}")
    index = ids.index(chosen) if chosen in ids else 0
    found = st.selectbox(label, list(runs), index, key=f"{label}-{hash(tuple(runs))}")
    st.session_state[f"chosen-{label}"] = runs[found].id
    return found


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
            turn_to(run.cohort.name)
            st.session_state["go_to"] = f"pages/{page or ('overview' if isinstance(run, Run) else 'expression')}.py"


@overload
def pick_cohort(label: str = ..., key: str = ..., *, first: str | None = ...) -> Cohort: ...
@overload
def pick_cohort(label: str, key: str, kind: type[Sections]) -> Sections: ...
def pick_cohort(
    label: str = "Cohort", key: str = "cohort", kind: type[Cohort | Sections] = Cohort, *, first: str | None = None
) -> Cohort | Sections:
    """The one that the address names; else the visit's last, by choice, import or run; else `first`; else the newest.

    The address always names it, so that neither a reload nor a newer cohort puts another in its place.
    """
    open_cohort = workspace().cohort if kind is Cohort else workspace().sections
    names = sorted(workspace().cohort_names(kind), key=lambda name: open_cohort(name).path.stat().st_mtime)[::-1]
    if not names:
        stop_with(f"There is no cohort{'' if kind is Cohort else ' of sections'} yet.", "import", "Import one")
    linked = None if key in st.session_state else st.query_params.get(key)
    if linked and linked not in names:
        st.warning(plain(f"The workspace has no cohort '{linked}', so another is shown."))
    chosen = None if st.session_state.pop("turned", False) else st.session_state.get(key, linked)
    name = next(name for name in (chosen, st.session_state.get("subject"), first, names[0]) if name in names)
    st.session_state[key] = name

    def remember() -> None:
        """Escape empties the box, which must not change the cohort."""
        turn_to(st.session_state[key] or name)

    return open_cohort(choose(label, names, key, index=None, on_change=remember))
