"""The process that does one job."""

import os
import shutil
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stratascope.errors import InputError
from stratascope.jobs.queue import Job
from stratascope.readers.options import ImportOptions, SectionOptions
from stratascope.settings import EvaluateSettings, PhenotypeSettings, ScreenSettings

_POLL_SECONDS = 0.3
_NICENESS = 10  # added to the server's own, so that viewers come first
_TYPED_ARGUMENT: dict[str, tuple[str, Callable[[dict[str, Any]], object]]] = {
    "evaluate": ("settings", EvaluateSettings.from_json),
    "screen": ("settings", ScreenSettings.from_json),
    "phenotype": ("settings", PhenotypeSettings.from_json),
    "import_sections": ("options", SectionOptions.from_json),
    **dict.fromkeys(["load_outputs", "bridge"], ("options", lambda stored: ImportOptions(**stored))),
}


def _do(job: Job) -> object:
    from stratascope.api import Study  # not while waiting in the queue, where a job should cost no memory

    request = job.read("request")
    action, arguments = request["action"], request["arguments"]
    if action in _TYPED_ARGUMENT:
        name, restore = _TYPED_ARGUMENT[action]
        arguments[name] = restore(arguments[name])
    if action == "train":
        arguments["keep_in"] = job.folder / "folds"
    study = Study(
        job.folder.parents[1], lambda share, message: job.write("state", status="running", share=share, message=message)
    )
    return getattr(study, action)(**arguments)


def work(job: Job) -> None:
    os.nice(_NICENESS)
    while not job.is_next():
        time.sleep(_POLL_SECONDS)
    job.write("state", status="running", share=0, message="Starting")
    try:
        result = _do(job)
    except Exception as error:
        traceback.print_exc()
        cause = str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"
        job.write("state", status="failed", share=0, message=cause)
    else:
        made = {"run": result} if isinstance(result, str) else {"notes": result} if isinstance(result, list) else {}
        for scratch in ("folds", "files"):
            shutil.rmtree(job.folder / scratch, ignore_errors=True)
        job.write("state", status="done", share=1, message="Done.", **made)


if __name__ == "__main__":
    work(Job(Path(sys.argv[1])))
