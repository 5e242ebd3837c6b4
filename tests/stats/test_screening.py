"""The screen's tests and effects, against scipy, lifelines and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter
from scipy.stats import f_oneway, permutation_test, rankdata
from stratascope.data.outcomes import Classes, Survival
from stratascope.stats.effects import effects_per_sd
from stratascope.stats.screening import (
    Null,
    agreement_of_samples,
    beyond_composition,
    near_copies,
    normal_scores,
    screen,
)


def screened(values, outcome, null=None, permutations=999, family=None):
    null = null or Null.of(outcome, np.empty((len(values), 0)), None)
    family = np.zeros(values.shape[1], int) if family is None else family
    return screen(normal_scores(values), family, null, permutations, np.random.default_rng(0))


def classes(is_positive):
    return Classes(np.asarray(is_positive, int), ("no", "yes"))


@pytest.mark.parametrize("kind", ["cox", "logistic"])
def test_effects_with_ties_gaps_and_a_covariate(kind):
    rng = np.random.default_rng(0)
    values, age = rng.normal(3, 2, (300, 3)), rng.normal(60, 10, 300)
    time, event = np.ceil(5 * rng.exponential(np.exp(-values[:, 0] / 4 - age / 30 + 3))), rng.random(300) < 0.7
    values[::4, 1] = np.nan
    found = effects_per_sd(values, Survival(time, event) if kind == "cox" else time < 4, age[:, None])
    for column, (effect, error) in zip(values.T, found, strict=True):
        table = pd.DataFrame({"x": column, "age": age, "time": time, "event": event}).dropna()
        table["x"] /= table["x"].std()
        if kind == "cox":
            expected = CoxPHFitter().fit(table, "time", "event").summary.loc["x", ["coef", "se(coef)"]].tolist()
        else:
            fitted = sm.Logit(table["time"] < 4, sm.add_constant(table[["x", "age"]])).fit(disp=0)
            expected = [fitted.params["x"], fitted.bse["x"]]
        assert [effect, error] == pytest.approx(expected, rel=0.01)


def test_one_measurements_p_is_that_of_every_permutation():
    values, is_in = np.array([[1.0, 2, 3, 4, 6, 5, 7, 8, 9, 0]]).T, np.arange(10) >= 5
    scores = normal_scores(values)[:, 0]
    exact = permutation_test((scores[is_in], scores[~is_in]), lambda a, b: a.mean() - b.mean(), n_resamples=np.inf)
    found = screened(values, classes(is_in), permutations=50_000)
    assert [found.p[0], found.p_adjusted[0], found.overall_p] == pytest.approx([exact.pvalue] * 3, abs=0.01)


def test_the_family_wise_p_is_sidaks_for_independent_measurements_and_costs_nothing_for_copies():
    rng = np.random.default_rng(1)
    values, outcome = rng.normal(size=(400, 10)), classes(np.arange(400) % 2)
    values[:, 0] += 0.2 * outcome.label
    apart = screened(values, outcome, permutations=20_000, family=np.repeat([0, 1], 5))
    assert apart.p_adjusted == pytest.approx(1 - (1 - apart.p) ** 10, abs=0.03)
    copies = screened(values[:, [0] * 10], outcome)
    assert copies.p_adjusted == pytest.approx(copies.p)


@pytest.mark.parametrize("kind", ["batch", "covariate", "composition"])
def test_what_is_allowed_for_is_no_finding_and_what_lies_beyond_it_is(kind):
    rng, found = np.random.default_rng(2), {"plain": [], "allowed": [], "beyond": []}
    for _ in range(100):
        cause = rng.integers(3, size=80) - 1.0 if kind == "batch" else rng.normal(size=80)
        own, shares = rng.normal(size=(80, 8)), np.c_[rng.normal(size=(80, 9)), cause]
        values, none = own + cause[:, None], np.empty((80, 0))
        for name, effect in {"allowed": 0, "beyond": 1}.items():
            outcome = Survival(rng.exponential(np.exp(-cause - effect * own[:, 0])), rng.random(80) < 0.8)
            if kind == "composition":
                null = beyond_composition(shares, outcome, none, None)
            else:
                null = Null.of(outcome, none, cause) if kind == "batch" else Null.of(outcome, cause[:, None], None)
            found[name].append(screened(values, outcome, null, 199).overall_p < 0.05)
            found["plain"].append(screened(values, outcome, None, 199).overall_p < 0.05)
    assert min(np.mean(found["plain"]), np.mean(found["beyond"])) > 0.9
    assert np.mean(found["allowed"]) <= 0.1


def test_near_copies_go_with_the_first_that_they_resemble():
    a, b, c = np.random.default_rng(0).normal(size=(3, 200))
    assert near_copies(np.c_[a, b, -a + 0.1 * c, c, b], 2, 0.7).tolist() == [0, 1, 0, -1, 1]


def test_agreement_is_the_one_way_intraclass_correlation():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12, 1)) + rng.normal(size=(12, 3))
    ratio = f_oneway(*rankdata(values).reshape(12, 3)).statistic
    with_a_lone_sample = np.r_[values.ravel(), 9][:, None], np.arange(37) // 3
    assert agreement_of_samples(*with_a_lone_sample) == pytest.approx([(ratio - 1) / (ratio + 2)])
