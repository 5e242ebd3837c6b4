from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cohorts import OPTIONS, QUICK, small_cohort
from stratascope.api import EvaluateSettings, InputError
from stratascope.data.tissue import Tissue
from stratascope.evaluation import controls
from stratascope.evaluation.experiment import Experiment
from stratascope.models.registry import Estimator
from stratascope.simulate.cohorts import simulate_cohort

from benchmarks.common import outcome_of, tissue_of


def test_the_papers_baselines_and_the_controls(trained_once):
    metrics = trained_once.table("small", "metrics").pivot(index="model", columns="metric", values="value")
    assert metrics.index.str.fullmatch(r"(cox|svm|forest|boosting), (marker|type) \w+").sum() == 24
    assert metrics[["c_index", "uno_c", "time_auc", "integrated_brier"]].notna().all(axis=None)
    assert metrics.at["positions shuffled", "c_index"] < 0.65 < metrics.at["clinical and spacey", "c_index"]
    gaps = trained_once.table("small", "differences").query("metric == 'c_index'").set_index("model")["value"]
    for rival in ("measurements", "space-gm", "ali", "mil"):
        assert gaps[rival] == pytest.approx(metrics.at["spacey", "c_index"] - metrics.at[rival, "c_index"])
    evidence = trained_once.workspace.run("small").analysis("evidence")
    removal = evidence.table("removal").pivot(index="share", columns="removed", values="score_change")
    assert removal.at[0.1, "Important cells"] > 2 * removal.at[0.1, "Matched other cells"]
    assert len(evidence.table("crops")) == 5
    assert evidence.table("crops")["score_spearman"].min() > 0.3
    assert evidence.table("batches").query("metric == 'c_index'")["value"].min() > 0.6
    assert abs(evidence.meta["silhouette"]) < 0.1
    assert trained_once.findings("small")[0].endswith("where the cells lie matters.")


def test_every_class_baseline_finds_a_plain_signal_and_a_covariate_explains_it(study):
    simulated = small_cohort(patients=45, kind="composition")
    clinical = simulated.clinical.assign(truth=simulated.risk)
    study.import_cohort("c", simulated.cells.iloc[:, :6], clinical, OPTIONS)
    study.train("c", "response", QUICK)
    study.evaluate("c", EvaluateSettings(refits=0, covariates=("TRUTH",)))
    auroc = study.table("c", "metrics").query("metric == 'auroc'").set_index("model")["value"]
    assert len(auroc.filter(like="type")) == 8
    assert auroc.filter(like="type mean").min() > 0.75
    assert study.findings("c")[0].endswith("no evidence that it adds to them.")


def tiny_experiment(kind):
    simulated = simulate_cohort(kind, patients=40, cells=150, seed=3, effect=3)
    estimator = Estimator.of("outcome", "spacey", {"epochs": 1, "folds": 2})
    return Experiment(estimator, tissue_of(simulated), np.arange(40), outcome_of(simulated), np.arange(40) % 2)


def test_the_exact_p_of_a_strong_signal_is_the_least_possible():
    experiment = tiny_experiment("contact")
    test, refits = controls.refit_test(experiment, experiment.run().score, 20, lambda share: None)
    assert test.p == pytest.approx(1 / 21)
    assert refits["accuracy"].mean() == pytest.approx(0.5, abs=0.06)


def test_refits_stop_early_without_a_signal():
    experiment = tiny_experiment("null")
    test, refits = controls.refit_test(experiment, experiment.outcome.time[:, None], 100, lambda share: None)
    assert (test.p, len(refits)) == (1, 5)


@pytest.mark.parametrize("patients_span_batches", [True, False])
def test_a_batch_is_scored_by_models_blind_to_it_and_to_the_patient(patients_span_batches):
    experiment = tiny_experiment("contact")
    tissue, in_batch = experiment.tissue, np.arange(40) < 15
    if patients_span_batches:
        halves = [image.among((image.xy[:, 0] < 80) == side) for image in tissue.images() for side in (True, False)]
        halves = [replace(image, sample=number) for number, image in enumerate(halves)]
        tissue, in_batch = Tissue.of(halves, np.arange(40).repeat(2), tissue.features), np.tile([True, False], 40)
        experiment = replace(experiment, tissue=tissue)
    other_outcome = replace(experiment.outcome, time=np.r_[0.01, experiment.outcome.time[1:]])
    other_cells = tissue.changed(lambda n, image: replace(image, values=image.values * (n == 0 or not in_batch[n])))[0]
    cases = experiment, replace(experiment, outcome=other_outcome), replace(experiment, tissue=other_cells)
    scores = [controls.across_batches(case, in_batch, np.empty(0))[1].score[0, 0] for case in cases]
    assert scores == pytest.approx([scores[0]] * 3, abs=1e-6)


def test_clustering_within_a_subgroup(trained):
    patients = trained.table("small", "patients")
    table = trained.cluster_subgroup("small", "Stage", "II")
    assert table["patient_id"].tolist() == patients.loc[patients["stage"] == "II", "patient_id"].tolist()
    with pytest.raises(InputError, match="part of the outcome"):
        trained.cluster_subgroup("small", "died", "1")


def test_enrichment_finds_the_nests(trained):
    z = pd.pivot_table(trained.enrichment("small"), "z", ["cells", "type", "neighbour"])["z"]["All cells"]
    assert z["Tumour", "Tumour"] > 10 > -10 > z["Tumour", "Stroma"]
