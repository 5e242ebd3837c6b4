"""Sparse counts of many genes, from the file to each use. Expected values are scanpy's and pandas'."""

import numpy as np
import pandas as pd
import pytest
import scanpy
from cohorts import QUICK
from scipy import sparse
from stratascope.api import Gate, ImportOptions, InputError, PhenotypeSettings, ShareOptions, Study
from stratascope.readers import layout
from stratascope.readers.cohort_import import count_cells
from stratascope.readers.inputs import inspect_inputs
from stratascope.simulate.wide_panels import PLANTED, simulate_transcripts
from stratascope.stats.markers import marker_means

OPTIONS = ImportOptions(survival=[("os", "months", "died")])
CELLS, CLINICAL = simulate_transcripts(patients=40, cells=300, genes=600, filled=0.1)


@pytest.fixture(scope="module")
def expected():
    cells = CELLS.copy()
    scanpy.pp.normalize_total(cells, target_sum=1e4)
    scanpy.pp.log1p(cells)
    return cells.to_df()


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("wide"))
    study.import_cohort("c", CELLS, CLINICAL, OPTIONS)
    study.train("c", settings=QUICK)
    return study


def values_of(study, name="c"):
    return study.table(name, "cells").set_index("cell_id")[study.workspace.cohort(name).markers]


def as_table(cells):
    x, y = np.asarray(cells.obsm["spatial"]).T
    table = cells.obs.assign(cell_id=cells.obs_names, x=x, y=y)
    return table.join(cells.to_df().astype(int))


SAVED = {
    "rows.h5ad": lambda cells, path: cells.write_h5ad(path),
    "columns.h5ad": lambda cells, path: (setattr(cells, "X", sparse.csc_matrix(cells.X)), cells.write_h5ad(path)),
    "dense.h5ad": lambda cells, path: (setattr(cells, "X", cells.X.toarray()), cells.write_h5ad(path)),
    "table.parquet": lambda cells, path: as_table(cells).to_parquet(path, index=False),
    "table.csv.gz": lambda cells, path: as_table(cells).to_csv(path, index=False),
    "european.csv": lambda cells, path: as_table(cells).to_csv(
        path, index=False, sep=";", decimal=",", encoding="utf-16"
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_form_gives_scanpys_values(study, tmp_path, expected, name):
    SAVED[name](cells := CELLS[::20].copy(), tmp_path / name)
    study.import_cohort("c", tmp_path / name)
    assert study.workspace.cohort("c").is_wide
    np.testing.assert_allclose(values_of(study).loc[cells.obs_names], expected.loc[cells.obs_names], rtol=1e-5)


def test_an_outcome_that_is_repeated_on_every_cell_is_no_gene(study, expected):
    table = as_table(CELLS[::20]).merge(CLINICAL.round(), on="patient_id").sample(frac=1, random_state=0)
    notes = study.import_cohort("c", table)
    assert any("(the same for all cells of an image): 'died', 'months'" in note for note in notes)
    np.testing.assert_allclose(values := values_of(study), expected.loc[values.index], rtol=1e-5)


def test_a_missing_value_is_not_a_zero(study):
    table = as_table(CELLS[:600:20])
    table["G7"] = [np.nan, 2.5, *[0] * 13, 1.5, *[0] * 14]
    study.import_cohort("c", table)
    cohort = study.workspace.cohort("c")
    assert cohort.meta["missing_values"][7] == 1
    assert cohort.sample_means(cohort.samples.index, "G7").sort_index().tolist() == pytest.approx([2.5 / 14, 0.1])
    assert marker_means(cohort.profiles, cohort.markers)["G7"].tolist() == pytest.approx([2.5 / 14, 0.1])


def test_a_word_among_counts_is_named(study, tmp_path):
    table = as_table(CELLS[:2000]).astype({"G9": object})
    table.loc["1999", "G9"] = "oops"
    table.to_csv(tmp_path / "cells.csv", index=False)
    with pytest.raises(InputError, match=r"the column 'G9'.*'oops'"):
        study.import_cohort("c", tmp_path / "cells.csv")


def test_markers_get_past_the_limit(study, monkeypatch):
    monkeypatch.setattr(layout, "MAX_MARKERS", 500)
    with pytest.raises(InputError, match="600 markers, and the limit is 500"):
        study.import_cohort("c", CELLS[:50])
    study.import_cohort("c", CELLS[:50], options=ImportOptions(markers=["EPCAM", "G9"]))
    assert values_of(study).to_numpy().tolist() == CELLS[:50, ["EPCAM", "G9"]].X.toarray().tolist()


def test_the_panel_is_chosen_without_the_outcome(wide, study):
    study.import_cohort("c", CELLS)
    panel = wide.workspace.cohort("c").panel
    assert (len(panel), study.workspace.cohort("c").panel) == (100, panel)
    assert {PLANTED, "EPCAM", "CD3E"} <= set(panel)


def test_the_screen_has_every_gene_and_finds_the_planted_one(wide, expected):
    wide.screen("c", "os")
    assert PLANTED in wide.table("c", "screen")["measurement"].iat[0]
    means = wide.table("c", "measurements").pivot_table("value", "patient_id", "measurement")
    by_patient = expected.groupby(CELLS.obs["patient_id"], observed=True).mean()
    np.testing.assert_allclose(means[[f"Mean {gene} in all cells" for gene in expected]], by_patient, rtol=1e-4)


def test_a_run_has_every_genes_means_and_exports_sparse(wide, expected):
    run, by_patient = wide.workspace.run("c"), expected.groupby(CELLS.obs["patient_id"], observed=True).mean()
    np.testing.assert_allclose(marker_means(run.table("profiles"), run.cohort.markers), by_patient, rtol=1e-4)
    exported = wide.to_anndata("c", "importance")
    assert sparse.issparse(exported.X)
    np.testing.assert_allclose(exported.X.toarray(), expected.loc[exported.obs["cell_id"]], rtol=1e-5)


def test_a_pack_and_a_prediction(wide, study, tmp_path):
    wide.pack("c", tmp_path / "c.pack", ShareOptions(keep_ids=True))
    study.unpack(tmp_path / "c.pack")
    pd.testing.assert_frame_equal(values_of(study), values_of(wide))
    study.import_cohort("new", simulate_transcripts(patients=8, cells=300, genes=600, filled=0.1, seed=1)[0])
    study.predict("new", "c")
    assert study.table("new", "predictions")["score"].nunique() == 8


def test_phenotyping_and_gating_by_any_gene(study, expected):
    cells = CELLS[:3000].copy()
    truth = cells.obs.pop("cell_type")
    study.import_cohort("c", cells)
    study.phenotype("c", PhenotypeSettings(cells=1500))
    assert (study.table("c", "cells").set_index("cell_id")["cell_type"] == truth.astype(str)).mean() > 0.9
    gene = next(name for name in expected if name not in study.workspace.cohort("c").panel)
    study.edit_types("c", gate=Gate(gene, 1, "High"))
    assert (study.table("c", "cells")["cell_type"] == "High").sum() == (expected[gene][:3000] >= 1).sum()


def test_as_many_genes_as_the_limit(study, tmp_path):
    names = [f"GENE{number}" for number in range(20_000)]
    rows = [f"{cell},{cell**2},{'0,' * 19_999}{cell}\n" for cell in range(3)]
    (tmp_path / "cells.csv").write_text("".join([f"x,y,{','.join(names)}\n", *rows]))
    study.import_cohort("c", tmp_path / "cells.csv", options=ImportOptions(normalise="no"))
    assert study.table("c", "cells")["GENE19999"].tolist() == [0, 1, 2]


def test_cells_are_counted_before_the_import(study, tmp_path):
    as_table(CELLS[:600:2]).to_csv(tmp_path / "cells.csv", index=False)
    groups = count_cells(study.workspace, inspect_inputs([tmp_path / "cells.csv"], None, ImportOptions()))
    assert groups.set_index("patient")["cells"].to_dict() == {"P1": 150, "P2": 150}
