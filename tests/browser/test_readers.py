"""The researcher's, the clinician's and the collaborator's paths."""

import re

import numpy as np
import pandas as pd
import pytest
from dashboard import expect, serving, viewing
from lifelines.statistics import logrank_test
from PIL import Image
from scipy.stats import chi2
from stratascope.api import ImportOptions
from stratascope.simulate.cohorts import simulate_cohort
from stratascope.store.groups import saved_groups


@pytest.fixture(scope="module")
def viewer():
    with viewing(height=1200) as made:
        yield made


@pytest.fixture(scope="module")
def address(trained_once):
    with serving(trained_once.workspace.folder) as url:
        yield url


def test_a_filter_holds_on_every_page_and_in_the_address(viewer, address, trained_once):
    clusters = trained_once.table("small", "predictions")["cluster"]
    count = f"{(clusters == '1').sum()} of 60 patients"
    assert "60 of 60 patients" in viewer.open(f"{address}/cohort").count
    assert count in viewer.drag((0, 2)).count
    for title in ("Map", "Markers", "Tissue", "Gallery", "Regions", "Calibration", "Stratification", "Survival"):
        assert count in viewer.go(title).count
    viewer.choose("Group by", "response")
    link, text = viewer.page.url, viewer.text
    assert "corrected for cross-validation" in text  # the model chose these patients
    assert "run=" in link
    assert viewer.open(link).text == text
    assert "60 of 60" in viewer.click("Clear filters").count
    assert "leave no one" in viewer.open(f"{address}/survival?filter=age+from+0+to+1").text
    assert "outcomes in sight" in viewer.open(f"{address}/survival?filter=months+from+5+to+999").text


def test_groups_by_lasso_and_by_pasting_are_compared(viewer, trained):
    patients = trained.table("small", "predictions").merge(trained.table("small", "patients")).set_index("patient_id")
    xy, middle = patients[["umap_1", "umap_2"]], patients["umap_1"].sort_values().iloc[29:31].mean()
    (left, low), high = xy.min() - 0.1, xy["umap_2"].max() + 0.1
    with serving(trained.workspace.folder) as url:
        viewer.open(f"{url}/map?lasso=true").drag((left, low), (middle, low), (middle, high), (left, high), (left, low))
        viewer.type("Name for", "West").click("Save as a group").follow("Compare it", "Groups")
        west = patients.index.isin(saved_groups(trained.workspace.cohort("small"))["West"].patients)
        assert abs(west.sum() - 30) <= 2
        times, events = patients["survival_time"], patients["survival_event"]
        statistic = logrank_test(times[west], times[~west], events[west], events[~west]).test_statistic
        p = chi2.sf(statistic / 2, 1)
        assert ("p < 0.0001" if p < 1e-4 else f"p = {p:.2g}") in viewer.follow("Survival", "Survival").text
        viewer.open(f"{url}/groups?tab=Make+and+manage").type("Or paste", ", ".join(patients.index[:25]).lower())
        viewer.type("Name for", "First").click("Save as a group")
        assert "no patient 'P999'" in viewer.type("Or paste", "P001 P999").text
        for page in ("groups", "survival", "markers?tab=Cell+types"):
            viewer.open(f"{url}/{page}{'&' if '?' in page else '?'}group=Saved+groups")
            assert f"Left out {west[:25].sum()} patients in more than one" in viewer.text
            assert viewer.charts > 0


def test_from_a_cluster_to_its_cells(viewer, address, trained_once):
    viewer.open(f"{address}/map").follow("Survival", "Survival").follow("Cluster 1", "Markers")
    assert "Cluster 1 against all others" in viewer.text
    viewer.page.locator(".st-key-examples a").first.click()
    expect(viewer.page.locator("h1")).to_have_text("Tissue")
    assert "cluster 1 " in viewer.settle().text
    viewer.follow("Other patients' regions", "Gallery")
    first = pd.read_csv(viewer.download("gallery")).iloc[0]
    viewer.drag((0, 0))
    expect(viewer.page.locator("h1")).to_have_text("Tissue")
    assert f"Patient {first['patient_id']} " in viewer.settle().text
    assert re.search(r"\d+ of \d+ cells", viewer.text)
    viewer.click("Zoom out").page.get_by_text("Lasso cells").click()
    cells = trained_once.table("small", "cells").loc[lambda rows: rows["sample_id"] == first["sample_id"]]
    (x0, y0), (x1, y1) = cells[["x", "y"]].quantile([0.2, 0.8]).to_numpy()
    viewer.settle().drag((x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0))
    inside = cells["x"].between(x0, x1) & cells["y"].between(y0, y1)
    assert (
        len(set(pd.read_csv(viewer.download("lasso-cells"))["cell_id"].astype(str)) ^ set(cells["cell_id"][inside]))
        <= 6
    )


def test_a_large_sample_is_a_picture_over_its_image_until_zoomed_in(viewer, study, tmp_path):
    cells = simulate_cohort("contact", patients=1, cells=20_000).cells
    study.import_cohort("big", cells, options=ImportOptions())
    study.load_outputs("big", cells[["sample_id", "cell_id"]].assign(importance=cells["x"]), held_out="no")
    side = int(cells[["x", "y"]].max(axis=None) / 2) + 1
    Image.fromarray(np.arange(side**2).reshape(side, side).astype(np.uint16)).save(tmp_path / "image.tif")
    with pytest.raises(ValueError, match="as the scale"):
        study.add_images("big", tmp_path / "image.tif", sample=cells["sample_id"].iat[0])
    study.add_images("big", tmp_path / "image.tif", sample=cells["sample_id"].iat[0], scale=2)
    with serving(study.workspace.folder) as url:
        page = viewer.open(f"{url}/tissue").page
        assert "Every cell is drawn" in viewer.text
        assert page.locator(".js-plotly-plot image").count() == 4
        viewer.drag((side, side), (1.3 * side, 1.3 * side))
        left, top, right, bottom = map(float, re.search(r"window=([^&]*)", page.url)[1].replace("%2C", ",").split(","))
        shown = (cells["x"].between(left, right) & cells["y"].between(top, bottom)).sum()
        assert f"{shown} of {len(cells):,} cells" in viewer.open(page.url).text
        assert page.locator(".js-plotly-plot image").count() == 2
        assert page.locator(".scatterlayer .point").count() == 2 * shown + 4  # and each panel's two corners


def test_a_figure_saves_for_a_journal(viewer, address):
    viewer.open(f"{address}/survival")
    drawing = viewer.download("kaplan-meier", "svg").read_text()
    assert "Number at risk" in drawing
    assert not re.search(r"rgb\(0, 0, [1-9]\d?\)", drawing)  # Streamlit's stand-ins for its theme's colours
    assert viewer.download("kaplan-meier", "pdf").read_bytes().startswith(b"%PDF")
    assert Image.open(viewer.download("kaplan-meier", "png")).width > 3000


def test_the_clinicians_pages_and_one_printed_sheet(viewer, address, trained_once):
    text = viewer.open(f"{address}/stratification").text
    assert "For research, not for care" in text
    assert "Among patients who are alike in age" in text
    assert viewer.charts == 2
    table = pd.read_csv(viewer.download("risk-groups"))
    assert table["patients"].sum() == 60
    assert table["hazard ratio, adjusted"].iat[-1] > 1
    riskiest = trained_once.table("small", "predictions").set_index("patient_id")["score"].idxmax()
    text = viewer.follow("See one patient", "Patient").choose("Patient", riskiest).text
    assert f"{riskiest}: Higher risk" in text
    assert "For research, not for care" in text
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", viewer.page.pdf(format=paper))) == 1
    reasons = trained_once.table("small", "contributions").query("patient_id == @riskiest")["measurement"]
    assert reasons.iat[1] in text
    assert reasons.iat[1][:20] in viewer.follow("Reason 2 in the tissue", "Tissue").text


def test_without_a_signal_no_patient_gets_a_risk(viewer, trained):
    scores = trained.table("small", "predictions")[["patient_id"]].assign(
        score=np.random.default_rng(1).normal(size=60)
    )
    trained.load_outputs("small", scores, held_out="yes", outcome="survival")
    with serving(trained.workspace.folder) as url:
        for page in ("stratification", "patient"):
            text = viewer.open(f"{url}/{page}").text
            assert re.match(rf"{page.title()}\s+(block\s+)?This run shows no signal", text)
            assert "For research, not for care" in text
    assert not re.search("(Lower|Middle|Higher) risk|chance of being|score is above", text)


def test_a_collaborator_gets_a_report_that_draws_offline_and_a_pack(viewer, trained, tmp_path):
    with serving(trained.workspace.folder) as url:
        viewer.open(f"{url}/share")
        for kind, name in (("report", "report.html"), ("pack", "small.stratascope")):
            viewer.page.get_by_role("button", name=f"Make the {kind}").click()
            with viewer.page.expect_download() as started:
                viewer.page.get_by_role("button", name=f"Download the {kind}").click()
            started.value.save_as(tmp_path / name)
        viewer.click("Receive", "tab").page.locator("input[type=file]").set_input_files(tmp_path / "small.stratascope")
        viewer.settle().type("Cohort name", "copy").page.get_by_role("button", name="Unpack").click()
        expect(viewer.main).to_contain_text("with 1 run")
        assert viewer.open(f"{url}/evidence").charts > 0
    page, requests, errors = viewer.page.context.browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    page.goto((tmp_path / "report.html").as_uri())
    for view in ("map", "survival", "markers", "calibration", "tissue"):
        expect(page.locator(f"#{view} .main-svg").first).to_be_visible()
    page.get_by_label("Survival").select_option("Score halves")
    expect(page.locator("#survival")).to_contain_text("High score")
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [(tmp_path / "report.html").as_uri()]
    assert errors == []
