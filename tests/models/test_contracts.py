"""Every registered model keeps the contract."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from cohorts import OPTIONS, small_cohort
from stratascope.api import EvaluateSettings, InputError, ShareOptions, Study
from stratascope.data.outcomes import Survival
from stratascope.models import registry
from stratascope.simulate.sections import simulate_sections

QUICK = {"epochs": 2, "folds": 2, "fold_column": "site"}
QUICK_EXPRESSION = {"encoder": "colour", "genes": 12, "decoded": 4, "width": 8, "epochs": 3, "crops": (100,)}


def quick(spec, settings):
    return {own.name: settings[own.name] for own in spec.settings.declared() if own.name in settings}


@pytest.fixture(scope="module")
def cohorts(tmp_path_factory):
    """'changed' differs from 'plain' in the outcomes of the first site, which is the first fold."""
    study, simulated = Study(tmp_path_factory.mktemp("cohorts")), small_cohort(patients=32, kind="composition")
    clinical = simulated.clinical.assign(site=np.arange(32) % 2)
    changed, outcomes = clinical.copy(), ["months", "died", "response"]
    changed.loc[::2, outcomes] = clinical.loc[::2, outcomes][::-1].set_axis(clinical.index[::2])
    for name, table in {"plain": clinical, "changed": changed}.items():
        study.import_cohort(name, simulated.cells, table, OPTIONS)
    return study


@pytest.fixture(scope="module")
def sections(tmp_path_factory):
    """'changed' differs from 'plain' in the counts of the first section."""
    study = Study(tmp_path_factory.mktemp("sections"))
    sheet = simulate_sections(tmp_path_factory.mktemp("files"), side=9)[0]
    study.import_sections("plain", sheet)
    counts = pd.read_csv(file := sheet.with_name("S0-01-counts.tsv"), sep="\t", index_col=0)
    counts[:] = counts.to_numpy()[::-1]
    counts.to_csv(file, sep="\t")
    study.import_sections("changed", sheet)
    return study


@pytest.mark.parametrize("spec", registry.specs("outcome").values(), ids=lambda spec: spec.name)
def test_an_outcome_model(cohorts, spec, study, tmp_path):
    outcome = "survival" if Survival in spec.outcomes else "response"

    def scores(own, cohort):
        return own.table(cohort, "predictions").set_index("patient_id")["score"]

    def trained(cohort):
        cohorts.train(cohort, outcome, quick(spec, QUICK), model=spec.name)
        return scores(cohorts, cohort)

    first, again, changed = trained("plain"), trained("plain"), trained("changed")
    assert first.equals(again)
    assert first[::2].equals(changed[::2])  # their model never saw what changed
    assert not first[1::2].equals(changed[1::2])
    assert spec.name in set(cohorts.table("plain", "metrics")["model"])

    cohorts.pack("plain", tmp_path / "pack", ShareOptions(keep_ids=True))
    study.unpack(tmp_path / "pack")
    for own in (cohorts, study):  # each patient is scored again by the saved model of their fold
        own.predict("plain", "plain")
        assert scores(own, "plain").to_numpy() == pytest.approx(first.to_numpy(), abs=1e-4)
    for run in cohorts.workspace.runs():
        cohorts.workspace.delete_run(run)


@pytest.mark.parametrize("spec", registry.specs("expression").values(), ids=lambda spec: spec.name)
def test_an_expression_model(sections, spec, study, tmp_path):
    def estimates(own, cohort):
        return own.table(cohort, "predictions").set_index("section_id")[["gene", "predicted", "low_90", "high_90"]]

    def trained(cohort):
        sections.train_expression(cohort, quick(spec, QUICK_EXPRESSION), model=spec.name)
        return estimates(sections, cohort)

    first, again, changed = trained("plain"), trained("plain"), trained("changed")
    assert first.equals(again)
    assert first.loc["S0-01"].equals(changed.loc["S0-01"])
    assert not first.loc["S0-02"].equals(changed.loc["S0-02"])
    coverage = sections.table("plain", "metrics").set_index(["model", "metric"]).at[(spec.name, "coverage_90"), "value"]
    assert 0.84 < coverage < 0.97

    sections.pack("plain", tmp_path / "pack", ShareOptions(keep_ids=True))
    study.unpack(tmp_path / "pack")
    study.import_sections("again", simulate_sections(tmp_path / "files", side=9)[0])  # a pack holds no full image
    study.predict("again", "plain")
    pd.testing.assert_frame_equal(estimates(study, "again").loc["S0-04"], first.loc["S0-04"], atol=1e-5)
    for run in sections.workspace.expression_runs():
        sections.workspace.delete_run(run)


def test_a_model_that_does_not_explain_is_evaluated_and_reported(cohorts, tmp_path):
    cohorts.train("plain", "survival", {"summary": "type mean", "folds": 2}, model="cox")
    cohorts.evaluate("plain", EvaluateSettings(refits=0))
    c_index = cohorts.table("plain", "metrics").query("metric == 'c_index'").set_index("model")["value"]
    assert c_index["cox"] == c_index["cox, type mean"] == c_index["positions shuffled"] > 0.65
    assert {"spacey", "clinical and cox"} < set(c_index.index)
    cohorts.report("plain", tmp_path / "report.html")
    assert "The model (Cox regression) took each patient" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ("gnn", {}, "no outcome model 'gnn'. There are 'spacey'"),
        ("cox", {"width": 8}, "no setting 'width'"),
        ("logistic", {}, "cannot be fitted to an outcome such as 'survival'"),
        ("spacey", {"width": 1}, "'width' must lie between 2 and 512, not 1"),
        ("spacey", {"aggregators": []}, "takes 'max'.* not nothing"),
    ],
)
def test_a_wrong_model_or_setting_is_refused(cohorts, model, settings, cause):
    with pytest.raises(InputError, match=cause):
        cohorts.train("plain", "survival", settings, model=model)


def test_the_registry_imports_no_torch():
    script = (
        "import sys; from stratascope.models.registry import specs; specs('outcome'); specs('expression');"
        "print(sorted({'torch', 'numba', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
