"""The regression tables against R's, by reference/regression.R."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stratascope.api import ImportOptions, InputError, RegressionSettings, Study
from stratascope.results.regression import Regression
from stratascope.stats.risk_sets import cumulative_incidence

REFERENCE = Path(__file__).parents[1] / "reference"
R = pd.read_csv(REFERENCE / "regression.csv").groupby("ind")["values"].apply(np.array)
CODED = {"variables": ("group", "age", "stage"), "categorical": ("stage",), "reference": ("group=b",), "per_sd": True}
TWO = {"variables": ("group", "age")}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    table, n = pd.read_csv(REFERENCE / "patients.csv"), np.arange(72)
    table = table.assign(patient_id=[f"P{own}" for own in n], site=n % 3, stage=n % 4 + 1)
    table = table.assign(entry=np.minimum(n % 5, table["time"] - 0.5), ended=np.where(n % 7 < 2, "other", "own"))
    table["died"] = table["event"].map({0: "no", 1: "yes"})
    made = Study(tmp_path_factory.mktemp("regression"))
    made.import_cohort(
        "c", [], table.query("group != 'd'"), ImportOptions(survival=[("os", "time", "event")], labels=["died"])
    )
    return made


def estimates(table):
    return table.dropna(subset="ci_low")[["ratio", "ci_low", "p"]].to_numpy().ravel()


@pytest.mark.parametrize(
    ("name", "settings", "rows"),
    [
        ("alone", CODED, "model == 'alone'"),
        ("together", CODED, "model == 'together'"),
        ("strata", TWO | {"strata": ("site",)}, "model == 'together'"),
        ("entry", TWO | {"strata": ("site",), "entry": "entry"}, "model == 'together'"),
        ("cause_specific", TWO | {"competing": ("ended=other",)}, "model == 'together' and measure < 'd'"),
        ("fine_gray", TWO | {"competing": ("ended=other",)}, "model == 'together' and measure > 'd'"),
    ],
)
def test_cox_models(study, name, settings, rows):
    table = study.regress("c", "os", RegressionSettings(**settings))
    assert estimates(table.query(rows)) == pytest.approx(R[name], rel=1e-4)


def test_a_logistic_model_from_the_command_line(study, command):
    arguments = "--outcome", "died", "--variables", "group,age", "--strata", "site"
    table = pd.read_csv(io.StringIO(command("regress", "c", "--workspace", study.workspace.folder, *arguments)[1]))
    assert set(table["measure"]) == {"odds ratio"}
    assert estimates(table.query("model == 'together'")) == pytest.approx(R["logistic"], rel=1e-3)


def test_cumulative_incidence_with_delayed_entry(study):
    cohort, settings = study.workspace.cohort("c"), RegressionSettings(**TWO, entry="entry", competing=("ended=other",))
    fitted = Regression.of(cohort, cohort.outcomes["os"], settings, cohort.clinical.index)
    curve = cumulative_incidence(fitted.outcome, fitted.sets).set_index("time")["incidence"]
    assert curve.asof([3, 7, 15]).to_numpy() == pytest.approx(R["incidence"])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "at least one variable"),
        ({"variables": ("time",)}, "was made from 'time'"),
        ({"variables": ("height",)}, "no clinical column 'height'"),
        (TWO | {"reference": ("group=z",)}, "'group=z' is no level here. There are 'group=a'"),
        (TWO | {"categorical": ("stage",)}, "not among the variables"),
        (TWO | {"entry": "age"}, "not before the end of follow-up"),
        (TWO | {"entry": "group"}, "must be a number"),
    ],
)
def test_a_wrong_setting_is_refused(study, settings, cause):
    with pytest.raises(InputError, match=cause):
        study.regress("c", "os", RegressionSettings(**settings))
