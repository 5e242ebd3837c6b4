"""Whole tasks done in the browser alone."""

import pandas as pd
import pytest
from cohorts import small_cohort
from dashboard import CORE_PAGES, expect, serving, viewing, visiting
from stratascope.api import TrainSettings
from stratascope.models.outcome.spacey import masks
from stratascope.simulate.sections import simulate_sections

from benchmarks.cohorts import COHORTS


@pytest.fixture(scope="module")
def viewer():
    with viewing() as made:
        yield made


def open_finished_job(viewer, title="Findings"):
    expect(viewer.page.get_by_role("button", name="Dismiss").first).to_be_visible()
    viewer.settle().click("See results")
    expect(viewer.page.locator("h1")).to_have_text(title)
    viewer.settle()


def test_from_upload_through_training_to_all_five_pages(viewer, study, tmp_path):
    simulated = small_cohort(patients=40)
    simulated.cells.to_csv(tmp_path / "cells.csv", sep=";", decimal=",", index=False)
    simulated.clinical.assign(died=simulated.clinical["died"] + 1).to_excel(tmp_path / "trial.xlsx", index=False)
    with serving(study.workspace.folder) as url:
        viewer.open(f"{url}/import")
        viewer.upload(0, tmp_path / "cells.csv")
        viewer.upload(1, tmp_path / "trial.xlsx")
        viewer.choose("is ambiguous", "2").click("Import")
        expect(viewer.main).to_contain_text("Matched 40 patients, with 80 images")
        assert study.table("trial", "patients")["survival_event"].tolist() == simulated.clinical["died"].tolist()
        viewer.page.get_by_role("button", name="Train on survival").click()
        expect(viewer.page.get_by_role("button", name="Cancel")).to_be_visible()
    with serving(study.workspace.folder) as url:  # the job goes on without the server
        viewer.open(f"{url}/runs")
        open_finished_job(viewer)
        assert "On patients it never saw" in viewer.text
        for page in CORE_PAGES:
            assert viewer.go(page.title()).charts > 0


def test_predicting_loading_renaming_and_deleting(viewer, trained, tmp_path):
    (folder := tmp_path / "allowed").mkdir()
    new = small_cohort(seed=9, patients=30)
    new.cells.to_parquet(folder / "cells.parquet")
    new.clinical.to_csv(folder / "validation.csv", index=False)
    (tmp_path / "secret.csv").write_text("a,b\n1,2\n")
    (folder / "link.csv").symlink_to(tmp_path / "secret.csv")
    with serving(trained.workspace.folder, "--import-folder", folder) as url:
        page = viewer.open(f"{url}/import").page
        for position, name in enumerate(["cells.parquet", "validation.csv"]):
            page.get_by_role("combobox", name="Or pick").nth(position).click()
            expect(page.get_by_role("option", name=name)).to_be_visible()
            assert page.get_by_role("option", name="link.csv").count() == 0
            page.get_by_role("option", name=name).click()
            page.keyboard.press("Escape")
            viewer.settle()
        viewer.click("Import").go("Predict").page.get_by_role("button", name="Predict", exact=True).click()
        open_finished_job(viewer)
        assert "External validation" in viewer.text
        for name in CORE_PAGES:
            assert viewer.go(name.title()).charts > 0

        trained.table("validation", "predictions").to_csv(tmp_path / "scores.csv", index=False)
        viewer.go("Import").click("A model's outputs", "tab")
        viewer.upload(0, tmp_path / "scores.csv")
        page.get_by_role("button", name="Load", exact=True).click()
        open_finished_job(viewer)
        assert "not known to be held out" in viewer.text

        viewer.go("Runs").choose("Manage", "survival, loaded").click("Rename").page.get_by_role(
            "textbox", name="Title"
        ).fill("Mine")
        viewer.click("Save").page.keyboard.press("Escape")
        assert trained.workspace.run("validation").title == "Mine"
        viewer.settle().click("Delete run").click("Delete the run, for good")
        assert [run.meta["kind"] for run in trained.workspace.runs()] == ["applied", "trained"]


@pytest.mark.parametrize(("cohort", "outcome"), [(name, "Group" if "crc" in name else "survival") for name in COHORTS])
def test_a_real_cohort_draws_all_five_pages(viewer, study, shared_data, cohort, outcome, monkeypatch):
    monkeypatch.setattr(masks, "STEPS", 2)  # most of the time goes to these
    folder = shared_data / "cohorts" / cohort
    first_patients = pd.read_csv(folder / "clinical.csv", dtype=str).head(40)
    study.import_cohort(cohort, folder / "cells.parquet", first_patients, COHORTS[cohort])
    study.train(cohort, outcome, TrainSettings(epochs=1, folds=2))
    with serving(study.workspace.folder) as url:
        viewer.open(url)
        for page in CORE_PAGES:
            assert viewer.go(page.title()).charts > 0


def test_the_pages_of_an_expression_run(viewer, expression_once, tmp_path):
    (tmp_path / "sets.gmt").write_text("Tumour genes\t\t" + "\t".join(f"tum{n}" for n in range(1, 16)))
    with serving(expression_once.workspace.folder) as url:
        assert viewer.open(f"{url}/calibration").charts == 4
        assert viewer.open(f"{url}/runs").charts == 1
        for view in (
            "Genes",
            "Genes&section=S0-04",
            "Domains",
            "Domains&show=Spots+to+review",
            "Spot+map",
            "Markers",
            "Gene+graph",
            "Model",
        ):
            with visiting(url) as visitor:
                assert visitor.open(f"expression?tab={view}").all("plotly_chart")
        assert viewer.go("Expression").charts == 1
        assert "Worst genes" in viewer.click("Best and worst", "tab").text
        viewer.click("Shared genes", "tab").upload(0, tmp_path / "sets.gmt")
        assert "Tumour genes,15," in viewer.download("pathways").read_text()


def test_from_he_alone_to_expression_and_on_to_kaplan_meier(viewer, expression, tmp_path):
    sheet, clinical = simulate_sections(tmp_path / "slides", measured=0, unmeasured=30, side=10, seed=2)
    clinical.to_csv(tmp_path / "clinical.csv", index=False)
    with serving(expression.workspace.folder) as url:
        page = viewer.open(f"{url}/import?tab=Sections").page
        viewer.upload(0, *sheet.parent.glob("*.jpg"))
        for role, label, value in (("textbox", "Cohort name", "slides"), ("spinbutton", "Microns per pixel", "2")):
            page.get_by_role(role, name=label).fill(value)
            page.keyboard.press("Enter")
            viewer.settle()
        page.get_by_role("button", name="Import", exact=True).click()
        expect(viewer.main).to_contain_text("S2-30: 100 spots")

        viewer.go("Sections").click("Predict", "tab").page.get_by_role("button", name="Predict", exact=True).click()
        open_finished_job(viewer, "Expression")
        assert "at 3,000 spots" in viewer.text
        assert page.locator(".js-plotly-plot image").count() == 2

        viewer.go("Sections").click("Link to outcome", "tab").upload(0, tmp_path / "clinical.csv")
        page.get_by_role("button", name="Make the cohort").click()
        expect(viewer.main).to_contain_text("Matched 30 patients")
        viewer.go("Runs").page.get_by_role("button", name="Train", exact=True).click()
        expect(page.get_by_role("button", name="See results")).to_have_count(2)
        open_finished_job(viewer)
        for name in CORE_PAGES:
            assert viewer.go(name.title()).charts > 0
        assert "Number at risk" in viewer.go("Survival").text
