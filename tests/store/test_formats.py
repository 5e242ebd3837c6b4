"""What earlier releases stored must open, whole. The files are simulated data, and are never changed."""

import io
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from stratascope.data.cautions import Caution, Code
from stratascope.store import format_1
from stratascope.store.groups import saved_groups
from stratascope.store.run import Run
from stratascope.store.tables import exported
from stratascope.store.underlays import underlay_of

FORMATS = sorted((Path(__file__).parents[1] / "stored").iterdir())


def opened(stored, kind, study, folder):
    if kind == "pack":
        study.unpack(stored / "tiny.stratascope")
    else:
        with tarfile.open(stored / "workspace.tar.xz") as archive:
            archive.extractall(folder, filter="data")
    return study


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", ["workspace", "pack"])
@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
def test_every_table_is_as_its_own_release_exported_it_and_reading_writes_nothing(
    stored, kind, study, tmp_path, command
):
    before = contents(opened(stored, kind, study, tmp_path).workspace.folder)
    with tarfile.open(stored / "exports.tar.xz") as archive:
        members = [member for member in archive if member.isfile() and member.name.startswith(kind)]
        assert len(members) >= len(exported(Run.TABLES))
        for member in members:
            expected = pd.read_csv(archive.extractfile(member))
            found = pd.read_csv(io.StringIO(command("export", *Path(member.name).with_suffix("").parts[1:])[1]))
            pd.testing.assert_frame_equal(found[list(expected)], expected)
    assert contents(study.workspace.folder) == before


@pytest.mark.parametrize("kind", ["workspace", "pack"])
@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
def test_a_run_reports_and_after_packing_again_its_models_score_as_they_did(stored, kind, study, tmp_path):
    run = opened(stored, kind, study, tmp_path).workspace.run("tiny")
    assert run.analysis("evidence").has("removal")
    study.report("tiny", tmp_path / "report.html")
    study.pack("tiny", tmp_path / "again")
    study.unpack(tmp_path / "again", "again")
    for name in ("tiny", "again"):
        study.predict(name, name)
        applied = study.workspace.run(name)
        for own in (lambda one: one.patients["score"], lambda one: one.survival().iloc[:, 10]):
            assert sorted(own(applied)) == pytest.approx(sorted(own(run)), abs=1e-3)


@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
def test_what_lies_beside_a_cohort_and_the_expression_model(stored, study, tmp_path):
    run = opened(stored, "workspace", study, tmp_path).workspace.run("tiny")
    assert (run.title, len(run.subgroups()), saved_groups(run.cohort)["Two"].patients) == (
        "Renamed",
        1,
        ("P001", "P002"),
    )
    assert underlay_of(run.cohort, 0).path.exists()
    study.add_columns("tiny", pd.DataFrame({"patient_id": ["P001"], "remark": ["new"]}))
    assert study.table("tiny", "patients")["remark"].count() == 1

    study.predict("slides", "slides")
    with tarfile.open(stored / "exports.tar.xz") as archive:
        expected = pd.read_csv(archive.extractfile("predicted-again.csv"))
    found = study.table("slides", "predictions")
    assert found[["predicted", "high_90"]].to_numpy() == pytest.approx(
        expected[["predicted", "high_90"]].to_numpy(), abs=1e-3
    )


def test_a_sentence_of_format_1_becomes_a_code():
    sentence = "Unlike the training data: 1 patient, 'MRN1'."
    (stored,) = format_1.migrated_meta({"tables": [], "warnings": [sentence]})["warnings"]
    caution = Caution.from_json(stored)
    assert (caution.code, str(caution), "MRN" in str(caution.anonymous())) == (Code.UNUSUAL_PATIENTS, sentence, False)
