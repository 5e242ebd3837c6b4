"""Finding cell types, and correcting them."""

import pandas as pd
import pytest
from cohorts import small_cohort
from stratascope.api import Gate, InputError, PhenotypeSettings

from benchmarks.cohorts import import_real, phenotyped_share


@pytest.fixture
def cells(study):
    study.import_cohort("c", small_cohort(patients=6).cells)
    return study.table("c", "cells")


def types(study):
    return study.table("c", "cells")["cell_type"]


def test_kerens_compartments_from_intensities_alone(study, shared_data):
    import_real(study, "keren-tnbc")
    assert phenotyped_share(study) >= 0.8


def test_clusters_of_a_sample_name_every_cell_and_can_be_renamed_undone_and_packed(study, command, tmp_path):
    simulated = small_cohort(patients=12).cells
    study.import_cohort("c", simulated.drop(columns="cell_type"))
    assert "Proposed the types" in command("phenotype", "c", "--cells", "1000")[1]
    found = study.table("c", "cells").astype({"cell_id": int}).merge(simulated, on=["sample_id", "cell_id"])
    compartments = found["cell_type_y"].map({"Tumour": "tumour", "Stroma": "stroma"}).fillna("immune")
    assert (found["compartment"] == compartments).mean() > 0.9

    size = study.table("c", "cell-clusters").query("cluster == 2")["cells"].iat[0]
    study.pack("c", tmp_path / "pack")
    study.unpack(tmp_path / "pack", "copy")
    assert command("edit-types", "copy", "--cluster", "2=It's odd")[0] == 0
    assert (study.table("copy", "cells")["cell_type"] == "It's odd").sum() == size
    assert "are now none" in command("edit-types", "c", "--restore", "imported")[1]
    assert "cell_type" not in study.table("c", "cells")
    assert "Share positive" in " ".join(study.table("c", "definitions")["measurement"])


def test_merging_gating_and_going_back(study, cells, command):
    assert command("edit-types", "c", "--rename", "T cell=Hot", "--rename", "Macrophage=Hot")[0] == 0
    merged = cells["cell_type"].replace(["T cell", "Macrophage"], "Hot")
    assert types(study).tolist() == merged.tolist()
    assert command("edit-types", "c", "--gate", "cd8", "2.5", "Hotter", "--within", "Hot")[0] == 0
    assert types(study).tolist() == merged.mask((merged == "Hot") & (cells["CD8"] >= 2.5), "Hotter").tolist()
    assert study.configure("c").set_index("cell_type").loc[["Hot", "Hotter"], "compartment"].tolist() == ["Immune"] * 2
    study.restore_types("c")
    assert types(study).tolist() == merged.tolist()
    study.restore_types("c", "imported")
    pd.testing.assert_frame_equal(study.table("c", "cells"), cells)


def test_niches_can_stand_in_for_cell_types(study, cells):
    niches = study.table("c", "measurements").query("family == 'niches' and patient_id == 'P001' and value > 0")
    study.use_niches("c")
    shares = types(study)[cells["patient_id"] == "P001"].value_counts(normalize=True)
    expected = dict(zip(niches["measurement"].str.replace("Share of cells in n", "N"), niches["value"], strict=True))
    assert shares.to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda study: study.edit_types("c", renames={"Tumor": "x"}), "has no cell type 'Tumor'"),
        (lambda study: study.edit_types("c", renames={"Tumour": " "}), "give each new type a name"),
        (lambda study: study.edit_types("c", clusters={1: "x"}), "has no cluster '1'"),
        (lambda study: study.edit_types("c", gate=Gate("CD99", 1, "x")), "CD99"),
        (lambda study: study.edit_types("c", gate=Gate("CD8", float("nan"), "x")), "must be a number"),
        (lambda study: study.restore_types("c"), "still those of the import"),
        (lambda study: study.phenotype("c", PhenotypeSettings(markers=["CD99"])), "CD99"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(study, cells, edit, cause):
    with pytest.raises(InputError, match=cause):
        edit(study)
    assert study.workspace.cohort("c").version == 0
