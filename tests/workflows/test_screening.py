"""From a cohort to a finding, and on to a collaborator."""

import io

import numpy as np
import pandas as pd
import pytest
from cohorts import OPTIONS, small_cohort
from stratascope.api import ImportOptions, InputError, ScreenSettings, ShareOptions, Study
from stratascope.selection.origins import PICKED, inflation_of, measured_origin
from stratascope.simulate.cohorts import simulate_cohort

from benchmarks.cohorts import KNOWN_ANSWERS, import_to_screen

QUICK = ScreenSettings(permutations=999)


def p_values(study, name="c"):
    return study.table(name, "screen-tests").set_index("test")["p"]


def imported(study, simulated, options=OPTIONS):
    study.import_cohort("c", simulated.cells, simulated.clinical, options)
    return study


@pytest.fixture(scope="module")
def real(shared_data, tmp_path_factory):
    """By outcome: the p-values, and the leading findings."""
    study, found = Study(tmp_path_factory.mktemp("real")), {}
    for name, outcome, classes in KNOWN_ANSWERS:
        if name not in study.workspace.cohort_names():
            import_to_screen(study, name)
        said = study.screen(name, outcome, ScreenSettings(classes=classes))
        found[outcome] = p_values(study, name), [line for line in said if line.startswith("Finding")]
    return found


def test_kerens_mixed_tumours(real):
    p, findings = real["Architecture"]
    assert (p["all"] <= 0.001, p["arrangement"] <= 0.01) == (True, True)
    assert findings[0].startswith("Finding: Tumour-immune mixing score is higher where Architecture is 'Mixed'")


def test_schurchs_follicles(real):
    p, findings = real["Group"]
    assert p["all"] <= 0.005
    assert any("niche" in line and "(B cells" in line and "0.7%, against 9." in line for line in findings)


def test_basels_grade_and_receptor_and_the_loss_of_beta_cells(real):
    assert max(real[outcome][0]["all"] for outcome in ("grade 3", "ERStatus", "stage")) < 0.01
    assert " of beta is " in real["stage"][1][0]


def test_the_command_line_finds_a_planted_contact_and_counts_its_screens(study, command):
    imported(study, small_cohort())
    assert "has had no screen" in command("export", "c", "screen")[1]
    said = command("screen", "c", "--outcome", "survival", "--adjust", "age,Stage", "--seed", "3")[1]
    assert said.startswith("The tissue goes with the outcome 'survival', after allowing for age and stage (p = 0.0001)")
    assert "where the cells lie says more" in said
    table = pd.read_csv(io.StringIO(command("export", "c", "screen")[1]))
    assert list(table)[:8] == ["family", "measurement", "effect", "ci_low", "ci_high", "p", "q", "p_adjusted"]
    assert "T cell" in table["measurement"].iat[0]
    assert table.set_index("measurement").at["Contacts of Tumour with T cell, over expected", "ci_high"] < 0
    assert (table["p_adjusted"] >= table["p"]).all()
    assert set(p_values(study).index) == {"all", "arrangement", *table["family"]}
    assert "has had 2 screens" in command("screen", "c", "--outcome", "response")[1]
    assert "; 2 screens" in command("list")[1]

    cohort = study.workspace.cohort("c")
    unpicked = table.merge(study.table("c", "screen"), on="measurement").query("p_x > 0.05 and p_y > 0.05")
    for name, expected in {table["measurement"].iat[0]: PICKED, unpicked["measurement"].iat[0]: 1}.items():
        assert inflation_of(measured_origin(cohort, name), cohort, cohort.outcome_info("survival")) == expected


def test_an_outcome_of_composition_is_not_one_of_arrangement(study):
    said = imported(study, small_cohort(kind="composition")).screen("c", "survival", QUICK)
    assert "with no evidence that where the cells lie adds" in said[0]


def test_with_no_finding_it_says_what_could_have_been_found(study):
    said = imported(study, small_cohort(kind="null")).screen("c", "survival", QUICK)
    assert said[0].startswith("No evidence")
    assert "whose hazard ratio for one SD is about 1." in said[2]


def test_a_known_batch_is_allowed_for_by_default(study):
    simulated = simulate_cohort("null", patients=40, cells=150)
    is_late = simulated.cells["patient_id"] > "P020"
    simulated.cells["batch"] = np.where(is_late, "late", "early")
    simulated.cells["Noise1"] *= 1 + is_late
    simulated.clinical["response"] = np.where(np.arange(40) % 10 < np.repeat([1, 9], 20), "yes", "no")
    assert imported(study, simulated).screen("c", "response", QUICK)[0].startswith("No evidence")
    assert "within batches" in study.findings("c")[0]
    assert study.screen("c", "response", ScreenSettings(across_batches=True))[0].startswith("The tissue goes")
    study.add_columns(
        "c", simulated.clinical[["patient_id"]].assign(site=np.repeat(["a", "b"], 20)), ImportOptions(labels=["site"])
    )
    with pytest.raises(InputError, match="allowing for the batches leaves"):
        study.screen("c", "site")


def test_eight_patients_are_enough_and_what_cannot_be_screened_is_named(study):
    simulated = small_cohort(patients=8)
    simulated.clinical["response"], simulated.clinical["size"] = ["a", "b"] * 4, [np.nan, *range(7)]
    assert "Arrangement was not tested" in " ".join(imported(study, simulated).screen("c", "response", QUICK))
    refusals = {
        "Too few patients to screen: 7": {"adjust": ["size"]},
        "is part of the outcome": {"adjust": ["response"]},
    }
    refusals |= {"no column 'weight'": {"adjust": ["weight"]}, "has no class 'c'": {"classes": ["a", "c"]}}
    for cause, settings in refusals.items():
        with pytest.raises(InputError, match=cause):
            study.screen("c", "response", ScreenSettings(**settings))
    assert "This cohort has had 1 screen." in study.findings("c")


def test_measurements_follow_neither_outcomes_nor_the_order_of_rows(study, tmp_path):
    simulated = small_cohort(patients=20)
    (other := Study(tmp_path / "other")).import_cohort("c", simulated.cells.sample(frac=1, random_state=0))
    ours, theirs = (
        own.table("c", "measurements").set_index(["patient_id", "measurement"])["value"].sort_index()
        for own in (imported(study, simulated), other)
    )
    pd.testing.assert_series_equal(ours, theirs)


def test_a_screen_keeps_what_it_used_and_says_what_has_changed(study):
    simulated = small_cohort(patients=30)
    said = imported(study, simulated).screen("c", "survival", QUICK)
    study.add_columns("c", simulated.clinical[["patient_id", "died"]].assign(months=simulated.clinical["months"] + 9))
    study.edit_types("c", renames={"T cell": "Lymphocyte"})
    assert "Share of Lymphocyte" in set(study.table("c", "measurements")["measurement"])
    (warning,) = set(study.findings("c")) - set(said)
    assert "changed in the outcome 'survival' and its cell types" in warning


def test_a_pack_and_a_report_carry_the_screens_under_pseudonyms(study, tmp_path):
    imported(study, small_cohort(patients=40))
    with pytest.raises(InputError, match="nothing to report"):
        study.report("c", tmp_path / "report.html")
    study.screen("c", "response", QUICK)
    said = study.screen("c", "survival", ScreenSettings(adjust=["stage"]))
    study.measure("c")
    study.pack("c", tmp_path / "pack", ShareOptions(outcomes=["survival"]))
    study.unpack(tmp_path / "pack", "copy")
    assert [line.replace("1 column kept back", "stage") for line in study.findings("copy")] == said
    assert study.measure("copy") == study.measure("c")
    key = study.table("c", "key").set_index("pseudonym")["id"]
    ours, theirs = (
        study.table(name, "sample-measurements").set_index(["sample_id", "measurement"])["value"]
        for name in ("c", "copy")
    )
    pd.testing.assert_series_equal(theirs.rename(key, level=0).sort_index(), ours.sort_index())

    study.report("c", tmp_path / "report.html", ShareOptions(outcomes=["survival"]))
    ours = (tmp_path / "report.html").read_text().partition("<body>")[2].split("<script>")
    text = ours[0] + ours[-1]
    assert [word in text for word in ("The tissue goes with", "Freedman and Lane", "has had 2 screens")] == [True] * 3
    assert [word for word in ("P001-", "Progressed", "stage") if word in text] == []
