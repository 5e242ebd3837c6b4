"""What the docs show is run."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

TOP = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch, tmp_path):
    monkeypatch.chdir(TOP)
    monkeypatch.setenv("STRATASCOPE_WORKSPACE", str(tmp_path / "workspace"))


def test_the_readmes_commands(command):
    *commands, last = re.findall(r"^\$ stratascope (.*)", (TOP / "README.md").read_text(), re.MULTILINE)
    results = [command(*shlex.split(line)) for line in commands]
    assert [code for code, _ in results] == [0, 0, 0]
    assert "The tissue goes with the outcome 'os'" in results[1][1]
    assert results[2][1].startswith("patient_id,fold,score,cluster")
    assert last == "serve"
    assert "mine: 48 patients" in command("list")[1]
    assert command("delete", "mine", "--all")[0] == 0
    assert "has no cohort 'mine'" in command("export", "mine", "patients")[1]


def test_the_python_example():
    names = {}
    exec(re.search(r"```python\n(.*?)```", (TOP / "docs/commands.md").read_text(), re.DOTALL)[1], names)
    assert len(names["predictions"]) == 48
    assert names["explained"].n_obs == len(names["cells"])


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from stratascope.cli.main import parser; parser().format_help(); print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
