"""Launch the dashboard."""

import os
import sys
from argparse import Namespace
from pathlib import Path
from urllib.parse import urlsplit

from stratascope.cli.stopping import kill_helpers
from stratascope.errors import InputError
from stratascope.readers.access_file import (
    ACCESS_VARIABLE,
    NO_SIGN_IN_VARIABLE,
    READ_ONLY_VARIABLE,
    THIS_COMPUTER,
    SignIn,
)
from stratascope.store.workspace import IMPORT_FOLDER_VARIABLE, WORKSPACE_VARIABLE, Workspace, checkout


def launch_settings(arguments: Namespace) -> tuple[dict[str, str], list[str]]:
    """The server's environment variables and Streamlit's options, or a refusal."""
    environment = {READ_ONLY_VARIABLE: "1"} if arguments.read_only else {}
    options = [f"--server.address={arguments.host}", *(["--server.headless=true"] if arguments.no_browser else [])]
    options += [f"--server.port={arguments.port}"] if arguments.port is not None else []
    if folder := arguments.import_folder or os.environ.get(IMPORT_FOLDER_VARIABLE):
        if not Path(folder).is_dir():
            raise InputError(f"There is no folder '{folder}'.")
        environment[IMPORT_FOLDER_VARIABLE] = str(Path(folder).resolve())
    if access := arguments.access or os.environ.get(ACCESS_VARIABLE):
        if arguments.no_sign_in:
            raise InputError("An access file turns sign-in on, so it cannot go with --no-sign-in.")
        host = urlsplit(SignIn.read(Path(access)).url).hostname
        environment[ACCESS_VARIABLE] = str(Path(access).resolve())
        options += [f"--server.allowedHosts={name}" for name in (host, *THIS_COMPUTER)]
    elif arguments.no_sign_in:
        environment[NO_SIGN_IN_VARIABLE] = "1"
        options.append("--server.allowedHosts=*")
    elif arguments.host not in THIS_COMPUTER:
        raise InputError(
            f"On {arguments.host}, others could reach the patients' data. Turn on sign-in with --access FILE, or "
            "accept that with --no-sign-in."
        )
    if arguments.host not in THIS_COMPUTER:  # or Streamlit asks a service on the internet for this machine's address
        options.append("--browser.serverAddress=localhost")
    return environment, options


def serve(workspace: Workspace, environment: dict[str, str], options: list[str]) -> None:
    """Become Streamlit, so that nothing loaded for training stays in the dashboard's process."""
    top = checkout() or Path(__file__).parents[1] / "dashboard"
    kill_helpers()
    os.chdir(top)  # Streamlit reads .streamlit/config.toml from here
    command = [sys.executable, "-m", "streamlit", "run", str(top / "app.py"), *options]
    os.execve(sys.executable, command, os.environ | environment | {WORKSPACE_VARIABLE: str(workspace.folder)})
