"""Launch the dashboard."""

import os
import sys
from pathlib import Path

import psutil

from stratascope.errors import InputError
from stratascope.store.workspace import IMPORT_FOLDER_VARIABLE, WORKSPACE_VARIABLE, Workspace, checkout


def serve(workspace: Workspace, port: int | None, import_folder: str | None, *, open_browser: bool) -> None:
    """Become Streamlit, so that nothing loaded for training stays in the dashboard's process."""
    environment = os.environ | {WORKSPACE_VARIABLE: str(workspace.folder)}
    if import_folder:
        if not Path(import_folder).is_dir():
            raise InputError(f"There is no folder '{import_folder}'.")
        environment[IMPORT_FOLDER_VARIABLE] = str(Path(import_folder).resolve())
    top = checkout() or Path(__file__).parents[1] / "dashboard"
    command = [sys.executable, "-m", "streamlit", "run", str(top / "app.py")]
    command += [f"--server.port={port}"] * (port is not None) + ["--server.headless=true"] * (not open_browser)
    for helper in psutil.Process().children():
        helper.kill()
    os.chdir(top)  # Streamlit reads .streamlit/config.toml from here
    os.execve(sys.executable, command, environment)
