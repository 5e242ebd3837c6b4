"""The pages of a cohort that has no run."""

import pandas as pd
import pytest
from cohorts import OPTIONS, small_cohort
from dashboard import expect, serving, viewing, visiting
from stratascope.api import ImportOptions

from benchmarks.cohorts import COHORTS

OF_A_COHORT = ("", "cohort", "groups", "survival", "markers", "tissue", "quality", "share")
OF_A_RUN = ("map", "gallery", "regions", "calibration", "evidence", "stratification", "patient")


@pytest.fixture(scope="module")
def viewer():
    with viewing() as made:
        yield made


@pytest.mark.parametrize("name", ["keren-tnbc", "damond-diabetes"])
def test_a_real_cohort_draws_straight_after_import(viewer, study, shared_data, name):
    folder = shared_data / "cohorts" / name
    study.import_cohort(name, folder / "cells.parquet", folder / "clinical.csv", COHORTS.get(name))
    with serving(study.workspace.folder) as url:
        assert "Cells" in viewer.open(url).text
        for title in ("Cohort", "Markers", "Tissue", "Quality"):
            assert viewer.go(title).charts > 0
        has_outcome = name == "keren-tnbc"
        viewer.go("Groups")
        assert viewer.charts > 0 if has_outcome else "Non-diabetic: 4" in viewer.text
        assert ("Number at risk" if has_outcome else "This cohort has no outcome") in viewer.go("Survival").text
        assert "Make the pack" in viewer.go("Share").text
        assert ("Train on survival" if has_outcome else "this cohort has no outcome") in viewer.go("Map").text


def test_cohorts_that_lack_something_open_every_page(study):
    simulated = small_cohort(patients=24)
    study.import_cohort("cells", simulated.cells.iloc[:, :6])
    study.import_cohort("clinical", [], simulated.clinical, OPTIONS)
    study.import_cohort("few", simulated.cells, simulated.clinical[:5], OPTIONS)
    study.import_cohort(
        "outcome",
        simulated.cells,
        simulated.clinical[["patient_id", "months", "died"]],
        ImportOptions(survival=OPTIONS.survival),
    )
    drawn = {"cells": {"markers", "tissue", "quality"}, "clinical": {"cohort", "groups", "survival"}}
    drawn |= {
        "few": set(OF_A_COHORT) - {"", "share"},
        "outcome": {"cohort", "survival", "markers", "tissue", "quality"},
    }
    with serving(study.workspace.folder) as url:
        for name, pages in drawn.items():
            with visiting(url) as visitor:
                assert {
                    page for page in OF_A_COHORT if visitor.open(f"{page}?cohort={name}").all("plotly_chart")
                } == pages
                assert all("It needs a model" in visitor.open(f"{page}?cohort={name}").text for page in OF_A_RUN)
                assert ("Too few patients to train: 5" in visitor.text) == (name == "few")
                assert ("Train on survival" in [button.label for button in visitor.all("button")]) == (
                    name == "outcome"
                )


def test_the_sidebar_chooses_a_cohort_and_then_its_run(viewer, trained):
    simulated = small_cohort(patients=24, seed=1)
    trained.import_cohort("newer", simulated.cells, simulated.clinical, OPTIONS)
    with serving(trained.workspace.folder) as url:
        assert "Can the outcome be predicted?" in viewer.open(url).text
        assert "The tissue goes with" in viewer.choose("Cohort", "small").text
        assert "corrected for cross-validation" in viewer.go("Survival").text
        assert "corrected for cross-validation" not in viewer.choose("Run", "No run").text
        assert viewer.open(viewer.page.url).text.count("small · ") == 0
        assert "60 of 60" in viewer.count
        assert (
            "small · survival" in viewer.open(f"{url}/map?run=any+title+{trained.workspace.run('small').id[-4:]}").text
        )


def test_follow_up_and_labels_are_added_and_a_compartment_is_kept(viewer, trained, tmp_path):
    patients, cells = trained.table("small", "patients"), trained.table("small", "cells")
    patients[["patient_id"]].assign(months=patients["months"] + 12, died=1).to_csv(tmp_path / "newer.csv", index=False)
    cells[["sample_id", "cell_id"]].assign(label=(cells["CD8"] > 1).map({True: "Hot", False: "Cold"})).to_csv(
        tmp_path / "labels.csv", index=False
    )
    with serving(trained.workspace.folder) as url:
        for file, said in {"newer.csv": "60 events among 60", "labels.csv": "types are now 'Cold', 'Hot'"}.items():
            viewer.open(f"{url}/import?tab=More+columns").page.locator("input[type=file]").set_input_files(
                tmp_path / file
            )
            viewer.settle().click("Add")
            expect(viewer.main).to_contain_text(said)
        assert "the cohort has changed in the outcome 'survival' and its cell types" in viewer.go("Survival").text
        assert pd.read_csv(viewer.download("kaplan-meier"))["events"].sum() == patients["died"].sum()
        assert (
            pd.read_csv(viewer.choose("Outcome", "survival, as it is now").download("kaplan-meier"))["events"].sum()
            == 60
        )

        assert "Hot" in viewer.open(f"{url}/tissue?left=Cell+type").text
        viewer.click("Unit and colours").page.get_by_role("spinbutton", name="Microns in one").fill("2")
        viewer.page.keyboard.press("Enter")
        assert " µm" in viewer.settle().text
        viewer.open(f"{url}/markers?cells=All+cells").click("Compartments").choose("Immune", "Hot")
    assert trained.configure("small")[["compartment", "microns_per_unit"]].values.tolist() == [
        ["Other", 2],
        ["Immune", 2],
    ]
