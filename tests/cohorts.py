"""Small cohorts that the tests share."""

import numpy as np
import pandas as pd
from stratascope.api import ExpressionSettings, ImportOptions, TrainSettings
from stratascope.simulate.cohorts import simulate_cohort

OPTIONS = ImportOptions(survival=[("survival", "months", "died")], labels=["response", "stage"], covariates=["age"])
QUICK = TrainSettings(epochs=4, folds=3)
QUICK_EXPRESSION = ExpressionSettings(encoder="colour", genes=25, decoded=10, width=16, epochs=20, crops=(100, 200))


def small_cohort(seed=7, patients=60, kind="contact"):
    """Two images a patient, in two batches."""
    simulated = simulate_cohort(kind, patients=patients, cells=320, seed=seed, effect=2)
    cells = simulated.cells
    left = cells["x"] < cells.groupby("patient_id")["x"].transform("median")
    cells["batch"] = left.map({True: "A", False: "B"})
    cells["sample_id"] = cells["patient_id"] + "-" + cells["batch"]
    return simulated


def write_cosmx(folder, slide, fields=2, cells=30, genes=250, seed=0):
    """Flat files as AtoMx exports them. Returns the genes' counts by field and cell."""
    rng, index = np.random.default_rng(seed), pd.MultiIndex.from_product([range(1, fields + 1), range(cells + 1)])
    index = index.set_names(["fov", "cell_ID"])
    counts = pd.DataFrame(rng.poisson(0.3, (len(index), genes)), index).add_prefix("Gene")
    local = rng.random((len(index), 2)) * 4000
    table = pd.DataFrame(local, index, ["CenterX_local_px", "CenterY_local_px"]).assign(
        CenterX_global_px=local[:, 0] + 4256.0 * index.codes[0], CenterY_global_px=9000 - local[:, 1], slide_ID=1
    )
    folder.mkdir(parents=True)
    table.drop(0, level=1).sample(frac=1, random_state=0).to_csv(folder / f"{slide}_metadata_file.csv")
    counts.assign(Negative1=5, SystemControl12=9).to_csv(folder / f"{slide}_exprMat_file.csv")
    (folder / f"{slide}_fov_positions_file.csv").write_text("FOV,x_global_px,y_global_px\n1,0,0\n2,4256,0\n")
    return counts
