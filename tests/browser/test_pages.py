"""The pages of a trained run, as a viewer uses them."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request

import numpy as np
import pandas as pd
import psutil
import pytest
from cohorts import OPTIONS, QUICK, small_cohort
from dashboard import CORE_PAGES, expect, local, serving, viewing, visiting
from scipy.stats import chi2
from stratascope.api import ImportOptions, ShareOptions

ALL_PAGES = ("", *CORE_PAGES, "regions", "evidence", "import", "quality", "runs", "predict", "expression", "sections")
ALL_PAGES += ("cohort", "groups", "gallery", "stratification", "patient", "share", "regression")
INJECTED = "img, svg a, a[href$='/x'], a[href*='//www.']"
TRACES = "[...document.querySelectorAll('.js-plotly-plot')].map(plot => plot._fullData)"


@pytest.fixture(scope="module")
def viewer():
    with viewing() as made:
        yield made


@pytest.fixture(scope="module")
def address(trained_once):
    with serving(trained_once.workspace.folder) as url:
        yield url


def test_every_page_has_an_empty_state_under_streamlit_run(tmp_path):
    command = sys.executable, "-m", "streamlit", "run", "app.py", "--server.headless=true"
    with serving(tmp_path, command=command, port_option="--server.port", cwd=Path(__file__).parents[2]) as url:
        for page in ALL_PAGES:
            with visiting(url) as visitor:
                assert len(visitor.open(page).all("alert")) == 1


@pytest.mark.parametrize(
    "view",
    [
        *CORE_PAGES,
        "evidence",
        "cohort",
        "gallery?layer=Marker+CD8",
        "survival?cut=Score",
        "calibration?filter=age+from+40+to+70",
        "stratification?filter=response+%3D+Progressed&adjust=stage",
        "quality",
        "runs",
        *(f"map?colour={name}" for name in ("Score", "Outcome", "age", "stage")),
        *(f"survival?{choice}" for choice in ("group=stage", "group=Score+tertiles", "outcome=stage", "tab=Pairs")),
        "markers?tab=Cell+types&cells=All+cells",
        "tissue?left=Cell+type&right=Marker+CD8",
        *(f"regions?tab={tab}" for tab in ("Cell+types", "Zones", "Contacts", "Feature+mask")),
    ],
)
def test_a_direct_link_gives_figures(address, view):
    with visiting(address) as visitor:
        assert visitor.open(view).all("plotly_chart")


def test_the_server_is_private_and_light(viewer, address):
    port, requests = int(address.rpartition(":")[2]), []
    viewer.page.on("request", lambda request: requests.append(request.url))
    viewer.open(f"{address}/tissue")
    assert [url for url in requests if url.startswith("http") and not url.startswith(address)] == []
    (server,) = [child for child in psutil.Process().children() if f"--server.port={port}" in child.cmdline()]
    assert {c.laddr.ip for c in server.net_connections() if c.status == psutil.CONN_LISTEN} <= {"127.0.0.1", "::1"}
    assert not [
        mapped.path for mapped in server.memory_maps() if "libtorch" in mapped.path or "llvmlite" in mapped.path
    ]
    with pytest.raises(HTTPError, match="400"):
        local.open(Request(address, headers={"Host": "rebound.example"}))


def test_survival_shows_the_corrected_p_and_its_csv(viewer, address, trained_once):
    corrected = trained_once.table("small", "metrics").set_index("metric").at["cluster_p", "value"]
    clusters = trained_once.table("small", "predictions")["cluster"].value_counts().sort_index()
    viewer.open(f"{address}/survival")
    assert ("p < 0.0001" if corrected < 1e-4 else f"p = {corrected:.2g}") in viewer.text
    assert f"{chi2.sf(2 * chi2.isf(corrected, len(clusters) - 1), len(clusters) - 1):.2g}" not in viewer.text
    curves = pd.read_csv(viewer.download("kaplan-meier"))
    assert curves.groupby("group")["at_risk"].first().tolist() == clusters.tolist()
    assert viewer.click("Adjusted hazard ratios", "tab").charts == 2


def test_a_cluster_has_one_colour_on_every_page(viewer, address):
    colours = []
    for page, chart, part in (("map", 0, "marker"), ("survival", 0, "line"), ("markers", 1, "marker")):
        script = (
            f"{TRACES}[{chart}].filter(t => t.name.startsWith('Cluster')).map(t => [t.name.slice(0, "
            f"9), t.{part}.color])"
        )
        colours.append(viewer.open(f"{address}/{page}").page.evaluate(script))
    assert len(colours[0]) > 1
    assert colours[0] == colours[1] == colours[2]


def test_a_click_on_the_map_opens_that_tissue_at_true_aspect(viewer, address):
    page = viewer.open(f"{address}/map").page
    patient = page.evaluate(f"{TRACES}[0][1].hovertext[2]").partition("<")[0]
    box = page.locator(".scatterlayer .trace").nth(1).locator(".point").nth(2).bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=50)
    expect(page.locator("h1")).to_have_text("Tissue")
    assert f"Patient {patient} " in viewer.settle().text
    page.get_by_text("Graph edges").click()
    viewer.settle()
    assert page.locator(".shapelayer path").count() == 5  # two a panel, and the scale bar
    axes = (
        "['xaxis', 'yaxis', 'xaxis2', 'yaxis2'].map(a => document.querySelector('.js-plotly-plot')._fullLayout[a]._m)"
    )
    pixels_a_unit = np.abs(page.evaluate(axes))
    assert pixels_a_unit == pytest.approx(pixels_a_unit[0], rel=0.01)


def test_viewers_at_once_each_see_their_own_filter(address, trained_once):
    ages = trained_once.table("small", "patients")["age"]

    def look(age):
        with visiting(address) as visitor:
            texts = [visitor.open(f"{page}?filter=age+from+0+to+{age}").text for page in CORE_PAGES]
        return all(f" {(ages <= age).sum()} of 60 patients" in text for text in texts)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(look, range(54, 70, 2)))


def test_loaded_outputs_draw_the_same_figures(viewer, trained):
    def figures(url):
        script = "[...document.querySelectorAll('.js-plotly-plot')].map(plot => plot.data)"
        viewer.open(url)
        drawn = {page: viewer.go(page.title()).page.evaluate(script) for page in CORE_PAGES}
        return drawn | {"calibration": drawn["calibration"][0]}  # the other figure names the model

    with serving(trained.workspace.folder) as url:
        before = figures(url)
        outputs = [trained.to_anndata("small", name) for name in ("predictions", "importance")]
        trained.load_outputs("small", outputs, held_out="yes", outcome="survival")
        assert figures(url) == before
        assert "survival, loaded" in viewer.text


def test_scores_alone_not_held_out(trained):
    scores = trained.table("small", "predictions")[["patient_id", "score"]].assign(cluster="only")
    trained.load_outputs("small", scores, held_out="unknown", outcome="survival")
    with serving(trained.workspace.folder) as url, visiting(url) as visitor:
        texts = {page: visitor.open(page).text for page in (*ALL_PAGES[:8], "stratification", "patient")}
        curves = visitor.open("survival").all("plotly_chart")[0].spec
    assert not [page for page, text in texts.items() if "p = " in text or "p < " in text or "C-index" in text]
    assert "needs embeddings" in texts["map"]
    assert "only one cluster" in texts["survival"]
    assert "High score" in curves


def test_users_text_stays_text(viewer, study, tmp_path):
    group = "=1+1 <img src=x> [a](/x) '; DROP TABLE cells; --\""
    nasty = "<a href='http://localhost/x'>a</a> ![i](http://localhost/y) **b** www.example.org </script>"
    simulated = small_cohort(patients=30)
    cells = simulated.cells.rename(columns={"CD8": nasty}).replace({"P001": f"={nasty}", "Tumour": nasty})
    clinical = simulated.clinical.replace({"P001": f"={nasty}", "Progressed": nasty})
    study.import_cohort("c", cells, clinical, ImportOptions(**vars(OPTIONS) | {"markers": [nasty, "PanCK", "SMA"]}))
    study.train("c", "response", QUICK)
    with serving(study.workspace.folder) as url:
        viewer.open(url)
        others = "regions", "quality", "cohort", "gallery", "groups", "stratification", "patient", "findings"
        for page in (*CORE_PAGES, *others):
            viewer.go(page.title())
            assert viewer.main.locator(INJECTED).count() == 0
        assert nasty in viewer.go("Markers").text
        assert f"'={nasty}" in pd.read_csv(viewer.go("Map").download("map"))["patient_id"].tolist()
        viewer.open(f"{url}/groups?tab=Make+and+manage").type("Or paste", f"={nasty}\nP002").type("Name for", group)
        viewer.click("Save as a group").follow("Compare it", "Groups")
        assert f"{group}: 2 " in viewer.text
        for page in ("Survival", "Markers", "Gallery", "Cohort"):
            viewer.go(page)
            assert viewer.main.locator(INJECTED).count() == 0
        assert f"'{group}" in pd.read_csv(viewer.go("Survival").download("rates"))["group"].tolist()
    study.report("c", tmp_path / "report.html", ShareOptions(keep_ids=True))
    page = viewer.page
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#tissue .js-plotly-plot").first).to_be_visible()
    assert page.locator(INJECTED).count() == 0
    assert nasty in page.locator("#markers").inner_text()
