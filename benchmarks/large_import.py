"""The peak memory and time of importing 10 million cells with 40 markers from the command line."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.common import show

PATIENTS, MARKERS, BLOCK = 1000, 40, 100_000


def write_cells(path, cells):
    """Patients come in no order, so the import has to sort."""
    rng, writer = np.random.default_rng(0), None
    for start in range(0, cells, BLOCK):
        patient = np.char.add("P", rng.integers(PATIENTS, size=BLOCK).astype(str))
        columns = {"patient_id": patient, "sample_id": patient, "cell_id": np.arange(start, start + BLOCK)}
        columns |= {axis: rng.uniform(0, 1000, BLOCK).round(2) for axis in "xy"}
        block = pa.table(columns | {f"CD{n}": rng.exponential(size=BLOCK).round(4) for n in range(MARKERS)})
        writer = writer or (csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter)(path, block.schema)
        writer.write_table(block)
    writer.close()


def measure(file_name, cells):
    with TemporaryDirectory() as scratch:
        write_cells(path := Path(scratch, file_name), cells)
        pd.DataFrame({"patient_id": [f"P{n}" for n in range(PATIENTS)]}).to_csv(
            Path(scratch, "clinical.csv"), index=False
        )
        command = [Path(sys.executable).with_name("stratascope"), "--workspace", scratch, "import", path]
        started = time.perf_counter()
        process = subprocess.Popen(
            [*command, "--clinical", Path(scratch, "clinical.csv"), "--name", "large"], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError("The import failed.")
        return {
            "file, GB": path.stat().st_size / 1e9,
            "peak, GB": usage.ru_maxrss * 1024 / 1e9,
            "seconds": time.perf_counter() - started,
        }


def main(cells=10_000_000):
    show(
        f"Import of {cells:,} cells",
        pd.DataFrame({name: measure(name, cells) for name in ("cells.csv", "cells.parquet")}).T,
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
