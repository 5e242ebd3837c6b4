"""Data that is odd but real. Each case trains, and gives a report, or is refused with its cause."""

from dataclasses import replace

import numpy as np
import pytest
from cohorts import OPTIONS, QUICK, small_cohort
from stratascope.api import EvaluateSettings, InputError

TINY = replace(QUICK, epochs=1, min_cells=3)


def odd_cells():
    cells = small_cohort(patients=30).cells.astype({"x": float, "y": float})
    of = {n: cells["patient_id"] == f"P00{n}" for n in range(1, 8)}
    cells.loc[of[1], ["x", "y"]] = 5.0
    cells.loc[of[2], ["x", "y"]] = (cells.loc[of[2], ["x", "y"]] / 40).round()
    cells.loc[of[3], "y"] = 2 * cells.loc[of[3], "x"]
    cells.loc[of[4], ["x", "y"]] += 1e12
    cells.loc[of[5], ["x", "y"]] *= 1e100
    cells.loc[of[6], "CD8"] = np.nan
    cells["Noise1"], cells.loc[::7, "PanCK"] = 0.0, np.nan
    return cells[~of[7] | (cells.groupby("sample_id").cumcount() < 3)]


def test_odd_positions_and_markers(study, tmp_path):
    study.import_cohort("c", cells := odd_cells(), small_cohort(patients=30).clinical, OPTIONS)
    study.train("c", "survival", TINY)
    predictions, explained = study.table("c", "predictions").set_index("patient_id"), study.table("c", "importance")
    assert (len(predictions), len(explained)) == (30, len(cells))
    summed = explained.groupby("patient_id")["contribution"].sum()
    assert summed.to_numpy() == pytest.approx(predictions["score"] - predictions["reference"], abs=1e-2)
    assert explained["importance"].between(0, 1).all()
    study.report("c", tmp_path / "report.html")
    study.evaluate("c", EvaluateSettings(refits=0))


@pytest.mark.parametrize(
    "change",
    [
        lambda clinical: clinical.assign(died=np.where(clinical["site"] == 0, 0, 1)),
        lambda clinical: clinical.assign(months=np.where(clinical["died"] == 1, 12, 24)),
    ],
    ids=["a fold without events", "all events tied"],
)
def test_odd_outcomes_in_a_single_cluster(study, tmp_path, change):
    simulated = small_cohort(patients=30)
    study.import_cohort("c", simulated.cells, change(simulated.clinical.assign(site=np.arange(30) % 3)), OPTIONS)
    study.train("c", "survival", replace(TINY, fold_column="site", resolution=0.01))
    assert np.isfinite(study.table("c", "predictions")["score"]).all()
    assert "one cluster" in " ".join(study.findings("c"))
    study.report("c", tmp_path / "report.html")
    assert "Score halves" in (tmp_path / "report.html").read_text()


def test_times_in_another_unknown_unit_are_refused(trained):
    new = small_cohort(seed=8, patients=20)
    clinical = new.clinical.assign(time=new.clinical["months"] * 30)
    trained.import_cohort("new", new.cells, clinical, replace(OPTIONS, survival=[("survival", "time", "died")]))
    with pytest.raises(InputError, match="--time-unit"):
        trained.predict("new", "small")
