"""How often each p-value falls under 0.05 where there is no signal, and where there is a moderate one.

`python -m benchmarks.null_cohorts [SCENARIO...]`
"""

import sys

import numpy as np
import pandas as pd
from stratascope.data.outcomes import Classes, Survival
from stratascope.models.scaling import Scaling
from stratascope.models.summaries import summarise
from stratascope.simulate.cohorts import simulate_cohort
from stratascope.spatial.clustering import leiden_and_umap
from stratascope.stats.covariates import added_value
from stratascope.stats.cox import hazard_ratios
from stratascope.stats.cut_points import best_cut
from stratascope.stats.markers import FDR, differential
from stratascope.stats.significance import compare_groups, compare_pairs, score_test

from benchmarks.common import DEFAULTS, cross_validate, in_processes, outcome_of, show, tissue_of

PATIENTS, CELLS, MISSING_SHARE = 80, 150, 0.3
TINY_GROUPS = [30, 30, 1, 1, 2]


def with_gaps(covariates, rng):
    return covariates.assign(age=covariates["age"].mask(rng.random(len(covariates)) < MISSING_SHARE))


def with_batches(simulated, rng):
    """Three batches that stain differently and have different outcomes. Within each, the tissue says nothing."""
    batch, cells, clinical = rng.integers(3, size=PATIENTS), simulated.cells, simulated.clinical
    markers = cells.columns[6:]
    cells[markers] *= np.exp(rng.normal(0, 0.3, (3, len(markers))))[batch[pd.factorize(cells["patient_id"])[0]]]
    death, last_seen = 50 * rng.exponential(np.exp(1.0 - batch)), rng.uniform(30, 120, PATIENTS)
    clinical["months"], clinical["died"] = np.minimum(death, last_seen), death <= last_seen
    clinical["response"] = 1.5 * (batch - 1) + rng.logistic(size=PATIENTS) > 0
    return batch


def adjusted_p(term, covariates, outcome, batch=None):
    table = hazard_ratios(pd.concat([pd.Series(term, name="model"), covariates], axis=1), outcome, 2, batch)
    return table.loc[table["term"] == "model", "p"].tolist()


def p_values(scenario, seed, label):
    """Every test that a page shows of a run."""
    kind, rng = "contact" if scenario == "power" else "null", np.random.default_rng(seed)
    simulated = simulate_cohort(kind, patients=PATIENTS, cells=CELLS, seed=seed, effect=0.7)
    batch = with_batches(simulated, rng) if scenario == "batch" else None
    tissue, outcome = tissue_of(simulated), outcome_of(simulated, label)
    result = cross_validate(tissue, outcome.within(batch), seed)
    score, embedding = result.score[:, 0], result.embedding

    def clusters(rows):
        return leiden_and_umap(rows, DEFAULTS.resolution, seed, umap=False)[0]

    def between(groups, inflation=2, rows=slice(None)):
        return compare_groups(groups, outcome[rows], inflation, None if batch is None else batch[rows]).p

    cluster, half = clusters(embedding), np.arange(PATIENTS // 2)
    cluster = np.argsort(np.argsort(np.bincount(cluster, score) / np.bincount(cluster)))[cluster].astype(str)
    covariates, pairs = simulated.clinical[["age", "stage"]], compare_pairs(pd.Categorical(cluster), outcome, 2, batch)
    found = {
        "clusters": between(cluster),
        "clusters, plain test (never shown)": compare_groups(cluster, outcome, 1).p,
        "clusters within a subgroup": between(clusters(embedding[half]), rows=half),
        "the MLP's clusters": between(clusters(cross_validate(tissue, outcome.within(batch), seed, "mlp").embedding)),
        "score halves": between(pd.qcut(score, 2, labels=False)),
        "score tertiles": between(pd.qcut(score, 3, labels=False)),
        "a pair of clusters": pairs["p"].tolist(),
        "any pair, after Holm": pairs["p_holm"].min(),
        "a cluster's adjusted ratio": adjusted_p(cluster, covariates, outcome, batch),
        "the score's adjusted ratio": adjusted_p(score, covariates, outcome, batch),
        "the score": score_test(result.score, outcome, 2, batch=batch).p,
        "value added to covariates": added_value(result.score, outcome, 2, covariates, batch).p,
        "value added, with gaps": added_value(result.score, outcome, 2, with_gaps(covariates, rng), batch).p,
    }
    if label:
        scaling = Scaling.fit(tissue, result.folds[0].train)
        means, order = pd.DataFrame(summarise(tissue, "marker mean", scaling)), np.argsort(outcome.label, kind="stable")
        sides = means[outcome.label == 0], means[outcome.label == 1]
        q = differential(*sides, None if batch is None else batch[order])["q"]
        return found | {f"any marker between classes, at FDR {FDR}": q.min()}
    return found | {"the score's best cut": best_cut(pd.Series(score), outcome, 2, batch)[1].p}


def echo_p_values(_scenario, seed, label):
    """The tissue goes with outcome only by echoing a covariate, which some patients lack."""
    simulated = simulate_cohort("contact", patients=PATIENTS, cells=CELLS, seed=seed)
    tissue, outcome = tissue_of(simulated), outcome_of(simulated, label)
    score = cross_validate(tissue, outcome, seed).score
    covariates = with_gaps(pd.DataFrame({"age": simulated.risk}), np.random.default_rng(seed))
    return {
        "the score's adjusted ratio": adjusted_p(score[:, 0], covariates, outcome),
        "value added, with gaps": added_value(score, outcome, 2, covariates, None).p,
    }


def tiny_p_values(_scenario, seed, label):
    """Groups that no model made, so the tests are plain."""
    rng, groups = np.random.default_rng(seed), pd.Categorical(np.repeat(list("abcde"), TINY_GROUPS))
    death, last_seen = rng.exponential(size=(2, len(groups)))
    outcome = Survival(np.minimum(death, last_seen), death <= last_seen)
    if label:
        outcome = Classes((rng.random(len(groups)) < 0.3).astype(int), ("a", "b"))
    return {
        "all groups": compare_groups(groups.codes, outcome, 1).p,
        "any pair, after Holm": compare_pairs(groups, outcome, 1)["p_holm"].min(),
        "a group's ratio": hazard_ratios(pd.DataFrame({"group": groups}), outcome, 1)["p"].tolist(),
    }


# What gives a cohort's p-values, and how many cohorts are drawn for each kind of outcome.
SCENARIOS = {
    "null": (p_values, 75),
    "batch": (p_values, 40),
    "echo": (echo_p_values, 25),
    "tiny": (tiny_p_values, 2000),
    "power": (p_values, 30),
}


def rejections(scenario, label):
    tests, cohorts = SCENARIOS[scenario]
    found = pd.DataFrame(in_processes(tests, [(scenario, 1000 + seed, label) for seed in range(cohorts)]))
    shown = {test: found[test].explode().dropna().astype(float) for test in found}
    return pd.DataFrame({test: {"shown": len(p), "under 0.05": (p < 0.05).mean()} for test, p in shown.items()}).T


def main(*scenarios):
    for scenario in scenarios or SCENARIOS:
        for name, label in {"survival": None, "two classes": "response"}.items():
            show(f"{scenario}, {name}", rejections(scenario, label))


if __name__ == "__main__":
    main(*sys.argv[1:])
