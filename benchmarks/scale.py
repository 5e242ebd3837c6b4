"""Whole slides, large cohorts, many viewers, and how time grows. `python -m benchmarks.scale [PART...]`."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
import torch
from stratascope.api import Study, TrainSettings
from stratascope.data.tissue import StoredImage, Tissue
from stratascope.evaluation.parallel import one_thread_each
from stratascope.jobs.queue import new_job
from stratascope.models.graphs.batches import Inputs
from stratascope.models.outcome.spacey.network import Network
from stratascope.models.scaling import Scaling
from stratascope.spatial.patches import build_image

from benchmarks.common import show
from benchmarks.speed.cohorts import large, slides, trained, training_cost, write_cohort
from benchmarks.speed.timing import family_gigabytes, seconds, stratascope
from tests.dashboard import CORE_PAGES, serving, visiting

USUAL = {"patients": 60, "cells": 1000, "markers": 20}
COLUMNS = ["seconds", "peak, GB"]


def memory():
    costs = {"train, 2 slides of 1 million cells and 22 small images, 50 markers": training_cost(slides())}
    with TemporaryDirectory() as scratch:
        stratascope(
            slides(), "import", *write_cohort(Path(scratch, "cells.parquet"), [1_000_001], 50)[:1], "--name", "new"
        )
    costs["predict and explain, 1 slide"] = stratascope(slides(), "predict", "new", "--trained-on", "slides")
    Study(slides()).workspace.delete_cohort("new")
    costs["train, 1,000 patients, 10 million cells, 40 markers"] = training_cost(large())
    show("Memory, helper processes included", pd.DataFrame(costs, COLUMNS).T)


def _cost(patients, cells, markers):
    with TemporaryDirectory() as folder:
        stratascope(
            folder, "import", *write_cohort(Path(folder, "cells.parquet"), [cells] * patients, markers), "--name", "c"
        )
        return stratascope(folder, "train", "c")


def growth():
    costs = {f"{USUAL}": _cost(**USUAL)} | {
        f"10 times the {name}": _cost(**USUAL | {name: 10 * USUAL[name]}) for name in USUAL
    }
    table = pd.DataFrame(costs, COLUMNS).T
    show("All of train", table.assign(growth=table["seconds"] / table["seconds"].iat[0]))


def _epoch_seconds(images, cells, markers):
    """One pass of the default network over every cell, on one core. The images are one image, many times over."""
    rng = np.random.default_rng(0)
    arrays = {"values": rng.standard_exponential((cells, markers), "f"), "xy": rng.random((cells, 2))}
    image = build_image(0, **arrays, cell=np.arange(cells), cell_type=np.zeros(cells, int))
    with TemporaryDirectory() as folder, one_thread_each():
        tissue = Tissue([StoredImage.of(image, Path(folder))] * images, np.arange(images), Path(folder))
        inputs = Inputs(tissue, Scaling.fit(tissue, np.arange(1)), 2)
        network = Network(markers, 1, TrainSettings(), image.graph.degree, 0)
        optimiser = torch.optim.AdamW(network.parameters(), fused=True)

        def epoch(patients):
            for portion in inputs.portions(patients):
                optimiser.zero_grad()
                for batch in portion:
                    network.sums(batch).mean().backward()
                optimiser.step()

        epoch(np.arange(1))
        return seconds(lambda: epoch(np.arange(images)))


def grid():
    by_markers = {m: {n: _epoch_seconds(n, 1500, m) for n in (50, 500, 1500)} for m in (30, 100, 1000)}
    show("Seconds an epoch: samples of 1,500 cells, by markers", pd.DataFrame(by_markers))
    sizes = (1500, 10_000, 50_000, 100_000, 250_000, 500_000, 1_000_000)
    show("Seconds a sample of 50 markers, by cells", pd.Series({n: _epoch_seconds(2, n, 50) / 2 for n in sizes}), 4)


def viewers(count=20, clicks=10):
    """Each has a filter of their own, and pauses 2 to 8 seconds between pages, while a job trains."""
    workspace = Study(trained(large())).workspace
    ages, waits, sizes = workspace.cohort("large").clinical["age"], [], []

    def browse(number):
        rng, age = np.random.default_rng(number), 60 + number
        with visiting(url) as visitor:
            for page in rng.choice([*CORE_PAGES, "cohort", "stratification", "patient"], clicks):
                time.sleep(rng.uniform(2, 8))
                started, text = time.perf_counter(), visitor.open(f"{page}?filter=age+from+0+to+{age}").text
                waits.append(time.perf_counter() - started)
                sizes.append(family_gigabytes(server))
                assert f" {(ages <= age).sum():,} of 1,000 patients" in text
                assert not [alert for alert in visitor.all("alert") if alert.format == alert.ERROR]

    job = new_job(workspace).submit("Train", "train", cohort="large", outcome="os", settings={})
    try:
        with serving(workspace.folder, stdout=subprocess.DEVNULL) as url, ThreadPoolExecutor(count) as pool:
            (server,) = [child for child in psutil.Process().children() if "streamlit" in child.cmdline()]
            with visiting(url) as first:
                first.open("survival")
            list(pool.map(browse, range(count)))
        assert job.state["status"] == "running"
    finally:
        job.delete()
    figures = {"median wait, s": np.median(waits), "95th percentile, s": np.quantile(waits, 0.95)}
    figures |= {"server's peak by halfway, GB": max(sizes[: len(sizes) // 2]), "by the end, GB": max(sizes)}
    show(f"{count} viewers of 10 million cells", pd.Series(figures))


def main(*parts):
    for part in parts or ("memory", "growth", "grid", "viewers"):
        globals()[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
