"""Importing, and comparing markers."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import scanpy
from stratascope.api import Study
from stratascope.stats.markers import differential, marker_means
from stratascope.store.run import Run

from benchmarks.speed.cohorts import imported, write_cohort
from benchmarks.speed.timing import command, race, row, stratascope

PLAIN_IMPORT = """
import sys, duckdb, pandas
cells = pandas.read_csv(sys.argv[1])
with duckdb.connect(sys.argv[2]) as connection:
    connection.execute("CREATE TABLE stored AS FROM cells")
"""


def importing(patients):
    with TemporaryDirectory() as folder:
        arguments = write_cohort(Path(folder, "cells.csv"), [10_000] * patients, 40)
        theirs = command(sys.executable, "-c", PLAIN_IMPORT, arguments[0], Path(folder, "plain.duckdb"))
        ours = stratascope(folder, "import", *arguments, "--name", "c")
    note = f"peak {ours[1]:.1f} GB, against {theirs[1]:.1f}"
    return row(f"Importing a CSV of {patients / 100:g} million cells", 2, theirs[0], ours[0], note)


def markers():
    """scanpy starts with the cells in memory, and ours reads the sums by patient that a run stores."""
    study = Study(imported("million", [10_000] * 100, 40))
    cells, patients = study.table("million", "cells"), study.table("million", "patients")[["patient_id"]]
    study.load_outputs("million", patients.assign(score=np.arange(100.0)), held_out="no")
    first, path = patients["patient_id"][:50], study.workspace.run("million").path
    data = scanpy.AnnData(cells.filter(like="CD").reset_index(drop=True).rename(index=str))
    data.obs["group"] = np.where(cells["patient_id"].isin(first), "a", "b")
    data.obs["group"] = data.obs["group"].astype("category")

    def ours():
        run = Run(path)
        means = marker_means(run.table("profiles"), run.cohort.markers)
        differential(means.loc[first], means.drop(first))

    def theirs():
        scanpy.tl.rank_genes_groups(data, "group", groups=["a"], reference="b", method="wilcoxon")

    return race("Markers by patient, beside scanpy's test of 1 million cells", None, theirs, ours, rounds=3)


def rows():
    yield from (importing(100), importing(1000), markers())
