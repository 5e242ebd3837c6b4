"""Each expression model learns, and each rival keeps its paper's idea."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from sklearn.linear_model import Ridge
from stratascope.data.spots import Spots, SpotTraining
from stratascope.models.expression.kernel_ridge import solver
from stratascope.models.expression.rivals import regions
from stratascope.models.expression.rivals.merge import hierarchical_edges
from stratascope.models.registry import Estimator

RIVALS = ["stnet", "histogene", "hist2st", "bleep", "eggn", "triplex", "sepal", "merge", "thitogene"]
SIDE = 12


def sections(count, seed):
    """Spots with two hidden traits, which both their features and their six genes follow."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(0)
    traits = rng.normal(size=(count * SIDE**2, 2))
    features = (traits @ fixed.normal(size=(2, 20)) + rng.normal(size=(len(traits), 20)) / 2).reshape(-1, 2, 10)
    xy = np.tile(np.indices((SIDE, SIDE)).reshape(2, -1).T * 200.0, (count, 1))
    expression = 5 + traits @ fixed.normal(size=(2, 6)) / 2 + rng.normal(size=(len(traits), 6)) / 10
    return Spots(features.astype("f"), xy, np.arange(count).repeat(SIDE**2)), expression.astype("f")


def fitted(name, **settings):
    spots, expression = sections(2, seed=1)
    training = SpotTraining(
        spots, np.arange(len(spots)), expression, [*"ABCDEF"], 6, spots.section, spots.section, None
    )
    return Estimator.of("expression", name, settings).fit(training, rng=np.random.default_rng(0))


def least_pcc(predicted, measured):
    return min(np.corrcoef(own, other)[0, 1] for own, other in zip(predicted.T, measured.T, strict=True))


@pytest.mark.parametrize("name", RIVALS)
def test_a_rival_learns_and_looks_as_far_as_its_paper_does(name):
    model, (spots, expression) = fitted(name, width=16, epochs=25), sections(1, seed=2)
    before = model.estimate(spots).mean
    assert least_pcc(before, expression) > 0.75
    changed = spots.features.copy()
    changed[-2 * SIDE :] += 3  # the far edge
    moved = np.abs(model.estimate(replace(spots, features=changed)).mean - before).max(axis=1) > 1e-5
    beside, far = moved[-3 * SIDE : -2 * SIDE].any(), moved[:SIDE].any()
    assert (beside, far) == (name not in ("stnet", "bleep"), name not in ("stnet", "bleep", "eggn", "sepal"))


def test_bleep_predicts_means_of_training_profiles():
    model, (spots, _) = fitted("bleep", epochs=2), sections(1, seed=2)
    predicted, known = model.estimate(replace(spots, features=100 * spots.features)).mean, sections(2, seed=1)[1]
    assert ((known.min(axis=0) < predicted) & (predicted < known.max(axis=0))).all()


def test_eggn_never_takes_a_spot_as_its_own_exemplar():
    network, (spots, _) = fitted("eggn", epochs=1).networks[0], sections(1, seed=2)
    (region,), profiles = regions.regions_of(spots, spots.features), torch.zeros(len(spots), 6, requires_grad=True)
    alone = regions.Region(region.rows[:1], 0, region.features[:1], region.xy[:1])
    network(alone, regions.Reference(region.features[:, 0], profiles)).sum().backward()
    used = profiles.grad.abs().sum(dim=1) > 0
    assert (used[0], used.sum()) == (False, 6)


def test_in_merges_graph_any_two_spots_are_within_three_hops():
    spots = sections(1, seed=2)[0]
    edges = hierarchical_edges(regions.regions_of(spots, spots.features)[0]).numpy()
    assert shortest_path(sparse.csr_array((np.ones(edges.shape[1]), edges)), unweighted=True).max() == 3


def test_a_large_section_is_read_in_parts_and_comes_back_in_order(monkeypatch):
    model, (spots, _) = fitted("stnet", epochs=3), sections(2, seed=2)
    spots = spots[np.random.default_rng(0).permutation(len(spots))]
    whole = model.estimate(spots).mean
    monkeypatch.setattr(regions, "MAX_SPOTS", 40)
    assert [len(region) for region in regions.regions_of(spots, spots.features)] == [36] * 8
    assert model.estimate(spots).mean == pytest.approx(whole, abs=1e-5)


def test_for_new_patients_the_kernel_ridge_is_a_shrunk_linear_fit_within_sections():
    model, (spots, expression), (new, _) = fitted("kernel-ridge"), sections(2, seed=1), sections(1, seed=2)
    design, targets = (
        (by_section - by_section.mean(axis=1, keepdims=True)).reshape(len(spots), -1)
        for values in (model.basis.linear(spots), expression)
        for by_section in [values.reshape(2, SIDE**2, -1)]
    )
    ridge = Ridge(solver.TREND_PENALTY * np.square(design).sum(), fit_intercept=False).fit(design, targets)
    expected = expression.mean(axis=0) + ridge.predict(model.basis.linear(new))
    assert model.for_new_patients().estimate(new).mean == pytest.approx(expected, abs=1e-3)
    assert model.estimate(new).mean != pytest.approx(expected, abs=1e-3)


def test_the_default_holds_the_kernel_ridge_as_a_part():
    spots, expression = sections(1, seed=2)
    estimate = fitted("daew", width=16, epochs=10).estimate(spots)
    assert estimate.parts["kernel-ridge"] == pytest.approx(fitted("kernel-ridge").estimate(spots).mean, abs=1e-4)
    assert least_pcc(estimate.mean, expression) > 0.85
