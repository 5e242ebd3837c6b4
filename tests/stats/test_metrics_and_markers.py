import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sklearn
from sklearn.linear_model import LogisticRegression
from stratascope.data.graph import Graph
from stratascope.data.outcomes import Classes, Survival
from stratascope.results.regions import ExplainedCells
from stratascope.selection.divisions import by_column, by_score
from stratascope.spatial.zones import guess_compartment, zones
from stratascope.stats.batches import patient_batches
from stratascope.stats.covariates import added_value
from stratascope.stats.markers import differential, marker_means, type_shares
from stratascope.stats.metrics import Prediction, headline, measure, metric_tables, resamples
from stratascope.stats.regression import fit_ridge
from stratascope.stats.significance import score_test


@pytest.mark.parametrize("classes", [2, 3])
def test_class_metrics_equal_scikit_learns_on_a_fitted_model(classes):
    """The classes lie in order, so the middle one's raw score ranks nothing, and only its probability does."""
    rng = np.random.default_rng(0)
    label = rng.integers(classes, size=90)
    design = (label + rng.normal(0, 0.4, 90)).round(1)[:, None]
    model, weights = LogisticRegression().fit(design, label), resamples(90, 2)
    scores, probability = model.decision_function(design).reshape(90, -1), model.predict_proba(design)
    outcome, called = Classes(label, tuple("abc"[:classes])), model.predict(design)
    compared = probability[:, 1] if classes == 2 else probability

    found = measure(Prediction(scores, probability), outcome, np.empty(0), weights)
    for n, weight in enumerate(weights):
        expected = {
            "auroc": sklearn.roc_auc_score(label, compared, sample_weight=weight, multi_class="ovr"),
            "auprc": sklearn.average_precision_score(label, compared, sample_weight=weight),
            "accuracy": sklearn.accuracy_score(label, called, sample_weight=weight),
            "f1": sklearn.f1_score(label, called, sample_weight=weight, average="binary" if classes == 2 else "macro"),
            "brier": sklearn.brier_score_loss(label, compared, sample_weight=weight),
        }
        assert {name: found[name][n] for name in expected} == pytest.approx(expected)
    assert headline(scores, outcome) == pytest.approx(sklearn.roc_auc_score(label, compared, multi_class="ovr"))


def test_differences_are_paired():
    rng = np.random.default_rng(0)
    same = Prediction(rng.normal(size=(50, 1)))
    gaps = metric_tables({"a": same, "b": same}, Classes(rng.integers(2, size=50), ("x", "y")), np.empty(0), 2)[1]
    assert (gaps[["value", "ci_low", "ci_high"]] == 0).all(axis=None)


def test_ridge_equals_scikit_learns():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(60, 4))
    label = (design[:, 0] + rng.normal(size=60) > 0).astype(int)
    expected = LogisticRegression(C=1 / 4, tol=1e-8).fit(design, label).coef_.T
    assert fit_ridge(design, Classes(label, ("a", "b")), 4)[0] == pytest.approx(expected, abs=1e-3)


def test_a_score_that_repeats_a_covariate_adds_nothing():
    rng = np.random.default_rng(0)
    covariate = rng.normal(size=(300, 1))
    outcome = Classes((2 * covariate[:, 0] + rng.logistic(size=300) > 0).astype(int), ("a", "b"))
    score = covariate + 0.3 * rng.normal(size=(300, 1))
    assert score_test(score, outcome, 1).found
    assert not score_test(-score, outcome, 1).found
    assert not score_test(score, outcome, 1, covariate).found


def test_gaps_in_a_covariate_give_its_echo_no_added_value():
    rng, tests = np.random.default_rng(0), []
    for _ in range(200):
        covariate = rng.normal(size=150)
        outcome = Survival(rng.exponential(np.exp(-1.2 * covariate)), np.ones(150, bool))
        score = (covariate + 0.3 * rng.normal(size=150))[:, None]
        table = pd.DataFrame({"grade": np.where(np.arange(150) < 45, np.nan, covariate)})
        tests.append(added_value(score, outcome, 1, table, None))
    assert np.mean([test.p < 0.05 for test in tests]) < 0.08
    assert {test.patients for test in tests} == {105}


def test_a_score_and_an_outcome_that_share_only_a_batch_do_not_go_together():
    rng, batch, found = np.random.default_rng(0), np.arange(90) % 3, []
    for _ in range(200):
        outcome = Classes((2 * (batch - 1) + rng.logistic(size=90) > 0).astype(int), ("a", "b"))
        score = (batch + (1 + batch) * rng.normal(0, 0.3, 90))[:, None]
        found.append([score_test(score, outcome, 1, batch=known).p < 0.05 for known in (None, batch)])
    plain, within = np.mean(found, axis=0)
    assert within < 0.08 < 0.9 < plain


def test_a_patients_batch_goes_by_their_images():
    rows = [(f"a{n}", "A", 9) for n in range(3)] + [(f"m{n}", batch, 9) for n in range(5) for batch in "AB"]
    rows += [("mostly a", "A", 9), ("mostly a", "C", 1), ("alone", "D", 9), ("unknown", None, 9)]
    samples = pd.DataFrame(rows, columns=["patient_id", "batch", "cells"])
    ids = pd.Index(samples["patient_id"].unique())
    together = sorted(map(list, ids.groupby(patient_batches(samples, ids)).values()))
    assert together == [["a0", "a1", "a2", "mostly a"], ["alone", "unknown"], ["m0", "m1", "m2", "m3", "m4"]]
    assert patient_batches(samples, ids[3:8]) is None
    assert patient_batches(samples.assign(batch=samples["patient_id"]), ids) is None


def test_a_marker_that_follows_only_the_batch_is_not_called():
    batch = np.repeat([0, 1, 0, 1], [25, 5, 5, 25])
    values = pd.DataFrame({"CD8": 10 * batch + np.random.default_rng(0).normal(size=60)})
    assert differential(values[:30], values[30:])["p"].iat[0] < 1e-4
    assert differential(values[:30], values[30:], batch)["p"].iat[0] > 0.05


def test_markers_are_tested_by_patient():
    first = pd.DataFrame({"up": np.arange(10.0) + 10, "flat": 1.0, "same": np.arange(10.0)})
    table = differential(first, first.assign(up=np.arange(10.0))).set_index("feature")
    assert table.at["up", "p"] == pytest.approx(0.0001826718)  # R: wilcox.test(11:20, 1:10, exact = FALSE)
    assert table.at["up", "q"] == pytest.approx(2 * 0.0001826718)
    assert table.at["up", "difference"] == pytest.approx(10 / 3.02765, rel=1e-5)
    assert np.isnan(table.at["flat", "p"])
    assert differential(first[:9], first)["p"].isna().all()


def test_profiles_give_patient_means_and_shares():
    profiles = pd.DataFrame({"patient_id": "p", "cell_type": [0, 1], "cells": [1, 3], "m0": [2.0, 10.0], "n0": [1, 2]})
    assert marker_means(profiles, ["CD8"]).at["p", "CD8"] == 4
    assert marker_means(profiles, ["CD8"], types=[1]).at["p", "CD8"] == 5
    assert type_shares(profiles, ["T", "B"]).loc["p"].to_dict() == {"T": 0.25, "B": 0.75}


def test_zones_along_a_chain():
    chain = Graph.from_pairs(10, np.arange(9), np.arange(1, 10))
    assert zones(chain, np.arange(10) < 4, margin=2).tolist() == [0, 0, 0, 0, 1, 1, 2, 2, 2, 2]


def test_contact_shares_along_a_chain():
    cells = pd.DataFrame(
        {"patient_id": "p", "cell_type": [0, 1, 0, 0, 0], "important": [True, False, False, True, True]}
    )
    explained = ExplainedCells(cells, Graph.from_pairs(5, np.arange(4), np.arange(1, 5)))
    shares = explained.touching([0], [1])
    assert shares.loc["p"].tolist() == pytest.approx([0, 1 / 3, 2 / 4])


def test_compartments_are_guessed_from_names():
    names = ["Keratin+ tumour", "CD4_T_cell", "vasculature", "17"]
    assert list(map(guess_compartment, names)) == ["Tumour", "Immune", "Stroma", "Other"]


def test_groups_from_numbers():
    assert by_score(pd.Series([3, 1, 2, 4]), 2).tolist() == ["High score", "Low score", "Low score", "High score"]
    assert list(by_column(pd.Series(np.arange(1.0, 16))).cat.categories) == ["1 to 5", "6 to 10", "11 to 15"]
