import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sklearn
from sklearn.linear_model import LogisticRegression
from stratascope.graphs.graph import Graph
from stratascope.outcomes import Classes
from stratascope.stats.groups import by_column, by_score
from stratascope.stats.markers import differential, marker_means, type_shares
from stratascope.stats.metrics import Prediction, measure, metric_tables, resamples
from stratascope.stats.regions import ExplainedCells, guess_compartment, zones
from stratascope.stats.regression import fit_ridge
from stratascope.stats.testing import score_test


@pytest.mark.parametrize("classes", [2, 3])
def test_class_metrics_equal_scikit_learns_in_each_resample(classes):
    rng = np.random.default_rng(0)
    label, probability = rng.integers(classes, size=80), rng.dirichlet(np.ones(classes), 80)
    scores, weights = probability.round(1)[:, 1 if classes == 2 else 0 :], resamples(80, 2)
    found = measure(Prediction(scores, probability), Classes(label, tuple("abc"[:classes])), np.empty(0), weights)
    truth, called = np.eye(classes)[label][:, -scores.shape[1] :], probability.argmax(axis=1)
    for n, weight in enumerate(weights):
        expected = {
            "auroc": sklearn.roc_auc_score(truth, scores, sample_weight=weight),
            "auprc": sklearn.average_precision_score(truth, scores, sample_weight=weight),
            "accuracy": sklearn.accuracy_score(label, called, sample_weight=weight),
            "f1": sklearn.f1_score(label, called, sample_weight=weight, average="binary" if classes == 2 else "macro"),
        }
        assert {name: found[name][n] for name in expected} == pytest.approx(expected)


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
