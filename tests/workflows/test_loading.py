"""Exporting results, and loading precomputed ones."""

import io

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy
import squidpy
from cohorts import OPTIONS, QUICK, small_cohort
from stratascope.api import ImportOptions, InputError
from stratascope.readers.tables import write_csv

EXPORTED = ["predictions", "embeddings", "survival", "importance", "edges", "feature-masks", "baselines"]


def own_metrics(study, model):
    return (
        study.table("small", "metrics").query(f"model == '{model}'").set_index("metric")[["value", "ci_low", "ci_high"]]
    )


@pytest.mark.parametrize("files", [[f"{name}.csv" for name in EXPORTED], ["predictions.h5ad", "importance.h5ad"]])
def test_exported_outputs_load_as_the_same_run(trained, command, tmp_path, files):
    before, metrics = {name: trained.table("small", name) for name in EXPORTED}, own_metrics(trained, "spacey")
    for name in files:
        assert command("export", "small", name.partition(".")[0], "--to", tmp_path / name)[0] == 0
    paths = [tmp_path / name for name in files]
    assert command("load-outputs", "small", *paths, "--held-out", "yes", "--outcome", "survival")[0] == 0
    assert trained.workspace.run("small").meta["kind"] == "loaded"
    for name, table in before.items():
        pd.testing.assert_frame_equal(trained.table("small", name), table, check_dtype=False)
    loaded = own_metrics(trained, "loaded")
    assert {"c_index", "integrated_brier", "cluster_p"} <= set(loaded.index)
    pd.testing.assert_frame_equal(loaded, metrics.loc[loaded.index])


@pytest.mark.parametrize("outcome", ["response", "stage"])
def test_class_outputs_load_as_the_same_run(trained, outcome):
    trained.train("small", outcome, QUICK)
    before, metrics = (
        [trained.table("small", name) for name in ("predictions", "importance")],
        own_metrics(trained, "spacey"),
    )
    trained.load_outputs("small", before, held_out="yes", outcome=outcome)
    pd.testing.assert_frame_equal(trained.table("small", "importance"), before[1])
    pd.testing.assert_frame_equal(own_metrics(trained, "loaded"), metrics)


def test_scanpy_and_squidpy_take_the_exports(trained_once):
    cells, patients = (trained_once.to_anndata("small", name) for name in ("importance", "predictions"))
    original = small_cohort().cells.query("sample_id == 'P003-A'")
    one = cells[cells.obs["sample_id"] == "P003-A"]
    assert one.obsm["spatial"] == pytest.approx(original[["x", "y"]].to_numpy())
    assert one[:, "CD8"].X.ravel() == pytest.approx(original["CD8"].to_numpy())
    contacts = squidpy.gr.interaction_matrix(cells, "cell_type", copy=True)
    assert contacts.sum() == 2 * len(trained_once.table("small", "edges"))
    assert list(scanpy.get.obs_df(patients, ["cluster", "CD8"], obsm_keys=[("X_umap", 0)]).shape) == [60, 3]


def test_embeddings_alone_are_mapped_and_clustered(trained):
    ids = trained.table("small", "patients")["patient_id"]
    side = np.arange(60) % 2
    embedding = np.random.default_rng(0).normal(size=(60, 12)) + 20 * side[:, None]
    data = anndata.AnnData(obs=pd.DataFrame(index=ids.to_numpy()), obsm={"X_mine": embedding})
    trained.load_outputs("small", data, held_out="unknown", outcome="survival")
    predictions = trained.table("small", "predictions")
    assert pd.crosstab(predictions["cluster"], side).max().tolist() == [30, 30]
    assert predictions["umap_1"].notna().all()


@pytest.mark.parametrize("held_out", ["no", "unknown"])
def test_outputs_not_held_out_get_no_p_or_accuracy(trained, held_out):
    trained.load_outputs("small", trained.table("small", "predictions"), held_out=held_out, outcome="survival")
    metrics = trained.table("small", "metrics").set_index("metric")
    assert {"c_index", "cluster_p"} <= set(metrics.index)
    assert metrics[["value", "ci_low", "ci_high"]].isna().all(axis=None)


def test_a_typeset_minus_sign(trained, tmp_path):
    (tmp_path / "s.csv").write_text("patient_id,score,cluster\nP001,1.25,a\nP002,−0.5,b\nP003,3.0,a\n", "utf-8")
    trained.load_outputs("small", tmp_path / "s.csv", held_out="no", outcome="survival")
    assert trained.table("small", "predictions")["score"].tolist() == [1.25, -0.5, 3]


def test_edge_importance_alone_gives_cell_importance(trained):
    before = trained.table("small", "importance")
    trained.load_outputs("small", trained.table("small", "edges"), held_out="no", outcome="survival")
    assert trained.table("small", "importance")["importance"].to_numpy() == pytest.approx(
        before["importance"], abs=1e-5
    )


def test_scores_by_image_in_a_spreadsheets_csv(trained, tmp_path):
    (tmp_path / "s.csv").write_text(
        "My scores\n\nSample ID;Risk score\nP001-A;1,5\nP001-B;2,5\nP002-A;-1\nnobody;3\n", "utf-16"
    )
    trained.load_outputs("small", tmp_path / "s.csv", held_out="no", outcome="survival")
    assert trained.table("small", "predictions").set_index("patient_id")["score"].to_dict() == {"P001": 2, "P002": -1}
    assert "'nobody'" in trained.findings("small")[-2]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"patient_id": ["1"], "score": [1]}, "No patient of 'table 1' is in the cohort"),
        ({"patient_id": ["P001", "P001"], "score": [1, 2]}, "repeat or disagree for the patient 'P001'"),
        ({"patient_id": ["P001"], "score": ["high"]}, "holds 'high', which is not a number"),
        ({"patient_id": ["P001"], "survival_12": [85]}, "between 0 and 1"),
        ({"patient_id": ["P001"], "colour": ["red"]}, "no column of outputs"),
        ({"sample_id": ["P001-A"], "cell_id": ["99999"], "importance": [1]}, "has no cell '99999'"),
    ],
)
def test_bad_outputs_are_refused(trained, table, cause):
    with pytest.raises(InputError, match=cause):
        trained.load_outputs("small", pd.DataFrame(table), held_out="yes", outcome="survival")
    assert len(trained.workspace.runs()) == 1


def test_formulas_stay_text_in_csv_and_load_again(study, tmp_path):
    table = pd.DataFrame({"patient_id": ["=1+1", "-5", "@x"], "+note": ["+", "-A1", "fine"], "score": [-1.0, 0, 1]})
    write_csv([table], file := io.StringIO())
    assert file.getvalue() == "patient_id,'+note,score\n'=1+1,+,-1.0\n-5,'-A1,0.0\n'@x,fine,1.0\n"
    (tmp_path / "scores.csv").write_text(file.getvalue())
    study.import_cohort("c", [], table[["patient_id"]], ImportOptions())
    study.load_outputs("c", tmp_path / "scores.csv", held_out="no")
    assert set(study.table("c", "predictions")["patient_id"]) == {"=1+1", "-5", "@x"}


def test_export_overwrites_nothing(study, command, tmp_path):
    study.import_cohort("c", [], small_cohort().clinical, OPTIONS)
    (tmp_path / "mine.csv").write_text("mine")
    assert command("export", "c", "patients", "--to", tmp_path / "mine.csv")[0] == 1
    assert (tmp_path / "mine.csv").read_text() == "mine"


@pytest.mark.parametrize(
    "more", [{"model": "mine"}, {"model": "mine", "cluster": "a"}, {"model": [f"fold {n % 5}" for n in range(60)]}]
)
def test_scores_that_name_their_model_are_the_runs(trained, more):
    scores = trained.table("small", "predictions")[["patient_id", "score"]]
    trained.load_outputs("small", scores.assign(**more), held_out="yes", outcome="survival")
    assert trained.table("small", "predictions")["score"].tolist() == scores["score"].tolist()


def test_several_models_are_baselines_only_beside_a_runs_own_scores(trained):
    scores = trained.table("small", "predictions")[["patient_id", "score"]]
    rivals = pd.concat([scores.assign(model=name) for name in ("first", "second")])
    with pytest.raises(InputError, match="'first', 'second', and nothing says which"):
        trained.load_outputs("small", rivals, held_out="yes", outcome="survival")
    trained.load_outputs("small", [rivals, scores], held_out="yes", outcome="survival")
    assert set(trained.table("small", "metrics")["model"]) == {"loaded", "first", "second"}
