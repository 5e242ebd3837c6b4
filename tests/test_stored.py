"""What earlier releases stored must open, whole. The files are simulated data, and are never changed."""

import tarfile
from pathlib import Path

import pandas as pd
import pytest
from stratascope.store.groups import saved_groups
from stratascope.store.underlays import underlay_of
from stratascope.workflows import exporting, expression_exports

FORMATS = sorted((Path(__file__).parent / "stored").iterdir())


def assert_usable(study, expected, folder):
    """Every table reads, a report draws, and the stored models still give their scores."""
    for table in exporting.TABLES:
        assert len(study.table("tiny", table)) > 0
    assert study.workspace.run("tiny").analysis("evidence").has("removal")
    study.report("tiny", folder / "report.html")
    assert sorted(study.table("tiny", "predictions")["score"]) == pytest.approx(sorted(expected["score"]))
    study.predict("tiny", "tiny")
    assert sorted(study.table("tiny", "predictions")["score"]) == pytest.approx(sorted(expected["score"]), abs=1e-3)


@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
def test_a_workspace(stored, study, tmp_path):
    with tarfile.open(stored / "workspace.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    run, expected = study.workspace.run("tiny"), pd.read_csv(stored / "predictions.csv", dtype={"cluster": str})
    pd.testing.assert_frame_equal(study.table("tiny", "predictions")[list(expected)], expected, check_dtype=False)
    assert (run.title, len(run.subgroups()), saved_groups(run.cohort)["Two"].patients) == (
        "Renamed",
        1,
        ("P001", "P002"),
    )
    assert underlay_of(run.cohort, 0).path.exists()
    assert_usable(study, expected, tmp_path)
    for table in expression_exports.TABLES:
        assert len(study.table("slides", table)) > 0
    means = study.table("slides", "predictions").groupby("gene")["predicted"].mean()
    assert means.tolist() == pytest.approx(pd.read_csv(stored / "genes.csv")["predicted"].tolist())
    study.predict("slides", "slides")
    assert study.table("slides", "predictions")["predicted"].notna().all()


@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
def test_a_pack(stored, study, tmp_path):
    study.unpack(stored / "tiny.stratascope")
    assert_usable(study, pd.read_csv(stored / "predictions.csv"), tmp_path)
