"""Training, evaluating and applying the expression model, and the bridge to outcome."""

from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
from cohorts import QUICK, QUICK_EXPRESSION
from PIL import Image
from stratascope.api import EvaluateSettings, ImportOptions, InputError
from stratascope.data.spots import Spots
from stratascope.evaluation.spot_folds import Plan, SectionData
from stratascope.simulate.sections import simulate_sections


def metrics_of(study, cohort):
    return study.table(cohort, "metrics").set_index(["model", "metric"])["value"]


def test_held_out_sections_are_predicted_with_intervals_that_hold(expression_once):
    metrics, rows = metrics_of(expression_once, "sections"), expression_once.table("sections", "predictions")
    scored = rows[rows["landmark"]].dropna()
    by_gene = scored.groupby(["section_id", "gene"])[["measured", "predicted"]].corr().iloc[::2, 1]
    assert metrics["daew", "gene_pcc"] == pytest.approx(by_gene.mean(), abs=1e-4)
    assert metrics["daew", "gene_pcc"] > 0.6
    assert metrics["daew, decoded genes", "gene_pcc"] > 0.3
    assert metrics["constant", "gene_pcc"] == pytest.approx(0, abs=1e-6)
    covered = scored["measured"].between(scored["low_90"], scored["high_90"]).mean()
    assert metrics["daew", "coverage_90"] == pytest.approx(covered, abs=1e-3)
    assert 0.86 < covered < 0.96
    assert not scored["gene"].str.startswith("FLAT").any()
    assert rows.loc[rows["section_id"] == "S0-04", "measured"].isna().all()
    findings, added = " ".join(expression_once.findings("sections")), metrics["daew"] - metrics["kernel-ridge"]
    assert "co-expression edges alone" in findings
    assert f"This model adds {added['gene_pcc']:+.3f} to it" in findings


@pytest.mark.parametrize(
    ("settings", "leaks"), [({}, False), ({"edge_types": "measured-leaking", "from_scratch": True}, True)]
)
def test_replacing_a_held_out_sections_counts_changes_none_of_its_predictions(study, tmp_path, settings, leaks):
    sheet, predictions = simulate_sections(tmp_path / "files", unmeasured=0, side=9)[0], []
    for name in ("before", "after"):
        study.import_sections(name, sheet)
        study.train_expression(name, replace(QUICK_EXPRESSION, **settings))
        predictions.append(study.table(name, "predictions").drop(columns="measured").set_index("section_id"))
        counts = pd.read_csv(file := sheet.with_name("S0-01-counts.tsv"), sep="\t", index_col=0)
        counts[:] = np.random.default_rng(0).poisson(3, counts.shape)
        counts.iloc[:5] = 0
        counts.rename(columns={"TUM1": "AAA"}).to_csv(file, sep="\t")
    assert predictions[0].loc["S0-01"].equals(predictions[1].loc["S0-01"]) != leaks
    assert not predictions[0].loc["S0-02"].equals(predictions[1].loc["S0-02"])
    assert ("LEAKING" in " ".join(study.findings("after"))) == leaks


@pytest.mark.parametrize(("kind", "folds"), [(None, 4), ("spot", 5)])
def test_one_section_is_held_out_by_block_or_spot(study, tmp_path, kind, folds):
    study.import_sections("one", simulate_sections(tmp_path / "files", measured=1, unmeasured=0, side=14)[0])
    study.train_expression("one", replace(QUICK_EXPRESSION, hold_out=kind, decoded=0))
    assert study.table("one", "spots")["fold"].value_counts().size == folds
    assert metrics_of(study, "one")["daew", "gene_pcc"] > 0.4
    with pytest.raises(InputError, match="Cannot hold out by section"):
        study.train_expression("one", replace(QUICK_EXPRESSION, hold_out="section"))


def test_evaluation_with_a_reserved_hold_out_and_string(study, command, tmp_path):
    assert (
        command(
            "import-sections", simulate_sections(tmp_path / "files", measured=4, unmeasured=0, side=9)[0], "--name", "s"
        )[0]
        == 0
    )
    (tmp_path / "links.csv").write_text("gene1,gene2,combined_score\nTUM1,TUM2,900\nTUM1,TUM3,300\n")
    options = [
        "--encoder",
        "colour",
        "--genes",
        25,
        "--decoded",
        20,
        "--width",
        16,
        "--epochs",
        30,
        "--learning-rate",
        0.01,
        "--crops",
        "100",
    ]
    assert command("train-expression", "s", *options, "--reserve", "--string", tmp_path / "links.csv")[0] == 0
    (tmp_path / "links.csv").unlink()
    edges = study.workspace.expression_run("s").table("gene_edges")
    assert set(edges.loc[edges["source"] == "STRING", "gene"]) == {"TUM1", "TUM2"}
    assert study.table("s", "predictions").query("section_id == 'S0-04'")["measured"].isna().all()
    study.evaluate("s", EvaluateSettings(seeds=2))
    pcc = metrics_of(study, "s")[:, "gene_pcc"]
    assert (
        pcc[["daew, final hold-out", "daew, seed 1", "from scratch", "mlp", "gcn", "gat", "sage", "ridge"]].min() > 0.3
    )
    assert pcc[["kernel-ridge", "stnet", "bleep", "triplex", "thitogene"]].min() > 0.3
    assert abs(pcc["shuffled labels"]) < 0.3 < 0.5 < pcc["daew"]  # the genes follow three patterns, so chance is wide
    assert metrics_of(study, "s")["from scratch, MC dropout intervals", "coverage_90"] < 0.85


def test_unlike_tissue_is_flagged_and_recalibration_restores_coverage(expression, tmp_path):
    sheet = simulate_sections(tmp_path / "files", measured=2, unmeasured=0, side=14, seed=5)[0]
    image = sheet.with_name("S5-02.jpg")
    Image.fromarray(np.asarray(Image.open(image))[..., [1, 2, 0]]).save(image)
    counts = pd.read_csv(file := sheet.with_name("S5-02-counts.tsv"), sep="\t", index_col=0)
    counts.mul(np.where(counts.columns.str.startswith("FLAT"), 20, 1)).to_csv(file, sep="\t")
    expression.import_sections("new", sheet)
    errors = []
    for fine_tune in (False, True):
        expression.predict("new", "sections", calibrate=0.4, fine_tune=fine_tune)
        scores = expression.workspace.expression_run("new").table("scores").query("section == 1")
        coverage = scores[scores["metric"] == "coverage_90"].set_index("model")["value"]
        assert abs(coverage["daew"] - 0.9) < 0.055 < abs(coverage["daew, before adapting"] - 0.9)
        errors.append(metrics_of(expression, "new")["daew", "gene_rmse"])
    assert errors[1] < errors[0]
    assert expression.table("new", "shift")["unlike"].tolist() == [False, True]
    spots = expression.table("new", "spots").groupby("section_id")
    assert spots["review"].mean().round().tolist() == [0, 1]
    assert spots["scored"].mean().tolist() == pytest.approx([0.6, 0.6], abs=0.01)


def test_a_stored_model_predicts_as_it_did_and_never_scores_its_training_images(expression, tmp_path):
    expression.import_sections("again", simulate_sections(tmp_path / "files")[0])
    expression.predict("again", "sections")
    before, after = (
        expression.table(name, "predictions").query("section_id == 'S0-04'") for name in ("sections", "again")
    )
    pd.testing.assert_frame_equal(before.reset_index(drop=True), after.reset_index(drop=True), atol=1e-5)
    assert expression.table("again", "metrics").empty


@pytest.mark.parametrize("measured", [0, 30])
def test_the_bridge_finds_the_planted_outcome(expression, command, tmp_path, measured):
    sheet, clinical = simulate_sections(
        tmp_path / "files", measured=measured, unmeasured=30 - measured, side=10, seed=2
    )
    expression.import_sections("many", sheet)
    if not measured:
        assert command("predict", "many", "--trained-on", "sections")[0] == 0
        assert command("export", "many", "predictions", "--to", tmp_path / "p.h5ad")[0] == 0
        exported, rows = anndata.read_h5ad(tmp_path / "p.h5ad"), expression.table("many", "predictions")
        assert exported[:, "TUM1"].X.ravel() == pytest.approx(rows.loc[rows["gene"] == "TUM1", "predicted"].to_numpy())
    expression.bridge("many", "spots", clinical, ImportOptions(survival=[("os", "months", "died")]), genes=20)
    assert expression.table("spots", "cells").shape == (3000, 5 + 20 + 2 * (not measured))
    expression.train("spots", "os", QUICK)
    assert metrics_of(expression, "spots")["spacey", "c_index"] > 0.65


def test_with_several_patients_inner_folds_are_by_patient_and_with_one_the_others_are_new():
    section = np.arange(6).repeat(4)
    spots = pd.DataFrame({"section": section, "patient_id": section // 2, "x": np.arange(24), "y": 0})
    data = SectionData(Spots(None, None, section), None, np.ones(24, bool), None)
    by_section = Plan.of(spots, section < 6, replace(QUICK_EXPRESSION, hold_out="section"))
    kind, inner = by_section.inner(by_section.training(data, 0))
    assert (kind, inner[::4].tolist(), by_section.of_new_patients(data, 0).size) == ("patient", [0, 1, 1, 2, 2], 0)
    two_patients = Plan.of(spots, section < 4, QUICK_EXPRESSION)
    assert two_patients.inner(two_patients.training(data, 0))[0] == "section"
    assert two_patients.of_new_patients(data, 0).tolist() == [0, 1, 4, 5]


def test_a_model_of_one_patient_flags_other_patients_unless_their_measurements_clear_them(study, tmp_path):
    path = simulate_sections(tmp_path / "files", measured=5, unmeasured=2, side=12)[0]
    sheet = pd.read_csv(path).assign(patient=["one", "one", "one", "shifted", "alike", "one", "unmeasured"])
    counts = pd.read_csv(file := path.with_name("S0-04-counts.tsv"), sep="\t", index_col=0)
    counts.mul(np.where(counts.columns.str.startswith("FLAT"), 5, 1)).to_csv(file, sep="\t")  # the image stays as it is
    for name, rows in {"trained": sheet[:3], "new": sheet[3:]}.items():
        rows.to_csv(path, index=False)
        study.import_sections(name, path)
    study.train_expression("trained", QUICK_EXPRESSION)
    study.predict("new", "trained")
    pcc = study.workspace.expression_run("new").table("scores").query("metric == 'gene_pcc'").groupby("model")["value"]
    assert pcc.mean()["daew"] == pytest.approx(pcc.mean()["kernel-ridge"])  # both are the trend alone
    flags = study.table("new", "shift")
    assert flags["reason"].fillna("").tolist() == ["coverage", "", "", "patient"]
    assert flags["unlike"].tolist() == [True, False, False, True]
    assert (study.table("new", "spots").groupby("section_id")["review"].all() == flags["unlike"].array).all()
    warnings = " ".join(study.findings("new"))
    assert ("'S0-04'" in warnings, "'S0-05'" in warnings, "'S0-07'" in warnings) == (True, False, True)


def test_another_real_patient_is_covered_or_flagged(study, shared_data):
    for patient in "cb":
        study.import_sections(patient, shared_data / "sections" / "her2st" / f"patient-{patient}.csv")
    study.train_expression("c", replace(QUICK_EXPRESSION, genes=100, decoded=0, epochs=2, crops=(155,)))
    study.predict("b", "c")
    assert metrics_of(study, "b")["daew", "coverage_90"] >= 0.85 or study.table("b", "shift")["unlike"].all()
