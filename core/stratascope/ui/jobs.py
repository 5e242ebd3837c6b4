"""Starting jobs and watching them."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from stratascope.figures.accuracy import learning_curves
from stratascope.jobs import queue
from stratascope.store.run import Run
from stratascope.ui.access import may_change, workspace, workspace_to_change
from stratascope.ui.selection import open_run
from stratascope.ui.widgets import plain

_REFRESH_SECONDS = 1.5
_MAX_SHOWN = 8
_BADGES: dict[str, Any] = {"queued": "gray", "running": "blue", "done": "green", "failed": "red"}


def new_job() -> queue.Job:
    return queue.new_job(workspace_to_change())


def _act(action: Callable[[], None]) -> None:
    workspace_to_change()
    action()


def start_on_run(title: str, action: str, run: Run, **arguments: Any) -> None:
    new_job().submit(
        f"{title}: {run.cohort.name}, {run.title}", action, cohort=run.cohort.name, run=run.id, **arguments
    )


def _show(job: queue.Job, state: dict[str, Any]) -> None:
    status, key = state["status"], job.folder.name
    with st.container(horizontal=True, vertical_alignment="center"):
        st.badge(status.capitalize(), color=_BADGES.get(status, "orange"))
        st.markdown(plain(job.read("request").get("title", "")))
        if status in queue.ACTIVE:
            st.button("Cancel", key=f"cancel-{key}", on_click=_act, args=(job.cancel,))
        else:
            if status != "done":
                st.button("Resume", key=f"resume-{key}", on_click=_act, args=(job.start,))
            elif state.get("run") and st.button(
                "See results", key=f"open-{key}", type="primary", on_click=open_run, args=(state["run"],)
            ):
                st.rerun()
            st.button("Dismiss", key=f"dismiss-{key}", on_click=_act, args=(job.delete,))
    if status in queue.ACTIVE:
        st.progress(min(state["share"], 1.0), state["message"])
        if (curves := job.learning_curves()) is not None:
            st.plotly_chart(learning_curves(curves), key=f"curves-{key}", config={"displayModeBar": False})
    elif status == "done" and state.get("notes"):
        st.markdown("\n".join(f"- {plain(note)}" for note in state["notes"]))
    elif status == "failed":
        st.error(plain(state["message"]))
    elif status == "interrupted":
        st.warning(state["message"])


def watch(wanted: Callable[[dict[str, Any]], bool] = lambda request: True, *, keep_done: bool = True) -> None:
    """Show the jobs whose request is wanted. While any is active they refresh, and when one ends so does the page."""

    def states() -> dict[queue.Job, dict[str, Any]]:
        return {
            job: job.state for job in queue.jobs(workspace()) if (request := job.read("request")) and wanted(request)
        }

    def active(found: dict[queue.Job, dict[str, Any]]) -> set[queue.Job]:
        return {job for job, state in found.items() if state["status"] in queue.ACTIVE}

    if not may_change():  # jobs name the server's files
        return
    at_first = active(states())

    @st.fragment(run_every=_REFRESH_SECONDS if at_first else None)
    def panel() -> None:
        if active(now := states()) != at_first:
            st.rerun()
        for number, (job, state) in enumerate(now.items()):
            if state["status"] != "done" or (keep_done and number < _MAX_SHOWN):
                with st.container(border=True):
                    _show(job, state)

    panel()


def watch_run(action: str, run: Run) -> None:
    watch(lambda request: request["action"] == action and request["arguments"].get("run") == run.id, keep_done=False)
