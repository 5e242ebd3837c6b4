import shutil
from pathlib import Path

import pytest
from cohorts import OPTIONS, QUICK, QUICK_EXPRESSION, small_cohort
from stratascope.api import EvaluateSettings, Study
from stratascope.cli.main import main
from stratascope.simulate.sections import simulate_sections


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


@pytest.fixture(scope="session")
def expression_once(tmp_path_factory):
    """The cohort 'sections', of three measured sections and one of H&E alone, with one run."""
    study = Study(tmp_path_factory.mktemp("expression"))
    study.import_sections("sections", simulate_sections(tmp_path_factory.mktemp("files"))[0])
    study.train_expression("sections", QUICK_EXPRESSION)
    return study


@pytest.fixture
def expression(expression_once, tmp_path):
    return Study(shutil.copytree(expression_once.workspace.folder, tmp_path / "workspace"))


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
