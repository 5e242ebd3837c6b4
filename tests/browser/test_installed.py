"""The package, installed outside the checkout."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from dashboard import serving, viewing

TOP = Path(__file__).parents[2]


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", *arguments, "--python", sys.executable, "--quiet"], check=True)


def servers():
    return [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]


def installed_tissue_page(source, folder, workspace, command):
    uv("pip", "install", source, "--no-deps", "--target", folder)
    launch = sys.executable, folder / "bin" / "stratascope", command, "--no-browser"
    with (
        serving(workspace, command=launch, cwd=folder.parent, env={"PYTHONPATH": str(folder)}) as url,
        viewing() as viewer,
    ):
        assert viewer.open(f"{url}/tissue").charts == 1
        assert folder / "stratascope" / "dashboard" in [Path(child.cwd()) for child in servers()]
        return viewer.text


def test_the_demo_from_a_wheel(tmp_path):
    uv("build", TOP, "--wheel", "--out-dir", tmp_path)
    text = installed_tissue_page(next(tmp_path.glob("*.whl")), tmp_path / "site", tmp_path / "workspace", "demo")
    assert "Simulated data" in text


@pytest.mark.skipif(not (TOP / ".git").exists(), reason="This is not a git checkout.")
def test_serve_from_a_git_url(trained, tmp_path):
    assert "Patient P001" in installed_tissue_page(
        f"git+{TOP.as_uri()}", tmp_path / "site", trained.workspace.folder, "serve"
    )
