from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cohorts import OPTIONS, QUICK, small_cohort
from lifelines.statistics import multivariate_logrank_test
from lifelines.utils import concordance_index
from scipy.stats import chi2
from stratascope.api import InputError
from stratascope.evaluation.tasks import Task


def metrics_of(study, cohort):
    return study.table(cohort, "metrics").set_index(["model", "metric"])["value"]


def test_a_contact_signal_is_found_and_means_miss_it(trained_once):
    patients = trained_once.table("small", "patients").merge(trained_once.table("small", "predictions"))
    metrics, outcome = (
        metrics_of(trained_once, "small"),
        patients[["survival_time", "survival_event"]].T.to_numpy(float),
    )
    assert metrics["spacey", "c_index"] == pytest.approx(concordance_index(outcome[0], -patients["score"], outcome[1]))
    assert metrics["spacey", "c_index"] > 0.72 > 0.63 > metrics["means", "c_index"]
    plain = multivariate_logrank_test(outcome[0], patients["cluster"], outcome[1])
    assert metrics["spacey", "cluster_p"] == pytest.approx(chi2.sf(plain.test_statistic / 2, plain.degrees_of_freedom))
    assert trained_once.findings("small")[0].startswith("The tissue goes with the outcome 'survival'")


def test_contributions_sum_to_the_score_less_its_reference(trained_once):
    predictions = trained_once.table("small", "predictions").set_index("patient_id")
    cells = trained_once.table("small", "importance")
    summed = cells.groupby("patient_id")["contribution"].sum()
    assert summed.to_numpy() == pytest.approx(predictions["score"] - predictions["reference"], abs=1e-3)
    assert cells.groupby("sample_id")["important"].mean().to_numpy() == pytest.approx(0.1, abs=0.005)
    assert cells["importance"].between(0, 1).all()


def test_named_contributions_sum_alike_and_the_run_says_what_its_network_added(trained_once):
    predictions = trained_once.table("small", "predictions").set_index("patient_id")
    named, run = trained_once.table("small", "contributions"), trained_once.workspace.run("small")
    cells = run.sample_cells(run.cohort.samples.index, ["reason_1"]).join(run.cohort.samples["patient_id"], on="sample")
    summed = named.groupby("patient_id")["contribution"].sum()
    assert summed.to_numpy() == pytest.approx(predictions["score"] - predictions["reference"], abs=1e-3)
    first = named.query("rank == 1")["contribution"].to_numpy()
    assert cells.groupby("patient_id")["reason_1"].sum().to_numpy() == pytest.approx(first, abs=1e-4)
    metrics = metrics_of(trained_once, "small")
    gain = metrics["spacey", "c_index"] - metrics["without network", "c_index"]
    assert f"other parts changes the C-index by {gain:+.3f}" in " ".join(trained_once.findings("small"))


def test_types_count_beside_markers_unless_they_are_left_out(study):
    simulated = small_cohort(patients=40)
    study.import_cohort("c", simulated.cells.drop(columns=["PanCK", "SMA", "CD8", "CD68"]), simulated.clinical, OPTIONS)
    for without_types in (False, True):
        study.train("c", "survival", replace(QUICK, without_types=without_types))
        correlation = np.corrcoef(study.table("c", "predictions")["score"], simulated.risk)[0, 1]
        assert abs(correlation) < 0.45 if without_types else correlation > 0.7


def test_the_feature_mask_ranks_the_planted_marker_above_noise(trained_once):
    masks = trained_once.table("small", "feature-masks").groupby("feature")["mask"].mean()
    assert masks["CD8"] > masks.filter(like="Noise").max()


def test_the_same_seed_gives_the_same_run_and_goes_on_from_kept_folds(trained, tmp_path, monkeypatch):
    tables = {name: trained.table("small", name) for name in ("predictions", "importance", "embeddings", "survival")}
    trained.train("small", "survival", QUICK, keep_in=tmp_path / "folds")
    pd.testing.assert_frame_equal(trained.table("small", "predictions"), tables["predictions"], check_exact=True)
    monkeypatch.setattr(Task, "fit", None)
    trained.train("small", "survival", QUICK, keep_in=tmp_path / "folds")
    for name, table in tables.items():
        pd.testing.assert_frame_equal(trained.table("small", name), table, atol=1e-5)


@pytest.mark.parametrize(("outcome", "trials"), [("survival", 0), ("response", 1)])
def test_changing_a_patients_outcome_leaves_their_held_out_results(study, outcome, trials):
    simulated = small_cohort(patients=30)
    clinical = simulated.clinical.assign(site=np.arange(30) % 3)
    changed = clinical.copy()
    other = {"Progressed": "Controlled", "Controlled": "Progressed"}[clinical.at[0, "response"]]
    changed.loc[0, ["months", "died", "response"]] = 0.5, 1, other
    tables = {}
    for name, table in {"before": clinical, "after": changed}.items():
        study.import_cohort(name, simulated.cells, table, OPTIONS)
        study.train(name, outcome, replace(QUICK, fold_column="site", trials=trials))
        tables[name] = {kind: study.table(name, kind) for kind in ("predictions", "baselines", "importance")}
    for kind, column in {"predictions": "score", "baselines": "score", "importance": "importance"}.items():
        before, after = (tables[name][kind].set_index("patient_id")[column] for name in tables)
        assert np.array_equal(before["P001"], after["P001"])
        assert not np.array_equal(before["P002"], after["P002"])


@pytest.mark.parametrize("layer", ["gat", "gatv2", "transformer"])
def test_attention_layers_learn_and_are_explained(study, layer):
    simulated = small_cohort(patients=48, kind="composition")
    study.import_cohort("c", simulated.cells.iloc[:, :6], simulated.clinical, OPTIONS)
    study.train("c", "survival", replace(QUICK, layer=layer, heads=2, network_only=True, epochs=6))
    assert np.corrcoef(study.table("c", "predictions")["score"], simulated.risk)[0, 1] > 0.4
    assert study.table("c", "importance")["importance"].std() > 0


def test_many_classes_on_cell_types_with_repeats_and_a_patient_without_outcome(study):
    simulated = small_cohort(kind="cell-types")
    clinical = simulated.clinical.assign(stage=pd.qcut(simulated.risk, 3, ["a", "b", "c"]).astype(object))
    clinical.loc[5, "stage"] = None
    study.import_cohort("c", simulated.cells, clinical, OPTIONS)
    study.train("c", "stage", replace(QUICK, repeats=2, seeds=2))
    predictions, cells = study.table("c", "predictions").set_index("patient_id"), study.table("c", "importance")
    assert predictions.index[predictions["fold"].isna()].tolist() == ["P006"]
    assert predictions.filter(like="probability_").sum(axis=1).to_numpy() == pytest.approx(1)
    for name in "abc":
        change = predictions[f"score_{name}"] - predictions[f"reference_{name}"]
        assert cells.groupby("patient_id")[f"contribution_{name}"].sum().to_numpy() == pytest.approx(change, abs=1e-3)
    repeats = study.table("c", "repeats")
    assert repeats["auroc"].nunique() == 4
    assert repeats["auroc"].min() > 0.7


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda clinical: clinical[:12], "Too few patients to train: 12"),
        (lambda clinical: clinical.assign(died=(clinical.index < 2) * 1), "Too few events to train: 2"),
        (lambda clinical: clinical.assign(months=5), "none can be ranked"),
    ],
)
def test_training_is_refused_with_the_cause(study, change, cause):
    simulated = small_cohort(patients=24)
    study.import_cohort("c", simulated.cells, change(simulated.clinical), OPTIONS)
    with pytest.raises(InputError, match=cause):
        study.train("c", "survival")
    assert not study.workspace.runs()
