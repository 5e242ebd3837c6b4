"""Tissue is known by its cells and not by its ids: at import, in training and in prediction."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cohorts import OPTIONS, QUICK, small_cohort
from stratascope.api import ImportOptions, InputError
from stratascope.readers import cohort_import
from stratascope.simulate.sections import simulate_sections

from benchmarks.cohorts import import_real


def renamed(table):
    return table.assign(**{column: "X" + table[column] for column in ("patient_id", "sample_id") if column in table})


def turned(cells):
    place = (cells["x"] - 1j * cells["y"]).to_numpy() * 0.39 * np.exp(1j) + 700
    return cells.assign(x=place.real.round(2), y=place.imag.round(2))


CHANGES = {
    "shuffled": lambda cells: cells.sample(frac=1, random_state=0),
    "mirrored, turned and in another unit": turned,
    "on whole pixels": lambda cells: cells.round({"x": 0, "y": 0}),
    "filtered": lambda cells: cells.sample(frac=0.85, random_state=0),
    "normalised again": lambda cells: cells.assign(**np.log1p(cells.select_dtypes("float32"))),
}


def twice(change=lambda cells: cells, kind="null"):
    simulated = small_cohort(patients=24, kind=kind)
    clinical = pd.concat([simulated.clinical, renamed(simulated.clinical)])
    return pd.concat([simulated.cells, change(renamed(simulated.cells))]), clinical


@pytest.mark.parametrize("kind", ["null", "cell-types"])
@pytest.mark.parametrize("change", CHANGES)
def test_patients_imported_twice_are_found(study, change, kind):
    cells, clinical = twice(CHANGES[change], kind)
    with pytest.raises(InputError, match=r"'P001' and .* of 'XP001' are copies.*--copies first"):
        study.import_cohort("c", cells, clinical, OPTIONS)
    assert study.workspace.cohort_names() == []

    study.import_cohort("c", cells, clinical, replace(OPTIONS, copies="first"))
    assert study.table("c", "patients")["patient_id"].tolist() == [f"P{n:03}" for n in range(1, 25)]
    left_out = study.workspace.cohort("c").table("left_out")
    assert (left_out["reason"] == "the same tissue as another patient").sum() == 24


def test_both_sides_can_be_left_out_and_a_patients_own_copy_goes_alone(study):
    cells = small_cohort(patients=4).cells
    of_another = cells.query("sample_id == 'P001-A'").assign(patient_id="P002", sample_id="P002-C")
    again = cells.query("sample_id == 'P003-A'").assign(sample_id="P003-C")
    study.import_cohort("c", pd.concat([cells, of_another, again]), None, ImportOptions(copies="leave-out"))
    assert study.table("c", "cells")["sample_id"].unique().tolist() == ["P003-A", "P003-B", "P004-A", "P004-B"]


def test_of_many_copies_only_the_first_stays(study):
    cells = small_cohort(patients=2).cells.query("sample_id == 'P001-A'")
    many = pd.concat([cells.assign(patient_id=f"P{n}", sample_id="core") for n in range(40)])
    study.import_cohort("c", many, None, ImportOptions(copies="first"))
    assert study.table("c", "patients")["patient_id"].tolist() == ["P0"]


def test_a_tiny_image_under_two_patients(study):
    image = pd.DataFrame({"x": [77, 60.1, 3.7, 12.8], "y": [78, 57.8, 89.2, 75.5], "CD3": [84.9, 56.2, 11.2, 60.7]})
    with pytest.raises(InputError, match="are copies"):
        study.import_cohort("c", pd.concat([image.assign(patient_id="P1"), image.assign(patient_id="P2")]))
    study.import_cohort(
        "c", pd.concat([image.assign(patient_id="P1"), image.assign(patient_id="P2", CD3=[9, 5, 1, 6])])
    )
    assert len(study.table("c", "patients")) == 2


def test_other_tissue_on_one_grid_is_no_copy(study):
    rng, (x, y) = np.random.default_rng(0), np.divmod(np.arange(144), 12)
    spots = [
        pd.DataFrame({"patient_id": f"P{n}", "x": x, "y": y, "CD8": rng.random(144), "CK": x + rng.random(144)})
        for n in range(12)
    ]
    study.import_cohort("c", pd.concat(spots))
    assert len(study.table("c", "patients")) == 12
    with pytest.raises(InputError, match=r"'P3' and the image 'Q' of 'Q' are copies of the same tissue\."):
        study.import_cohort("d", pd.concat([*spots, spots[3].assign(patient_id="Q")]))


def test_a_real_field_that_was_segmented_twice_is_warned_of(study, shared_data):
    """Images 18_3 and 18_4 of vectra-lung have 1,221 positions in common."""
    assert "'18_3' of the patient '18' and the image '18_4'" in " ".join(import_real(study, "vectra-lung"))


def test_a_cohort_stored_with_copies_is_not_trained_on(study, monkeypatch):
    monkeypatch.setattr(cohort_import, "_check_for_copies", lambda cohort: [])
    study.import_cohort("c", *twice(), OPTIONS)
    del study.workspace.cohort("c").own_meta["free_of_copies"]  # as in format 1
    with pytest.raises(InputError, match="are copies"):
        study.train("c", "survival", QUICK)


def test_a_section_under_two_names_is_refused(study, tmp_path):
    sheet = pd.read_csv(path := simulate_sections(tmp_path / "files", measured=2, unmeasured=0, side=6)[0])
    pd.concat([sheet, sheet[:1].assign(section="again", patient="other")]).to_csv(path, index=False)
    with pytest.raises(InputError, match="'S0-01' and 'again' are copies"):
        study.import_sections("s", path)


def test_other_patients_with_the_same_ids_and_outcomes_are_new(trained):
    trained.import_cohort("new", small_cohort(seed=8).cells, small_cohort().clinical, OPTIONS)
    trained.predict("new", "small")
    assert trained.workspace.run("new").held_out == "external"
    assert trained.table("new", "predictions")["fold"].isna().all()
    assert "60 patients with a training patient's id but other tissue" in " ".join(trained.findings("new"))


@pytest.mark.parametrize(
    "change",
    [
        lambda cells: CHANGES["filtered"](renamed(cells)),
        lambda cells: turned(renamed(cells)),
        lambda cells: cells[cells["y"] < cells.groupby("sample_id")["y"].transform("quantile", 0.8)],
    ],
    ids=["filtered", "turned", "cropped"],
)
def test_training_patients_in_another_export_go_to_the_fold_that_held_them_out(trained, change):
    trained.import_cohort("again", change(small_cohort().cells))
    trained.predict("again", "small")
    assert (
        trained.table("again", "predictions")["fold"].tolist() == trained.table("small", "predictions")["fold"].tolist()
    )


@pytest.fixture
def two_files(tmp_path):
    """Two images in files of one name, in folders of one name."""
    paths = [tmp_path / slide / "out" / "cells.csv" for slide in ("a", "b")]
    for path, (_, cells) in zip(paths, small_cohort(patients=2).cells.groupby("patient_id"), strict=True):
        path.parent.mkdir(parents=True)
        cells[["x", "y", "CD8"]].to_csv(path, index=False)
    return paths


@pytest.mark.parametrize("ids", [{}, {"patient_id": "P1", "image": "ROI 1"}])
def test_two_files_of_one_name_are_kept_apart(study, two_files, ids):
    for path in two_files:
        pd.read_csv(path).assign(**ids).to_csv(path, index=False)
    study.import_cohort("c", two_files)
    assert study.workspace.cohort("c").samples["cells"].tolist() == [len(pd.read_csv(path)) for path in two_files]


@pytest.mark.parametrize(("again", "cause"), [("cells.csv", "given twice"), ("cells (1).csv", "appears twice")])
def test_one_file_given_twice_is_refused(study, two_files, again, cause):
    table = pd.read_csv(first := two_files[0]).assign(image="ROI 1")
    for path in (first, first.with_name(again)):
        table.to_csv(path, index=False)
    with pytest.raises(InputError, match=cause):
        study.import_cohort("c", [first, first.with_name(again)])
