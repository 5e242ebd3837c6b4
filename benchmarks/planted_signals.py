"""Recovery and explanation of planted signals, on seeds that played no part in choosing the defaults."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score
from stratascope.evaluation.controls import removal
from stratascope.evaluation.crossval import explain_all
from stratascope.graphs.importance import cell_importance
from stratascope.simulate.cohorts import simulate_cohort, simulate_infiltration
from stratascope.stats.markers import FDR, differential
from stratascope.stats.metrics import headline

from benchmarks.common import DEFAULTS, cross_validate, outcome_of, show, tissue_of

KINDS = ("contact", "rare-marker", "cell-types", "two-contacts", "three-way")
SEEDS = (101, 102, 103)


def fitted(simulated, seed, label=None):
    tissue, outcome = tissue_of(simulated), outcome_of(simulated, label)
    judged = cross_validate(tissue, outcome, seed)
    explanation = explain_all(tissue, judged.judges)
    return tissue, outcome, judged, explanation, cell_importance(tissue, explanation.edge_mask, DEFAULTS.hops)


def contact_signal(kind, seed):
    simulated = simulate_cohort(kind, patients=250, seed=seed)
    tissue, outcome, judged, explanation, importance = fitted(simulated, seed)
    truth, model = headline(simulated.risk[:, None], outcome), headline(judged.score, outcome)
    planted = simulated.planted[tissue.cell]
    around = np.concatenate([c.start + KDTree(tissue.xy[c]).query(tissue.xy[c], 7)[1] for c in tissue.samples()])
    summed = explanation.contribution[around[planted != 0], 0].sum(axis=1)
    important, matched = removal(tissue, judged, outcome, importance, seed, [0.1])["score_change"]
    return {
        "true C": truth,
        "spacey C": model,
        "means C": headline(judged.prediction(np.empty(0), "means").score, outcome),
        "recovered": (model - 0.5) / (truth - 0.5),
        "contribution AUROC": roc_auc_score(planted[planted != 0] > 0, summed),
        "removal ratio": important / matched,
    }


def infiltration(seed):
    simulated = simulate_infiltration(seed=seed)
    tissue, outcome, judged, _, importance = fitted(simulated, seed, "label")
    planted, positive = simulated.planted[tissue.cell], outcome.label[tissue.patient] == 1

    def ratio(cells):
        return importance[cells & (planted > 0)].mean() / importance[cells & (planted < 0)].mean()

    ratios = {"positive samples": ratio(positive), "negative samples": ratio(~positive), "all": ratio(planted != 0)}
    return {"AUROC": headline(judged.score, outcome), **ratios}


def markers_between_random_groups(cohorts=1000):
    """The share of cohorts in which any marker is called."""
    called = 0
    for seed in range(cohorts):
        cells = simulate_cohort("rare-marker", patients=40, cells=100, seed=seed).cells
        means = cells.iloc[:, 6:].groupby(cells["patient_id"]).mean().sample(frac=1, random_state=seed)
        called += (differential(means[:20], means[20:])["q"] < FDR).any()
    return called / cohorts


def main():
    results = pd.DataFrame({(kind, seed): contact_signal(kind, seed) for kind in KINDS for seed in SEEDS}).T
    summary = results.groupby(level=0, sort=False).mean().assign(worst=results["recovered"].groupby(level=0).min())
    show("Contact-only signals, 250 patients, mean of three seeds", summary)
    toy = pd.DataFrame({seed: infiltration(seed) for seed in SEEDS}).T
    show("The paper's synthetic task: importance of CD8 cells in the tumour over those in the stroma", toy)
    print(f"\nAny marker called between random groups: {markers_between_random_groups():.3f}")


if __name__ == "__main__":
    main()
