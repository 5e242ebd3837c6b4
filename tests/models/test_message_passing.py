"""Each layer against PyTorch Geometric's, by the compiled loops and by the plain torch that a GPU runs."""

import numpy as np
import pytest
import torch
from stratascope.models.layers.aggregate import CompiledNeighbours
from stratascope.models.layers.message_passing import ATTENTION_LAYERS, PNALayer
from stratascope.models.layers.neighbours import Neighbours
from stratascope.models.outcome.spacey import AGGREGATORS, SCALERS
from stratascope.spatial.delaunay import delaunay_graph
from torch_geometric.explain.algorithm.utils import set_masks
from torch_geometric.nn import GATConv, GATv2Conv, PNAConv, TransformerConv

WIDTH, HEADS = 16, 3
GRAPH = delaunay_graph(np.r_[np.random.default_rng(0).random((200, 2)), [[40, 0.5]]])
EDGES = torch.from_numpy(np.stack([GRAPH.indices, GRAPH.rows])).long()
WAYS = [(kind, masked) for kind in (CompiledNeighbours, Neighbours) for masked in (False, True)]


def assert_alike(ours, theirs, twins, kind, masked, tolerance=1e-4):
    """`twins` pairs each of their parameters with those of ours that make it up."""
    assert GRAPH.degree[-1] == 0
    with torch.no_grad():
        for own, their in twins:
            their.copy_(torch.cat([part.normal_(std=0.3).flatten() for part in own]).view_as(their))
    x, by_pair = torch.randn(len(GRAPH), WIDTH, requires_grad=True), torch.rand(len(GRAPH.pairs[0]), requires_grad=True)
    mask = by_pair[GRAPH.pair_of_entry] if masked else None
    if masked:
        set_masks(theirs, mask, EDGES, apply_sigmoid=False)
    outputs = ours(x, kind(GRAPH, torch.device("cpu")), mask), theirs(x, EDGES)
    direction, results = torch.randn_like(outputs[0]), []
    for out, weights in zip(
        outputs, ([p for own, _ in twins for p in own], [their for _, their in twins]), strict=True
    ):
        gradients = torch.autograd.grad(out, [x, *[by_pair] * masked, *weights], direction, retain_graph=True)
        results.append(torch.cat([part.flatten() for part in (out, *gradients)]))
    torch.testing.assert_close(*results, rtol=2e-3, atol=tolerance)


@pytest.mark.parametrize(("kind", "masked"), WAYS)
@pytest.mark.parametrize(
    ("aggregators", "scalers"),
    [*(([name], ["identity"]) for name in AGGREGATORS), (["max", "min", "mean"], ["identity"]), (AGGREGATORS, SCALERS)],
)
def test_pna(aggregators, scalers, kind, masked):
    torch.manual_seed(0)
    theirs = PNAConv(WIDTH, 8, list(aggregators), list(scalers), torch.tensor(np.bincount(GRAPH.degree)))
    ours = PNALayer(WIDTH, 8, aggregators, scalers, GRAPH.degree)
    pairs = [(ours.pre, theirs.pre_nns[0][0]), (ours.post, theirs.post_nns[0][0]), (ours.lin, theirs.lin)]
    twins = [([getattr(own, name)], getattr(their, name)) for own, their in pairs for name in ("weight", "bias")]
    assert_alike(ours, theirs, twins, kind, masked, 0.03 if "std" in aggregators else 3e-4)


def by_head(own, their):
    return [([getattr(head, name) for head in own], getattr(their, name)) for name in ("weight", "bias")]


@pytest.mark.parametrize(("kind", "masked"), WAYS)
@pytest.mark.parametrize("name", ATTENTION_LAYERS)
def test_attention(name, kind, masked):
    torch.manual_seed(0)
    ours = ATTENTION_LAYERS[name](WIDTH, HEADS)
    theirs = {"gat": GATConv, "gatv2": GATv2Conv, "transformer": TransformerConv}[name](
        WIDTH, WIDTH, HEADS, concat=False
    )
    if name == "gat":
        twins = [([ours.weight], theirs.lin.weight), ([ours.bias], theirs.bias)]
        theirs.att_dst.data, theirs.att_src.data = ours.attention.data.transpose(0, 1)[:, None]
    elif name == "gatv2":
        twins = [*by_head(ours.own, theirs.lin_r), *by_head(ours.sent, theirs.lin_l), ([ours.attention], theirs.att)]
        twins.append(([ours.bias], theirs.bias))
    else:
        twins = [*by_head(ours.query, theirs.lin_query), *by_head(ours.value, theirs.lin_value)]
        twins += [*by_head([ours.skip], theirs.lin_skip), ([ours.key], theirs.lin_key.weight)]
    assert_alike(ours, theirs, twins, kind, masked)


@pytest.mark.parametrize("name", ["pna", "pna, all", *ATTENTION_LAYERS])
@pytest.mark.parametrize("masked", [False, True])
def test_layers_follow_their_input_to_another_device(name, masked):
    """The meta device holds no values, but like a GPU it refuses to mix with the processor's tensors."""
    sizes = (AGGREGATORS, SCALERS) if "all" in name else (["max"], ["identity"])
    layer = PNALayer(WIDTH, WIDTH, *sizes, GRAPH.degree) if "pna" in name else ATTENTION_LAYERS[name](WIDTH, HEADS)
    x, mask = torch.empty(len(GRAPH), WIDTH, device="meta"), torch.empty(len(GRAPH.indices), device="meta")
    out = layer(x, Neighbours(GRAPH, x.device), mask if masked else None)
    assert (out.shape, out.device) == (x.shape, x.device)
