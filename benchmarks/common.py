"""What the benchmarks share: tissue without files, and its cross-validation."""

import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from joblib import cpu_count
from stratascope.data.outcomes import Classes, Survival, assign_folds
from stratascope.data.tissue import Features, Tissue
from stratascope.evaluation.cross_validation import OutOfFold, fitted_folds
from stratascope.evaluation.tasks import Task, fit_tasks
from stratascope.models.outcome.spacey import TrainSettings
from stratascope.models.registry import Estimator
from stratascope.spatial.patches import build_image

DEFAULTS = TrainSettings()


def tissue_of(simulated):
    cells = simulated.cells
    patient, types = pd.factorize(cells["patient_id"])[0], pd.factorize(cells["cell_type"], sort=True)[0]
    values = cells.iloc[:, 6:].to_numpy(np.float32) if cells.shape[1] > 6 else np.eye(types.max() + 1, dtype="f")[types]
    xy, parts = cells[["x", "y"]].to_numpy(), cells.groupby(patient).indices
    images = (
        build_image(n, values=values[rows], xy=xy[rows], cell=rows, cell_type=types[rows]) for n, rows in parts.items()
    )
    features = Features(list(cells.columns[6:]), sorted(cells["cell_type"].unique()))
    return Tissue.of(images, np.arange(len(parts)), features)


def outcome_of(simulated, column=None):
    clinical = simulated.clinical
    if column is None:
        return Survival(clinical["months"].to_numpy(), clinical["died"].to_numpy(bool))
    label, names = pd.factorize(clinical[column], sort=True)
    return Classes(label, tuple(names))


def cross_validate(tissue, outcome, seed=0, model=None, **settings):
    """Out-of-fold results with the default settings, without calibration."""
    everyone, estimator = np.arange(tissue.patients), Estimator.of("outcome", model, {"seed": seed, **settings})
    folds = assign_folds(outcome, DEFAULTS.folds, np.random.default_rng(seed))
    whole = Task("", estimator, tissue, everyone, outcome, [seed])
    tasks = [whole.without(folds == fold, "", [seed, fold + 1]) for fold in range(DEFAULTS.folds)]
    return OutOfFold.aligning(tissue, fitted_folds(tasks, fit_tasks(tasks), everyone))[0]


def in_processes(work, cases):
    """`work(*case)` for each, in order. Small fits are bound by the interpreter, so processes beat threads."""
    with ProcessPoolExecutor(cpu_count(), initializer=_one_core) as pool:
        yield from pool.map(work, *zip(*cases, strict=True))


def _one_core():
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"


def show(title, table, digits=3):
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)
