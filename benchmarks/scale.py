"""Whole slides, a cohort larger than the memory that it may use, and how time grows with each size."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from stratascope.api import Study

from benchmarks.common import show
from benchmarks.speed.cohorts import large, slides, training_cost, write_cohort
from benchmarks.speed.timing import stratascope

USUAL = {"patients": 60, "cells": 1000, "markers": 20}
COLUMNS = ["seconds", "peak, GB"]


def memory():
    costs = {"train, 2 slides of 1 million cells and 22 small images, 50 markers": training_cost(slides())}
    with TemporaryDirectory() as scratch:
        stratascope(
            slides(), "import", *write_cohort(Path(scratch, "cells.parquet"), [1_000_001], 50)[:1], "--name", "new"
        )
    costs["predict and explain, 1 slide"] = stratascope(slides(), "predict", "new", "--trained-on", "slides")
    Study(slides()).workspace.delete_cohort("new")
    costs["train, 1,000 patients, 10 million cells, 40 markers"] = training_cost(large())
    show("Memory, helper processes included", pd.DataFrame(costs, COLUMNS).T)


def _cost(patients, cells, markers):
    with TemporaryDirectory() as folder:
        stratascope(
            folder, "import", *write_cohort(Path(folder, "cells.parquet"), [cells] * patients, markers), "--name", "c"
        )
        return stratascope(folder, "train", "c")


def growth():
    costs = {f"{USUAL}": _cost(**USUAL)} | {
        f"10 times the {name}": _cost(**USUAL | {name: 10 * USUAL[name]}) for name in USUAL
    }
    table = pd.DataFrame(costs, COLUMNS).T
    show("All of train", table.assign(growth=table["seconds"] / table["seconds"].iat[0]))


def main(*parts):
    for part in parts or ("memory", "growth"):
        globals()[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
