"""How often each p-value falls under 0.05 where there is no signal, and where there is a moderate one."""

import sys

import numpy as np
import pandas as pd
from stratascope.evaluation.baselines import perceptron_baseline, summaries
from stratascope.evaluation.crossval import align, score_each
from stratascope.graphs.mapping import leiden_and_umap
from stratascope.simulate.cohorts import simulate_cohort
from stratascope.stats.cox import hazard_ratios
from stratascope.stats.testing import compare_groups, compare_pairs, score_test

from benchmarks.common import DEFAULTS, cross_validate, outcome_of, show, tissue_of

PATIENTS, CELLS = 80, 150


def p_values(kind, seed, effect, label):
    simulated = simulate_cohort(kind, patients=PATIENTS, cells=CELLS, seed=seed, effect=effect)
    tissue, outcome = tissue_of(simulated), outcome_of(simulated, label)
    judged = cross_validate(tissue, outcome, seed)
    score, embedding = (
        judged.score[:, 0],
        judged.embedding(align(score_each([(judge.model, tissue) for judge in judged.judges]), judged.judges)),
    )
    designs = [summaries(tissue, judge, True) for judge in judged.judges]

    def clusters(rows):
        return leiden_and_umap(rows, DEFAULTS.resolution, seed, umap=False)[0]

    cluster, half = clusters(embedding), np.arange(PATIENTS // 2)
    cluster = np.argsort(np.argsort(np.bincount(cluster, score) / np.bincount(cluster)))[cluster].astype(str)
    mlp = clusters(perceptron_baseline(designs, judged.judges, np.empty(0), seed)[1])
    covariates, pairs = simulated.clinical[["age", "stage"]], compare_pairs(pd.Categorical(cluster), outcome, 2)
    design = pd.get_dummies(covariates, drop_first=True).to_numpy(float)

    def cox(first):
        if label:
            return []
        table = hazard_ratios(pd.concat([pd.Series(first, name="model"), covariates], axis=1), outcome, 2)
        return table.loc[table["term"] == "model", "p"].tolist()

    return {
        "clusters": compare_groups(cluster, outcome, 2).p,
        "clusters, plain test (never shown)": compare_groups(cluster, outcome, 1).p,
        "clusters within a subgroup": compare_groups(clusters(embedding[half]), outcome[half], 2).p,
        "the MLP's clusters": compare_groups(mlp, outcome, 2).p,
        "score halves": compare_groups(pd.qcut(score, 2, labels=False), outcome, 2).p,
        "score tertiles": compare_groups(pd.qcut(score, 3, labels=False), outcome, 2).p,
        "a pair of clusters": pairs["p"].tolist(),
        "any pair, after Holm": pairs["p_holm"].min(),
        "a cluster's hazard ratio": cox(cluster),
        "the score's hazard ratio": cox(score),
        "the score": score_test(judged.score, outcome, 2).p,
        "value added to covariates": score_test(judged.score, outcome, 2, design).p,
    }


def rejections(kind, cohorts, effect=0.0, label=None):
    found = pd.DataFrame([p_values(kind, 1000 + seed, effect, label) for seed in range(cohorts)])
    shown = {test: found[test].explode().dropna().astype(float) for test in found}
    return pd.DataFrame({test: {"shown": len(p), "under 0.05": (p < 0.05).mean()} for test, p in shown.items()}).T


def main(cohorts=300):
    show(f"{cohorts} null cohorts, two classes", rejections("null", cohorts, label="response"))
    show(f"{cohorts // 2} null cohorts, survival", rejections("null", cohorts // 2))
    show(
        f"{cohorts // 10} cohorts with a log hazard ratio of 0.7 a deviation", rejections("contact", cohorts // 10, 0.7)
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
