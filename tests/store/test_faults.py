"""Kills, full disks, damaged files and races. What was finished stays whole, and the message names the cause."""

import gzip
import io
import os
import resource
import shutil
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openpyxl
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from cohorts import OPTIONS, QUICK, small_cohort
from dashboard import STRATASCOPE
from PIL import Image
from processes import wait_for, without_privilege
from pyarrow import parquet
from stratascope.api import InputError, ShareOptions, Study
from stratascope.store.database import writing
from stratascope.workflows.exporting import TABLES

# Each ends its own process, as a kill would, on the nth call of any of the steps that write.
DYING = """
import os, sys
from stratascope.cli.main import main
steps = {"put", "add", "write_cells", "flush_to_disk", "place", "replace", "rename", "rmtree"}
left = int(sys.argv[1])
def count(frame, event, _):
    global left
    if event == "call" and frame.f_code.co_name in steps and any(
        part in frame.f_code.co_filename for part in ("stratascope/store", "pathlib", "shutil")
    ):
        left -= 1
        if not left:
            os._exit(9)
import stratascope.cli.commands, stratascope.sharing.packs
sys.setprofile(count)
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, simulated = tmp_path_factory.mktemp("files"), small_cohort(patients=24)
    simulated.cells.to_csv(folder / "cells.csv", index=False)
    simulated.clinical.to_csv(folder / "clinical.csv", index=False)
    return folder / "cells.csv", "--clinical", folder / "clinical.csv"


def run(study, *arguments, before=(), **options):
    command = [*before, STRATASCOPE, "--workspace", study.workspace.folder, *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def assert_whole(study, original):
    for table in ("predictions", "cells"):
        pd.testing.assert_frame_equal(study.table("small", table), original.table("small", table))


def dies(study, moment, *arguments):
    command = [sys.executable, "-c", DYING, moment, "--workspace", study.workspace.folder, *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True).returncode == 9


def test_an_import_killed_at_any_step_leaves_all_or_nothing(trained, trained_once, files):
    outcomes = set()
    for moment in (1, 2, 4, 8, 11, 12):
        killed = dies(trained, moment, "import", *files, "--name", f"c{moment}")
        if made := f"c{moment}" in trained.workspace.cohort_names():
            assert len(trained.table(f"c{moment}", "cells")) == len(pd.read_csv(files[0]))
        outcomes.add((killed, made))
    assert {(True, False), (True, True)} <= outcomes
    trained.import_cohort("c2", files[0])
    assert [path for path in trained.workspace.folder.glob(".writing-*") if (path / ".in-use").exists()] == []
    assert_whole(trained, trained_once)


def test_an_unpacking_that_is_killed_leaves_nothing(trained_once, study, tmp_path):
    trained_once.pack("small", tmp_path / "p", ShareOptions(keep_ids=True))
    for moment in (3, 25):
        assert dies(study, moment, "unpack", tmp_path / "p")
        assert study.workspace.cohort_names() == []
    study.unpack(tmp_path / "p")
    assert_whole(study, trained_once)
    assert list(study.workspace.folder.glob(".writing-*")) == []


def test_an_unpacking_killed_at_any_rename_shows_all_its_runs_or_nothing(trained, tmp_path, monkeypatch):
    trained.load_outputs("small", trained.table("small", "predictions"), held_out="yes", outcome="survival")
    trained.pack("small", tmp_path / "p")
    folder, states = tmp_path / "receiver", []

    def then_copy(step):
        """A copy of the workspace after a step is what a kill at that moment would leave."""

        def stepped(source, target):
            result = step(source, target)
            if ".writing-" not in str(target):
                leftover = shutil.ignore_patterns(".writing-*")
                states.append(Study(shutil.copytree(folder, tmp_path / f"state-{len(states)}", ignore=leftover)))
            return result

        return stepped

    with monkeypatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(Path, name, then_copy(getattr(Path, name)))
        Study(folder).unpack(tmp_path / "p")
    seen = [(len(state.workspace.cohort_names()), len(state.workspace.runs())) for state in states]
    assert set(seen) == {(0, 0), (1, 2)}

    states[1].unpack(tmp_path / "p")
    assert len(states[1].workspace.runs()) == len(list(states[1].workspace.folder.glob("runs/*/*"))) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_stopping_a_training_leaves_no_traceback_and_no_helper(trained, number):
    command = [STRATASCOPE, "--workspace", trained.workspace.folder, "train", "small", "--outcome", "survival"]
    process = psutil.Popen([*command, "--epochs", "10000"], stderr=subprocess.PIPE, text=True, start_new_session=True)
    wait_for(lambda: any("LokyProcess" in " ".join(child.cmdline()) for child in process.children()))
    helpers = process.children(recursive=True)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)  # a terminal signals the whole group
    said = process.communicate(timeout=600)[1]  # the training itself would take hours, and the helper holds the pipe
    assert "Traceback" not in said
    wait_for(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in helpers))
    if number == signal.SIGINT:
        assert (process.returncode, said.splitlines()[-1]) == (130, "Stopped. Nothing half-made was kept.")
        assert list(trained.workspace.folder.glob(".writing-*")) == []


def test_a_training_stopped_while_it_writes_leaves_no_run(trained, trained_once):
    def stop(share, message):
        if message == "Explaining" and share > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        type(trained)(trained.workspace.folder, stop).train("small", "survival", QUICK)
    assert len(list(trained.workspace.folder.glob("runs/small/*"))) == 1
    assert list(trained.workspace.folder.glob(".writing-*")) == []
    assert_whole(trained, trained_once)


@pytest.mark.parametrize("room", [5000, 400_000])
def test_a_full_disk(trained, trained_once, files, tmp_path, room):
    """A cap on the size of files makes writes fail as a full disk does."""

    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    for arguments in (("import", *files, "--name", "new"), ("pack", "small", "--to", tmp_path / "p")):
        done = run(trained, *arguments, preexec_fn=cap)
        assert (done.returncode, "File too large" in done.stderr, "Traceback" in done.stderr) == (1, True, False), (
            done.stderr
        )
    assert (trained.workspace.cohort_names(), (tmp_path / "p").exists()) == (["small"], False)
    assert_whole(trained, trained_once)


def test_a_read_only_workspace_reads_and_shares_and_says_that_it_cannot_write(trained, files, tmp_path):
    as_a_user = without_privilege("dac_override")
    subprocess.run(["chmod", "-R", "a-w", trained.workspace.folder], check=True)
    assert run(trained, "export", "small", "predictions", before=as_a_user).stdout.count("\n") == 61
    for arguments in (("import", *files, "--name", "new"), ("train", "small", "--outcome", "survival")):
        assert "Cannot write in the folder" in run(trained, *arguments, before=as_a_user).stderr
    key = pd.read_csv(io.StringIO(run(trained, "export", "small", "key", before=as_a_user).stdout), index_col="id")
    for command, name in (("report", "r.html"), ("pack", "p")):
        assert "table 'key'" in run(trained, command, "small", "--to", tmp_path / name, before=as_a_user).stdout
    assert key.at["P001", "pseudonym"] in (tmp_path / "r.html").read_text()
    subprocess.run(["chmod", "-R", "u+w", trained.workspace.folder], check=True)


@pytest.mark.parametrize("kept", [0, 0.01, 0.5])
def test_a_truncated_run_is_named_and_hides_no_other(trained, command, kept):
    good = trained.workspace.run("small")
    bad = shutil.copytree(good.path.parent, good.path.parent.with_name("99990101")) / "run.duckdb"
    os.truncate(bad, int(kept * bad.stat().st_size))
    assert f"{good.id}  survival" in command("list")[1]
    assert f"{bad} is damaged" in "".join(command("export", "small", name)[1] for name in TABLES)
    assert command("export", "small", "predictions", "--run", good.id)[0] == 0
    assert command("delete", "small", "--run", "99990101")[0] == 0


def test_a_run_is_never_read_against_a_later_cohort_of_its_name(trained, files):
    trained.workspace.cohort("small").path.unlink()
    trained.import_cohort("small", files[0])
    with pytest.raises(InputError, match="of an earlier cohort"):
        trained.table("small", "importance")


def test_two_imports_of_one_name(study, files):
    with ThreadPoolExecutor() as pool:
        done = list(pool.map(lambda _: run(study, "import", *files, "--name", "same"), range(2)))
    assert sorted(one.returncode for one in done) == [0, 1]
    assert "exists already" in "".join(one.stderr for one in done)
    assert len(study.table("same", "patients")) == 24


def test_a_cohort_replaced_during_training_gets_no_run(study):
    simulated = small_cohort(patients=24)
    study.import_cohort("c", simulated.cells, simulated.clinical, OPTIONS)

    def replace(share, message):
        if message == "Mapping patients":
            study.workspace.delete_cohort("c")
            study.import_cohort("c", simulated.cells[::-1], simulated.clinical, OPTIONS)

    with pytest.raises(InputError, match="deleted or replaced"):
        type(study)(study.workspace.folder, replace).train("c", "survival", QUICK)
    assert study.workspace.runs() == []


def test_a_newer_format_is_refused(study):
    with writing(study.workspace.new_cohort_path("later"), study.workspace.folder, {}) as writer:
        writer.meta["format"] += 1
    with pytest.raises(InputError, match="newer Stratascope"):
        study.table("later", "patients")


def repeated(path, head, piece, times):
    path.write_bytes(gzip.compress(head) + gzip.compress(piece) * times)


def zip_bomb(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/a.xml", "w") as file,
    ):
        for _ in range(101):
            file.write(bytes(10**7))


def far_corner(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(path)


def sparse_file(path):
    path.touch()
    os.truncate(path, 501 * 10**9)


def huge_image(path):
    Image.new("1", (40_000, 30_000)).save(path)


TOO_LARGE = {
    "line.csv.gz": (lambda path: repeated(path, b"x,y,", b"a" * 10**7, 1000), "import", "characters in one line"),
    "wide.csv": (
        lambda path: path.write_text(",".join(f"c{n}" for n in range(25_001)) + "\n"),
        "import",
        "25,000 columns",
    ),
    "wide.parquet": (
        lambda path: parquet.write_table(pa.table({f"c{n}": [1] for n in range(25_001)}), path),
        "import",
        "25,000 columns",
    ),
    "vast.csv": (sparse_file, "import", "500,000,000,000 bytes"),
    "long.csv.gz": (
        lambda path: repeated(
            path, b"id" + b"".join(b",c%d" % n for n in range(99)), (b"\n1" + b",1" * 99) * 10**4, 10**4
        ),
        "clinical",
        "20,000,000 values",
    ),
    "outputs.csv.gz": (
        lambda path: repeated(path, b"sample_id,cell_id,importance", b"\na,1,0.5" * 10**6, 50),
        "load-outputs",
        "200,000,000 values",
    ),
    "bomb.xlsx": (zip_bomb, "clinical", "bytes, unpacked"),
    "corner.xlsx": (far_corner, "clinical", "limit exceeded"),
    "slide.png": (huge_image, "import-sections", "1,000,000,000 pixels"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(study, tmp_path, name):
    make, command, cause = TOO_LARGE[name]
    make(path := tmp_path / name)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30, 2 * 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    arguments = (*(("import", "--clinical") if command == "clinical" else (command,)), path, "--name", "c")
    if command == "load-outputs":
        study.import_cohort("c", pd.DataFrame({"x": [1, 2], "y": [3, 5], "cell_type": "T"}))
        arguments = command, "c", path, "--held-out", "no"
    few_threads = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # each reserves memory
    done = run(study, *arguments, preexec_fn=cap, env=few_threads)
    path.unlink()
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
