from dataclasses import replace

import numpy as np
import pytest
from cohorts import OPTIONS, small_cohort
from stratascope.api import InputError


@pytest.fixture
def new():
    return small_cohort(seed=8, patients=40)


def test_an_external_validation(trained, new):
    in_years = new.clinical.assign(months=new.clinical["months"] / 12)
    cells = new.cells.rename(columns={"CD8": "cd8"}).iloc[:, ::-1]
    trained.import_cohort("new", cells, in_years, replace(OPTIONS, time_unit="years"))
    trained.predict("new", "small")
    run, predictions = trained.workspace.run("new"), trained.table("new", "predictions")
    assert (run.held_out, run.cautions) == ("external", [])
    assert np.corrcoef(predictions["score"], new.risk)[0, 1] > 0.75
    assert set(predictions["cluster"]) <= set(trained.table("small", "predictions")["cluster"])
    assert run.survival()[2.0].mean() == pytest.approx(trained.workspace.run("small").survival()[24.0].mean(), abs=0.15)
    summed = trained.table("new", "importance").groupby("patient_id")["contribution"].sum()
    assert summed.to_numpy() == pytest.approx(predictions["score"] - predictions["reference"], abs=1e-3)


def test_training_patients_under_other_names_get_their_held_out_scores(trained):
    cells = small_cohort().cells.sample(frac=1, random_state=0)
    trained.import_cohort("again", cells.assign(patient_id="X" + cells["patient_id"], x=cells["x"] + 5000))
    trained.predict("again", "small")
    before, after = (trained.table(name, "predictions") for name in ("small", "again"))
    assert after["score"].to_numpy() == pytest.approx(before["score"], abs=1e-4)
    assert after["cluster"].tolist() == before["cluster"].tolist()
    assert trained.workspace.run("again").held_out == "cross-validated"


def test_positions_in_another_unit_give_the_same_scores(trained, new):
    for name, factor in {"new": 1, "pixels": 2.6}.items():
        trained.import_cohort(name, new.cells.assign(x=new.cells["x"] * factor, y=new.cells["y"] * factor))
        trained.predict(name, "small")
    before, after = (trained.table(name, "predictions")["score"].to_numpy() for name in ("new", "pixels"))
    assert after == pytest.approx(before, abs=0.05)
    assert "positions were multiplied by 0.38" in " ".join(trained.findings("pixels"))


def test_a_missing_marker_is_refused_by_name(trained, new):
    trained.import_cohort("new", new.cells.drop(columns=["CD8", "SMA"]))
    with pytest.raises(InputError, match="needs the marker 'SMA', 'CD8'"):
        trained.predict("new", "small")


def test_data_unlike_the_training_data_is_flagged(trained, new):
    trained.import_cohort("new", new.cells.assign(CD68=new.cells["CD68"] * 10))
    trained.predict("new", "small")
    assert "Warning: This cohort is unlike the training data in 'CD68'." in " ".join(trained.findings("new"))
