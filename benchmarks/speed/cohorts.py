"""Large simulated cohorts. They are kept between runs if STRATASCOPE_BENCHMARKS names a folder."""

import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet
from scipy.spatial import KDTree
from stratascope.api import Study

from benchmarks.speed.timing import stratascope

_temporary = TemporaryDirectory()
FOLDER = Path(os.environ.get("STRATASCOPE_BENCHMARKS", _temporary.name))
TYPES = np.array(["Tumour", "Stroma", "T cell", "B cell"])


def _image(name, cells, markers, risk, rng):
    """Nests of tumour, with more of the T cells outside them the higher the risk."""
    xy = rng.uniform(0, 10 * cells**0.5, (cells, 2)).round(2)
    outside = KDTree(xy[: max(2, cells // 1000)]).query(xy)[0] > 150
    draw, immune = rng.random(cells), 0.1 * (1 + np.tanh(risk) * np.where(outside, 1, -1))
    kind = np.where(draw < immune, 2, np.where(draw > 0.95, 3, outside))
    values = rng.standard_exponential((markers, cells))
    values[kind, np.arange(cells)] += 4
    columns = {"patient_id": [name] * cells, "cell_id": np.arange(cells), "x": xy[:, 0], "y": xy[:, 1]}
    return pa.table(columns | {"cell_type": TYPES[kind]} | {f"CD{n + 1}": own.round(4) for n, own in enumerate(values)})


def write_cohort(cells_file, sizes, markers):
    """One image a patient, of each of these sizes. Returns the arguments that import it."""
    rng, writer = np.random.default_rng(0), None
    names, risk = [f"P{n + 1}" for n in range(len(sizes))], rng.normal(size=len(sizes))
    cells_file.parent.mkdir(parents=True, exist_ok=True)
    for name, size, own in zip(names, sizes, risk, strict=True):
        table = _image(name, size, markers, own, rng)
        writer = writer or (csv.CSVWriter if cells_file.suffix == ".csv" else parquet.ParquetWriter)(
            cells_file, table.schema
        )
        writer.write_table(table)
    writer.close()
    times, ends = 60 * rng.exponential(np.exp(-risk)), rng.uniform(24, 120, len(sizes))
    clinical = {"patient_id": names, "months": np.minimum(times, ends).round(1) + 0.1, "died": (times < ends) * 1}
    clinical |= {"age": rng.integers(35, 85, len(sizes)), "stage": rng.choice(["I", "II", "III"], len(sizes))}
    pd.DataFrame(clinical).to_csv(clinical_file := cells_file.with_name("clinical.csv"), index=False)
    return cells_file, "--clinical", clinical_file, "--survival", "os", "months", "died", "--covariates", "age,stage"


def imported(name, sizes, markers):
    """A workspace with this one cohort."""
    if not Study(workspace := FOLDER / name).workspace.cohort_names():
        with TemporaryDirectory() as scratch:
            stratascope(
                workspace, "import", *write_cohort(Path(scratch, "cells.parquet"), sizes, markers), "--name", name
            )
    return workspace


def large():
    return imported("large", [10_000] * 1000, 40)


def slides():
    return imported("slides", [1_000_000] * 2 + [2000] * 22, 50)


@cache
def training_cost(workspace):
    return stratascope(workspace, "train", workspace.name)


def trained(workspace):
    if not Study(workspace).workspace.runs():
        training_cost(workspace)
    return workspace
