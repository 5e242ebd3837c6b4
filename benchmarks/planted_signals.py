"""Recovery and explanation of planted signals, on seeds that played no part in choosing the defaults."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score
from stratascope.evaluation.controls import removal
from stratascope.evaluation.cross_validation import explain_all
from stratascope.simulate.cohorts import simulate_cohort, simulate_infiltration
from stratascope.stats.markers import FDR, differential
from stratascope.stats.metrics import headline

from benchmarks.common import cross_validate, in_processes, outcome_of, show, tissue_of

EFFECTS = dict.fromkeys(("contact", "rare-marker", "cell-types", "two-contacts", "three-way"), 1.2) | {
    "rare-state": 0.8
}
SEEDS = range(101, 106)


def fitted(simulated, seed, label=None):
    tissue, outcome = tissue_of(simulated), outcome_of(simulated, label)
    result = cross_validate(tissue, outcome, seed)
    explained = [one for chunk in explain_all(tissue, result.folds) for one in chunk]
    return (
        tissue,
        outcome,
        result,
        explained,
        simulated.planted[np.concatenate([image.cell for image in tissue.images()])],
    )


def contact_signal(kind, seed):
    simulated = simulate_cohort(kind, patients=250, seed=seed, effect=EFFECTS[kind])
    tissue, outcome, result, explained, planted = fitted(simulated, seed)
    truth, model = headline(simulated.risk[:, None], outcome), headline(result.score, outcome)
    nearest = [KDTree(image.xy).query(image.xy, 7)[1] for image in tissue.images()]
    summed = np.concatenate(
        [one.contribution[rows, 0].sum(axis=1) for one, rows in zip(explained, nearest, strict=True)]
    )
    summed, importance = summed[planted != 0], [one.importance for one in explained]
    important, matched = removal(tissue, result, outcome, importance, seed, [0.1])["score_change"]
    return {
        "true C": truth,
        "spacey C": model,
        "measurements C": headline(result.by_name("measurements"), outcome),
        "network C": headline(result.by_name("network"), outcome),
        "means C": headline(result.by_name("means"), outcome),
        "recovered": (model - 0.5) / (truth - 0.5),
        "contribution AUROC": roc_auc_score(planted[planted != 0] > 0, summed),
        "removal ratio": important / matched,
    }


def infiltration(seed):
    simulated = simulate_infiltration(seed=seed)
    tissue, outcome, result, explained, planted = fitted(simulated, seed, "label")
    importance, positive = (
        np.concatenate([one.importance for one in explained]),
        outcome.label.repeat(tissue.sizes) == 1,
    )

    def ratio(cells):
        return importance[cells & (planted > 0)].mean() / importance[cells & (planted < 0)].mean()

    ratios = {"positive samples": ratio(positive), "negative samples": ratio(~positive), "all": ratio(planted != 0)}
    return {"AUROC": headline(result.score, outcome), **ratios}


def markers_between_random_groups(cohorts=1000):
    """The share of cohorts in which any marker is called."""
    called = 0
    for seed in range(cohorts):
        cells = simulate_cohort("rare-marker", patients=40, cells=100, seed=seed).cells
        means = cells.iloc[:, 6:].groupby(cells["patient_id"]).mean().sample(frac=1, random_state=seed)
        called += (differential(means[:20], means[20:])["q"] < FDR).any()
    return called / cohorts


def main():
    cases = [(kind, seed) for kind in EFFECTS for seed in SEEDS]
    results = pd.DataFrame(in_processes(contact_signal, cases), pd.MultiIndex.from_tuples(cases))
    summary = results.groupby(level=0, sort=False).mean().assign(worst=results["recovered"].groupby(level=0).min())
    show("Contact-only signals, 250 patients, mean of five seeds", summary)
    toy = pd.DataFrame(in_processes(infiltration, [(seed,) for seed in SEEDS]), SEEDS)
    show("The paper's synthetic task: importance of CD8 cells in the tumour over those in the stroma", toy)
    print(f"\nAny marker called between random groups: {markers_between_random_groups():.3f}")


if __name__ == "__main__":
    main()
