"""Clocks, and a gauge of memory."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

STRATASCOPE = Path(sys.executable).with_name("stratascope")


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def row(work, target, theirs, ours, note=""):
    """Without a target the two sides do different work, and get no ratio."""
    ratio = theirs / ours if target else None
    return {"work": work, "target": target, "baseline, s": theirs, "ours, s": ours, "ratio": ratio, "note": note}


def race(work, target, theirs, ours, rounds=7):
    """In turns, after one round to warm up; the medians."""
    times = np.median([(seconds(theirs), seconds(ours)) for _ in range(rounds + 1)][1:], axis=0)
    return row(work, target, *times)


def family_gigabytes(process):
    total = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            total += member.memory_info().rss
    return total / 1e9


def command(*arguments):
    """Seconds, and the peak resident gigabytes of the process together with its helpers."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, family_gigabytes(process))
        time.sleep(0.1)
    if process.returncode:
        raise RuntimeError(f"This failed: {' '.join(map(str, arguments))}")
    return time.perf_counter() - started, peak


def stratascope(workspace, *arguments):
    return command(STRATASCOPE, "--workspace", workspace, *arguments)
