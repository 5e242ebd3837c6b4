"""Small cohorts that the tests share."""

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
