"""More columns, outcomes and cell types for a cohort that is imported; and what a cohort keeps."""

import pandas as pd
import pytest
from cohorts import OPTIONS, small_cohort
from stratascope.api import EvaluateSettings, ImportOptions, InputError, ShareOptions, Study
from stratascope.figures.theme import PALETTE
from stratascope.selection.origins import BY_OUTCOME, inflation_of
from stratascope.store.groups import Origin
from stratascope.workflows import evaluate_outcome

CLINICAL = pd.DataFrame(
    {"patient_id": ["a", "b", "c", "007"], "age": [50, 60, 70, 80], "months": [10, 20, 30, 40], "status": [1, 2, 1, 1]}
).assign(grade=["low", "high", "low", "high"])
CELLS = pd.DataFrame(
    {"patient_id": ["a", "a", "b", "b"], "image": ["1", "1", "1", "1"], "cell_id": [1, 2, 1, 2], "x": [0, 1, 0, 5]}
).assign(y=[0, 2, 3, 1], cell_type=["Tumour", "B", "Tumour", "Tumour"], CD8=[1.5, 2.0, 3.0, 5.0])


@pytest.fixture
def four(study):
    """A status of 2 is a death."""
    options = ImportOptions(
        survival=[("os", "months", "status")], event_values=["2"], labels=["grade"], positive=["high"]
    )
    study.import_cohort("c", [], CLINICAL, options)
    return study


def add(study, tmp_path, text, **options):
    (tmp_path / "more.csv").write_text(text)
    return " ".join(study.add_columns("c", tmp_path / "more.csv", ImportOptions(**options)))


def patients(study, *columns):
    return (
        study.table("c", "patients")
        .set_index("patient_id")
        .loc[["a", "b", "c", "007"], list(columns)]
        .T.values.tolist()
    )


@pytest.mark.parametrize(
    "text",
    [
        "patient_id,months,status\na,15.5,1\n007,45,1\nc,,\nz,1,1\n",
        "Follow-up\n\nPATIENT_ID;Months;Status\r\na;15,5;1\r\n\r\n007;45;1\r\nc;99;Unknown\r\nz;1;1\r\n",
    ],
)
def test_newer_follow_up_keeps_the_cohorts_coding_and_those_not_given(four, tmp_path, text):
    assert "1 patient not in the cohort: 'z'" in add(four, tmp_path, text)
    assert patients(four, "months", "os_time", "os_event") == [[15.5, 20, 30, 45], [15.5, 20, 30, 45], [0, 1, 0, 0]]


def test_follow_up_in_other_words_is_read_anew_and_an_event_taken_back_is_named(four, tmp_path):
    notes = add(four, tmp_path, "patient_id,months,status\na,12,Dead\0\nb,25,Alive\nc,30,Dead\n")
    assert patients(four, "os_time", "os_event") == [[12, 25, 30, 40], [1, 0, 1, 0]]
    assert "takes back an event, for 'b'" in notes


def test_an_outcome_under_new_columns_converts_the_rest_and_its_old_columns_still_count(four, tmp_path):
    add(four, tmp_path, "patient_id,years,dead\na,2,1\nb,3,1\n", survival=[("os", "years", "dead")])
    assert patients(four, "os_time", "os_event") == [pytest.approx([2, 3, 2.5, 40 / 12]), [1, 1, 0, 0]]
    assert inflation_of(Origin(("months",)), four.workspace.cohort("c"), None) == BY_OUTCOME


def test_newer_dates_may_have_day_and_month_the_other_way_round(study, tmp_path):
    clinical = CLINICAL[["patient_id"]].assign(start="01/02/2020", end=["11/02/2020", "21/02/2020"] * 2, dead=0)
    study.import_cohort("c", [], clinical, ImportOptions(survival_dates=[("os", "start", "end", "dead")]))
    add(study, tmp_path, "patient_id,end,dead\na,02/29/2020,1\n")
    add(study, tmp_path, "patient_id,end,dead\nb,31.3.2020,0\n")
    assert patients(study, "os_time", "os_event") == [[28, 59, 10, 20], [1, 0, 0, 0]]


def test_classes_follow_their_column_and_an_outcome_needs_no_file(four, tmp_path, command):
    add(four, tmp_path, "patient_id,Grade,er\na,high,pos\nb,,neg\nc,low,neg\n")
    assert command("add-columns", "c", "--label", "er", "--covariates", "age")[0] == 0
    cohort = four.workspace.cohort("c")
    assert {name: info.classes for name, info in cohort.outcomes.items()} == {
        "os": None,
        "grade": ["low", "high"],
        "er": ["neg", "pos"],
    }
    assert cohort.outcome_rows("grade")["label"].to_dict() == {"a": "high", "b": "high", "c": "low", "007": "high"}
    assert (len(cohort.outcome_rows("er")), cohort.meta["covariates"]) == (3, ["age"])


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("patient_id,months\na,15\n", {}, "Give both 'months' and 'status'"),
        ("patient_id,months,status\na,-1,1\n", {}, "negative time"),
        ("patient_id,months,status\na,15,1\n", {"time_unit": "days"}, "has the unit months"),
        ("patient_id,age\na,old\n", {}, "holds numbers, and the table has 'old'"),
        ("patient_id,age\na,1\na,2\n", {}, "duplicate rows"),
        ("patient_id,age\n7,1\n", {}, "No patient matches"),
        ("patient_id,t,dead\na,1,1\n", {"survival": [("os", "t", "dead")]}, "cannot be mixed"),
        ("patient_id,t,dead\na,1,1\n", {"survival": [("grade", "t", "dead")]}, "another kind of outcome"),
        ("sample_id,cell_id,type\na,1,T\n", {}, "about cells, and the cohort 'c' has none"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(four, tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause):
        add(four, tmp_path, text, **options)
    assert four.workspace.cohort("c").version == 0


def test_labels_by_sample_and_cell(study, tmp_path):
    study.import_cohort("c", CELLS)
    notes = add(
        study, tmp_path, "patient_id;image;Cell ID;my label\nb;1;2;T cell\na;1;1;Stroma\na;1;9;T cell\nb;1;1;NA\n"
    )
    assert study.table("c", "cells")["cell_type"].tolist() == ["Stroma", "B", "Tumour", "T cell"]
    assert "No label was given for 2 cells" in notes
    assert "Left out 1 row" in notes
    assert study.configure("c").set_index("cell_type")["colour"][["B", "Tumour"]].tolist() == list(PALETTE[:2])
    add(study, tmp_path, "sample_id,cell_id,cell_type\nb/1,1.0,T cell\n")
    cohort = study.workspace.cohort("c")
    assert cohort.cell_types == ["B", "Stroma", "T cell"]
    assert cohort.profiles[["patient_id", "cell_type", "cells", "m0"]].values.tolist() == [
        ["a", 0, 1, 2],
        ["a", 1, 1, 1.5],
        ["b", 2, 2, 8],
    ]
    for text, cause in {
        "sample_id,cell_id,type\nb/1,1,T\nb/1,1,B\n": "has two labels",
        "sample_id,cell_id,type\nq,1,T\n": "No labelled row matches",
        "sample_id,cell_id,first,second\nb/1,1,T,B\n": "--cell-type",
    }.items():
        with pytest.raises(InputError, match=cause):
            add(study, tmp_path, text)


def test_a_run_keeps_what_it_used_and_says_what_has_changed_also_in_a_pack(study, tmp_path):
    simulated = small_cohort(patients=40, kind="composition")
    clinical, cells = simulated.clinical, simulated.cells
    study.import_cohort("c", cells, clinical, OPTIONS)
    first = study.train("c", "survival", {"summary": "type mean"}, model="cox")
    findings, metrics = study.findings("c"), study.table("c", "metrics")
    study.add_columns("c", clinical[["patient_id"]].assign(site=["x", "y"] * 20))
    assert study.findings("c") == findings

    study.add_columns(
        "c", clinical[["patient_id", "age"]].assign(months=100 + clinical["age"], died=1, age=clinical["age"] + 1)
    )
    study.add_columns(
        "c", cells[["sample_id", "cell_id"]].assign(cell_type=(cells["x"] > cells["y"]).map({True: "u", False: "v"}))
    )
    changed = (
        "Warning: Since this run, the cohort has changed in the outcome 'survival', "
        "the column 'age' and its cell types."
    )
    assert [line for line in study.findings("c") if line not in findings] == [
        f"{changed} The run keeps the values that it used."
    ]
    pd.testing.assert_frame_equal(study.table("c", "metrics"), metrics)
    assert study.workspace.run("c").with_outcome()[1].time.tolist() == clinical["months"].tolist()
    second = study.train("c", "survival", {"summary": "type mean"}, model="cox")
    assert not study.workspace.run("c", second).cautions
    assert study.workspace.run("c", second).with_outcome()[1].event.all()
    study.report("c", tmp_path / "report.html", run=first)
    assert "the cohort has changed" in (tmp_path / "report.html").read_text()

    study.configure("c", microns_per_unit=0.5, compartments={"u": "immune"}, colours={"v": "#123456"})
    study.pack("c", tmp_path / "pack", ShareOptions(columns=["site"]))
    (other := Study(tmp_path / "other")).unpack(tmp_path / "pack")
    assert list(other.table("c", "patients")) == ["patient_id", "site", "survival_time", "survival_event"]
    assert (other.table("c", "cells").eval("x > y") == other.table("c", "cells").eval("cell_type == 'u'")).all()
    assert sorted(other.workspace.runs()[1].with_outcome()[1].time) == sorted(clinical["months"])
    assert "the outcome 'survival' and its cell types" in str(other.workspace.runs()[1].cautions[0])
    pd.testing.assert_frame_equal(other.configure("c"), study.configure("c"))

    study.workspace.delete_cohort("c")
    assert not list(study.workspace.folder.glob("additions/*/*"))


def test_an_older_run_is_evaluated_against_a_newer_covariate(study, monkeypatch):
    monkeypatch.setattr(evaluate_outcome, "registered_baselines", lambda *_: {})
    simulated = small_cohort(patients=40, kind="composition")
    study.import_cohort("c", simulated.cells, simulated.clinical, OPTIONS)
    study.train("c", "survival", {"summary": "type mean"}, model="cox")
    study.add_columns("c", simulated.clinical[["patient_id"]].assign(truth=simulated.risk))
    study.evaluate("c", EvaluateSettings(refits=0, covariates=("truth",)))
    assert "after allowing for truth" in study.findings("c")[0]
    assert not study.workspace.run("c").cautions


def test_a_cohort_keeps_its_compartments_unit_and_colours(study, command):
    study.import_cohort("c", CELLS.rename(columns={"x": "Centroid X µm", "y": "Centroid Y µm"}))
    assert command("configure", "c", "--compartment", "B=immune", "--colour", "Tumour=#AA0000")[0] == 0
    assert command("configure", "c")[1].splitlines()[1:] == ["B,Immune,#0072B2,1", "Tumour,Tumour,#AA0000,1"]
    assert study.table("c", "cells")["compartment"].tolist() == ["tumour", "immune", "tumour", "tumour"]
    for option, value, cause in [
        ("--compartment", "B=lymph", "no compartment 'Lymph'"),
        ("--compartment", "NK=immune", "no cell type 'NK'"),
        ("--colour", "B=red", "#RRGGBB"),
        ("--microns-per-unit", "0", "above 0"),
    ]:
        assert cause in command("configure", "c", option, value)[1]
