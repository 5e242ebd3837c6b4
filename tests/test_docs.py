"""What the docs show is run."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from stratascope.models.outcome.spacey import masks
from stratascope.readers.access_file import SignIn
from stratascope.workflows import evaluate_outcome

TOP = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def in_a_new_folder(monkeypatch, tmp_path):
    shutil.copytree(TOP / "data" / "example", tmp_path / "data" / "example")
    monkeypatch.setattr(masks, "STEPS", 2)  # most of the time goes to these
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STRATASCOPE_WORKSPACE", str(tmp_path / "workspace"))


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (TOP / page).read_text(), re.DOTALL)[1]


def follow(command, page, data=""):
    """What each command prints. The browser tests run `serve`."""
    said = {}
    for line in re.findall(r"^\$ stratascope (?!serve)(.*)", (TOP / page).read_text(), re.MULTILINE):
        name, *arguments = shlex.split(line.replace("$DATA", shlex.quote(str(data))))
        code, said[name] = command(name, *arguments)
        assert code == 0, said[name]
    return said


def test_the_readme_then_sharing_and_python(command):
    said = follow(command, "README.md")
    assert "The tissue goes with the outcome 'os'" in said["train"]
    assert said["export"].startswith("patient_id,fold,score,cluster")
    assert "Finding: " in said["screen"]
    assert "Restored the imported" in follow(command, "docs/screen.md")["edit-types"]
    assert "with 1 run" in follow(command, "docs/sharing.md")["unpack"]
    assert command("subgroup", "received", "stage", "II")[1].startswith("patient_id,cluster")
    assert command("enrichment", "received")[1].startswith("type,neighbour,z")
    assert "mine: 48 patients" in command("list")[1]
    assert command("delete", "mine", "--all")[0] == 0
    assert "has no cohort 'mine'" in command("export", "mine", "patients")[1]
    exec(block("docs/commands.md", "python"), names := {})
    assert len(names["predictions"]) == 48
    assert names["explained"].n_obs == len(names["cells"])


def test_expression(command):
    command("example", "example")
    assert "Matched 30 patients" in follow(command, "docs/expression.md")["bridge"]


def test_the_tutorial(command, shared_data, monkeypatch):
    monkeypatch.setattr(evaluate_outcome, "registered_baselines", lambda *_: {})  # minutes here, and tested elsewhere
    said = follow(command, "docs/tutorial.md", shared_data / "cohorts" / "schurch-crc")
    assert "restate" in said["import"]
    assert "(B cells" in said["screen"]
    assert "Clinical columns: 'Group', 'Age', 'pT'" in said["report"]


def test_the_access_file(tmp_path):
    (tmp_path / "access.toml").write_text(block("docs/sharing.md", "toml"))
    assert SignIn.read(tmp_path / "access.toml").runners == ("analyst@example.org",)


def test_links_lead_somewhere():
    for page in (TOP / "README.md", *TOP.glob("docs/*.md")):
        for file, heading in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            text = (page.parent / file if file else page).read_text(errors="ignore")
            assert not heading or heading in [
                re.sub(r"[^\w-]", "", own.lower().replace(" ", "-")) for own in re.findall("^#+ (.*)", text, re.M)
            ]


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from stratascope.cli.main import parser; parser().format_help(); print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
