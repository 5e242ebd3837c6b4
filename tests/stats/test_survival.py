"""Expected values come from R's survival package, by reference/survival.R, and from scikit-survival."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, chi2, chi2_contingency
from sksurv import metrics as sksurv
from stratascope.data.outcomes import Classes, Survival
from stratascope.selection.clinical_differences import clinical_differences
from stratascope.stats.calibration import default_horizon, survival_calibration, time_grid
from stratascope.stats.cox import hazard_ratios
from stratascope.stats.metrics import Prediction, brier_score, measure, resamples
from stratascope.stats.significance import INFLATION, compare_groups, compare_pairs, comparison_text
from stratascope.stats.survival import kaplan_meier, median_survival, restricted_mean, survival_at

REFERENCE = Path(__file__).parents[1] / "reference"
PATIENTS = pd.read_csv(REFERENCE / "patients.csv")
R = pd.read_csv(REFERENCE / "expected.csv").groupby("ind")["values"].apply(np.array)
OUTCOME = Survival(PATIENTS["time"].to_numpy(float), PATIENTS["event"].to_numpy(bool))
CURVES = [kaplan_meier(OUTCOME[(PATIENTS["group"] == group).to_numpy()]) for group in "abcd"]


def as_in_r(*names):
    return pytest.approx(np.squeeze(np.column_stack([R[name] for name in names])), rel=1e-4, nan_ok=True)


def test_curves_and_bands():
    found = np.array([survival_at(curve, 7) for curve in CURVES])
    assert found[:, 0] == as_in_r("survival")
    assert found[:3, 1:] == pytest.approx(np.c_[R["survival_low"], R["survival_high"]][:3])
    followed = int((PATIENTS.query("group == 'd'")["time"] >= 7).sum())  # and none of them has an event
    assert found[3, 1:] == pytest.approx(binomtest(followed, followed).proportion_ci())


def test_medians_reached_or_not():
    assert np.isnan(R["median"][2:]).all()
    assert np.array([median_survival(curve) for curve in CURVES]) == as_in_r("median", "median_low", "median_high")


def test_restricted_means():
    assert np.array([restricted_mean(curve, 15) for curve in CURVES]) == as_in_r("rmean", "rmean_error")


@pytest.mark.parametrize("inflation", [1, 2])
def test_log_rank_is_halved_for_model_groups(inflation):
    expected = chi2.sf(R["logrank"][0] / inflation, 3)
    assert compare_groups(PATIENTS["group"].to_numpy(), OUTCOME, inflation).p == pytest.approx(expected)


def test_tests_within_batches():
    groups, batch, classes = PATIENTS["group"].to_numpy(), np.arange(72) % 3, Classes(OUTCOME.strata, ("no", "yes"))
    assert compare_groups(groups, OUTCOME, 1, batch).p == pytest.approx(chi2.sf(R["logrank_within"][0], 3))
    assert compare_groups(groups, classes, 1, batch).p == pytest.approx(chi2.sf(R["classes_within"][0] * 72 / 71, 3))
    assert hazard_ratios(PATIENTS[["age"]], OUTCOME, 1, batch)["hazard_ratio"].iat[0] == as_in_r("ratio_within")


def test_groups_that_are_the_batches_get_no_p_or_ratio():
    batch = (PATIENTS["group"] == "a").to_numpy(int)
    assert "cannot be told from its batch" in compare_groups(batch, OUTCOME, 1, batch).withheld.reason
    assert hazard_ratios(pd.DataFrame({"term": batch}), OUTCOME, 1, batch)["note"].tolist() == ["cannot be estimated"]


def test_clinical_columns_between_groups():
    groups = PATIENTS["group"].astype("category")
    p = clinical_differences(PATIENTS[["age", "event"]], groups, 1).set_index("column")["p"]
    assert p["age"] == pytest.approx(chi2.sf(R["ranks"][0], 3))
    assert p["event"] == pytest.approx(chi2_contingency(pd.crosstab(groups, PATIENTS["event"])).pvalue)


def test_tiny_groups_do_not_raise_the_level():
    rng, groups = np.random.default_rng(0), np.repeat(range(5), [30, 30, 1, 1, 2])
    outcomes = [Survival(rng.exponential(size=64), np.ones(64, bool)) for _ in range(1500)]
    tests = [compare_groups(groups, outcome, 1) for outcome in outcomes]
    assert 0.035 < np.mean([test.found for test in tests]) < 0.07
    corrected = comparison_text(compare_groups(groups, outcomes[0], 2), outcomes[0])
    assert corrected.endswith("among 60 patients. It leaves out 4 in groups of under 10.")


def test_small_groups_get_the_exact_p_in_any_order():
    """Three deaths at one time, among groups of 10, 10 and 3. Only the split with all in the last is as extreme."""
    groups, died = np.repeat([0, 1, 2], [10, 10, 3]), np.arange(23) >= 20
    outcome, order = Survival(np.where(died, 1.0, 2.0), died), np.random.default_rng(0).permutation(23)
    test = compare_groups(groups, outcome, 1)
    assert test.p == pytest.approx(1 / math.comb(23, 3), abs=5e-4)
    assert compare_groups(groups[order], outcome[order], 1) == test


def test_tied_predictions_leave_no_bin_of_a_few_patients():
    predicted = np.r_[np.full(30, 0.7), 0.72, np.full(29, 0.75), np.linspace(0.8, 0.9, 30)]
    bins = survival_calibration(predicted, Survival(np.arange(1.0, 91), np.ones(90, bool)), 40)
    assert bins["patients"].tolist() == [30, 30, 15, 15]


def test_a_rare_class_does_not_make_a_finding():
    """Its one patient falls in the small group in 10 of 200 draws."""
    groups, label = np.repeat([0, 1], [10, 190]), np.r_[2, np.arange(199) % 2]
    assert chi2_contingency(pd.crosstab(groups, label)).pvalue < 0.001
    assert compare_groups(groups, Classes(label, tuple("abc")), 1).p == pytest.approx(10 / 200, abs=0.01)
    assert compare_groups(groups, Classes(label, tuple("abc")), 2).p > 0.5


@pytest.mark.parametrize(("unit", "year"), [("days", 365), ("weeks", 52), ("months", 12), ("years", 1)])
def test_the_default_horizon_is_the_same_in_every_unit(unit, year):
    outcome = Survival(year * 15 * np.linspace(0.02, 1, 101) ** 2, np.ones(101, bool))  # the median is 3.9 years
    assert default_horizon(outcome, time_grid(outcome, unit), unit) == 4 * year


def test_p_is_withheld_for_small_groups_and_outputs_not_held_out():
    assert "fewer than two groups" in compare_groups(np.arange(72) < 9, OUTCOME, 1).withheld.reason
    assert "held out" in compare_groups(PATIENTS["group"].to_numpy(), OUTCOME, INFLATION["no"]).withheld.reason


def test_pairs_with_holm():
    assert compare_pairs(pd.Categorical(PATIENTS["group"]), OUTCOME, 1)[["p", "p_holm"]].to_numpy() == as_in_r(
        "pairs", "holm"
    )


def test_cox_with_a_group_without_events():
    table = hazard_ratios(PATIENTS[["group", "age"]], OUTCOME, 1)
    assert table["note"].tolist() == ["reference", None, None, "no events", None]
    found = table.loc[[1, 2, 4], ["hazard_ratio", "ci_low", "p", "proportional_p"]].to_numpy()
    assert found == as_in_r("ratio", "ratio_low", "ratio_p", "proportional")


def test_only_the_models_term_is_widened():
    table = hazard_ratios(PATIENTS[["group", "age"]], OUTCOME, 2).loc[[1, 2, 4]]
    widths = np.log(table["hazard_ratio"] / table["ci_low"]) / np.log(R["ratio"] / R["ratio_low"])
    assert widths.tolist() == pytest.approx([2**0.5, 2**0.5, 1], rel=1e-4)


def test_the_cox_loss_follows_efron():
    loss, gradient = OUTCOME.loss(0.3 * PATIENTS[["score"]].to_numpy())
    assert -loss == pytest.approx(R["efron"][0])
    assert -gradient[:, 0] == pytest.approx(R["efron_gradient"])


def test_concordance_with_tied_times_and_scores():
    found = measure(Prediction(PATIENTS[["score"]].to_numpy()), OUTCOME, np.empty(0), resamples(72, 0))
    assert [found["c_index"][0], found["uno_c"][0]] == pytest.approx([R["harrell"][0], R["uno"][0]])


def test_brier_and_auc_allow_for_censoring():
    rng = np.random.default_rng(0)
    score = rng.normal(size=200)
    death, seen = rng.exponential(10 * np.exp(-score)), rng.uniform(0, 30, 200)
    outcome, times = Survival(np.minimum(death, seen), death < seen), np.array([3.0, 5.0, 9.0])
    survival, table = np.exp(-times * np.exp(score[:, None]) / 10), np.rec.fromarrays([outcome.event, outcome.time])
    found = measure(Prediction(score[:, None], survival), outcome, times, resamples(200, 0))
    assert found["integrated_brier"][0] == pytest.approx(sksurv.integrated_brier_score(table, table, survival, times))
    assert found["time_auc"][0] == pytest.approx(sksurv.cumulative_dynamic_auc(table, table, score, 5.0)[0][0])
    assert brier_score(survival[:, 0], outcome, 3, np.ones(200)) == pytest.approx(
        sksurv.brier_score(table, table, survival[:, 0], 3)[1][0]
    )


def test_true_probabilities_are_calibrated_under_heavy_censoring():
    rng = np.random.default_rng(0)
    rate = np.exp(rng.normal(size=20_000)) / 10
    death, seen = rng.exponential(1 / rate), rng.uniform(0, 12, len(rate))
    bins = survival_calibration(np.exp(-6 * rate), Survival(np.minimum(death, seen), death < seen), 6)
    assert bins["observed"].to_numpy() == pytest.approx(bins["predicted"], abs=0.035)


def test_the_time_grid_holds_whole_years():
    assert {365, 1825} <= set(time_grid(Survival(np.array([3, 4000.0]), np.ones(2, bool)), "days"))
