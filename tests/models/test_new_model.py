"""The development page's model, added as one file to a copy of the package."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
from cohorts import OPTIONS, small_cohort
from dashboard import serving, visiting

TOP = Path(__file__).parents[2]


def test_one_new_file_reaches_the_command_line_the_form_the_metrics_and_a_pack(study, tmp_path):
    copy = tmp_path / "checkout"
    for part in ("core", "pages", ".streamlit"):
        shutil.copytree(TOP / part, copy / part)
    shutil.copy(TOP / "app.py", copy)
    path, code = re.search(
        r"```python\n# (\S+)\n(.*?)```", (TOP / "docs/development.md").read_text(), re.DOTALL
    ).groups()
    (copy / path).write_text(code)
    environment = {"PYTHONPATH": str(copy / "core"), "STRATASCOPE_WORKSPACE": str(study.workspace.folder)}
    launch = sys.executable, "-c", "import sys; from stratascope.cli.main import main; sys.exit(main())"

    def command(*arguments):
        return subprocess.check_output([*launch, *map(str, arguments)], env=os.environ | environment, text=True)

    simulated = small_cohort(patients=40, kind="composition")
    study.import_cohort("c", simulated.cells, simulated.clinical, OPTIONS)
    assert "--penalty N" in command("train", "--model", "shares", "--help")
    command("train", "c", "--outcome", "survival", "--model", "shares", "--penalty", 3)
    metrics = study.table("c", "metrics").set_index(["model", "metric"])["value"]
    assert metrics["shares", "c_index"] > 0.7

    command("pack", "c", "--to", tmp_path / "pack")
    with zipfile.ZipFile(tmp_path / "pack") as pack:
        assert '"penalty": 3.0' in pack.read("manifest.json").decode()
        assert len(pd.read_parquet(pack.open("run-1/run/models.parquet"))) == 6

    server = (*launch, "serve", "--no-browser")
    with serving(study.workspace.folder, command=server, env=environment) as url, visiting(url) as visitor:
        (box,) = [
            box for box in visitor.open("runs?model=Shares+of+cell+types").all("selectbox") if box.label == "Model"
        ]
        assert "Shares of cell types" in box.options
        assert "Penalty" in [box.label for box in visitor.all("number_input")]
        for page in ("", "survival", "markers", "calibration", "tissue", "evidence", "stratification", "patient"):
            assert "C-index" in visitor.open(page).text or visitor.all("plotly_chart")
