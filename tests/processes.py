"""For tests that run other processes."""

import os
import shutil
import subprocess
import time

import pytest

PATIENCE_SECONDS = 600


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def without_privilege(capability):
    """What goes before a command, so that root is held to a user's limits."""
    prefix = ["setpriv", f"--bounding-set=-{capability}", f"--inh-caps=-{capability}"] if os.getuid() == 0 else []
    if prefix and not (shutil.which("setpriv") and subprocess.run([*prefix, "true"]).returncode == 0):
        pytest.skip("Root cannot give up its privileges here.")
    return prefix
