import subprocess
import sys
from dataclasses import asdict, replace

import psutil
import pytest
from cohorts import QUICK
from processes import wait_for, without_privilege
from stratascope.jobs import queue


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


def test_the_same_work_is_not_started_twice(trained, tmp_path):
    endless = replace(QUICK, epochs=10_000)
    assert train(trained, settings=endless) == train(trained, settings=endless)

    def load(text):
        (tmp_path / "scores.csv").write_text(text)
        job = queue.new_job(trained.workspace)
        return job.submit("Load", "load_outputs", outputs=[job.keep(tmp_path / "scores.csv")])

    assert load("first") == load("first") != load("second")
    assert len(list(trained.workspace.folder.glob("jobs/*/"))) == 3


def test_a_job_runs_under_a_nice_server_and_goes_with_its_run(trained, command, tmp_path):
    trained.table("small", "predictions")[["patient_id", "score"]].to_csv(tmp_path / "s.csv", index=False)
    arguments = {
        "cohort": "small",
        "outputs": str(tmp_path / "s.csv"),
        "held_out": "no",
        "outcome": "survival",
        "options": {},
    }
    launch = (
        "import sys; from stratascope.jobs.queue import Workspace, new_job;"
        f"new_job(Workspace.at(sys.argv[1])).submit('Load', 'load_outputs', **{arguments})"
    )
    nicely = ["nice", "-n", "15", *without_privilege("sys_nice")]
    subprocess.run([*nicely, sys.executable, "-c", launch, trained.workspace.folder], check=True)
    (job,) = queue.jobs(trained.workspace)
    assert ended(job)["status"] == "done"

    assert command("delete", "small", "--run", job.state["run"])[0] == 0
    assert list(trained.workspace.folder.glob("jobs/*/")) == []


def test_a_deleted_cohort_leaves_no_weights_in_its_jobs(trained, command):
    job = train(trained, settings=replace(QUICK, repeats=100))
    wait_for(lambda: job.learning_curves() is not None)
    assert command("delete", "small", "--all")[0] == 0
    assert list(trained.workspace.folder.rglob("*.safetensors")) == list(queue.jobs(trained.workspace)) == []
