"""Real exports, against the same files read with the standard library."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stratascope.api import ImportOptions, InputError


@pytest.fixture
def exports(shared_data):
    return shared_data / "exports"


def rows_of(path):
    lines = [line for line in Path(path).read_text("utf-8-sig").splitlines() if not line.startswith("#")]
    return pd.DataFrame(csv.DictReader(lines, delimiter="\t" if "\t" in lines[0] else ","))


def numbers(rows, *columns):
    return np.mean(
        [rows[c].str.replace(",", ".").replace({"#N/A": "nan", "": "nan", "NA": "nan"}).astype(float) for c in columns],
        axis=0,
    )


INFORM = ["Cell X Position"], ["Cell Y Position"], "Cy3", "Entire Cell Cy3 Mean (Normalized Counts, Total Weighting)", 5
CELL_FILES = {
    "inform/FIHC4__0929309_HP_IM3_2_cell_seg_data.txt": INFORM,
    "inform/FIHC4__0929309_HP_IM3_2_comma_cell_seg_data.txt": INFORM,
    "inform/FIHC4_merge_cell_seg_data.txt": INFORM,
    "halo/tiny_halo.csv": (["XMin", "XMax"], ["YMin", "YMax"], "Dye 2 cytoplasm", "Dye 2 Cytoplasm Intensity", 24),
    "halo/TMA3_9_K.csv": (
        ["XMin", "XMax"],
        ["YMin", "YMax"],
        "CD8 Opal 520 nucleus",
        "CD8..Opal.520..Nucleus.Intensity",
        12,
    ),
    "qupath/sample2.qptiff.tsv": (["Cell.X"], ["Cell.Y"], "CD163", "CD163: Cell: Mean", 24),
    "mcmicro/exemplar-001--unmicst_cell.csv": (["X_centroid"], ["Y_centroid"], "FOXP3", "FOXP3", 12),
}


@pytest.mark.parametrize("name", CELL_FILES)
def test_cell_tables(study, exports, name):
    x, y, marker, column, markers = CELL_FILES[name]
    study.import_cohort("c", exports / name)
    cells, rows = study.table("c", "cells"), rows_of(exports / name)
    expected = np.c_[numbers(rows, *x), numbers(rows, *y), numbers(rows, column)]
    assert cells[["x", "y", marker]].to_numpy() == pytest.approx(expected, nan_ok=True)
    assert len(study.workspace.cohort("c").markers) == markers
    if "Phenotype" in rows:
        assert cells["cell_type"].fillna("").tolist() == rows["Phenotype"].tolist()
        assert cells["sample_id"].tolist() == rows["Sample Name"].tolist()


def test_steinbock(study, exports):
    study.import_cohort("c", exports / "steinbock")
    by_image = dict(list(study.table("c", "cells").groupby("sample_id")))
    assert {f"{name}.tiff" for name in by_image} == set(rows_of(exports / "steinbock/images.csv")["image"])
    assert set(study.workspace.cohort("c").markers) == set(rows_of(exports / "steinbock/panel.csv")["name"])
    for name, cells in by_image.items():
        places, values = (
            rows_of(exports / "steinbock" / kind / f"{name}.csv") for kind in ("regionprops", "intensities")
        )
        expected = np.c_[numbers(places, "centroid-1"), numbers(places, "centroid-0"), numbers(values, "Laminin")]
        assert cells[["x", "y", "Laminin"]].to_numpy() == pytest.approx(expected)


def test_qupaths_menu_export(study, tmp_path):
    header = (
        "Image\tObject ID\tObject type\tName\tClassification\tParent\tROI\tCentroid X µm\tCentroid Y "
        "µm\tArea µm^2\tDAPI: Mean"
    )
    rows = ["a.tif\tu0\tAnnotation\t\tTumor\tRoot\tPolygon\t9\t9\t900\t"]
    rows += [f"a.tif\tu{n}\tCell\t\tCD8\tTumor\tPolygon\t{n}.5\t{2 * n}\t3{n}\t{n * n}" for n in (1, 2)]
    (tmp_path / "measurements.tsv").write_text("\n".join([header, *rows]), "cp1252")
    study.import_cohort("c", tmp_path / "measurements.tsv")
    assert study.table("c", "cells").iloc[:, 2:-1].to_numpy().tolist() == [
        ["u1", 1.5, 2, "CD8", 1],
        ["u2", 2.5, 4, "CD8", 4],
    ]


@pytest.mark.parametrize(
    ("name", "patient", "time", "status", "events"),
    [
        ("Basel_clinical.csv", "PID", "OSmonth", "Patientstatus", ["death", "death by primary disease"]),
        ("CRC_pt_metadata.csv", "Patient", "OS", "OS_Censor", ["1"]),
        ("Keren_clinical_data.csv", "ID", "Survival_time", "Survival", ["1"]),
        ("data_clinical_patient.txt", "PATIENT_ID", "OS_MONTHS", "OS_STATUS", ["DECEASED"]),
    ],
)
def test_clinical_tables(study, exports, name, patient, time, status, events):
    options = ImportOptions(survival=[("os", time, status)], event_values=events * (status == "OS_Censor"))
    study.import_cohort("c", [], exports / "clinical" / name, options)
    rows = rows_of(exports / "clinical" / name).drop_duplicates(patient)
    patients = study.table("c", "patients").set_index("patient_id")
    assert len(patients) == len(rows)
    assert patients.loc[rows[patient], "os_time"].to_numpy(float) == pytest.approx(numbers(rows, time), nan_ok=True)
    assert patients.loc[rows[patient], "os_event"].fillna(0).tolist() == rows[status].isin(events).tolist()


def test_five_cores_import_and_are_refused_for_training(study, shared_data):
    folder = shared_data / "cohorts" / "basel-5-cores"
    study.import_cohort(
        "c",
        folder / "cells.parquet",
        folder / "clinical.csv",
        ImportOptions(survival=[("os", "OSmonth", "Patientstatus")]),
    )
    assert len(study.workspace.cohort("c").markers) == 30
    with pytest.raises(InputError, match="Too few patients to train: 5"):
        study.train("c")
