"""What the benchmarks share: simulated tissue without files, and the real cohorts."""

import numpy as np
import pandas as pd
from stratascope.evaluation.crossval import Judged, fit_tasks, fold_judges, fold_tasks
from stratascope.graphs.build import build_image
from stratascope.graphs.tissue import Tissue
from stratascope.outcomes import Classes, Survival, assign_folds
from stratascope.settings import TrainSettings

DEFAULTS = TrainSettings()


def tissue_of(simulated):
    cells = simulated.cells
    patient, types = pd.factorize(cells["patient_id"])[0], pd.factorize(cells["cell_type"], sort=True)[0]
    values = cells.iloc[:, 6:].to_numpy(np.float32) if cells.shape[1] > 6 else np.eye(types.max() + 1, dtype="f")[types]
    xy, parts = cells[["x", "y"]].to_numpy(), cells.groupby(patient).indices
    images = (
        build_image(n, values=values[rows], xy=xy[rows], cell=rows, cell_type=types[rows]) for n, rows in parts.items()
    )
    return Tissue.of(images, np.arange(len(parts)))


def outcome_of(simulated, column=None):
    clinical = simulated.clinical
    if column is None:
        return Survival(clinical["months"].to_numpy(), clinical["died"].to_numpy(bool))
    label, names = pd.factorize(clinical[column], sort=True)
    return Classes(label, tuple(names))


def cross_validate(tissue, outcome, seed=0, settings=DEFAULTS):
    everyone = np.arange(tissue.patients)
    folds = assign_folds(outcome, settings.folds, np.random.default_rng(seed))
    tasks = fold_tasks("fold-", tissue, everyone, outcome, folds, [seed])
    return Judged.of(tissue, fold_judges(tasks, fit_tasks(tasks, settings), everyone))


def show(title, table, digits=3):
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)
