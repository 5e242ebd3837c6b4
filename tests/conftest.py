import shutil
from pathlib import Path

import pytest
from cohorts import OPTIONS, QUICK, small_cohort
from stratascope.api import EvaluateSettings, Study
from stratascope.cli.main import main


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path / "workspace")


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    """The cohort 'small' with one evaluated run. Tests that change anything take `trained`."""
    study, simulated = Study(tmp_path_factory.mktemp("trained")), small_cohort()
    study.import_cohort("small", simulated.cells, simulated.clinical, OPTIONS)
    study.train("small", "survival", QUICK)
    study.evaluate("small", EvaluateSettings(refits=1))
    return study


@pytest.fixture
def trained(trained_once, tmp_path):
    return Study(shutil.copytree(trained_once.workspace.folder, tmp_path / "workspace"))


@pytest.fixture
def command(tmp_path, capsys):
    """Run the command line on the test's workspace; returns the exit code and what it printed."""

    def run(*arguments):
        code = main(["--workspace", str(tmp_path / "workspace"), *map(str, arguments)])
        printed = capsys.readouterr()
        return code, printed.err if code else printed.out

    return run


@pytest.fixture(scope="session")
def shared_data():
    from benchmarks.cohorts import DATA

    if not Path(DATA).is_dir():
        pytest.skip(f"The real data is not in {DATA}; STRATASCOPE_DATA names its folder.")
    return DATA
