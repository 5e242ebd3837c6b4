"""Ending a command at once, with its helper processes."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from stratascope.store.files import clear_own_scratch


def kill_helpers() -> None:
    for helper in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            helper.kill()


def _stop(number: int, _frame: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    kill_helpers()
    clear_own_scratch()
    with suppress(OSError):
        os.write(2, b"\nStopped. Nothing half-made was kept.\n")
    os._exit(128 + number)


@contextmanager
def stopping_at_once() -> Iterator[None]:
    """Stored files are safe against a kill, so Ctrl-C need not unwind.

    A KeyboardInterrupt would wait for the threads' folds, and DuckDB and numba turn it into other errors.
    """
    before = {number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
