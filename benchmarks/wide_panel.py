"""A million cells by 5,000 genes, 3% filled, through the command line. `python -m benchmarks.wide_panel [FOLDER]`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from stratascope.api import Study
from stratascope.simulate.wide_panels import PLANTED, simulate_transcripts

from benchmarks.common import show
from benchmarks.speed.timing import stratascope


def measure(folder):
    cells, clinical = simulate_transcripts(patients=50, cells=20_000, genes=5000, seed=101)
    print(f"{cells.X.nnz / cells.n_obs / cells.n_vars:.1%} filled")
    del cells.obs["cell_type"]
    cells.write_h5ad(folder / "cells.h5ad")
    clinical.to_csv(folder / "clinical.csv", index=False)
    del cells
    files = folder / "cells.h5ad", "--clinical", folder / "clinical.csv"
    commands = [("import", *files, "--name", "c", "--survival", "os", "months", "died")]
    for command in (*commands, ("phenotype", "c"), ("screen", "c"), ("train", "c")):
        show(command[0], pd.Series(stratascope(folder / "workspace", *command), ["seconds", "peak, GB"]), 2)
    study = Study(folder / "workspace")
    show("The screen's first", study.table("c", "screen").head(3)[["measurement", "p_adjusted"]], 4)
    show("Accuracy", study.table("c", "metrics").head(1))
    reasons = study.table("c", "contributions").query("rank == 1")["measurement"]
    print(f"\nThe planted gene is the first reason of {reasons.str.contains(PLANTED).mean():.0%} of the patients.")


def main(folder=None):
    with TemporaryDirectory() as scratch:
        measure(Path(folder or scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
