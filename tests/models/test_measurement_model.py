"""The model of the measurements, its reasons, and the importance that follows from them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtri
from stratascope.data.outcomes import Classes
from stratascope.data.tissue import Tissue
from stratascope.models.base_settings import ExplainedSettings
from stratascope.models.explaining import image_explanations
from stratascope.models.outcome.measurements.fitted import Measured
from stratascope.models.outcome.measurements.reasons import split_scores
from stratascope.models.outcome.measurements.ridge import LEVELS, normal_scores, quantiles_of
from stratascope.models.registry import Estimator
from stratascope.simulate.cohorts import simulate_cohort
from stratascope.spatial.families import catalogue_of
from stratascope.spatial.terms import Sample

from benchmarks.common import outcome_of, tissue_of


@pytest.fixture(scope="module")
def fitted():
    simulated = simulate_cohort("composition", patients=60, cells=400, seed=3, effect=3)
    tissue = tissue_of(simulated)
    return simulated, tissue, Measured.fit(tissue, outcome_of(simulated), 0)[0]


def test_quantiles_are_numpys_and_ties_take_their_middle():
    values = np.c_[np.arange(26.0) ** 2, np.r_[np.zeros(13), np.arange(1, 14)], np.full(26, 7.0), np.full(26, np.nan)]
    values[0, 0], values[:4, 3] = np.nan, 1
    quantiles = quantiles_of(values)
    assert quantiles[:, :3] == pytest.approx(np.nanquantile(values[:, :3], LEVELS, axis=0))
    scores = normal_scores(np.array([[1e9, 0, 7, 1], [169, np.nan, 7 + 1e-13, 1]]), quantiles)
    middle_of_zeros = (LEVELS[0] + LEVELS[7]) / 2
    expected = [[ndtri(0.96), ndtri(middle_of_zeros), 0, np.nan], [0, np.nan, 0, np.nan]]
    assert scores == pytest.approx(np.array(expected), abs=1e-5, nan_ok=True)


def test_what_cells_add_sums_to_the_totals_of_every_family(fitted):
    _, tissue, model = fitted
    catalogue = catalogue_of(design := model.design(tissue))
    sample, families = Sample(tissue.held[0], design, is_exact=True), np.unique(catalogue.families)
    assert len(families) == 11
    weights = np.random.default_rng(0).normal(size=(2, len(catalogue), 1)) * (catalogue.families[:, None] == families)
    expected = np.tensordot(catalogue.totals(sample), weights, 2)
    assert catalogue.by_cell(sample, weights).sum(axis=0) == pytest.approx(expected, rel=1e-5)


def test_a_planted_share_is_the_reason_and_its_cells_light_up(fitted):
    simulated, tissue, model = fitted
    for patient, sign in ((simulated.risk.argmax(), 1), (simulated.risk.argmin(), -1)):
        (split,) = split_scores(model, own := tissue.only(np.array([patient])))
        table, is_t_cell = split.reasons.table, simulated.planted[own.held[0].cell] == 1
        assert table["contribution"].sum() == pytest.approx(model.score(own).score[0, 0])
        assert split.reasons.by_cell.sum(axis=0) == pytest.approx(table["contribution"][:3], abs=1e-5)
        assert any(name in table.at[0, "measurement"] for name in ("T cell", "CD8"))
        assert sign * table.at[0, "contribution"] > 0
        assert split.contribution[is_t_cell].mean() > 0 > split.contribution[~is_t_cell].mean()


def test_nothing_is_fitted_on_held_out_cells(fitted):
    simulated, tissue, _ = fitted

    def changed(number, image):
        return (
            image
            if number < 40
            else replace(image, values=image.values * 9, xy=image.xy * 3, cell_type=0 * image.cell_type)
        )

    estimator, training = Estimator.of("outcome", "spacey", {"epochs": 1}), np.arange(40)
    before, after = (
        estimator.fit(own, training, outcome_of(simulated)[training], rng=np.random.default_rng(0)).to_arrays()
        for own in (tissue, tissue.changed(changed)[0])
    )
    assert "design/niche_make_up" in before
    for name, array in before.items():
        np.testing.assert_array_equal(array, after[name], name)


def test_a_region_outweighs_lone_cells_of_great_weight(fitted):
    image = fitted[1].held[0]
    in_region = np.linalg.norm(image.xy - image.xy.mean(axis=0), axis=1) < 55
    is_lone = ~in_region & (np.arange(len(image)) % 30 == 0)
    contribution = in_region + 50 * is_lone + np.random.default_rng(0).normal(0, 0.3, len(image))
    (found,) = image_explanations([image], contribution[:, None], ExplainedSettings())
    assert in_region[found.important].mean() > 0.9


@pytest.mark.parametrize("model", ["measurements", "spacey"])
def test_a_slide_that_goes_with_the_outcome_earns_nothing(model):
    tissue, rng = tissue_of(simulate_cohort("null", patients=120, cells=120, seed=1)), np.random.default_rng(0)
    batch = np.arange(120) % 2
    outcome = Classes((rng.random(120) < 0.15 + 0.7 * batch).astype(int), ("a", "b"))
    stained = (
        replace(image, values=image.values * (1 + int(own))) for image, own in zip(tissue.images(), batch, strict=True)
    )
    tissue, training = Tissue.of(stained, tissue.patient, tissue.features), np.arange(80)

    def tells_the_slide(outcome):
        fitted = Estimator.of("outcome", model).fit(tissue, training, outcome[training], rng=rng)
        return abs(np.corrcoef(fitted.score(tissue).score[80:, 0], batch[80:])[0, 1])

    assert tells_the_slide(outcome) > 0.85 > 0.4 > tells_the_slide(outcome.within(batch))
