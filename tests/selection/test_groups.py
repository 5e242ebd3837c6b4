"""Filters, users' groups and risk groups."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from stratascope.api import InputError
from stratascope.data.outcomes import Classes, Survival
from stratascope.data.withheld import Withheld
from stratascope.results.findings import no_signal_reason
from stratascope.results.patient_risk import firmness
from stratascope.selection.divisions import risk_groups
from stratascope.selection.filters import Facets
from stratascope.selection.origins import BY_OUTCOME, exclusive_groups, inflation_of
from stratascope.stats.cox import hazard_ratios
from stratascope.stats.cut_points import best_cut, searched_p
from stratascope.stats.decisions import decision_curve
from stratascope.store.groups import Group, Origin, save_group, saved_groups
from stratascope.workflows.stored_folds import stored_folds


@pytest.fixture
def run(trained_once):
    return trained_once.workspace.run("small")


def test_filters_join_values_by_or_and_columns_by_and(run):
    clinical, facets = run.cohort.clinical, Facets.of(run.cohort, run, {})
    first, second = clinical["stage"].unique()[:2]
    filtered = facets.apply([f"stage = {first}", f"stage = {second}", "age from 50 to 65", "height = 3"])
    expected = clinical["stage"].isin([first, second]) & (clinical["age"] >= 50) & (clinical["age"] <= 65)
    assert list(filtered.ids) == list(clinical.index[expected])
    assert filtered.unused == ["height = 3"]


def test_each_bar_picks_the_patients_that_it_counts(run):
    facets = Facets.of(run.cohort, run, {})
    for column in facets.table:
        bars = facets.bars(column, facets.table.index)
        assert bars["patients"].sum() == 60
        assert [len(facets.apply([line]).ids) for line in bars["filter"]] == bars["patients"].tolist()


@pytest.mark.parametrize(
    ("line", "inflation"), [("age from 1 to 60", 1), ("Cluster = Cluster 1", 2), ("months from 0 to 20", BY_OUTCOME)]
)
def test_what_a_test_is_worth_goes_by_how_patients_were_chosen(run, line, inflation):
    assert inflation_of(Facets.of(run.cohort, run, {}).apply([line]).origin, run.cohort, run.info) == inflation


def test_patients_in_two_groups_are_left_out():
    chosen = [Group(name, tuple(members), "", Origin()) for name, members in (("x", "abc"), ("y", "cd"))]
    groups, overlapping = exclusive_groups(chosen, pd.Index(list("abcde")))
    assert (groups.dropna().to_dict(), overlapping) == ({"a": "x", "b": "x", "d": "y"}, 1)
    assert exclusive_groups(chosen[1:], pd.Index(list("ce")))[0].tolist() == ["y", "Everyone else"]


def test_saved_groups_come_back_and_go_with_their_cohort(trained):
    cohort, group = (
        trained.workspace.cohort("small"),
        Group("../=x", ("P001",), "made", Origin(("age",), ("no",), Withheld("why"))),
    )
    save_group(cohort, group)
    assert saved_groups(cohort) == {"../=x": group}
    trained.workspace.delete_cohort("small")
    assert saved_groups(cohort) == {}


def test_a_searched_cut_has_altmans_correction_and_holds_its_level():
    assert searched_p(norm.isf(0.002 / 2)) == pytest.approx(0.05, abs=0.005)  # Altman and others, 1994
    rng, found = np.random.default_rng(0), 0
    for _ in range(20):
        found += best_cut(pd.Series(rng.normal(size=80)), Survival(rng.exponential(size=80), np.ones(80, bool)), 1)[
            1
        ].found
    assert found <= 3  # uncorrected, two in five would be


def test_odds_ratios_match_a_two_by_two_table():
    exposed, label = np.repeat([0, 0, 1, 1], [30, 10, 15, 25]), np.repeat([0, 1, 0, 1], [30, 10, 15, 25])
    row = hazard_ratios(pd.DataFrame({"x": exposed}), Classes(label, ("no", "yes")), 1).iloc[0]
    error = np.sqrt(1 / 30 + 1 / 10 + 1 / 15 + 1 / 25)
    assert [row["hazard_ratio"], row["ci_high"]] == pytest.approx([5, 5 * np.exp(1.959964 * error)])


def test_net_benefit_by_hand():
    outcome = Survival(np.array([1.0, 2, 3, 9, 4, 9, 9, 9]), np.array([1, 0, 1, 0, 1, 0, 0, 0], bool))
    row = decision_curve({"model": np.repeat([0.6, 0.1], 4)}, outcome, 5).set_index("threshold").loc[0.2]
    died = 1 - 3 / 4 * 1 / 2  # Kaplan-Meier among the four who are acted on
    assert row["model"] == pytest.approx(0.5 * (died - (1 - died) / 4))
    assert row["Act on no one"] == 0


def test_risk_groups_are_cut_on_training_patients_and_the_extremes_are_firm(run):
    fold, groups = stored_folds(run)[0], risk_groups(run)
    cuts = np.quantile(fold.calibration["score"], [1 / 3, 2 / 3])
    own = run.patients.iloc[fold.test]
    assert groups[own.index].cat.codes.tolist() == np.searchsorted(cuts, own["score"]).tolist()
    assert firmness(run, run.patients["score"].idxmax())[2] > 0.9
    assert firmness(run, (run.patients["score"] - run.risk_cuts()["high"]).abs().idxmin()).max() < 0.8


def test_new_patients_go_by_the_signal_that_the_model_showed(trained):
    cells = trained.table("small", "cells").query("patient_id == 'P001'").assign(x=lambda rows: rows["x"] * 1.1)
    trained.import_cohort("one", cells)
    trained.predict("one", "small")
    assert no_signal_reason(trained.workspace.run("one")) is None
    assert risk_groups(trained.workspace.run("one")).notna().all()


@pytest.mark.parametrize(
    ("content", "cause"),
    [("{", "damaged"), ("[]", "damaged"), ('{"format": 1}', "damaged"), ('{"format": 99}', "newer Stratascope")],
)
def test_a_saved_group_that_cannot_be_read_is_reported_and_kept(trained, command, content, cause):
    cohort, groups = trained.workspace.cohort("small"), [Group(name, ("P001",), "", Origin()) for name in "ab"]
    save_group(cohort, groups[0])
    (path,) = cohort.beside("groups").iterdir()
    path.write_text(content)
    save_group(cohort, groups[1])
    assert list(saved_groups(cohort)) == ["b"]
    assert all(part in command("list")[1] for part in (cause, path.name))
    with pytest.raises(InputError, match="cannot be opened"):
        save_group(cohort, groups[0])
    assert path.read_text() == content
