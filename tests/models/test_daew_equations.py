"""Each layer and loss against its equation in the paper, worked out in loops on a tiny graph."""

import numpy as np
import pandas as pd
import pytest
import squidpy
import torch
from anndata import AnnData
from scipy import sparse, stats
from stratascope.data.spots import Spots, neighbour_matrix
from stratascope.histology.gene_panels import morans_i
from stratascope.models.expression.daew.decoder import Decoder, gene_graph
from stratascope.models.expression.daew.layers import CrossScaleGate, DAEWConv, DomainGCN, GeneGraphConv
from stratascope.models.expression.daew.losses import Evidence, contrastive_loss, contrastive_pairs, nig_loss
from stratascope.models.expression.daew.spot_graph import SpotGraph, edge_types
from stratascope.stats.agreement import agreement, comparisons, pathway_enrichment
from stratascope.stats.intervals import LEVELS, conformal_quantiles, coverage, ence
from torch_geometric.nn import GCNConv

# Seven spots on a line, each with its two nearest as neighbours.
SPOTS = Spots(np.zeros((7, 1, 1)), np.c_[np.arange(7.0), np.zeros(7)], np.zeros(7, int))
NEIGHBOURS = [(1, 2), (0, 2), (1, 3), (2, 4), (3, 5), (4, 6), (4, 5)]
DOMAIN = np.array([0, 0, 0, 1, 1, 1, 2])
GRAPH = SpotGraph.of(SPOTS, np.zeros((7, 1)), np.eye(3)[DOMAIN], 2, "histology")


@pytest.fixture
def h():
    torch.manual_seed(0)
    return torch.randn(7, 4)


def kind(i, j):
    on_boundary = any(DOMAIN[k] != DOMAIN[i] for k in NEIGHBOURS[i])
    return 1 if DOMAIN[i] != DOMAIN[j] else 2 if on_boundary else 0


def normalised(rows):
    return (rows - rows.mean(dim=0)) / (rows.var(dim=0, correction=0) + 1e-5).sqrt()


def test_edge_types_follow_equation_5():
    assert dict(zip(map(tuple, GRAPH.edges.T), GRAPH.types.argmax(axis=1), strict=True)) == {
        (i, j): kind(i, j) for i in range(7) for j in NEIGHBOURS[i]
    }


def test_soft_edge_types_are_their_probabilities():
    domains = np.array([[1, 0], [0.5, 0.5], [0.8, 0.2]])
    assert edge_types(np.array([0, 0]), np.array([1, 2]), domains) == pytest.approx(
        np.array([[0.4, 0.5, 0.1], [0.4, 0.2, 0.4]])
    )


def test_no_edge_joins_two_sections():
    assert neighbour_matrix(np.array([[0.0, 0], [1, 1], [0, 0]]), np.array([0, 0, 1]), 4).toarray().tolist() == [
        [0, 1, 0],
        [1, 0, 0],
        [0, 0, 0],
    ]


def test_daewconv_follows_equations_6_and_7(h):
    layer = DAEWConv(4, 3, fixed_gates=False)
    layer.gates.data = torch.tensor([0.5, 2.0, -1.0])
    sums = [
        sum(layer.gates[kind(i, j)] * h[j] @ layer.projections[kind(i, j)] / 2 for j in NEIGHBOURS[i]) for i in range(7)
    ]
    torch.testing.assert_close(
        layer(h, GRAPH), (normalised(torch.stack(sums) + layer.bias) + h @ layer.residual.weight.T).relu()
    )


def test_domaingcn_follows_equations_8_and_9(h):
    layer, conv = DomainGCN(4), GCNConv(4, 4)
    conv.lin.weight.data, conv.bias.data = layer.linear.weight.data, layer.linear.bias.data
    pooled = torch.stack([h[domain == DOMAIN].mean(dim=0) for domain in range(3)])
    expected = normalised(conv(pooled, torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]))).relu()
    torch.testing.assert_close(layer(h, GRAPH), expected, atol=1e-4, rtol=1e-4)


def test_crossscalegate_follows_equation_10(h):
    layer, domains = CrossScaleGate(4), torch.randn(3, 4)
    expected = [
        h[i] + (layer.gate.weight[0] @ h[i]).sigmoid() * (layer.context.weight @ domains[DOMAIN[i]]) for i in range(7)
    ]
    torch.testing.assert_close(layer(h, domains, GRAPH)[0], torch.stack(expected))


def test_genegraphconv_follows_equations_12_and_13():
    torch.manual_seed(0)
    layer, h = GeneGraphConv(4), torch.randn(3, 2, 4)
    edges = [(0, 1, 0, 0.7), (0, 1, 1, -0.4), (0, 2, 1, 1.5), (2, 0, 0, 0.9)]
    sums = torch.zeros_like(h)
    for p, q, source, weight in edges:
        for spot in range(2):
            sent = layer.projections[source].weight @ h[q, spot]
            sums[p, spot] += (
                (layer.gates[source].weight[0] @ torch.cat([h[p, spot], sent])).sigmoid() * min(abs(weight), 1) * sent
            )
    found = layer(h.mT, torch.tensor([edge[:3] for edge in edges]).T, torch.tensor([edge[3] for edge in edges])).mT
    expected, direction = (normalised(sums.flatten(0, 1)).view_as(h) + h).relu(), torch.randn_like(h)
    torch.testing.assert_close(found, expected)
    weights = [*layer.projections.parameters(), *layer.gates.parameters()]
    slopes = (torch.autograd.grad(out, weights, direction) for out in (found, expected))
    torch.testing.assert_close(*slopes, atol=1e-4, rtol=1e-3)


def test_the_decoders_input_follows_equation_11():
    decoder, landmarks, seen = Decoder(2, 1, 0, seed=0), torch.tensor([[0.5, -2.0]]), []
    decoder.layers[0].register_forward_pre_hook(lambda _layer, inputs: seen.append(inputs[0][..., 0]))
    decoder(landmarks)
    expected = decoder.embedding[:, 0] + torch.tensor([[0.5], [-2.0], [0]]) * decoder.landmark.weight[:, 0]
    torch.testing.assert_close(seen[0], expected)


def test_the_gene_graph_has_both_sources():
    expression = np.random.default_rng(0).normal(size=(50, 9))
    string = pd.DataFrame({"gene1": ["A", "A"], "gene2": ["C", "ELSEWHERE"], "score": [800, 900]})
    edges = gene_graph(pd.Index(list("abcdefghi")), expression, string).set_index(["source", "gene", "neighbour"])[
        "weight"
    ]
    assert edges[0].to_dict() == {(0, 2): 0.8, (2, 0): 0.8}
    assert edges[1][0].max() == pytest.approx(np.abs(np.corrcoef(expression.T)[0, 1:]).max())


def test_the_nig_loss_is_a_student_t_likelihood_as_in_equation_14():
    error, nu, alpha, beta = 0.7, 1.5, 2.5, 0.8
    predictive = stats.t(2 * alpha, scale=np.sqrt(beta * (1 + nu) / (nu * alpha)))
    evidence = Evidence(*torch.tensor([nu, alpha, beta]))
    assert nig_loss(torch.tensor(error), evidence).item() == pytest.approx(
        -predictive.logpdf(error) + 0.01 * error * (2 * nu + alpha)
    )
    assert evidence.variance.item() == pytest.approx(predictive.var())


def test_the_contrastive_loss_follows_equation_15(h):
    expression = np.array([[1, 0], [1, 0.1], [0, 1], [1, 1], [1, 1.1]])
    positives, negatives = contrastive_pairs(GRAPH, np.arange(5), expression)
    assert (positives.T.tolist(), negatives.tolist()) == ([[0, 1], [1, 0], [3, 4], [4, 3]], [2, 3])
    alike = ((h @ h.T) / h.norm(dim=1) / h.norm(dim=1)[:, None] / 0.1).exp()
    expected = np.mean([-(alike[a, p] / (alike[a, p] + alike[a, 2] + alike[a, 3])).log() for a, p in positives.T])
    assert contrastive_loss(h, positives, negatives, 0.1, np.random.default_rng(0)).item() == pytest.approx(
        expected, rel=1e-4
    )


def test_morans_i_equals_squidpys():
    rng = np.random.default_rng(0)
    xy = rng.random((60, 2))
    values, neighbours = np.c_[xy[:, 0], rng.random(60)], neighbour_matrix(xy, np.zeros(60, int), 6)
    data = AnnData(values, obsp={"spatial_connectivities": sparse.csr_matrix(neighbours)})
    expected = squidpy.gr.spatial_autocorr(data, copy=True, transformation=False)["I"].sort_index()
    assert morans_i(values - values.mean(axis=0), neighbours) == pytest.approx(expected.to_numpy(), rel=1e-4)


def test_measures_of_agreement():
    predicted, measured = np.array([2.0, 1, 4, 3, 6]), np.array([1.0, 2, 3, 5, 4])
    expected = {
        "pcc": stats.pearsonr(predicted, measured)[0],
        "spearman": 0.6,
        "kendall": 0.4,
        "rmse": 2.2**0.5,
        "r2": 1 - 2.2 / 2,
    }
    expected |= {"ccc": 2 * 1.4 / (2.96 + 2 + 0.04), "top20": 0}
    assert agreement(predicted[:, None], measured[:, None]).iloc[0].to_dict() == pytest.approx(expected)


def test_conformal_intervals_and_ence():
    error = np.random.default_rng(0).standard_t(4, (4000, 5))
    multiplier = conformal_quantiles(error[:2000], np.full((2000, 5), 3.0))[LEVELS.index(0.9)]
    assert 3 * multiplier == pytest.approx(stats.t(4).ppf(0.95), rel=0.05)
    assert coverage(error[2000:], 3 * multiplier) == pytest.approx(0.9, abs=0.015)
    assert ence(np.tile([1.0, -1], 50), np.full(100, 2.0)) == 0.5


def test_in_calibration_a_patient_with_few_spots_weighs_as_much_as_one_with_many():
    error, patient = np.r_[np.ones(900), np.linspace(2, 3, 101)][:, None], np.repeat([0, 1], [900, 101])
    multiplier = conformal_quantiles(error, np.ones_like(error), patient)[LEVELS.index(0.9)]
    assert multiplier == pytest.approx(2.8, abs=0.015)  # all of the first patient, and 80% of the second


def test_win_rates():
    rows = [
        (model, fold, fold, "gene_pcc", gene, value)
        for fold in (0, 1)
        for gene in range(10)
        for model, value in (("daew", 0.5), ("ridge", 0.6 if gene == 0 else 0.3))
    ]
    found = comparisons(
        pd.DataFrame(rows, columns=["model", "fold", "section", "metric", "gene", "value"]), "daew"
    ).iloc[0]
    assert found[["value", "win_rate", "mcnemar_p"]].tolist() == pytest.approx([0.17, 0.9, 22 / 1024])


def test_pathway_enrichment_equals_fishers_test():
    background = [f"G{n}" for n in range(100)]
    found = pathway_enrichment(background[:10], background, {"set": {*background[5:20], "ELSEWHERE"}})
    assert found.at[0, "p"] == pytest.approx(stats.fisher_exact([[5, 5], [10, 80]], "greater").pvalue)
