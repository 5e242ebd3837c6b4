"""From a click to the paint, in headless Chromium; and many viewers at once."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from stratascope.api import Study
from stratascope.ui.navigation import entry_of

from benchmarks.speed.cohorts import large, slides, trained
from benchmarks.speed.timing import row
from tests.dashboard import serving, viewing

PLAIN_APP = """
import numpy as np, plotly.graph_objects as go, streamlit as st

def tiny():
    st.title("Tiny")
    st.plotly_chart(go.Figure(go.Scatter(y=np.random.rand(5))))

def every_cell():
    st.title("Every cell")
    x, y, value = np.random.rand(3, 1_000_000).astype("f")
    st.plotly_chart(go.Figure(go.Scattergl(x=x, y=y, mode="markers", marker={"color": value, "size": 2})))

def blank():
    st.title("Blank")

pages = [st.Page(page, title=page.__name__.replace("_", " ").capitalize()) for page in (blank, tiny, every_cell)]
st.navigation(pages).run()
"""
# Painted: the script has finished, every figure is drawn, and two more frames have passed.
CLICK_TO_PAINT = """title => new Promise(done => {
    const started = performance.now(), find = selector => [...document.querySelectorAll(selector)];
    find('[data-testid=stSidebarNavLink], .st-key-views a').find(link => link.innerText.trim().endsWith(title)).click();
    const painted = () => document.querySelector('h1')?.innerText === title
        && document.querySelector('[data-testid=stApp]').dataset.testScriptState === 'notRunning'
        && !find('[data-testid=stSkeleton], [data-stale=true]').length
        && find('[data-testid=stPlotlyChart]').every(chart => chart.querySelector('.main-svg'));
    const check = () => requestAnimationFrame(painted() ? () => requestAnimationFrame(finish) : check);
    const finish = () => done((performance.now() - started) / 1000);
    check() })"""
PAGES = ("Findings", "Cohort", "Groups", "Map", "Survival", "Markers", "Gallery", "Tissue", "Regions", "Calibration")
PAGES += ("Evidence", "Stratification", "Patient", "Quality", "Runs", "Measurements", "Niches", "Phenotype")


def paint_times(viewer, title, away, rounds=5):
    """Each click comes from the page `away`. The first, which loads scripts and fills caches, comes back apart."""
    times = []
    for _ in range(rounds + 1):
        viewer.page.evaluate(CLICK_TO_PAINT, away)
        viewer.page.wait_for_timeout(300)
        times.append(viewer.page.evaluate(CLICK_TO_PAINT, title))
    return np.median(times[1:]), f"first visit {times[0]:.2f} s"


def plain_times(viewer):
    with TemporaryDirectory() as folder:
        Path(folder, "plain.py").write_text(PLAIN_APP)
        options = "--server.headless=true", "--server.address=localhost", "--browser.gatherUsageStats=false"
        options += ("--runner.postScriptGC=false",)  # as in the dashboard
        command = sys.executable, "-m", "streamlit", "run", "plain.py", *options
        with serving(folder, command=command, port_option="--server.port", cwd=folder) as url:
            viewer.open(url)
            return paint_times(viewer, "Tiny", "Blank", 9)[0], paint_times(viewer, "Every cell", "Blank", 1)[0]


def rows():
    cohort, slide = trained(large()), trained(slides())
    Study(cohort).screen("large")
    with viewing() as viewer:
        floor, every_cell = plain_times(viewer)
        with serving(cohort) as url:
            viewer.open(url)
            for title in PAGES:
                entry = entry_of(title.lower()).pages[0].title()
                away = "Share" if entry == title else entry  # a light page, or the one that links to it
                yield row(f"Click to paint, {title}", 1 / 3, floor, *paint_times(viewer, title, away))
        with serving(slide) as url:
            viewer.open(url)
            yield row(
                "A picture of 1 million cells, beside a point for each",
                None,
                every_cell,
                *paint_times(viewer, "Tissue", "Share"),
            )
