"""Small made-up files in the shape of real ones. Each stands for a kind of misreading."""

import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from stratascope.api import ImportOptions, InputError
from stratascope.readers.endpoints import guess_survival
from stratascope.readers.tables import read_table

INPUTS = Path(__file__).parents[1] / "inputs"
SURVIVAL = [("os", "months", "status")]


@pytest.fixture
def patients(study):
    def read(clinical, **options):
        source = INPUTS / clinical if isinstance(clinical, str) else clinical
        study.import_cohort("c", [], source, ImportOptions(**options))
        table = study.table("c", "patients").set_index("patient_id")
        return table.astype(object).where(table.notna(), None)

    return read


@pytest.fixture
def cells(study):
    def read(source, clinical=None, **options):
        own = [INPUTS / name if isinstance(name, str) else name for name in (source, clinical)]
        read.notes = " ".join(study.import_cohort("c", *own, ImportOptions(**options)))
        read.markers = study.workspace.cohort("c").markers
        return study.table("c", "cells")

    return read


@pytest.mark.parametrize(
    ("folder", "events"),
    [("status-dead-tumour-free", [0, 1, 1, 1]), ("status-not-reported", [0, 1, None, None, None, None])],
)
def test_statuses(patients, folder, events):
    assert patients(f"{folder}/clinical.csv", survival=SURVIVAL)["os_event"].tolist() == events


def test_a_typing_error_is_asked_about_and_a_placeholder_is_missing(patients):
    with pytest.raises(InputError, match=r"ambiguous in 'decesed'\."):
        patients("status-typo/clinical.csv", survival=SURVIVAL, event_values=["DECEASED"])
    table = patients("status-typo/clinical.csv", survival=SURVIVAL, event_values=["DECEASED", "DECESED"])
    assert table["os_event"].tolist() == [0, 1, 1, None]


def test_words_in_brackets(patients):
    table = patients("bracket-words/clinical.csv")
    assert table["stage"].tolist() == ["Stage I", "Stage II", None, "Stage II"]
    assert table["age"].tolist() == [61, 55, None, 70]


@pytest.mark.parametrize(
    "time", [None, "days_to_death", "days_to_last_follow_up", "days_to_last_follow_up,days_to_death"]
)
def test_gdc(patients, study, time):
    table = patients("gdc/clinical.tsv", survival=[("survival", time, "vital_status")] if time else ())
    assert table[["survival_time", "survival_event"]].to_numpy().tolist() == [[100, 1], [200, 0], [300, 0]]
    cohort = study.workspace.cohort("c")
    assert cohort.outcomes["survival"].unit == "days"
    assert {"days_to_death", "days_to_last_follow_up"} <= cohort.survival_columns


def test_gdc_with_prefixes_and_a_row_a_treatment(patients):
    columns = {
        "cases.case_id": ["u1", "u1", "u2", "u2", "u3"],
        "cases.submitter_id": list("AABBC"),
        "demographic.days_to_death": ["90", "90", "'--", "'--", "'--"],
        "demographic.vital_status": ["Dead", "Dead", "Alive", "Alive", "Dead"],
        "diagnoses.days_to_last_follow_up": ["10", "10", "200", "450", "30"],
        "treatments.treatment_type": ["Radiation", "Drug", "Radiation", "Drug", "Drug"],
    }
    assert patients(pd.DataFrame(columns))["survival_time"].to_dict() == {"A": 90, "B": 450, "C": None}


def test_a_time_that_only_the_dead_have(patients):
    clinical = pd.DataFrame({"id": range(6), "died": [1, 1, 1, 0, 0, 0], "a": [5, 6, 7, *[None] * 3]})
    clinical["b"] = [None, None, 1, 8, 9, 10]
    with pytest.raises(InputError, match="no time for any patient without the event"):
        patients(clinical, survival=[("os", "a", "died")])
    assert patients(clinical, survival=[("os", "a,b", "died")])["os_time"].tolist() == [5, 6, 7, 8, 9, 10]


def test_tcga_cdr(patients, study):
    table, given = patients("tcga-cdr/cdr.csv"), pd.read_csv(INPUTS / "tcga-cdr/cdr.csv", index_col=0)
    found = table.loc[given.index, ["OS_time", "OS_event", "PFI_time", "PFI_event"]]
    assert found.to_numpy().tolist() == given[["OS.time", "OS", "PFI.time", "PFI"]].to_numpy().tolist()
    assert study.workspace.cohort("c").outcomes["PFI"].unit == "days"
    unknown = read_table(INPUTS / "tcga-cdr/cdr.csv").rename(columns={"bcr_patient_barcode": "id"})
    assert guess_survival(unknown)[:2] == [("OS.time", "OS"), ("PFI.time", "PFI")]


def test_redcap(patients):
    table = patients("redcap/export.csv", survival=[("os", "months", "died")])
    given = pd.read_csv(INPUTS / "redcap/export.csv").groupby("record_id").first()
    assert table[["age", "os_time", "os_event"]].to_numpy().tolist() == given.iloc[:, 1:].to_numpy().tolist()


def test_redcap_visits_give_the_first_event_or_the_last_contact(patients):
    visits = [("a", 6, 0), ("a", 12, 1), ("a", 18, 1), ("b", 6, 0), ("b", 30, 0), ("c", 7, None), ("c", None, 1)]
    clinical = pd.DataFrame(visits, columns=["study_no", "months", "relapse"]).assign(redcap_event_name="visit")
    table = patients(clinical, survival=[("rfs", "months", "relapse")])
    assert table[["rfs_time", "rfs_event"]].to_numpy().tolist() == [[12, 1], [30, 0], [7, 1]]


def test_a_negative_time_can_be_left_out(patients):
    with pytest.raises(InputError, match=r"negative time.*'P3'.*--negative-times leave-out"):
        patients("negative-time/clinical.csv", survival=SURVIVAL)
    table = patients("negative-time/clinical.csv", survival=SURVIVAL, negative_times="leave-out")
    assert table["os_time"].tolist() == [12.5, 30.1, None]


def test_a_patient_can_be_left_out(patients):
    with pytest.raises(InputError, match="no patient 'P9'"):
        patients("negative-time/clinical.csv", leave_out=["P9"])
    assert list(patients("negative-time/clinical.csv", survival=SURVIVAL, leave_out=["P3"]).index) == ["P1", "P2"]


def test_a_full_stop_makes_no_class(patients, study):
    patients("label-with-period/clinical.csv", labels=["response"])
    assert study.workspace.cohort("c").outcome_rows("response")["label"].tolist() == [*["Controlled"] * 2, "Progressed"]


def test_ids_that_went_through_floats(cells):
    table = cells("ids-with-point/cells.csv", "ids-with-point/clinical.csv")
    assert (table["patient_id"].tolist(), table["cell_id"].tolist()) == (list("1122"), list("1212"))
    assert "Matched the patients '1.0', '2.0' to '1', '2'" in cells.notes


@pytest.mark.parametrize(("own", "listed"), [(["1.10", "3"], ["1.1", "3"]), (["1.0", "3"], ["1", "1.00", "3"])])
def test_ids_that_could_mean_another_are_not_matched(cells, own, listed):
    table = pd.read_csv(INPUTS / "ids-with-point/cells.csv").assign(patient_id=np.repeat(own, 2))
    assert set(cells(table, pd.DataFrame({"patient_id": listed}))["patient_id"]) == {"3"}


@pytest.mark.parametrize(
    ("source", "options", "x", "markers"),
    [
        ("r-row-names/cells.csv", {}, "center_x", ["CD4"]),
        ("qupath-derived/smoothed.tsv", {}, "Centroid X µm", ["CD3"]),
        ("qupath-derived/intensity_features.tsv", {}, "Centroid X µm", ["CD3", "CK"]),
        ("cosmx-fields/cells.csv", {}, "CenterX_global_px", ["PanCK"]),
        ("cosmx-fields/cells.csv", {"sample": "sample_id"}, "CenterX_global_px", ["PanCK"]),
        ("codex/cells.csv", {}, "x:x", ["CD3"]),
        ("inform-phenotypes/schemas.txt", {}, "Cell X Position", ["CD8 (Opal 520)"]),
    ],
)
def test_positions_and_markers(cells, source, options, x, markers):
    given = pd.read_csv(INPUTS / source, sep="," if source.endswith("csv") else "\t")
    assert cells(source, **options)["x"].tolist() == given[x].tolist()
    assert cells.markers == markers


@pytest.mark.parametrize("options", [{}, {"sample": "TMA core"}])
def test_cores_of_one_name_on_two_slides(cells, options):
    table = cells("qupath-tma/cells.tsv", "qupath-tma/clinical.csv", **options)
    assert table.groupby("patient_id")["sample_id"].agg(set).tolist() == [
        {f"tma{slide}.qptiff/A-{core}"} for slide in (1, 2) for core in (1, 2)
    ]


def test_a_clinical_table_of_slides_or_of_cores_alone(cells):
    with pytest.raises(InputError, match="repeat between the slides"):
        cells("qupath-tma/cells.tsv", pd.DataFrame({"patient": ["a", "b"], "TMA core": ["A-1", "A-2"]}))
    table = cells("qupath-tma/cells.tsv", pd.DataFrame({"patient": ["a", "b"], "Image": ["tma1", "tma2"]}))
    assert table["patient_id"].tolist() == ["a"] * 4 + ["b"] * 4


def test_a_row_without_its_last_field(cells, tmp_path):
    (tmp_path / "cut.tsv").write_bytes((INPUTS / "qupath-short-row/cells.tsv").read_bytes() + b"i.tif\tCell\t1\t2")
    with pytest.raises(InputError, match="Cannot read 'cut'"):
        cells(tmp_path / "cut.tsv")
    assert cells("qupath-short-row/cells.tsv")["CD8"].tolist() == pytest.approx([4, np.nan, 2], nan_ok=True)


def test_arks_labels_are_the_ids(cells, study):
    table = cells("ark-label/cells.csv")
    assert (table["cell_id"].tolist(), table["cell_type"].tolist()) == (["2", "3", "7"], ["T", "B", "T"])
    study.load_outputs("c", INPUTS / "ark-label/importance.csv", held_out="unknown")
    assert study.table("c", "importance").set_index(["x", "y"]).at[(10, 10), "importance"] == pytest.approx(0.9)


def test_mcmicro_with_two_masks(cells):
    table = cells("mcmicro-two-masks", "mcmicro-two-masks/clinical.csv")
    assert (table["sample_id"].nunique(), len(table), cells.markers) == (2, 12, ["CD3"])
    assert table["CD3"].iat[0] == pytest.approx(4.02)


@pytest.mark.parametrize(
    ("source", "types"),
    [
        ("inform-phenotypes/consolidated.txt", ["CD8+ CK+", "CD8+ CK+", "CK+", "CK+"]),
        ("inform-phenotypes/schemas.txt", ["CD8+", "CD8+ CK+", "Negative", "CD8+ CK+"]),
        ("halo-phenotypes/objects.csv", ["T cell", "Negative", "T cell", "Negative"]),
        ("cell-type-case/cells.csv", ["Tumour", "Tumour", "Stroma"]),
    ],
)
def test_types(cells, source, types):
    assert cells(source)["cell_type"].tolist()[:4] == types


@pytest.mark.parametrize("name", ["blank", "na"])
def test_inform_without_annotations(cells, name):
    assert list(cells(f"inform-no-annotation/{name}.txt")["sample_id"].unique()) == ["f1.im3", "f2.im3"]


@pytest.mark.parametrize("first", ["img1", "img3"])
def test_a_channel_that_one_image_lacks(cells, tmp_path, first):
    folder = shutil.copytree(INPUTS / "steinbock-fewer-channels", tmp_path / "export")
    for path in list(folder.glob("*/img1.csv")):
        path.rename(path.with_stem(first))
    assert (len(cells(folder)), cells.markers) == (6, ["CD3"])
    assert "(not in every file): 'CD8'" in cells.notes


def test_one_image_under_two_patients(cells):
    with pytest.raises(InputError, match="copies of the same tissue"):
        cells("same-image-twice/cells.csv")


@pytest.mark.parametrize(("name", "markers"), [("f16", None), ("layers_only", None), ("big_panel", ["G1", "G2"])])
def test_kinds_of_anndata(cells, name, markers):
    given = anndata.read_h5ad(INPUTS / f"anndata-kinds/{name}.h5ad")
    expected = given.to_df("counts" if given.X is None else None)[markers or given.var_names]
    table = cells(f"anndata-kinds/{name}.h5ad", markers=markers)
    assert cells.markers == list(expected)
    assert table[cells.markers].to_numpy() == pytest.approx(expected.to_numpy(float))


def test_anndata_of_types_alone(cells):
    assert cells("anndata-kinds/types_only.h5ad")["cell_type"].iat[0] == "T"
    assert cells.markers == []


def test_axes_go_by_their_names(cells):
    assert cells("anndata-axes/yx.h5ad")["x"].max() < 50


@pytest.mark.parametrize(("planes", "images"), [("separate", ["a z0", "a z1"]), ("flatten", ["a"])])
def test_planes_are_asked_about(cells, planes, images):
    with pytest.raises(InputError, match="2 planes"):
        cells("anndata-axes/xyz.h5ad")
    found = cells("anndata-axes/xyz.h5ad", planes=planes)["sample_id"].unique()
    assert [name[:3] for name in found] == [name[:3] for name in images]


def plain_table(**more):
    rng = np.random.default_rng(0)
    return pd.DataFrame({name: rng.random(40) * 100 for name in ("x", "y", "CD3")}).assign(**more)


def test_two_pairs_of_positions_get_a_question(cells):
    table = plain_table(x_global=lambda t: t["x"] + 500, y_global=lambda t: t["y"] + 900)
    with pytest.raises(InputError, match=r"more than one pair of positions.*'x', 'x_global'"):
        cells(table)
    assert cells(table, x="x_global")["y"].tolist() == table["y_global"].tolist()
    assert cells.markers == ["CD3"]


def test_what_a_new_tool_adds_is_no_marker(cells):
    noise = np.random.default_rng(1).random(40)
    table = plain_table(x_px=lambda t: 2 * t["x"], y_px=lambda t: 2 * t["y"], stage_u=lambda t: 7 - t["x"])
    cells(table.assign(X=noise, CD3_max=noise, total_counts=noise, NegPrb3=noise, MAX=noise))
    assert cells.markers == ["CD3", "MAX"]


def test_a_guessed_column_can_be_unset(cells):
    table = cells(plain_table(cell_type="T", roi=["a", "b"] * 20), cell_type="", sample="")
    assert "cell_type" not in table
    assert table["sample_id"].nunique() == 1


@pytest.mark.parametrize("source", ["halo-phenotypes/objects.csv", "codex/cells.csv"])
def test_a_row_of_totals_is_no_cell(cells, tmp_path, source):
    given = pd.read_csv(INPUTS / source)
    totals = ",".join(["Total", *["99"] * (given.shape[1] - 1)])
    (tmp_path / "cells.csv").write_text(f"{(INPUTS / source).read_text()}{totals}\n")
    assert len(cells(tmp_path / "cells.csv")) == len(given)


def test_a_point_that_may_mark_thousands_is_asked_about(patients, tmp_path):
    (path := tmp_path / "clinical.csv").write_text("id;days;died\na;2.556;1\nb;831;0\n")
    with pytest.raises(InputError, match="decimals or thousands"):
        patients(path, survival=[("os", "days", "died")])
    assert patients(path, survival=[("os", "days", "died")], decimal="comma")["os_time"].tolist() == [2556, 831]
