"""Whole exports, against the same files read by pandas and scanpy."""

import shutil
import zipfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy
from cohorts import write_cosmx
from scipy import sparse
from stratascope.api import ImportOptions, InputError
from stratascope.readers import archives, limits
from stratascope.store.preferences import preferences_of


@pytest.fixture
def exports(shared_data):
    return shared_data / "exports"


def normalised(counts):
    data = anndata.AnnData(counts.to_numpy(np.float32))
    scanpy.pp.normalize_total(data, target_sum=1e4)
    return pd.DataFrame(scanpy.pp.log1p(data.X), counts.index, counts.columns)


def cosmx(folder):
    cells, counts = (
        pd.read_csv(folder / f"R_{name}_file.csv", index_col=["fov", "cell_ID"]) for name in ("metadata", "exprMat")
    )
    genes = normalised(counts.loc[cells.index, ~counts.columns.str.startswith("NegPrb")])
    return cells.index.get_level_values(1), cells[["CenterX_global_px", "CenterY_global_px"]], genes


def merscope(folder):
    cells, counts = (
        pd.read_csv(folder / f"cell_{name}.csv", dtype={"Unnamed: 0": str}).set_index("Unnamed: 0")
        for name in ("metadata", "by_gene")
    )
    genes = normalised(counts.loc[cells.index, ~counts.columns.str.startswith("Blank")])
    return cells.index, cells[["center_x", "center_y"]], genes


def xenium(folder):
    with h5py.File(folder / "cell_feature_matrix.h5") as file:
        matrix = file["matrix"]
        values = sparse.csc_array(tuple(matrix[name][:].astype(int) for name in ("data", "indices", "indptr")))
        counts = pd.DataFrame(values.T.toarray(), *(matrix[name].asstr()[:] for name in ("barcodes", "features/name")))
    cells = pd.read_csv(folder / "cells.csv.gz")
    return cells["cell_id"], cells[["x_centroid", "y_centroid"]], normalised(counts.loc[cells["cell_id"].astype(str)])


def ark(folder):
    cells = pd.read_csv(folder / "example_cell_table.csv")
    markers = cells.loc[:, "HH3":"HLA.Class.1"].drop(columns="Background")
    return cells["label"], cells[["centroid-1", "centroid-0"]], markers


def cellprofiler(folder):
    """steinbock's export is of the same acquisitions, and has the channels in their order."""
    cells, names = pd.read_csv(folder / "cell.csv"), pd.read_csv(folder.parent / "steinbock/panel.csv")["name"]
    markers = cells.filter(like="Intensity_MeanIntensity_FullStack").set_axis(list(names), axis=1)
    return cells["ObjectNumber"], cells[["Location_Center_X", "Location_Center_Y"]], markers


def codex(folder):
    cells = pd.read_csv(folder / "tiny_codex.csv.gz")
    return [1] * len(cells), cells[["X.X", "Y.Y"]], cells[["CD45", "Ly6C", "CD27", "CD5", "CD79b", "MHCII"]]


def mcmicro(folder):
    cells, names = pd.read_csv(folder / "exemplar-001--unmicst_cell.csv"), pd.read_csv(folder / "markers.csv")
    return cells["CellID"], cells[["X_centroid", "Y_centroid"]], cells[names["marker_name"]]


@pytest.mark.parametrize("by_other_means", [cosmx, merscope, xenium, ark, cellprofiler, codex, mcmicro])
def test_a_folder_imports_with_no_option(study, exports, by_other_means):
    study.import_cohort("c", folder := exports / by_other_means.__name__)
    ids, xy, markers = by_other_means(folder)
    order, cells = np.lexsort(xy.to_numpy().T), study.table("c", "cells").sort_values(["y", "x"])
    assert study.workspace.cohort("c").markers == list(markers)
    assert cells["cell_id"].tolist() == [str(list(ids)[row]) for row in order]
    assert cells[["x", "y"]].to_numpy() == pytest.approx(xy.to_numpy()[order])
    assert cells[list(markers)].to_numpy() == pytest.approx(markers.to_numpy()[order], rel=1e-5)
    unit = preferences_of(study.workspace.cohort("c")).microns_per_unit
    assert unit == (1 if by_other_means in (merscope, xenium) else None)


@pytest.mark.parametrize(("name", "cells"), [("inform", 619), ("halo", 253 + 10), ("qupath", 120)])
def test_folders_of_single_tables(study, exports, name, cells):
    study.import_cohort("c", exports / name)
    assert len(study.table("c", "cells")) == cells


def test_codex_clusters_take_their_names(study, exports):
    study.import_cohort("c", exports / "codex")
    assert study.workspace.cohort("c").cell_types == ["CD11c(+) B cells"]


def test_xeniums_cells_alone_name_the_missing_file(study, exports, tmp_path):
    with pytest.raises(InputError, match=r"Xenium keeps them in 'cell_feature_matrix\.h5'"):
        study.import_cohort("c", shutil.copy(exports / "xenium/cells.csv.gz", tmp_path))


def test_xeniums_controls_are_left_out(study, exports, tmp_path):
    folder = shutil.copytree(exports / "xenium", tmp_path / "lung" / "outs", copy_function=shutil.copyfile)
    with h5py.File(folder / "cell_feature_matrix.h5", "r+") as file:
        del file["matrix/features/feature_type"]
        file["matrix/features/feature_type"] = [b"Negative Control Probe", *[b"Gene Expression"] * 3]
    study.import_cohort("c", tmp_path / "lung")
    assert study.workspace.cohort("c").markers == ["ACTA2", "ACTG2", "ADAM9"]
    assert set(study.table("c", "cells")["sample_id"]) == {"lung"}


def test_cosmx_fields_are_matched_within_their_slides(study, tmp_path):
    expected = [write_cosmx(tmp_path / "run" / name, name, seed=seed) for seed, name in enumerate(["s1", "s2"])]
    clinical = pd.DataFrame({"patient": list("abcd"), "slide": ["s1", "s1", "s2", "s2"], "FOV": [1, 2, 1, 2]})
    with pytest.raises(InputError, match="repeat between the slides"):  # field 1 is not patient 1
        study.import_cohort("c", tmp_path / "run", pd.DataFrame({"patient": [1, 2]}))
    study.import_cohort("c", tmp_path / "run", clinical)
    cells = study.table("c", "cells").set_index(["patient_id", "cell_id"])
    assert cells.loc["d", "sample_id"].unique().tolist() == ["s2/2"]
    assert cells.loc[("d", "3")].iloc[3:].to_numpy(float) == pytest.approx(normalised(expected[1]).loc[2, 3], rel=1e-5)


def test_a_cosmx_slide_as_one_image_keeps_both_parts_of_an_id(study, tmp_path):
    write_cosmx(tmp_path / "run", "s1")
    study.import_cohort("c", tmp_path / "run/s1_metadata_file.csv", options=ImportOptions(sample="", normalise="no"))
    cells = study.table("c", "cells")
    assert (set(cells["sample_id"]), cells["cell_id"].is_unique) == ({"s1"}, True)
    assert "2_3" in set(cells["cell_id"])
    assert (cells.iloc[:, 5:] % 1 == 0).all(axis=None)


@pytest.mark.parametrize(
    ("name", "reason"), [("exprMat", "a position but no counts"), ("metadata", "counts in 's1_exprMat_file' but no")]
)
def test_cells_that_only_one_file_has_are_counted(study, tmp_path, name, reason):
    write_cosmx(tmp_path / "run", "s1")
    path = tmp_path / f"run/s1_{name}_file.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-2]))
    notes = study.import_cohort("c", tmp_path / "run")
    assert "58 cells" in notes[0]
    assert f"Left out 2 cells with {reason}" in " ".join(notes)


def test_inner_folders_count_only_where_the_outer_has_no_cells(study, tmp_path):
    write_cosmx(tmp_path / "run" / "raw", "s1")
    (tmp_path / "run/slides.csv").write_text("slide,scanned\ns1,May\n")
    notes = study.import_cohort("inner", tmp_path / "run")
    assert "60 cells" in notes[0]
    assert "Left out 1 file (no table of cells): 'slides.csv'." in notes
    (tmp_path / "run/slides.csv").unlink()
    for region in (1, 2):
        (tmp_path / f"run/s1--roi{region}_cells.csv").write_text(f"x,y,CD3\n1,2,3\n4,{region},6\n")
    assert "2 images and 4 cells" in study.import_cohort("outer", tmp_path / "run")[0]


def test_a_zip_equals_its_folder(study, tmp_path):
    write_cosmx(tmp_path / "run" / "flat", "s1")
    study.import_cohort("folder", tmp_path / "run")
    study.import_cohort("zip", shutil.make_archive(tmp_path / "run", "zip", tmp_path, "run"))
    pd.testing.assert_frame_equal(study.table("zip", "cells"), study.table("folder", "cells"))
    assert not list(study.workspace.folder.glob(".writing*"))


@pytest.mark.parametrize(
    ("member", "limit", "cause"),
    [
        ("../cells.csv", None, "leads out of its folder"),
        ("/cells.csv", None, "leads out of its folder"),
        ("C:\\cells.csv", None, "leads out of its folder"),
        ("image.tif", None, "holds no table"),
        ("cells.csv", (archives, "MAX_ZIPPED_FILES", 0), "more than 0 files"),
        ("cells.csv", (limits, "MAX_UNPACKED_BYTES", 10), "Unpacked, this would take"),
    ],
)
def test_a_zip_has_the_limits_of_a_pack(study, tmp_path, monkeypatch, member, limit, cause):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr(member, "x,y,CD3\n1,2,3\n4,5,6\n")
    if limit:
        monkeypatch.setattr(*limit)
    with pytest.raises(InputError, match=cause):
        study.import_cohort("c", tmp_path / "export.zip")
    assert not list(tmp_path.rglob("cells.csv"))


def spatial_data(path, elements, table):
    import spatialdata

    spatialdata.SpatialData(**elements, tables={"table": table}).write(path)
    return path


def test_steinbock_as_spatialdata_io_writes_it(study, tmp_path):
    """It puts rows before columns in `obsm`, and names each region for its mask."""
    from spatialdata.models import Labels2DModel, TableModel

    obs = pd.DataFrame({"image": ["a.tiff"] * 2 + ["b.tiff"] * 2, "centroid-0": [1.0, 2, 3, 4]})
    obs = obs.assign(**{"centroid-1": [50.0, 60, 80, 70], "cell_id": [1, 2, 1, 2], "acquisition_id": 1})
    obs["region"] = pd.Categorical(obs["image"].str.replace(".tiff", "_labels"))
    table = anndata.AnnData(np.arange(4.0)[:, None] ** 2, obs.rename(index=str), pd.DataFrame(index=["CD3"]))
    table.obsm["spatial"] = obs[["centroid-0", "centroid-1"]].to_numpy()
    labels = {name: Labels2DModel.parse(np.array([[1, 2]]), dims=("y", "x")) for name in obs["region"].unique()}
    table = TableModel.parse(table, region=list(labels), region_key="region", instance_key="cell_id")
    clinical = pd.DataFrame({"patient": ["p", "q"], "image": ["a", "b"]})
    study.import_cohort("c", spatial_data(tmp_path / "s.zarr", {"labels": labels}, table), clinical)
    assert study.table("c", "cells").to_numpy().tolist()[2] == ["b.tiff", "q", "1", 80, 3, 4]


def test_spatialdata_with_cells_as_points(study, tmp_path):
    from spatialdata.models import PointsModel, TableModel

    for number in range(2):
        points = pd.DataFrame({"x": [5.0, 6, 9 + number], "y": [1.0, 8, 3]}, [10, 11, 12])
        obs = pd.DataFrame({"region": pd.Categorical(["cells"] * 3), "instance": [12, 10, 11]}, list("abc"))
        table = anndata.AnnData(np.array([[0.5], [2], [number]]), obs, pd.DataFrame(index=["CD3"]))
        table = TableModel.parse(table, region="cells", region_key="region", instance_key="instance")
        spatial_data(tmp_path / f"s{number}.zarr", {"points": {"cells": PointsModel.parse(points)}}, table)
    study.import_cohort(
        "c", sorted(tmp_path.glob("*.zarr")), pd.DataFrame({"patient": ["p", "q"], "slide": ["s0", "s1"]})
    )
    assert study.table("c", "cells").to_numpy().tolist()[3] == ["s1/cells", "q", "12", 10, 3, 0.5]
