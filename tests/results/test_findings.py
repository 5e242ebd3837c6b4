"""What a run is said to have found, on cohorts where the truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cohorts import OPTIONS, QUICK, small_cohort
from sklearn.metrics import roc_auc_score
from stratascope.api import EvaluateSettings, ImportOptions, ShareOptions, Study
from stratascope.results.findings import has_signal, no_signal_reason
from stratascope.selection.divisions import risk_groups
from stratascope.selection.filters import Facets
from stratascope.selection.origins import BY_OUTCOME, inflation_of
from stratascope.simulate.cohorts import simulate_cohort
from stratascope.workflows import evaluate_outcome
from stratascope.workflows.stored_folds import stored_folds

NO_REFITS = EvaluateSettings(refits=0)


@pytest.fixture
def few_baselines(monkeypatch):
    monkeypatch.setattr(evaluate_outcome, "registered_baselines", lambda *_: {})


def metrics_of(study, cohort):
    return study.table(cohort, "metrics").set_index(["model", "metric"])


def test_double_positive_cells_at_random_places_are_no_spatial_finding(study, few_baselines):
    rng, label, tables = np.random.default_rng(0), np.arange(60) % 2, []
    for patient, is_double in enumerate(label):
        first = rng.random(200) < 0.5
        second = first if is_double else ~first
        markers = {"A": 1 + 5 * first + rng.random(200), "B": 1 + 5 * second + rng.random(200)}
        tables.append(pd.DataFrame({"patient_id": patient, "x": rng.random(200), "y": rng.random(200), **markers}))
    clinical = pd.DataFrame({"patient_id": range(60), "label": label})
    study.import_cohort("c", pd.concat(tables), clinical, ImportOptions(labels=["label"]))
    study.train("c", "label", replace(QUICK, epochs=12))
    assert study.table("c", "differences").set_index(["model", "metric"]).at[("means", "auroc"), "ci_low"] > 0
    assert study.findings("c")[0] == "The tissue goes with the outcome 'label' (p < 0.0001)."
    study.evaluate("c", NO_REFITS)
    assert "no evidence that where the cells lie adds" in study.findings("c")[0]


@pytest.mark.parametrize("outcome", ["survival", "response"])
def test_an_outcome_that_follows_only_the_batch_is_no_finding(study, few_baselines, outcome):
    simulated, batch = simulate_cohort("null", patients=60, cells=150, seed=1), np.arange(60) % 2
    cells = simulated.cells.assign(batch=batch[pd.factorize(simulated.cells["patient_id"])[0]])
    cells["CD8"] *= 1 + cells["batch"]
    clinical = simulated.clinical.assign(months=simulated.clinical["months"] / (1 + 7 * batch), response=batch)
    study.import_cohort("c", cells, clinical, OPTIONS)
    study.train("c", outcome, replace(QUICK, epochs=1, folds=2))
    for evaluated in (False, True):
        if evaluated:
            study.evaluate("c", EvaluateSettings(refits=20))
        metrics = metrics_of(study, "c").loc["spacey", "value"]
        assert abs(metrics["c_index"] - 0.5) < 0.12 if outcome == "survival" else np.isnan(metrics["auroc"])
        assert not (metrics.filter(like="_p") < 0.05).any()
        assert not has_signal(study.workspace.run("c"))
        assert "batch" in study.findings("c")[0]
    assert "within batches" in study.findings("c")[0]


@pytest.mark.parametrize(("score_p", "exact_p"), [(0.2, 0.025), (0.001, 0.4)])
def test_the_exact_p_decides_the_verdict(trained, score_p, exact_p):
    run = trained.workspace.run("small")
    run.measured.meta["tests"] = {"score_p": {"p": score_p}, "exact_p": {"p": exact_p}}
    assert f"(p = {exact_p})" in trained.findings("small")[0]
    assert trained.findings("small")[0].startswith("The tissue goes with" if exact_p < 0.05 else "No evidence")
    assert (no_signal_reason(run) is None) == (exact_p < 0.05)


def test_tissue_that_echoes_a_covariate_with_gaps_adds_nothing(study):
    simulated = small_cohort(patients=80)
    clinical = simulated.clinical.assign(grade=np.where(np.arange(80) < 24, np.nan, simulated.risk))
    study.import_cohort("c", simulated.cells, clinical, replace(OPTIONS, covariates=["grade"]))
    study.train("c", "survival", QUICK)
    verdict, metrics = study.findings("c")[0], metrics_of(study, "c")
    assert verdict.endswith("no evidence that it adds to them.")
    assert "allowing for grade" in verdict
    assert "in the 56 of 80 patients" in verdict
    assert metrics.at[("clinical", "c_index"), "note"] == "in 56 of the 80 patients"
    alone, together = metrics.loc[["clinical", "clinical and spacey"], "value"][:, "c_index"]
    assert together < alone + 0.02


def test_three_classes_are_measured_and_grouped_by_their_probabilities(study):
    simulated = small_cohort(kind="composition")
    clinical = simulated.clinical.assign(stage=pd.qcut(simulated.risk, 3, ["low", "medium", "high"]).astype(str))
    study.import_cohort("c", simulated.cells, clinical, OPTIONS)
    study.train("c", "stage", QUICK)
    predictions = study.table("c", "predictions").set_index("patient_id")
    expected = roc_auc_score(clinical["stage"], predictions.filter(like="probability_"), multi_class="ovr")
    assert metrics_of(study, "c").at[("spacey", "auroc"), "value"] == pytest.approx(expected)
    in_order = predictions.assign(group=risk_groups(study.workspace.run("c")).cat.codes).sort_values(
        "probability_medium"
    )
    assert in_order.groupby("fold")["group"].is_monotonic_increasing.all()
    assert in_order["group"].nunique() == 3


def test_a_patients_outcome_has_no_part_in_the_score_that_calibrates_it(study):
    """The model's own inner score of the patient does depend on it, by way of the epoch and the blend."""
    simulated = small_cohort(patients=48)
    clinical, scores = simulated.clinical.assign(site=np.arange(48) % 4), []
    for name, months in {"before": 0.5, "after": 500}.items():
        clinical.loc[0, ["months", "died"]] = months, 1
        study.import_cohort(name, simulated.cells, clinical, OPTIONS)
        study.train(name, "survival", replace(QUICK, fold_column="site"))
        folds = stored_folds(study.workspace.run(name))[1:]  # those that trained on the patient
        scores.append(np.array([fold.calibration["score"][:2, 0] for fold in folds]))
    assert np.array_equal(scores[0][:, 0], scores[1][:, 0])
    assert (scores[0][:, 1] != scores[1][:, 1]).all()


def test_follow_up_in_years_gets_a_horizon_near_its_median(study):
    years = 15 * np.linspace(0.02, 1, 101) ** 2
    clinical = pd.DataFrame({"patient_id": range(101), "years": years, "died": 1})
    study.import_cohort("c", [], clinical, ImportOptions(survival=[("os", "years", "died")]))
    study.load_outputs("c", clinical[["patient_id"]].assign(score=-years), held_out="external")
    assert study.workspace.run("c").meta["horizon"] == 4


def test_clusters_within_a_subgroup_of_another_outcome_get_no_p_here_or_in_a_report(study, tmp_path):
    simulated = small_cohort()
    clinical = simulated.clinical.assign(until=simulated.clinical["months"] / 2, relapsed=simulated.clinical["died"])
    outcomes = [*OPTIONS.survival, ("relapse", "until", "relapsed")]
    study.import_cohort("c", [], clinical, replace(OPTIONS, survival=outcomes))
    outputs = clinical[["patient_id"]].assign(score=simulated.risk, embedding_1=simulated.risk, embedding_2=0.0)
    study.load_outputs("c", outputs, held_out="yes", outcome="survival")
    study.cluster_subgroup("c", "relapsed", "1")
    study.pack("c", tmp_path / "p", ShareOptions(columns=["relapsed"]))  # the outcome 'relapse' stays behind
    study.unpack(tmp_path / "p", "sent")
    for run in map(study.workspace.run, ("c", "sent")):
        origin = Facets.of(run.cohort, run, {}).origins["Clusters within relapsed: 1"]
        assert inflation_of(origin, run.cohort, run.info) == BY_OUTCOME


def test_one_set_of_covariates_is_named_in_the_run_and_in_its_pack(trained, few_baselines, tmp_path):
    before = trained.table("small", "baselines").query("model == 'clinical'")["score"].to_numpy()
    trained.evaluate("small", EvaluateSettings(refits=0, covariates=("stage", "response")))
    assert "allowing for stage and response (p" in trained.findings("small")[0]
    after = trained.table("small", "baselines").query("model == 'clinical'")["score"].to_numpy()
    assert abs(np.corrcoef(before, after)[0, 1]) < 0.5

    trained.pack("small", tmp_path / "p", ShareOptions(columns=["age", "stage"]))
    (other := Study(tmp_path / "other")).unpack(tmp_path / "p")
    assert "allowing for stage and 1 column that the sender kept back (p" in other.findings("small")[0]
    assert "clinical" not in set(other.table("small", "baselines")["model"])
