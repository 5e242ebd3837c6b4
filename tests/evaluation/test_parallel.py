"""Tiles, cohorts on disk and a cluster must all give what plain local work gives."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
import pytest
from cohorts import QUICK, QUICK_EXPRESSION
from distributed import LocalCluster
from stratascope.api import InputError, Study, TrainSettings
from stratascope.models.graphs import batches
from stratascope.models.outcome.spacey.model import SpaCEy
from stratascope.simulate.cohorts import simulate_cohort
from stratascope.workflows import tissues

from benchmarks.common import outcome_of, tissue_of

TABLES = ("predictions", "importance", "edges", "feature-masks", "survival")


@pytest.mark.parametrize(
    "chosen", [{}, {"depth": 3, "scalers": ("attenuation",), "aggregators": ("mean",)}, {"layer": "gat"}]
)
def test_tiles_equal_the_whole_image(monkeypatch, chosen):
    small = simulate_cohort("contact", patients=24, cells=200, effect=2)
    settings = TrainSettings(epochs=2, **chosen)
    model = SpaCEy.fit(tissue_of(small), np.arange(24), outcome_of(small), settings, np.random.default_rng(0))
    tissue = replace(tissue_of(simulate_cohort("contact", patients=2, cells=2000, seed=1)), patient=np.zeros(2, int))
    score, whole = model.score(tissue).score, list(model.explain(tissue))
    monkeypatch.setattr(batches, "TILE_CELLS", 450)
    assert len(list(next(model.blend.inputs(tissue).portions(np.arange(1))))) > 6
    assert model.score(tissue).score == pytest.approx(score, abs=1e-4)
    for tiled, plain in zip(model.explain(tissue), whole, strict=True):
        assert tiled.contribution == pytest.approx(plain.contribution, abs=1e-6)
        assert tiled.importance == pytest.approx(plain.importance, abs=5e-3)
        assert tiled.feature_mask == pytest.approx(plain.feature_mask, abs=5e-3)


def assert_same_run(study, other):
    for name in TABLES:
        pd.testing.assert_frame_equal(study.table("small", name), other.table("small", name), check_exact=True)


def test_a_cohort_on_disk_gives_the_same_run(trained, trained_once, monkeypatch):
    monkeypatch.setattr(tissues, "MAX_VALUES_IN_MEMORY", 0)
    trained.train("small", "survival", QUICK)
    assert_same_run(trained, trained_once)
    assert list(trained.workspace.folder.glob(".writing-*")) == []


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, memory_limit=0
    ) as made:
        yield made


def test_a_cluster_gives_the_same_run_though_a_worker_is_killed(trained, trained_once, cluster):
    killed = []

    def kill_a_worker(share, message):
        if message == "Training" and share > 0.1 and not killed:
            killed.append(next(iter(cluster.workers.values())).pid)
            psutil.Process(killed[0]).kill()

    Study(trained.workspace.folder, kill_a_worker, scheduler=cluster.scheduler_address).train(
        "small", "survival", QUICK
    )
    assert killed
    assert cluster.scheduler.n_tasks > 8
    assert_same_run(trained, trained_once)


def test_a_search_and_sections_on_a_cluster(trained, expression_once, cluster, tmp_path, command):
    settings = replace(QUICK, trials=1, epochs=1, folds=2)
    trained.train("small", "survival", settings)
    local = trained.table("small", "predictions")
    options = "--outcome", "survival", "--trials", 1, "--epochs", 1, "--folds", 2
    assert command("train", "small", *options, "--scheduler", cluster.scheduler_address)[0] == 0
    pd.testing.assert_frame_equal(trained.table("small", "predictions"), local, check_exact=True)
    ignored = shutil.ignore_patterns("features", "expression")
    remote = Study(
        shutil.copytree(expression_once.workspace.folder, tmp_path / "other", ignore=ignored),
        scheduler=cluster.scheduler_address,
    )
    remote.train_expression("sections", QUICK_EXPRESSION)
    there, here = (own.table("sections", "predictions") for own in (remote, expression_once))
    pd.testing.assert_frame_equal(there, here, atol=0.02)  # a worker's intervals can differ by 0.1% of their width
    pd.testing.assert_series_equal(there["predicted"], here["predicted"])


def test_a_wrong_scheduler_is_named(trained_once):
    with pytest.raises(InputError, match="no Dask scheduler"):
        Study(trained_once.workspace.folder, scheduler="nonsense://").train("small", "survival")
