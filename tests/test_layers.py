import numpy as np
import pytest
import torch
from stratascope.graphs.delaunay import delaunay_graph
from stratascope.settings import AGGREGATORS, SCALERS
from stratascope.spacey.layers import PNALayer
from torch_geometric.explain.algorithm.utils import set_masks
from torch_geometric.nn import PNAConv

WIDTH = 16


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("aggregators", "scalers"), [*(([name], ["identity"]) for name in AGGREGATORS), (AGGREGATORS, SCALERS)]
)
def test_the_fast_layer_equals_pnaconv_in_outputs_and_gradients(aggregators, scalers, masked):
    torch.manual_seed(0)
    graph = delaunay_graph(np.r_[np.random.default_rng(0).random((200, 2)), [[40, 0.5]]])
    assert graph.degree[-1] == 0
    theirs = PNAConv(WIDTH, 8, list(aggregators), list(scalers), torch.tensor(np.bincount(graph.degree)))
    ours = PNALayer(WIDTH, 8, aggregators, scalers, graph.degree)
    twins = [(ours.pre, theirs.pre_nns[0][0]), (ours.post, theirs.post_nns[0][0]), (ours.lin, theirs.lin)]
    for own, their in twins:
        own.load_state_dict(their.state_dict())
    x, direction = torch.randn(len(graph), WIDTH, requires_grad=True), torch.randn(len(graph), 8)
    edges = torch.from_numpy(np.stack([graph.indices, graph.rows])).long()
    by_pair = torch.rand(len(graph.pairs[0]), requires_grad=True)
    mask = by_pair[graph.pair_of_entry] if masked else None
    if masked:
        set_masks(theirs, mask, edges, apply_sigmoid=False)

    results = []
    for side, out in enumerate([ours(x, graph, mask), theirs(x, edges)]):
        inputs = [x, *[by_pair] * masked, *(weight for twin in twins for weight in twin[side].parameters())]
        results.append([out, *torch.autograd.grad(out, inputs, direction, retain_graph=True)])
    for own, their in zip(*results, strict=True):
        torch.testing.assert_close(own, their, rtol=2e-3, atol=2e-3 if "std" in aggregators else 1e-4)
