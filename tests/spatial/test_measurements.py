"""Measurements against squidpy, scikit-image and sums by hand."""

from itertools import permutations

import anndata
import numpy as np
import pandas as pd
import pytest
import squidpy
from scipy.spatial.distance import cdist
from skimage.filters import threshold_otsu
from stratascope.api import ImportOptions
from stratascope.spatial.lineages import lineage_of, propose_names
from stratascope.spatial.panel import MarkerScale, otsu_threshold
from stratascope.spatial.point_patterns import Pattern
from stratascope.spatial.zones import guess_compartment

CORNERS = [[0, 0], [0, 300], [300, 0], [300, 300]]


def scattered(count, seed=0):
    return np.r_[CORNERS, np.random.default_rng(seed).uniform(0, 300, (count - 4, 2))]


def cells_of(sample, types, seed=0, **markers):
    xy = scattered(len(types), seed)
    ids = {"patient_id": sample[0], "sample_id": sample}
    return pd.DataFrame({**ids, "x": xy[:, 0], "y": xy[:, 1], "cell_type": types, **markers})


def measured(study, *samples, table="measurements", by="patient_id"):
    if not study.workspace.cohort_names():
        study.import_cohort("c", pd.concat(samples), options=ImportOptions(microns_per_unit=1))
    return study.table("c", table).pivot(index=by, columns="measurement", values="value")


def contact_counts(pattern, method=Pattern.contacts):
    return np.eye(pattern.types)[pattern.codes].T @ method(pattern, np.arange(len(pattern.xy)))


def test_contacts_and_their_sign_over_expected_are_squidpys():
    xy = scattered(600)
    pattern = Pattern(xy, (xy[:, 0] // 75 + np.random.default_rng(0).integers(2, size=600)).astype(int) % 3, 3)
    obs = pd.DataFrame({"type": pd.Categorical(pattern.codes.astype(str))}, np.arange(600).astype(str))
    tissue = anndata.AnnData(obs=obs, obsp={"spatial_connectivities": pattern.graph.matrix()})
    z, counts = squidpy.gr.nhood_enrichment(tissue, "type", n_perms=200, seed=0, copy=True, show_progress_bar=False)[:2]
    assert contact_counts(pattern).tolist() == counts.tolist()
    surplus = counts - contact_counts(pattern, Pattern.expected_contacts)
    assert np.sign(surplus).tolist() == np.sign(z).tolist()


def test_expected_contacts_are_the_mean_over_every_shuffle():
    pattern = Pattern(scattered(7), np.array([0, 0, 0, 1, 1, 2, 2]), 3)
    every = [
        contact_counts(Pattern(pattern.xy, np.array(order), 3, pattern.graph)) for order in permutations(pattern.codes)
    ]
    assert contact_counts(pattern, Pattern.expected_contacts) == pytest.approx(np.mean(every, axis=0))


def test_a_sample_by_hand(study):
    rng = np.random.default_rng(1)
    cells = cells_of("a1", rng.choice(["Tumour", "B", "Fibroblast"], 500), Ki67=rng.exponential(size=500))
    found, xy = measured(study, cells).loc["a"], cells[["x", "y"]].to_numpy()
    tumour, b = ((cells["cell_type"] == name).to_numpy() for name in ("Tumour", "B"))
    apart = cdist(xy, xy) + np.diag(np.full(500, np.inf))

    assert found["Share of B"] == pytest.approx(b.mean())
    assert found["Density of B"] == pytest.approx(b.sum() / 0.09)
    assert found["Ratio of B to Tumour"] == pytest.approx(np.log2((b.sum() + 0.5) / (tumour.sum() + 0.5)))
    assert found["Mean Ki67 in B"] == pytest.approx(cells["Ki67"][b].mean(), rel=1e-5)
    assert found["Distance from B to the nearest Tumour"] == pytest.approx(apart[b][:, tumour].min(axis=1).mean())
    assert found["Distance from B to the nearest B"] == pytest.approx(apart[b][:, b].min(axis=1).mean())

    touching = Pattern(xy, np.zeros(500, int), 1).graph.matrix().toarray()
    between, expected = touching[tumour][:, b].sum(), touching.sum() * tumour.sum() * b.sum() / (500 * 499)
    assert found["Contacts of Tumour with B, over expected"] == pytest.approx(np.log2((between + 5) / (expected + 5)))
    assert found["Tumour-immune mixing score"] == pytest.approx(between / (touching[b][:, b].sum() / 2))

    for radius in (15, 60):
        inside = ((xy >= radius) & (xy <= 300 - radius)).all(axis=1)
        near = (apart[tumour & inside][:, b] <= radius).sum() + (apart[b & inside][:, tumour] <= radius).sum()
        k = 300**2 * near / ((tumour & inside).sum() * b.sum() + (b & inside).sum() * tumour.sum())
        assert found[f"Clustering of Tumour with B within {radius} µm"] == pytest.approx(np.sqrt(k / np.pi) - radius)


def test_l_is_near_zero_for_random_cells_that_are_too_many_to_count_whole(study):
    found = measured(study, cells_of("a1", ["Tumour", "B"] * 5000)).filter(like="Clustering")
    assert (found.size, found.abs().max(axis=None) < 0.5) == (9, True)


def test_an_absent_pair_is_missing_and_leaves_a_patients_other_samples_to_speak(study):
    samples = (
        cells_of("a1", ["Tumour", "B"] * 50),
        cells_of("a2", ["Tumour"] * 100, 1),
        cells_of("b1", ["Tumour"] * 90, 2),
    )
    patients, by_sample = measured(study, *samples), measured(study, table="sample-measurements", by="sample_id")
    for name in ("Contacts of Tumour with B, over expected", "Distance from Tumour to the nearest B"):
        assert by_sample[name].isna().tolist() == [False, True, True]
        assert patients[name].tolist() == pytest.approx([by_sample.at["a1", name], np.nan], nan_ok=True)
    assert patients["Share of B"].tolist() == [0.25, 0]


def test_zones_niches_and_positive_cells_of_a_sample_in_two_halves(study):
    cells = cells_of("a1", ["Tumour"] * 4000)
    is_b, noise = cells["x"] > 200, np.random.default_rng(0).lognormal(0, 0.2, (2, 4000))
    cells = cells.assign(cell_type=np.where(is_b, "B", "Tumour"), CD20=noise[0] * (1 + 20 * is_b))
    found = measured(study, cells.assign(Ki67=noise[1] * (1 + 20 * (cells["y"] < 150)))).loc["a"]
    assert found["Share of cells in the tumour core"] == pytest.approx(2 / 3, abs=0.02)
    assert found["Share of B among cells outside the tumour"] == 1
    assert found["Share of B among cells in the tumour margin"] > 0.9
    assert found["Share of cells in niche 2 (B 100%)"] == pytest.approx(0.32, abs=0.02)
    assert (found["Share positive for CD20 in B"], found["Share positive for CD20 in Tumour"]) == (1, 0)
    assert found["Share positive for both CD20 and Ki67"] == pytest.approx((is_b & (cells["y"] < 150)).mean())


def test_hundreds_of_types_and_thousands_of_genes_give_a_bounded_number(study):
    rng = np.random.default_rng(0)
    cells = cells_of("a1", [f"type {n % 300}" for n in range(900)])
    genes = pd.DataFrame(rng.poisson(1, (900, 2000)).astype("f")).add_prefix("gene")
    assert 4000 < measured(study, pd.concat([cells, genes], axis=1)).size < 7500


def test_a_chosen_ratio_and_a_corrected_compartment_are_measured(study):
    assert "Tumour-immune mixing score" not in measured(study, cells_of("a1", ["1", "2", "2", "3"] * 25))
    study.configure("c", compartments={"1": "tumour", "3": "immune"}, ratios=[("2", "3")])
    found = measured(study)
    assert "Tumour-immune mixing score" in found
    assert found.at["a", "Ratio of 2 to 3"] == pytest.approx(np.log2(50.5 / 25.5))


@pytest.mark.parametrize("zeros", [0, 0.9])
def test_the_threshold_is_otsus_also_where_most_cells_have_nothing(zeros):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(5000) < zeros, 0, rng.normal(rng.choice([2, 6], 5000), 0.7))
    assert otsu_threshold(values) == pytest.approx(threshold_otsu(values, 128), abs=np.ptp(values) / 128)
    column, z_scored = values[:, None], (values[:, None] - 3) / 7
    assert MarkerScale.fit(z_scored).thresholds(z_scored) * 7 + 3 == pytest.approx(
        MarkerScale.fit(column).thresholds(column)
    )


@pytest.mark.parametrize(
    ("compartment", "names"),
    [
        (
            "Immune",
            ["B", "T", "CD8_T", "CD4T", "Treg", "NK", "DC_Mono", "B cells", "TAM", "Tumour-associated macrophage"],
        ),
        ("Tumour", ["Tumor", "tumor cells", "Keratin+ tumour", "CK+", "Melanoma"]),
        ("Stroma", ["CAF", "Cancer-associated fibroblast", "Endothelial", "smooth muscle", "Mesenchyme"]),
        ("Other", ["Unidentified", "beta", "7", "non-tumour"]),
    ],
)
def test_the_usual_names_have_their_compartments(compartment, names):
    assert {name: guess_compartment(name) for name in names} == dict.fromkeys(names, compartment)


def test_clusters_are_named_by_their_lineage_markers():
    assert [lineage_of(name) for name in ("Pan-Keratin", "CD8a_Dy162", "CD45RO", "CD31", "Ki67")] == [
        "keratin",
        "CD8",
        None,
        "endothelial",
        None,
    ]
    high = {
        "Tumour": ["PanCK", "SMA"],
        "CD8 T cell": ["CD45", "CD3", "CD8"],
        "Regulatory T cell": ["CD3", "FOXP3"],
        "Other immune": ["CD45", "CD31"],
        "Endothelial": ["CD31"],
        "Fibroblast": ["SMA"],
        "Unassigned": [],
    }
    levels = pd.DataFrame({name: dict.fromkeys(markers, 1.0) for name, markers in high.items()}).T.fillna(0)
    assert propose_names(levels).tolist() == list(high)
