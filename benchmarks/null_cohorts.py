"""How often each p-value falls under 0.05 where there is no signal, and where there is a moderate one."""

import sys

import numpy as np
import pandas as pd
from stratascope.evaluation.crossval import align
from stratascope.evaluation.mapping import leiden_and_umap
from stratascope.simulate.cohorts import simulate_cohort
from stratascope.stats.cox import hazard_ratios
from stratascope.stats.testing import compare_groups, compare_pairs, score_test

from benchmarks.common import DEFAULTS, cross_validate, outcome_of, show, tissue_of

PATIENTS, CELLS = 80, 150


def p_values(kind, seed, effect):
    simulated = simulate_cohort(kind, patients=PATIENTS, cells=CELLS, seed=seed, effect=effect)
    tissue, outcome = tissue_of(simulated), outcome_of(simulated)
    judged = cross_validate(tissue, outcome, seed)
    projections = align(tissue, judged.judges)
    cluster = leiden_and_umap(judged.embedding(projections), DEFAULTS.resolution, seed, umap=False)[0]
    score = judged.score[:, 0]
    cluster = np.argsort(np.argsort(np.bincount(cluster, score) / np.bincount(cluster)))[cluster].astype(str)
    halves, tertiles = (pd.qcut(score, count, labels=False).astype(str) for count in (2, 3))
    covariates = simulated.clinical[["age", "stage"]]

    def cox(first):
        table = hazard_ratios(pd.concat([pd.Series(first, name="model"), covariates], axis=1), outcome, 2)
        return table.loc[table["term"] == "model", "p"].tolist()

    pairs = compare_pairs(pd.Categorical(cluster), outcome, 2)
    return {
        "clusters": [compare_groups(cluster, outcome, 2).p],
        "clusters, plain log-rank (never shown)": [compare_groups(cluster, outcome, 1).p],
        "score halves": [compare_groups(halves, outcome, 2).p],
        "score tertiles": [compare_groups(tertiles, outcome, 2).p],
        "a pair of clusters": pairs["p"].tolist(),
        "any pair, after Holm": [pairs["p_holm"].min()],
        "a cluster's hazard ratio": cox(cluster),
        "the score's hazard ratio": cox(score),
        "the score": [score_test(judged.score, outcome, 2).p],
        "value added to covariates": [
            score_test(judged.score, outcome, 2, pd.get_dummies(covariates, drop_first=True).to_numpy(float)).p
        ],
    }


def rejections(kind, cohorts, effect=0.0):
    found = pd.DataFrame([p_values(kind, 1000 + seed, effect) for seed in range(cohorts)])
    shown = {test: found[test].explode().dropna().astype(float) for test in found}
    return pd.DataFrame({test: {"shown": len(p), "under 0.05": (p < 0.05).mean()} for test, p in shown.items()}).T


def main(cohorts=300):
    show(f"{cohorts} null cohorts", rejections("null", cohorts))
    show(f"{cohorts // 5} cohorts with a log hazard ratio of 0.7 a deviation", rejections("contact", cohorts // 5, 0.7))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
