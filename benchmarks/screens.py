"""The screen on real tissue: known answers, false findings and power. `python -m benchmarks.screens [PART...]`."""

import sys
from itertools import product
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit
from stratascope.api import ScreenSettings, Study
from stratascope.data.outcomes import Classes, Survival
from stratascope.stats.screening import normal_scores
from stratascope.stats.significance import LEVEL
from stratascope.workflows.measuring import measure_cohort
from stratascope.workflows.screening import Question
from threadpoolctl import threadpool_limits

from benchmarks.cohorts import COHORTS, KNOWN_ANSWERS, import_to_screen, phenotyped_share
from benchmarks.common import show

DRAWS = 400
PERMUTATIONS = 1999
PLANTED = 0.5  # log hazard ratio for one SD


def known_answers(study):
    rows = {}
    for name, outcome, classes in [*KNOWN_ANSWERS, *((name, "survival", None) for name in COHORTS)]:
        study.screen(name, outcome, ScreenSettings(classes=classes))
        tests, results = study.table(name, "screen-tests").set_index("test")["p"], study.table(name, "screen")
        leading = results.drop_duplicates("finding")["measurement"]
        rows[name, outcome] = {**tests[["all", "arrangement"]], "first": leading.iat[0], "second": leading.iat[1]}
    show("Screens of real cohorts", pd.DataFrame(rows).T.infer_objects(), 4)


def cell_types(study):
    shares = {seed: phenotyped_share(study, seed) for seed in range(5)}
    show("keren-tnbc's cells in their published compartment, by seed", pd.Series(shares))


def _measured(study, name):
    measurements = measure_cohort(study.workspace.cohort(name), lambda share, message: None)
    return measurements.by_patient().dropna(how="all"), measurements.catalogue["family"]


def _standard(values):
    return np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values))


def _survival(log_hazard, rng, events=0.7):
    """About that share of patients have the event."""
    times, ends = rng.exponential(np.exp(-log_hazard)), rng.exponential(events / (1 - events), len(log_hazard))
    return Survival(np.minimum(times, ends), times < ends)


def _outcome(signal, draw, rng):
    """In turns: survival with a log hazard ratio of 1 for one SD, and two classes with a log odds ratio of 2."""
    if draw % 2:
        return _survival(signal, rng)
    while (label := (rng.random(len(signal)) < expit(2 * signal)).astype(int)).std() < 0.3:
        continue
    return Classes(label, ("no", "yes"))


def _varied(values):
    """The measurements that every patient has, without a heap of ties."""
    return values.loc[:, values.nunique() > 0.8 * len(values)].dropna(axis=1)


def _null_p(kind, values, family, draw, rng):
    """The batch and the covariate follow the tissue closely, so a screen that ignored them would find it."""
    none, varied = np.empty((len(values), 0)), _varied(values)
    tissue = _standard(normal_scores(varied.iloc[:, [rng.integers(varied.shape[1])]].to_numpy())[:, 0])
    confounder = _standard(tissue + 0.5 * rng.normal(size=len(values)))
    batch = pd.qcut(confounder, 3, labels=False)
    shares = varied.loc[:, family == "shares"].sample(rng.integers(1, 4), axis=1, random_state=rng)
    signal, covariates, batches = {
        "shuffled": (np.zeros(len(values)), none, None),
        "batch": (_standard(batch), none, batch),
        "covariate": (confounder, confounder[:, None], None),
        "composition": (_standard(shares.apply(_standard).to_numpy() @ rng.normal(size=shares.shape[1])), none, None),
    }[kind]
    question = Question(values, family, _outcome(signal, draw, rng), covariates, batches)
    if kind == "composition":
        return question.arrangement(PERMUTATIONS, rng).p
    return question.screened(PERMUTATIONS, rng).overall_p


def false_findings(study):
    rates = {}
    for name in COHORTS:
        (values, family), rng = _measured(study, name), np.random.default_rng(14)
        rates[name] = {
            kind: np.mean([_null_p(kind, values, family, draw, rng) < LEVEL for draw in range(DRAWS)])
            for kind in ("shuffled", "batch", "covariate", "composition")
        }
    show(f"The share of {DRAWS} draws with p under {LEVEL}; for composition, of arrangement", pd.DataFrame(rates).T)


def power(study):
    """Survival follows one measurement of basel-100, drawn afresh each time."""
    (values, family), rng, rates = _measured(study, "basel-100"), np.random.default_rng(14), {}
    varied, none = _varied(values), np.empty((len(values), 0))
    pools = {"any": varied} | {name: varied.loc[:, family == name] for name in ("shares", "contacts")}
    for events, (name, pool) in product((0.3, 0.7, 0.95), pools.items()):
        found = []
        for _ in range(DRAWS):
            planted = _standard(normal_scores(pool.sample(axis=1, random_state=rng).to_numpy())[:, 0])
            question = Question(values, family, _survival(PLANTED * planted, rng, events), none, None)
            found.append(question.screened(PERMUTATIONS, rng).overall_p < LEVEL)
        rates[events, name] = np.mean(found)
    show(f"Power at a log hazard ratio of {PLANTED}, by the share with an event", pd.Series(rates).unstack())


def main(*parts):
    with TemporaryDirectory() as folder, threadpool_limits(1):
        study = Study(folder)
        for name in (*COHORTS, "damond-diabetes"):
            import_to_screen(study, name)
        for part in parts or ("known_answers", "false_findings", "power", "cell_types"):
            globals()[part](study)


if __name__ == "__main__":
    main(*sys.argv[1:])
