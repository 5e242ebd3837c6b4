"""Work that runs in a process of its own, one job at a time, whatever becomes of the tab or the server.

A job is a folder: `request.json` never changes, the launcher writes `process.json`, and the worker `state.json`.
"""

import filecmp
import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
from filelock import FileLock

from stratascope.data.arrays import from_bytes
from stratascope.errors import InputError
from stratascope.store.files import write_whole
from stratascope.store.run import Run
from stratascope.store.sections import ExpressionRun
from stratascope.store.workspace import Workspace, new_id

ACTIVE = ("queued", "running")
_ABANDONED_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Job:
    folder: Path

    def read(self, name: str) -> dict[str, Any]:
        try:
            return json.loads((self.folder / f"{name}.json").read_text("utf-8"))
        except FileNotFoundError, ValueError:  # a damaged job counts as interrupted, and hides no other
            return {}

    def write(self, name: str, **content: Any) -> None:
        write_whole(self.folder / f"{name}.json", json.dumps(content))

    def _process(self) -> psutil.Process | None:
        with suppress(psutil.Error, KeyError):
            process = psutil.Process(self.read("process")["pid"])
            # The number may have gone to another program since.
            if str(self.folder) in process.cmdline():
                return process
        return None

    @property
    def state(self) -> dict[str, Any]:
        """status (queued, running, done, failed, cancelled or interrupted), share and message."""
        alive, state = self._process() is not None, self.read("state")  # in this order, or a finish looks like a death
        if state.get("status", "queued") in ACTIVE and not alive:
            return state | {"status": "interrupted", "message": "Its process ended before it was done."}
        return state

    @property
    def files(self) -> Path:
        return self.folder / "files"

    def keep(self, file: Path, unless_in: Path | None = None) -> str:
        """The job's own copy of an upload, which would go with the viewer's session."""
        if unless_in and file.is_relative_to(unless_in):
            return str(file)
        if (self.files / file.name).exists():
            shutil.rmtree(self.folder)
            raise InputError(f"Two of the files are named '{file.name}'. Rename one.")
        return str(shutil.copyfile(file, self.files / file.name))

    def submit(self, title: str, action: str, **arguments: Any) -> Job:
        """Run a method of `Study`. If the same work is under way already, that job is returned instead."""
        request = {"title": title, "action": action, "arguments": arguments}
        with FileLock(self.folder.parent / ".lock"):
            for other in _jobs_in(self.folder.parent):
                if other.state["status"] in ACTIVE and self._repeats(other, request):
                    shutil.rmtree(self.folder)
                    return other
            self.write("request", **request)
            self._launch()
        return self

    def _repeats(self, other: Job, request: dict[str, Any]) -> bool:
        """Each job has its own copies of uploads, so those are compared by content."""
        if json.loads(json.dumps(request).replace(self.folder.name, other.folder.name)) != other.read("request"):
            return False
        names = [file.name for file in self.files.iterdir()]
        return filecmp.cmpfiles(self.files, other.files, names, shallow=False)[0] == names

    def start(self) -> None:
        """Queue the job again: finished folds are kept."""
        with FileLock(self.folder.parent / ".lock"):
            if self._process() is None and self.state["status"] != "done":
                self._launch()

    def _launch(self) -> None:
        self.write("state", status="queued", share=0, message="Waiting for its turn")
        with (self.folder / "log.txt").open("ab") as log:
            command = [sys.executable, "-P", "-m", "stratascope.jobs.worker", str(self.folder)]
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        self.write("process", pid=process.pid, queued=time.time())

    def is_next(self) -> bool:
        with FileLock(self.folder.parent / ".lock"):
            waiting = [job for job in _jobs_in(self.folder.parent) if job.state["status"] in ACTIVE]
            return min(waiting, key=lambda job: job.read("process")["queued"], default=self) == self

    def cancel(self) -> None:
        if process := self._process():
            family = [process, *process.children(recursive=True)]
            for member in family:
                with suppress(psutil.Error):
                    member.kill()
            psutil.wait_procs([process], timeout=2)
            if (state := self.read("state")).get("status") in ACTIVE:
                self.write("state", **state | {"status": "cancelled", "message": "Cancelled."})

    def delete(self) -> None:
        self.cancel()
        (self.folder / "request.json").unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def learning_curves(self) -> pd.DataFrame | None:
        """Those of the folds finished so far."""
        curves = []
        for path in sorted(self.folder.glob("folds/*/f*.safetensors")):
            with suppress(FileNotFoundError):  # the job may just have finished
                if curve := from_bytes(path.read_bytes())[1].get("curves"):
                    curves.append(pd.DataFrame(curve).assign(model=path.stem))
        return pd.concat(curves) if curves else None


def _jobs_in(folder: Path) -> list[Job]:
    return [Job(path.parent) for path in sorted(folder.glob("*/request.json"), reverse=True)]


def jobs(workspace: Workspace) -> list[Job]:
    """Newest first."""
    return _jobs_in(workspace.folder / "jobs")


def new_job(workspace: Workspace) -> Job:
    """It shows nowhere until it is submitted."""
    for folder in workspace.folder.glob("jobs/*/"):
        with suppress(OSError):
            if not (folder / "request.json").exists() and folder.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(folder)
    job = Job(workspace.folder / "jobs" / new_id())
    job.files.mkdir(parents=True)
    return job


def delete_run(workspace: Workspace, run: Run | ExpressionRun) -> None:
    """With the jobs that made it or work on it, and whatever they hold."""
    for job in jobs(workspace):
        if job.state.get("run", job.read("request").get("arguments", {}).get("run")) == run.id:
            job.delete()
    workspace.delete_run(run)


def delete_cohort(workspace: Workspace, name: str) -> None:
    """With its runs and its jobs, which may hold its files and models fitted to it."""
    if name not in workspace.all_cohort_names():
        workspace.any_cohort(name)  # the refusal, before any job goes
    for job in jobs(workspace):
        arguments = job.read("request").get("arguments", {})
        if arguments.get("cohort", arguments.get("name")) == name:
            job.delete()
    workspace.delete_cohort(name)
