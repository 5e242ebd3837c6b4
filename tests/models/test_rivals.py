"""The rivals: their layers against PyTorch Geometric's own, and what each can and cannot learn."""

import numpy as np
import pytest
import torch
from stratascope.api import InputError
from stratascope.data.graph import Graph
from stratascope.data.tissue import Features, Tissue
from stratascope.models.layers.aggregate import neighbours_on
from stratascope.models.outcome.rivals.ali import neighbours_make_up
from stratascope.models.outcome.rivals.layers import GCN, GIN
from stratascope.models.registry import Estimator
from stratascope.simulate.cohorts import simulate_cohort
from torch_geometric.nn import GCNConv, GINConv

from benchmarks.common import outcome_of, tissue_of

PATH_AND_A_LONE_CELL = Graph.from_pairs(5, np.arange(3), np.arange(1, 4))


@pytest.mark.parametrize("kind", [GIN, GCN])
def test_a_layer_is_pygs(kind):
    graph, x, ours = PATH_AND_A_LONE_CELL, torch.randn(5, 16), kind(16)
    theirs = GINConv(ours.nn, train_eps=True) if kind is GIN else GCNConv(16, 16)
    theirs.load_state_dict(ours.state_dict())
    edges = torch.tensor(np.array([graph.rows, graph.indices])).long()
    torch.testing.assert_close(ours(x, neighbours_on(graph)), theirs(x, edges))


def test_the_self_supervised_target_by_hand():
    kept, wanted = neighbours_make_up(PATH_AND_A_LONE_CELL, np.array([0, 1, 2, 2, 3]), np.c_[[1.0, 2, 4, 7, 9]])
    assert (kept.tolist(), wanted.ravel().tolist()) == ([0, 1, 2], [2, 4, 2])


@pytest.mark.parametrize(
    ("model", "kind", "learns"),
    [("space-gm", "contact", True), ("ali", "contact", True), ("mil", "composition", True), ("mil", "contact", False)],
)
def test_only_graphs_learn_contacts(model, kind, learns):
    simulated, training = simulate_cohort(kind, patients=140, cells=250, seed=2, effect=3), np.arange(80)
    tissue, outcome = tissue_of(simulated), outcome_of(simulated)[training]
    fitted = Estimator.of("outcome", model).fit(tissue, training, outcome, rng=np.random.default_rng(0))
    correlation = np.corrcoef(fitted.score(tissue).score[80:, 0], simulated.risk[80:])[0, 1]
    assert correlation > 0.6 if learns else abs(correlation) < 0.4


def test_space_gm_needs_types():
    simulated = simulate_cohort(patients=20, cells=50)
    tissue = tissue_of(simulated)
    bare = Tissue(tissue.held, tissue.patient, Features(tissue.features.markers))
    with pytest.raises(InputError, match="reads only cell types"):
        Estimator.of("outcome", "space-gm").fit(bare, np.arange(20), outcome_of(simulated), rng=None)
