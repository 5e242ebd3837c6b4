"""Findings, measurements, niches and cell types in the browser, with no model."""

import pandas as pd
import pytest
from cohorts import OPTIONS, small_cohort
from dashboard import expect, serving, viewing, visiting
from stratascope.api import ScreenSettings

from benchmarks.cohorts import import_real

CONTACTS = "Contacts of Tumour with T cell, over expected"


@pytest.fixture(scope="module")
def viewer():
    with viewing() as made:
        yield made


def test_from_upload_to_a_finding_its_curve_and_its_tissue(viewer, study, tmp_path):
    simulated = small_cohort()
    simulated.cells.to_csv(tmp_path / "cells.csv", index=False)
    simulated.clinical.to_csv(tmp_path / "trial.csv", index=False)
    with serving(study.workspace.folder) as url:
        viewer.open(f"{url}/import")
        for position, name in enumerate(["cells.csv", "trial.csv"]):
            viewer.page.locator("input[type=file]").nth(position).set_input_files(tmp_path / name)
            viewer.settle()
        viewer.click("Import").follow("Explore it", "Findings").click("Screen")
        expect(viewer.main).to_contain_text("The tissue goes with the outcome 'survival'")
        leading = study.table("trial", "screen")["measurement"].iat[0]
        assert f"{leading}: where it is" in viewer.settle().text

        viewer.follow("Its curve and tissue", "Measurements")
        assert "no p-value: a screen picked this measurement" in viewer.text
        curves = pd.read_csv(viewer.download("kaplan-meier"))
        assert curves.groupby("group")["at_risk"].max().to_dict() == {"Higher half": 30, "Lower half": 30}

        values = study.table("trial", "sample-measurements").query("measurement == @leading").set_index("sample_id")
        viewer.follow(values["value"].idxmax(), "Tissue")
        lit = pd.read_csv(viewer.download("tissue"))
        assert len(lit) == (simulated.cells["sample_id"] == values["value"].idxmax()).sum()
        assert set(lit.loc[lit["Cell type"] == "T cell", leading]) in ({"T cell"}, {"immune compartment"})
        assert viewer.page.get_by_role("combobox", name="Left").input_value() == f"Cells of: {leading}"
    assert study.workspace.all_runs() == []


def test_every_new_view_of_a_real_cohort_and_its_report(viewer, study, shared_data, tmp_path):
    import_real(study, "schurch-crc")
    study.screen("schurch-crc", "Group")
    study.report("schurch-crc", tmp_path / "report.html")
    with serving(study.workspace.folder) as url:
        assert (viewer.open(url).charts, "(B cells" in viewer.text) == (6, True)
        assert viewer.follow("Its box plot and tissue", "Measurements").charts == 4
        assert [viewer.click(tab, "tab").charts for tab in ("By patient", "Screen", "Definitions")] == [1, 1, 0]
        assert viewer.go("Niches").charts == 5
        viewer.open(f"{url}/measurements?tab=Map").click("Map the patients")
        expect(viewer.main).to_contain_text("Each point is a patient")
        assert "Log-rank test: " in viewer.settle().follow("Survival", "Survival").text
    viewer.page.goto((tmp_path / "report.html").as_uri())
    expect(viewer.page.locator(".js-plotly-plot")).to_have_count(6)


def test_a_measurement_serves_as_a_column_and_loses_its_plain_p_once_picked(trained):
    trained.measure("small", and_map=False)
    chosen = f"measured={CONTACTS}&group={CONTACTS}"
    with serving(trained.workspace.folder, "--read-only") as url, visiting(url) as visitor:
        assert "Log-rank test: p < 0.0001" in visitor.open(f"survival?{chosen}").text
        for page in ("cohort", "groups", "markers", "gallery", "map", "tissue", "measurements", "niches", "phenotype"):
            assert visitor.open(f"{page}?{chosen}&colour={CONTACTS}&left=Zone&right=Niche&layer=Niche").all(
                "plotly_chart"
            )
        assert "with most Niche" in visitor.open("markers?cells=All cells&tab=Niches").text
        assert CONTACTS in visitor.open(f"stratification?measured={CONTACTS}&adjust={CONTACTS}").text
        values = trained.table("small", "measurements").query("measurement == @CONTACTS")["value"]
        assert (
            f" {(values <= -1).sum()} of 60" in visitor.open(f"cohort?{chosen}&filter={CONTACTS} from -99 to -1").text
        )

        trained.screen("small", "survival", ScreenSettings(permutations=999))
        for query in (
            chosen,
            f"measured={CONTACTS}&cut={CONTACTS}",
            f"measured={CONTACTS}&filter={CONTACTS} from -99 to 0",
        ):
            assert "no p-value: a screen picked" in visitor.open(f"survival?{query}").text
        assert "Screen" not in [button.label for button in visitor.open("").all("button")]


def test_from_intensities_to_corrected_types(viewer, study):
    simulated = small_cohort(patients=12)
    study.import_cohort("c", simulated.cells.drop(columns="cell_type"), simulated.clinical, OPTIONS)
    with serving(study.workspace.folder) as url:
        viewer.open(url).follow("These cells have no types yet", "Phenotype").click("Find cell types")
        expect(viewer.main).to_contain_text("Colour the UMAP by")
        assert viewer.settle().charts == 3
        viewer.click("Rename or merge", "tab").choose("Types to rename or merge", "Tumour").type("New name", "Nest")
        assert "Renamed 'Tumour' to 'Nest'" in viewer.click("Rename").text
        assert "Gated all cells with" in viewer.click("Gate by a threshold", "tab").click("Gate").text
        assert "Restored the previous" in viewer.click("Undo", "tab").click("Undo the last change").text
        viewer.go("Niches").click("Measure")
        expect(viewer.main).to_contain_text("(Nest ")
    assert set(study.table("c", "cells").query("cell_type == 'Nest'")["compartment"]) == {"tumour"}
