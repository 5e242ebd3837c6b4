"""Links, reloads and Back, and figures as they are saved."""

import html
import re

import pytest
from dashboard import expect, serving, viewing, visiting

BOXES = "[data-testid=stSelectbox] input:visible"
STATE = """page => [
    ...[...page.querySelectorAll('[data-testid=stSelectbox] input')].map(box => box.value),
    ...[...page.querySelectorAll('[role=tab][aria-selected=true]')].map(tab => tab.innerText),
    ...[...page.querySelectorAll('.js-plotly-plot')].map(plot => JSON.stringify(plot.data)),
]"""


@pytest.fixture(scope="module")
def viewer():
    with viewing(color_scheme="dark") as made:
        yield made


@pytest.fixture(scope="module")
def address(trained_once):
    with serving(trained_once.workspace.folder) as url:
        yield url


def state(viewer):
    return viewer.page.locator(".st-key-page").evaluate(STATE)


@pytest.mark.parametrize(
    "name",
    [
        "survival",
        "regression",
        "markers",
        "tissue",
        "gallery",
        "regions",
        "map",
        "calibration",
        "patient",
    ],
)
def test_a_link_and_back_restore_a_changed_view(viewer, address, name):
    page = viewer.open(f"{address}/{name}").page
    before = state(viewer)
    page.locator(".st-key-page").locator(BOXES).first.click()
    page.get_by_role("option").nth(1).click()
    changed, link = state(viewer.settle()), page.url
    assert changed != before
    viewer.go("Share").page.go_back()
    expect(page.locator("h1")).to_have_text(name.title())
    assert state(viewer.settle()) == changed
    assert state(viewer.open(link)) == changed  # a load starts a new session


@pytest.mark.parametrize(
    ("view", "said"),
    [
        ("patient?patient=P999", "names the patient 'P999'"),
        ("patient?set.patient=P999", "names the patient 'P999'"),
        ("tissue?sample=elsewhere", "names the sample 'elsewhere'"),
        ("patient?cohort=gone&patient=P001", "names the cohort 'gone'"),
    ],
)
def test_a_link_to_someone_unknown_shows_no_one_else(address, view, said):
    with visiting(address) as visitor:
        assert said in visitor.open(view).text
        assert visitor.all("plotly_chart") == []


def test_a_styled_curve_is_saved_as_it_is_shown(viewer, address):
    page = viewer.open(f"{address}/survival?group=stage&axis-until=24&axis-step=6").page
    viewer.click("Style and caption")
    assert "Log-rank test" in page.get_by_role("dialog").inner_text()
    viewer.type("Title", "A <b> title").click("Apply").open(page.url)
    shown = page.locator(".js-plotly-plot text").all_text_contents()
    assert {"A <b> title", "Number at risk", "6", "18", "24"} <= set(shown)
    saved = viewer.download("kaplan-meier", "svg").read_text()
    texts = [html.unescape(re.sub("<[^>]*>", "", own)) for own in re.findall("<text.*?</text>", saved)]
    assert sorted(filter(None, texts)) == sorted(filter(None, shown))
    assert any(own.startswith("n = 60") and "Hazard ratio" in own for own in texts)
    assert "fill: rgb(255, 255, 255); fill-opacity: 1" in saved


def test_the_two_clinical_pages_quote_one_time(address):
    with visiting(address) as visitor:
        years = [
            set(re.findall(r"event-free at (\d+ years?)", visitor.open(page).text))
            for page in ("stratification", "patient")
        ]
    assert years[0] == years[1] != set()


def test_the_samples_with_most_of_a_type_are_those(address, trained_once):
    cells, patients = trained_once.table("small", "cells"), trained_once.table("small", "patients")
    own = cells[cells["patient_id"].isin(patients.loc[patients["stage"] == "II", "patient_id"])]
    expected = (own["cell_type"] == "Tumour").groupby(own["sample_id"]).mean().nlargest(4).index
    with visiting(address) as visitor:
        links = visitor.open("markers?group=stage&compare=II&tab=Cell+types&feature=Tumour").all("page_link")
    assert [link.label.replace("\\", "") for link in links if link.label.startswith("P0")] == list(expected)
