"""Packs, and what packs and reports hold."""

import io
import json
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from cohorts import OPTIONS, QUICK, small_cohort
from stratascope.api import EvaluateSettings, ImportOptions, InputError, ShareOptions, Study, TrainSettings
from stratascope.sharing.packs import _checksum
from stratascope.sharing.pseudonyms import identifying

PRIVATE = ("MRNP0", "slide_", "cellid_", "Hospital", "secret", "2019-03", "Mrs ", "lab-run", "my title")


@pytest.fixture(scope="module")
def sender(tmp_path_factory):
    """A cohort whose every id, date and text can be searched for."""
    study, simulated = Study(tmp_path_factory.mktemp("sender")), small_cohort(patients=40)
    cells, clinical = simulated.cells, simulated.clinical
    cells = cells.assign(patient_id="MRN" + cells["patient_id"], sample_id="slide_" + cells["sample_id"])
    cells = cells.assign(cell_id="cellid_" + cells["cell_id"].astype(str), batch="lab-run-" + cells["batch"])
    clinical = clinical.rename(columns={"age": "secret_age"}).assign(
        patient_id="MRN" + clinical["patient_id"],
        secret_site=np.tile(["Hospital A", "Hospital B"], 20),
        seen=[f"2019-03-{1 + n % 9:02}" for n in range(40)],
        remark=[f"Mrs {n} rang" for n in range(40)],
        record=np.arange(40),
    )
    options = ImportOptions(**vars(OPTIONS) | {"covariates": ["secret_age"]})
    study.import_cohort("c", cells, clinical[:-1].rename(columns={"record": "record no"}), options)
    study.train("c", "survival", TrainSettings(**vars(QUICK) | {"fold_column": "secret_site"}))
    study.cluster_subgroup("c", "secret_site", "Hospital A")
    study.workspace.run("c").rename("my title")
    return study


@pytest.fixture(scope="module")
def packed(sender, tmp_path_factory):
    sender.pack("c", path := tmp_path_factory.mktemp("packs") / "c.stratascope", ShareOptions(columns=["stage"]))
    return path


def key_of(study):
    (file,) = study.workspace.folder.glob("keys/*.csv")
    return pd.read_csv(file).set_index("pseudonym")["id"]


def everything_in(pack):
    with zipfile.ZipFile(pack) as archive:
        assert {member.date_time[0] for member in archive.infolist()} == {1980}
        tables = [pd.read_parquet(io.BytesIO(archive.read(name))) for name in archive.namelist()[:-1]]
        return archive.read("manifest.json").decode() + "".join(table.to_csv() for table in tables)


def assert_private(text, study):
    assert [
        word for word in (*PRIVATE, str(study.workspace.folder), study.workspace.run("c").id[:8]) if word in text
    ] == []
    assert not re.search(r"20\d\d-\d\d-\d\d", text)


def test_a_pack_holds_no_id_date_text_path_or_unchosen_column(sender, packed):
    assert_private(text := everything_in(packed), sender)
    assert "stage" in text
    assert "Progressed" not in text
    assert "clinical,patient-" not in text  # a baseline on one covariate would give that column away
    assert "means,patient-" in text


def test_a_report_holds_none_either(sender, tmp_path):
    sender.report("c", tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text()
    assert_private(text[: text.index("<script>")] + text[text.index("const exhibits =") :], sender)
    assert "2 folds" in text
    assert "at most 4 epochs" in text
    assert key_of(sender).index[0] in text


def test_a_pack_gives_the_same_scores_elsewhere(sender, packed, study):
    study.unpack(packed)
    key = key_of(sender)
    before, after = (own.table("c", "predictions").set_index("patient_id") for own in (sender, study))
    assert list(key[after.index]) != list(before.index)  # the order would tell who is who
    pd.testing.assert_frame_equal(after.rename(key).loc[before.index], before, check_index_type=False)
    kept_back = "1 column that the sender kept back"
    assert study.findings("c")[0] == sender.findings("c")[0].replace("secret_age", kept_back)
    assert list(study.table("c", "patients")) == ["patient_id", "stage", "survival_time", "survival_event"]
    before, after = (own.table("c", "importance").drop(columns=["cell_id", "patient_id"]) for own in (sender, study))
    tables = [
        table.sort_values(["sample_id", "x", "y"], ignore_index=True)
        for table in (before, after.assign(sample_id=after["sample_id"].map(key)))
    ]
    pd.testing.assert_frame_equal(*tables)
    assert study.to_anndata("c", "importance").obsp["spatial_distances"].sum() == pytest.approx(
        sender.to_anndata("c", "importance").obsp["spatial_distances"].sum()
    )
    survival = study.workspace.run("c").survival()
    study.predict("c", "c")  # the models, too, came whole, with their calibration
    assert study.workspace.run("c").survival().to_numpy() == pytest.approx(survival.to_numpy(), abs=1e-3)
    study.evaluate("c", EvaluateSettings(refits=0))


def test_with_real_ids_everything_round_trips(trained_once, study, tmp_path):
    columns = list(trained_once.workspace.cohort("small").clinical)
    trained_once.pack("small", tmp_path / "p", ShareOptions(columns=columns, keep_ids=True))
    study.unpack(tmp_path / "p", "renamed")
    for table in ("patients", "cells", "predictions", "importance", "metrics", "survival", "edges", "embeddings"):
        before, after = trained_once.table("small", table), study.table("renamed", table)
        if table == "edges":  # an edge has no direction
            before, after = (own["importance"].sort_values(ignore_index=True).to_frame() for own in (before, after))
        pd.testing.assert_frame_equal(after, before)


def test_sections_travel_too(expression, tmp_path):
    expression.pack("sections", tmp_path / "p")
    (other := Study(tmp_path / "other")).unpack(tmp_path / "p")
    assert "S0-0" not in everything_in(tmp_path / "p")
    before, after = (own.table("sections", "predictions") for own in (expression, other))
    after["section_id"] = after["section_id"].map(key_of(expression))
    tables = (own.set_index(["section_id", "x", "y", "gene"])["predicted"].sort_index() for own in (before, after))
    pd.testing.assert_series_equal(*tables)


@pytest.mark.parametrize(("column", "held"), [("seen", "dates"), ("remark", "free text"), ("record no", "ids")])
def test_an_identifying_column_is_refused(sender, tmp_path, column, held):
    with pytest.raises(InputError, match=f"seems to hold {held}"):
        sender.pack("c", tmp_path / "p", ShareOptions(columns=[column]))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "values", "held"),
    [
        ("Hospital", 7 * np.arange(40), "ids"),
        ("UR", np.r_[4_031_337 + 977 * np.arange(37), [4_031_337] * 3], "ids"),
        ("platelets", np.linspace(80_000.5, 400_000, 40), None),
        ("days", 53 * np.arange(40), None),
        ("number of nodes", np.arange(40) % 9, None),
    ],
)
def test_hospital_numbers_are_ids_and_measurements_are_not(name, values, held):
    assert identifying(pd.Series(values, [f"P{n}" for n in range(40)], name=name), set()) == held


def rewritten(packed, change):
    """The pack with its members changed, and the manifest's own checksum made good."""
    with zipfile.ZipFile(packed) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("manifest.json"))
    change(members, manifest)
    members["manifest.json"] = json.dumps(manifest | {"sha256": _checksum(manifest["contents"])})
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


DAMAGE = {
    "fails its checksum": lambda members, _: members.update(
        {"cohort/samples.parquet": members["cohort/outcomes.parquet"]}
    ),
    "not those that": lambda members, _: members.update({"../outside.txt": b"x"}),
    "that no pack has": lambda _, manifest: manifest["contents"]["parts"].update({"../../x": {"tables": ["a"]}}),
    "cannot name a cohort": lambda _, manifest: manifest["contents"].update(name="../../x"),
    "newer Stratascope": lambda _, manifest: manifest.update(version=manifest["version"] + 1),
    "another program's": lambda _, manifest: manifest.update(format="other"),
    "held_out|outcome": lambda _, manifest: manifest["contents"]["parts"]["run-1/run"].pop("outcome"),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_changed_pack_is_refused_whole(packed, study, tmp_path, cause):
    (tmp_path / "p").write_bytes(rewritten(packed, DAMAGE[cause]))
    with pytest.raises(InputError, match=cause):
        study.unpack(tmp_path / "p")
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["p"]


def test_a_cut_flipped_or_foreign_file_is_refused_whole(packed, study, tmp_path):
    whole = packed.read_bytes()
    flipped = whole[: len(whole) // 2] + bytes([whole[len(whole) // 2] ^ 1]) + whole[len(whole) // 2 + 1 :]
    for content in (whole[:-100], flipped, b"a,b\n1,2\n", b""):
        (tmp_path / "p").write_bytes(content)
        with pytest.raises(InputError, match="damaged or is not a Stratascope pack"):
            study.unpack(tmp_path / "p")
    assert list(study.workspace.folder.iterdir()) == []


def test_nothing_is_overwritten(packed, command):
    assert command("unpack", packed) == (0, "Unpacked the cohort 'c', with 1 run.\n")
    assert "exists already" in command("unpack", packed)[1]
    assert "must be a new file" in command("pack", "c", "--to", packed)[1]
    assert command("unpack", packed, "--name", "d")[0] == 0
