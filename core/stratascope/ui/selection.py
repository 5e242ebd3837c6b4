"""Which cohort the pages are looking at, and which of its runs."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import streamlit as st

from stratascope.errors import InputError
from stratascope.store.cohort import Cohort
from stratascope.store.run import Run
from stratascope.store.sections import ExpressionRun, Sections
from stratascope.ui.access import workspace
from stratascope.ui.widgets import choose, plain, stop_with

NEWEST, NO_RUN = "The newest", "No run"
_TAG_LENGTH = 4

type CohortKind = type[Cohort | Sections]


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


def _tag(label: str) -> str:
    """A label's end, which outlasts renaming."""
    return label[-_TAG_LENGTH:]


def _cohort_names(kinds: Sequence[CohortKind]) -> list[str]:
    """The one last imported or given a run comes first. The demo's sections are made last, but are not its point."""
    files = {
        name: workspace().folder / kind.FOLDER / f"{name}.duckdb"
        for kind in kinds
        for name in workspace().cohort_names(kind)
    }
    touched = {name: file.stat().st_mtime for name, file in files.items()}
    for run in labelled_runs().values():
        if (name := run.cohort.name) in touched:
            is_demo = isinstance(run, ExpressionRun) and run.cohort.meta["simulated"]
            touched[name] = 0 if is_demo else max(touched[name], run.path.stat().st_mtime)
    return sorted(touched, key=touched.__getitem__, reverse=True)


def turn_to(cohort_name: str, run_label: str | None = None) -> None:
    """Make it the cohort that pages show from their next drawing on, with this run or else its newest."""
    recent = st.session_state.get("recent_cohorts", [])
    st.session_state["recent_cohorts"] = list(dict.fromkeys([cohort_name, *recent]))
    st.session_state.setdefault("run_of", {})[cohort_name] = run_label


def _follow_link() -> None:
    """A new visit's address may name a cohort, a run or both."""
    name, label = st.query_params.get("cohort"), st.query_params.get("run")
    st.session_state["recent_cohorts"] = []
    named = [
        run
        for own, run in labelled_runs().items()
        if label and _tag(own) == _tag(label) and name in (None, run.cohort.name)
    ]
    if name and name not in workspace().all_cohort_names():
        if {"patient", "sample"} & {key.rpartition(".")[2] for key in st.query_params}:  # ids recur between cohorts
            raise InputError(f"This link names the cohort '{name}', which the workspace does not have.")
        st.warning(plain(f"The workspace has no cohort '{name}', so another is shown."))
    elif label not in (None, NEWEST, NO_RUN) and not named:
        st.warning("The run that this link names is not in the workspace, so the newest is shown.")
    if name := name or (named[0].cohort.name if named else None):
        turn_to(name, label)


def pick_subject(kinds: Sequence[CohortKind], *, shows_results: bool) -> None:
    """The sidebar's choice of a cohort of the kinds that the page can show, and then of one of its runs.

    The address always names the cohort, so that neither a reload nor a newer cohort puts another in its place.
    """
    st.session_state["runs"] = _list_runs()
    if "recent_cohorts" not in st.session_state:
        _follow_link()
    names = _cohort_names(kinds)
    name = next((one for one in (*st.session_state["recent_cohorts"], *names) if one in names), None)
    runs = {label.removeprefix(f"{name} · "): run for label, run in labelled_runs().items() if run.cohort.name == name}
    wanted = st.session_state.get("run_of", {}).get(name)
    label = NO_RUN if wanted == NO_RUN else next((own for own in runs if wanted and _tag(own) == _tag(wanted)), None)
    if label is None and name and runs and shows_results and set(st.query_params) - {"cohort", "run"}:
        turn_to(name, label := next(iter(runs)))  # so that a link to this view outlasts a newer run
    st.session_state["subject"] = (
        name,
        None if label == NO_RUN else runs.get(label or "", next(iter(runs.values()), None)),
    )
    if name is None:
        return
    if name not in st.session_state["recent_cohorts"]:
        st.session_state["recent_cohorts"].append(name)

    def on_cohort() -> None:
        if chosen := st.session_state["cohort"]:  # Escape empties the box, which must not change the cohort
            turn_to(chosen)

    def on_run() -> None:
        turn_to(name, st.session_state["run"])

    st.session_state["cohort"], st.session_state["run"] = name, label or NEWEST
    with st.sidebar:
        choose("Cohort", names, "cohort", index=None, on_change=on_cohort, persist_state="session")
        if runs:
            choose("Run", [NEWEST, *runs, NO_RUN], "run", on_change=on_run, persist_state="session")


def shown_name() -> str | None:
    return st.session_state["subject"][0]


def shown_cohort(purpose: str = "") -> Cohort:
    """For a page about cells; or else its empty state."""
    if (name := shown_name()) and not workspace().holds_sections(name):
        return workspace().cohort(name)
    if workspace().cohort_names(Sections):
        stop_with(f"{purpose} Sections must first be linked to a clinical table.", "sections", "Link them to outcome")
    stop_with(f"{purpose} There is no cohort yet: import one, or try `stratascope demo`.", "import", "Import a cohort")


def shown_run() -> Run | None:
    return run if isinstance(run := st.session_state["subject"][1], Run) else None


def shown_expression_run() -> ExpressionRun | None:
    return run if isinstance(run := st.session_state["subject"][1], ExpressionRun) else None


def open_run(run_id: str, page: str | None = None) -> None:
    """For a button's callback."""
    for label, run in _list_runs().items():
        if run.id == run_id:
            turn_to(run.cohort.name, label)
            st.session_state["go_to"] = f"pages/{page or ('findings' if isinstance(run, Run) else 'expression')}.py"


def choose_run(label: str, runs: Mapping[str, Run | ExpressionRun]) -> str:
    """The label of a run. The choice stays with the run when it is renamed, or when others come and go."""
    ids, chosen = [run.id for run in runs.values()], st.session_state.get(f"chosen-{label}")
    index = ids.index(chosen) if chosen in ids else 0
    found = st.selectbox(label, list(runs), index, key=f"{label}-{hash(tuple(runs))}")
    st.session_state[f"chosen-{label}"] = runs[found].id
    return found
