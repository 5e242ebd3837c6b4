import gzip
import io

import anndata
import numpy as np
import pandas as pd
import pytest
from stratascope.api import ImportOptions, InputError
from stratascope.readers.tables import read_table

CELLS = pd.DataFrame(
    {
        "patient_id": np.repeat(["007", "7", "1.10", "1.1"], 3),
        "image": np.repeat(["é1", "b", "c", "d"], 3),
        "cell_id": ["1", "2", "3"] * 4,
        "x": np.arange(12) * 1.5,
        "y": np.arange(12) ** 2 + 0.25,
        "cell_type": ["T", "B", "Tumour"] * 4,
        "Area": np.arange(12) % 5 + 20,
        "age": np.repeat([50, 60, 70, 80], 3),
        "CD8a": np.arange(12) % 7 / 4,
        "CD8A": np.arange(12) % 4 * 1000.5,
    }
)
CLINICAL = pd.DataFrame(
    {
        "patient_id": ["007", "7", "1.10", "1.1"],
        "months": [1.5, 20, 30.25, 4],
        "status": ["1", "0", "0", "1"],
        "sex": "F",
    }
)
SURVIVAL = ["--survival", "os", "months", "status"]


def as_csv(table, **options):
    return table.to_csv(index=False, **options)


SAVED = {
    "plain.csv": lambda table: as_csv(table).encode(),
    "tabs.tsv": lambda table: as_csv(table, sep="\t").encode(),
    "packed.csv.gz": lambda table: gzip.compress(as_csv(table).encode()),
    "european.csv": lambda table: as_csv(table, sep=";", decimal=",", lineterminator="\r\n").encode("cp1252"),
    "unicode.txt": lambda table: as_csv(table, sep="\t").encode("utf-16"),
    "old-mac.csv": lambda table: as_csv(table, lineterminator="\r").encode("utf-8-sig"),
    "titled.csv": lambda table: f"My study, 2026\n\n{as_csv(table)}\n\n".replace("\n7,", "\n\n  \n7,").encode(),
    "headers.csv": lambda table: as_csv(
        table.rename(columns={"patient_id": " Patient ID ", "x": "X", "months": "Months"})
    ).encode(),
    "table.parquet": lambda table: table.to_parquet(),
    "workbook.xlsx": lambda table: (table.to_excel(file := io.BytesIO(), index=False, startrow=2), file.getvalue())[1],
}


@pytest.fixture
def imported(command, tmp_path):
    def run(cells=CELLS, clinical=CLINICAL, *options, form="plain.csv"):
        for name, table in {"cells": cells, "clinical": clinical}.items():
            (tmp_path / f"{name}-{form}").write_bytes(SAVED[form](table))
        return command(
            "import", tmp_path / f"cells-{form}", "--clinical", tmp_path / f"clinical-{form}", "--name", "c", *options
        )

    return run


def assert_cells_as_given(study):
    cells = study.table("c", "cells")
    assert list(cells) == ["sample_id", "patient_id", "cell_id", "x", "y", "cell_type", "CD8a", "CD8A", "compartment"]
    compartments = ["immune", "immune", "tumour"] * 4
    expected = CELLS.rename(columns={"image": "sample_id"}).assign(compartment=compartments)[list(cells)]
    pd.testing.assert_frame_equal(cells.sort_values("x", ignore_index=True), expected, check_dtype=False)


@pytest.mark.parametrize("form", SAVED)
def test_every_saved_form_reads_the_same(imported, study, form):
    assert imported(CELLS, CLINICAL, *SURVIVAL, form=form)[0] == 0
    assert_cells_as_given(study)
    patients = study.table("c", "patients").set_index("patient_id").loc[CLINICAL["patient_id"]]
    assert patients[["os_time", "os_event", "sex"]].to_numpy().tolist() == [
        [1.5, 1, "F"],
        [20, 0, "F"],
        [30.25, 0, "F"],
        [4, 1, "F"],
    ]


def as_anndata():
    obs = CELLS[["patient_id", "image", "cell_id", "cell_type", "Area"]].set_axis(CELLS.index.astype(str))
    markers = CELLS[["CD8a", "CD8A"]]
    return anndata.AnnData(
        markers.to_numpy(), obs, pd.DataFrame(index=markers.columns), obsm={"spatial": CELLS[["x", "y"]].to_numpy()}
    )


def test_h5ad(study, tmp_path):
    as_anndata().write_h5ad(tmp_path / "cells.h5ad")
    study.import_cohort("c", tmp_path / "cells.h5ad", CLINICAL)
    assert_cells_as_given(study)


def test_spatialdata_with_positions_in_its_shapes(study, tmp_path):
    import spatialdata
    from spatialdata.models import ShapesModel, TableModel

    table = as_anndata()
    del table.obsm["spatial"]
    table.obs = table.obs.astype({"image": "category", "cell_id": int})
    shapes = {
        image: ShapesModel.parse(cells[["x", "y"]].to_numpy()[::-1], geometry=0, radius=1, index=np.array([3, 2, 1]))
        for image, cells in CELLS.groupby("image")
    }
    table = TableModel.parse(table, region=list(shapes), region_key="image", instance_key="cell_id")
    spatialdata.SpatialData(shapes=shapes, tables={"cells": table}).write(tmp_path / "study.zarr")
    study.import_cohort("c", tmp_path / "study.zarr", CLINICAL)
    assert_cells_as_given(study)


def test_one_file_an_image_with_a_clinical_row_an_image(study, tmp_path):
    (tmp_path / "cells").mkdir()
    for image, cells in CELLS.groupby("image"):
        cells.drop(columns=["image", "patient_id"]).to_csv(tmp_path / "cells" / f"{image}.csv", index=False)
    study.import_cohort("c", tmp_path / "cells", CLINICAL.assign(image=["é1.tiff", "b.tiff", "c.tiff", "d.tiff"]))
    assert_cells_as_given(study)


def test_calls_become_ones_and_zeros(study):
    study.import_cohort("c", CELLS.iloc[:, :5].assign(phenotype_cd8=["CD8+", "CD8-", "CD8-"] * 4))
    assert study.table("c", "cells")["phenotype_cd8"].tolist() == [1, 0, 0] * 4


def test_columns_named_as_options(imported, study):
    options = ["--patient", "patient_id", "--sample", "image", "--x", "x", "--y", "y", "--cell-type", "cell_type"]
    assert imported(CELLS, CLINICAL, *options, "--ignore", "Area,age")[0] == 0
    assert_cells_as_given(study)


def test_it_says_what_it_left_out(imported):
    printed = imported(CELLS, CLINICAL.replace({"7": "8"}), *SURVIVAL)[1]
    for expected in (
        "Matched 3 patients",
        "(cells but no clinical row): '7'",
        "(a clinical row but no cells): '8'",
        "'Area'",
        "'age'",
    ):
        assert expected in printed


@pytest.mark.parametrize(
    ("status", "options"),
    [
        (["1:DECEASED", "0:LIVING", "0:LIVING", "1:DECEASED"], []),
        (["Dead", "alive", "Alive w metastases", "death by disease"], []),
        (["TRUE", "FALSE", "FALSE", "TRUE"], []),
        (["2", "1", "1", "2"], ["--event-value", "2"]),
    ],
)
def test_status_as_words_or_codes(imported, study, status, options):
    imported(CELLS, CLINICAL.assign(status=status), *SURVIVAL, *options)
    assert study.table("c", "patients").set_index("patient_id").loc[CLINICAL["patient_id"], "os_event"].tolist() == [
        1,
        0,
        0,
        1,
    ]


@pytest.mark.parametrize(
    ("start", "end", "options"),
    [
        ("2020-02-01", "2020-03-13", []),
        ("01/02/2020", "13/03/2020", []),
        ("2/1/20", "3/13/20", []),
        ("1 Feb 2020", "March 13, 2020", []),
        ("02.01.2020", "12.02.2020", ["--date-order", "day-first"]),
    ],
)
def test_times_from_two_dates(imported, study, start, end, options):
    imported(CELLS, CLINICAL.assign(start=start, end=end), "--survival-dates", "os", "start", "end", "status", *options)
    assert set(study.table("c", "patients")["os_time"]) == {41}


@pytest.mark.parametrize(
    ("cells", "clinical", "options", "cause"),
    [
        (CELLS, CLINICAL.assign(status=[2, 1, 1, 2]), SURVIVAL, ("ambiguous", "--event-value")),
        (CELLS, CLINICAL.assign(months=[1, -2, 3, 4]), SURVIVAL, ("negative time", "'7'")),
        (CELLS, CLINICAL.assign(months=[1, "soon", 3, 4]), SURVIVAL, ("'soon'", "not a number")),
        (CELLS, pd.concat([CLINICAL, CLINICAL[:1].assign(months=9)]), SURVIVAL, ("duplicate", "'007'", "--conflicts")),
        (
            CELLS,
            CLINICAL.assign(a="01/02/2020", b="03/04/2021"),
            ["--survival-dates", "os", "a", "b", "status"],
            ("--date-order",),
        ),
        (CELLS, CLINICAL.assign(patient_id=list("wxyz")), [], ("No patient matches",)),
        (CELLS, CLINICAL, ["--label", "grade"], ("no column 'grade'",)),
        (CELLS.drop(columns="x"), CLINICAL, [], ("x position", "--x")),
        (CELLS.assign(CD8a=[*range(0, 22, 2), "oops"]), CLINICAL, [], ("'CD8a' holds 'oops'",)),
        (pd.concat([CELLS, CELLS]), CLINICAL, [], ("appears twice",)),
    ],
)
def test_bad_input_is_refused_with_its_cause(imported, study, cells, clinical, options, cause):
    code, printed = imported(cells, clinical, *options)
    assert code == 1
    assert [part for part in cause if part not in printed] == []
    assert not [path for path in study.workspace.folder.rglob("*") if path.is_file()]


def test_a_cohort_is_never_overwritten_and_names_stay_in_the_workspace(study):
    study.import_cohort("c", CELLS)
    for name, cause in {"C": "exists already", "../c": "cannot name a cohort"}.items():
        with pytest.raises(InputError, match=cause):
            study.import_cohort(name, CELLS[:3])
    assert_cells_as_given(study)


def test_a_column_that_restates_the_outcome_is_warned_of(study):
    months = np.random.default_rng(0).uniform(1, 99, 40)
    clinical = pd.DataFrame(
        {"id": range(40), "months": months, "died": np.arange(40) % 2, "days": months * 30, "age": range(40)}
    )
    notes = study.import_cohort("c", [], clinical, ImportOptions(survival=[("os", "months", "died")]))
    assert notes[-1].startswith("Warning: 'days' may restate the outcome")


def test_everything_left_out_is_listed(study):
    clinical = pd.concat([CLINICAL, CLINICAL[:1].assign(months=9), CLINICAL[:1].assign(patient_id=None)])
    options = ImportOptions(survival=[("os", "months", "status")], conflicts="leave-out")
    study.import_cohort("c", CELLS.drop(columns=["Area", "age"]), clinical, options)
    assert study.workspace.cohort("c").table("left_out").to_numpy().tolist() == [
        ["clinical rows", "1", "no patient id"],
        ["patient", "007", "conflicting rows"],
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_longer_than_the_sample_of_its_encoding(tmp_path, encoding):
    (tmp_path / "t.csv").write_text("id,site\n" + f"1,{'é' * 999}\n" * 5000, encoding)
    assert read_table(tmp_path / "t.csv").drop_duplicates().to_dict("list") == {"id": ["1"], "site": ["é" * 999]}
