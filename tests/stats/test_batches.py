"""Outcomes that know their batches."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from stratascope.data.outcomes import Classes, Survival, assign_folds
from stratascope.stats.metrics import Prediction, headline, metric_tables
from stratascope.stats.regression import residuals

BATCH = np.array([0, 0, 0, 1, 1, 1])
SCORE = np.c_[[1.0, 3, 2, 11, 12, 13]]


def test_accuracy_counts_only_pairs_of_one_batch():
    classes = Classes(np.array([0, 0, 1, 0, 1, 1]), ("a", "b"))
    assert (headline(SCORE, classes), headline(SCORE, classes.within(BATCH))) == pytest.approx((7 / 9, 3 / 4))
    survival = Survival(np.array([4.0, 5, 6, 3, 2, 1]), np.ones(6, bool))
    assert (headline(SCORE, survival), headline(SCORE, survival.within(BATCH))) == pytest.approx((13 / 15, 4 / 6))


def test_where_batch_and_outcome_coincide_nothing_is_learned_or_measured():
    outcome = Classes(BATCH, ("a", "b"), batch=BATCH)
    assert not residuals(outcome).any()
    row = metric_tables({"model": Prediction(SCORE)}, outcome, np.empty(0), 2)[0].set_index("metric").loc["auroc"]
    assert (np.isnan(row["value"]), row["note"]) == (True, "no batch holds two patients to compare")


def test_the_loss_of_no_score_is_that_of_a_cox_model_of_the_batch():
    rng, batch = np.random.default_rng(0), np.arange(60) % 3
    time, event = rng.exponential(np.exp(-batch)).round(2), rng.random(60) < 0.7
    table = pd.DataFrame({"time": time, "event": event, "second": batch == 1, "third": batch == 2})
    expected = -CoxPHFitter().fit(table, "time", "event").log_likelihood_
    assert Survival(time, event, batch=batch).loss(np.zeros((60, 1)))[0] == pytest.approx(expected)


def test_each_fold_gets_its_share_of_each_batch_and_class():
    label, batch = np.arange(60) % 2, np.arange(60) // 20
    folds = assign_folds(Classes(label, ("a", "b"), batch=batch), 5, np.random.default_rng(0))
    assert (pd.crosstab(folds, [label, batch]) == 2).all(axis=None)
