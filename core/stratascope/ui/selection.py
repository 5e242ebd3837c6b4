"""Which workspace, run and groups a page is looking at."""

from dataclasses import dataclass
from datetime import datetime
from typing import overload

import pandas as pd
import streamlit as st

from stratascope.errors import InputError
from stratascope.stats.groups import by_column, groupable, model_groups
from stratascope.stats.regions import COMPARTMENTS, guess_compartment
from stratascope.stats.testing import INFLATION
from stratascope.store.cohort import Cohort
from stratascope.store.run import Run
from stratascope.store.sections import ExpressionRun, Sections
from stratascope.store.workspace import Workspace
from stratascope.ui.widgets import choose, plain, stop_with


def workspace() -> Workspace:
    return Workspace.at()


def labelled_runs() -> dict[str, Run | ExpressionRun]:
    """Newest first. A damaged run is named, and hides no other."""
    found = {}
    for run in reversed(workspace().all_runs()):
        try:
            made = datetime.fromisoformat(run.meta["created"]).astimezone()
            label = f"{run.cohort.name} · {run.title} · {made:%d %b %H:%M}"
        except (InputError, OSError) as error:
            st.sidebar.warning(plain(f"Cannot open the run {run.id}: {error}"))
        else:
            found[f"{label} ({run.id[-4:]})" if label in found else label] = run
    return dict(reversed(found.items()))


def labelled_outcome_runs() -> dict[str, Run]:
    return {label: run for label, run in labelled_runs().items() if isinstance(run, Run)}


def labelled_expression_runs() -> dict[str, ExpressionRun]:
    return {label: run for label, run in labelled_runs().items() if isinstance(run, ExpressionRun)}


def pick_run() -> None:
    """The sidebar's choice of run, which holds for every page that can show its kind."""
    runs = labelled_runs()
    with st.sidebar:
        label = choose(
            "Run", runs, "run", index=None, placeholder="The newest", disabled=not runs, persist_state="session"
        )
    # The demo's sections are made last, but are not what it is about.
    in_turn = sorted(runs.values(), key=lambda run: isinstance(run, ExpressionRun) and run.cohort.meta["simulated"])
    st.session_state["runs_in_turn"] = [runs[label], *in_turn] if label in runs else in_turn


def shown_expression_run(*, only_if_first: bool = False) -> ExpressionRun | None:
    runs = st.session_state["runs_in_turn"][: 1 if only_if_first else None]
    return next((run for run in runs if isinstance(run, ExpressionRun)), None)


def open_run(run_id: str, page: str | None = None) -> None:
    """For a button's callback."""
    for label, run in labelled_runs().items():
        if run.id == run_id:
            st.session_state["run"] = label
            st.session_state["go_to"] = f"pages/{page or ('overview' if isinstance(run, Run) else 'expression')}.py"


def start_page(title: str, purpose: str) -> Run:
    """The page's heading and its run; or else its empty state."""
    st.title(title)
    run = next((run for run in st.session_state["runs_in_turn"] if isinstance(run, Run)), None)
    if run is None:
        if workspace().cohort_names(Sections) and not workspace().cohort_names():
            stop_with(
                f"{purpose} Sections must first be linked to a clinical table.", "sections", "Link them to outcome"
            )
        if workspace().cohort_names():
            stop_with(f"{purpose} There is no run yet: train a cohort, or load outputs.", "runs", "Train a model")
        stop_with(
            f"{purpose} There is no cohort yet: import one, or try `stratascope demo`.", "import", "Import a cohort"
        )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(plain(f"{run.cohort.name} · {run.title} · {len(run.patients):,} patients"), width="content")
        if run.cohort.meta["simulated"]:
            st.badge("Simulated data", color="orange")
        if run.held_out == "external" and run.info:
            st.badge("External validation", color="green")
    if run.held_out == "no":
        st.warning("These outputs are not known to be held out, so no p-value or accuracy is given for them.")
    for warning in run.meta.get("warnings", []):
        st.warning(plain(warning))
    return run


@overload
def pick_cohort(label: str = ..., key: str = ...) -> Cohort: ...
@overload
def pick_cohort(label: str, key: str, kind: type[Sections]) -> Sections: ...
def pick_cohort(
    label: str = "Cohort", key: str = "cohort", kind: type[Cohort | Sections] = Cohort
) -> Cohort | Sections:
    """The newest, unless another is chosen."""
    open_cohort = workspace().cohort if kind is Cohort else workspace().sections
    names = sorted(
        workspace().cohort_names(kind), key=lambda name: open_cohort(name).path.stat().st_mtime, reverse=True
    )
    if not names:
        stop_with(f"There is no cohort{'' if kind is Cohort else ' of sections'} yet.", "import", "Import one")
    return open_cohort(st.selectbox(label, names, key=key))


def clinical_of(run: Run) -> pd.DataFrame:
    return run.cohort.clinical.loc[run.patients.index]


@dataclass(frozen=True)
class Grouping:
    name: str
    groups: pd.Series  # a category for each of the run's patients, or none
    by_model: bool
    inflation: float | None


def pick_grouping(run: Run, without: list[str]) -> Grouping:
    """The model's groups, or those of a clinical column other than the given ones."""
    made, clinical = model_groups(run), clinical_of(run).drop(columns=without)
    columns = {f"{name} (clinical)" if name in made else name: name for name in groupable(clinical)}
    if not (made or columns):
        stop_with(
            "There is nothing to group patients by. Load scores, clusters or embeddings.", "import", "Load outputs"
        )
    name = choose("Group by", [*made, *columns], "group")
    if name in made:
        return Grouping(name, made[name], True, INFLATION[run.held_out])
    return Grouping(name, by_column(clinical[columns[name]]), False, 1)


def say_if_one_cluster(run: Run) -> None:
    if "cluster" in run.patients and run.patients["cluster"].nunique() == 1:
        halves = ", so the halves of the score are compared instead" if "score" in run.patients else ""
        st.info(f"The patients form only one cluster{halves}.")


def compartments(run: Run) -> list[str]:
    """For each cell type, the compartment that the viewer has put it in."""
    types = run.cohort.cell_types
    with st.popover("Compartments", icon=":material/tune:"):
        st.caption("Guessed from the names of the cell types. A type listed twice counts for the first.")
        listed = {
            name: st.multiselect(
                name,
                types,
                [own for own in types if guess_compartment(own) == name],
                key=f"{name}-{run.cohort.name}",
                persist_state="session",
            )
            for name in COMPARTMENTS[:-1]
        }
    return [next((name for name in listed if own in listed[name]), COMPARTMENTS[-1]) for own in types]
