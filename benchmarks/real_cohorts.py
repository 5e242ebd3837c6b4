"""The frozen default beside its rivals on the real cohorts, over five seeds.

`python -m benchmarks.real_cohorts [classes | survival | follicles]...`
"""

import sys
from collections import defaultdict
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from stratascope.api import Study
from stratascope.evaluation.cross_validation import explain_all
from stratascope.spatial.design import Design, Glimpse
from stratascope.spatial.terms import Sample
from stratascope.stats.metrics import headline

from benchmarks.cohorts import COHORTS, KNOWN_ANSWERS, WITH_SURVIVAL, import_to_screen
from benchmarks.common import cross_validate, in_processes, show
from benchmarks.real_tissue import real_task

SEEDS = range(5)
RIVALS = ("space-gm", "ali", "mil")
RARE = 0.01  # of the cells


def accuracies(folder, task, model):
    """The C-index or the AUROC of the model and its parts, for each seed."""
    tissue, outcome = real_task(Study(folder), *task)
    rows = []
    for seed in SEEDS:
        result = cross_validate(tissue, outcome, seed, model)
        rows.append({model: headline(result.score, outcome)})
        rows[-1] |= {part: headline(result.by_name(part), outcome) for part in result.scores[0].parts}
    show(f"{task[:2]}", table := pd.DataFrame(rows).agg(["mean", "std"]).T)
    return table["mean"]


def compare(folder, tasks, models):
    cases = [(folder, task, model) for model in models for task in tasks]
    by_task = defaultdict(dict)
    for (_, task, _), found in zip(cases, in_processes(accuracies, cases), strict=True):
        by_task[f"{task[0]}, {task[1]}"] |= found.to_dict()
    table = pd.DataFrame(by_task)
    show("Mean of five seeds", table.assign(mean=table.mean(axis=1)))


def important_in_clr(folder, seed):
    """Shares of CLR patients' cells, and of their important ones. A follicle is the niche richest in B cells."""
    tissue, outcome = real_task(Study(folder), "schurch-crc", "Group")
    images, names = list(tissue.images()), tissue.features.types
    design = Design.fit(
        [Glimpse.of(one, tissue.features, len(one) / tissue.sizes.sum()) for one in images], tissue.features
    )
    niche, types = (
        np.concatenate(parts)
        for parts in zip(*((Sample(one, design).niche, one.cell_type) for one in images), strict=True)
    )
    kinds = {
        "follicle": niche == design.niche_make_up[:, names.index("B cells")].argmax(),
        "rare types": np.bincount(types)[types] < RARE * len(types),
    }
    folds = cross_validate(tissue, outcome, seed).folds
    important = np.concatenate([one.important for chunk in explain_all(tissue, folds) for one in chunk])
    is_clr = (outcome.label == outcome.names.index("CLR")).repeat(tissue.sizes)
    return {
        f"{kind}, of {among}": cells[rows].mean()
        for kind, cells in kinds.items()
        for among, rows in (("all", is_clr), ("important", is_clr & important))
    }


def main(*parts):
    parts = parts or ("classes", "survival", "follicles")
    with TemporaryDirectory() as folder:
        for cohort in WITH_SURVIVAL:
            import_to_screen(Study(folder), cohort)
        if "classes" in parts:
            compare(folder, [task for task in KNOWN_ANSWERS if task[0] in COHORTS], ("spacey", *RIVALS))
        if "follicles" in parts:
            show("schurch-crc", pd.DataFrame(in_processes(important_in_clr, [(folder, seed) for seed in SEEDS])))
        if "survival" in parts:
            compare(folder, [(cohort, "survival") for cohort in reversed(WITH_SURVIVAL)], ("spacey",))


if __name__ == "__main__":
    main(*sys.argv[1:])
