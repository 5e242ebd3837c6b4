import subprocess
import sys
import time
from dataclasses import asdict, replace

import psutil
import pytest
from cohorts import QUICK
from stratascope.jobs import queue

PATIENCE_SECONDS = 600


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def ended(job):
    wait_for(lambda: job.state["status"] not in queue.ACTIVE)
    return job.state


def train(study, outcome="survival", settings=QUICK):
    return queue.new_job(study.workspace).submit(
        "Train", "train", cohort="small", outcome=outcome, settings=asdict(settings)
    )


@pytest.fixture(autouse=True)
def no_job_is_left(trained):
    yield
    for job in queue.jobs(trained.workspace):
        job.cancel()


def test_jobs_queue_and_a_failed_one_shows_its_cause(trained):
    endless, second = train(trained, settings=replace(QUICK, epochs=10_000)), train(trained, "nothing")
    wait_for(lambda: endless.state["message"] == "Training")
    assert second.state["status"] == "queued"
    assert len(trained.table("small", "predictions")) == 60  # viewers are not blocked
    endless.cancel()
    assert endless.state["status"] == "cancelled"
    assert ended(second)["status"] == "failed"
    assert "no outcome 'nothing'" in second.state["message"]
    assert len(trained.workspace.runs()) == 1


def test_a_job_outlives_its_launcher_and_resumes_after_being_killed(trained):
    before = trained.table("small", "predictions")["score"]
    launch = (
        "import sys; from stratascope.jobs.queue import Workspace, new_job;"
        "new_job(Workspace.at(sys.argv[1])).submit('Train', 'train', cohort='small', outcome='survival', "
        f"settings={asdict(QUICK)})"
    )
    subprocess.run([sys.executable, "-c", launch, trained.workspace.folder], check=True)
    (job,) = queue.jobs(trained.workspace)
    wait_for(lambda: job.learning_curves() is not None)
    worker = psutil.Process(job.read("process")["pid"])
    for process in [worker, *worker.children()]:
        process.kill()
    assert ended(job)["status"] == "interrupted"
    job.start()
    assert ended(job)["run"] == trained.workspace.run("small").id
    assert trained.table("small", "predictions")["score"].to_numpy() == pytest.approx(before, abs=1e-6)
