"""Whole exports and clinical tables, from the upload to the tissue."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from cohorts import write_cosmx
from dashboard import serving, viewing, visiting
from playwright.sync_api import expect

INPUTS = Path(__file__).parents[1] / "inputs"
CLINICAL = pd.DataFrame(
    {
        "Patient": list("ABCDEFG"),
        "FOV": range(1, 8),
        "OS months": range(10, 17),
        "Status": ["Dead", *["Alive", "Dead"] * 3],
    }
)


@pytest.fixture
def viewer(study):
    with viewing() as made, serving(study.workspace.folder) as made.url:
        yield made.open(f"{made.url}/import")


def test_a_zipped_cosmx_export_and_a_workbook_reach_the_tissue(viewer, study, tmp_path):
    write_cosmx(tmp_path / "run" / "flatFiles", "s1", fields=7)
    CLINICAL.to_excel(tmp_path / "trial.xlsx", index=False)
    viewer.upload(0, shutil.make_archive(tmp_path / "run", "zip", tmp_path, "run")).upload(1, tmp_path / "trial.xlsx")
    assert "Recognised as CosMx's export" in viewer.text
    assert "This will import 7 patients, 7 images, 210 cells" in viewer.text
    assert "4 events ('Dead') among 7 patients" in viewer.text
    viewer.choose("Leave out these patients", "G")
    assert "3 events ('Dead') among 6 patients" in viewer.text
    viewer.click("Import")
    expect(viewer.main).to_contain_text("Matched 6 patients, with 6 images and 180 cells")

    cohort = study.workspace.cohort("trial")
    gene = next(name for name in reversed(cohort.markers) if name not in cohort.panel)
    viewer.go("Tissue").choose("Left", f"Marker {gene}")
    assert gene in pd.read_csv(viewer.download("tissue"))
    for page in (f"markers?group=Status&feature={gene}", f"quality?marker={gene}", "phenotype", "patient"):
        with visiting(viewer.url) as visitor:
            assert "damaged" not in visitor.open(page).text


def test_a_folder_is_uploaded_whole(viewer):
    viewer.page.get_by_text("Upload a whole folder").click()
    viewer.settle().upload(0, INPUTS / "steinbock-fewer-channels").click("Import")
    expect(viewer.main).to_contain_text("with 2 images and 6 cells")


def test_guesses_can_be_unset_and_outcomes_left_out(viewer, study):
    viewer.upload(1, INPUTS / "tcga-cdr/cdr.csv")
    assert "'OS': 14 events ('1') among 40 patients" in viewer.text
    viewer.page.get_by_text("Leave out", exact=True).first.click()
    viewer.settle().click("Import")
    assert list(study.workspace.cohort("cdr").outcomes) == ["PFI"]

    viewer.open(f"{viewer.url}/import").upload(0, INPUTS / "ark-label/cells.csv")
    viewer.choose("Cell type", "None").choose("Image", "The file's name").click("Import")
    cohort = study.workspace.cohort("cells")
    assert (cohort.cell_types, cohort.samples["sample_id"].tolist()) == ([], ["cells"])
