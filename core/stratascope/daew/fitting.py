"""Fit the expression model. Only the training spots' expression is ever passed in."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.decomposition import PCA

from stratascope.daew.data import Measured, Spots, section_means
from stratascope.daew.decoder import fit_decoder, gene_graph, landmark_ridge
from stratascope.daew.genes import select_genes
from stratascope.daew.graph import SpotGraph
from stratascope.daew.kernel import Basis, KernelRidge
from stratascope.daew.model import Model
from stratascope.daew.network import Inputs, SpotNetwork, fit_network
from stratascope.graphs.mapping import leiden
from stratascope.settings import ExpressionSettings
from stratascope.stats.intervals import NOMINAL, conformal_quantiles

DOMAIN_COMPONENTS = 30
FINE_TUNING_PRIOR_SPOTS = 3


@dataclass(frozen=True)
class Fitted:
    model: Model
    genes: pd.DataFrame  # every candidate, from `select_genes`
    gene_edges: pd.DataFrame | None
    curves: pd.DataFrame
    decoder_ridge: np.ndarray | None  # the decoder's baseline


def _domain_classifier(ridge: KernelRidge, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights from the kernel to logits, and the training spots' cross-fitted probabilities."""
    is_member = np.eye(labels.max() + 1)[labels]
    weights, intercept, unseen = ridge.fit(is_member, ranks=(None,))
    sharpness = minimize_scalar(lambda s: -(log_softmax(s * unseen, axis=1) * is_member).sum(), bounds=(0, 50)).x
    return sharpness * np.vstack([weights, intercept]), softmax(sharpness * unseen, axis=1)


def _with_decoder(
    fitted: Fitted,
    unseen: np.ndarray,
    expression: np.ndarray,
    held_out: np.ndarray,
    string: pd.DataFrame | None,
    rng: np.random.Generator,
) -> Fitted:
    """Its intervals are conformal for each gene, on the one inner fold that it does not train on."""
    model = fitted.model
    landmarks, rest = model.standardised(unseen), slice(model.landmarks, None)
    targets = (expression - model.gene_mean)[:, rest] / model.gene_spread[rest]
    edges = gene_graph(model.genes, expression, string)
    decoder = fit_decoder(landmarks, targets, edges, held_out, model.settings.from_scratch, rng)
    errors = np.abs(decoder.decode(landmarks[held_out]) - targets[held_out]) * model.gene_spread[rest]
    sigma = np.quantile(errors, NOMINAL, axis=0, method="higher") / model.multiplier
    model = replace(model, decoder=decoder, decoded_sigma=sigma + 1e-6)
    return replace(fitted, model=model, gene_edges=edges, decoder_ridge=landmark_ridge(landmarks, targets))


def fit_model(
    spots: Spots,
    rows: np.ndarray,
    measured: Measured,
    inner: np.ndarray,
    settings: ExpressionSettings,
    string: pd.DataFrame | None,
    seed: list[int],
) -> Fitted:
    """`spots` are whole sections, and `measured` and `inner` belong to the training spots `rows` among them.

    One network trains for each inner fold, which stops it and calibrates the intervals.
    """
    rng, section = np.random.default_rng(seed), spots.section[rows]
    candidates = select_genes(measured, spots.xy[rows], settings.genes, settings.decoded, rng)
    landmark_genes, decoded_genes = (
        candidates.loc[candidates["role"] == role, "gene"] for role in ("landmark", "decoded")
    )
    genes = pd.Index([*landmark_genes, *decoded_genes])
    expression = measured.values(genes)[rng.permutation(len(rows)) if settings.shuffle_labels else slice(None)]
    landmarks, mean = expression[:, : len(landmark_genes)], expression.mean(axis=0)

    basis, centres = Basis.fit(spots, rows, rng)
    kernel, components = basis.kernel(spots), basis.components(spots)
    ridge = KernelRidge(kernel[rows], kernel[centres], inner)
    gene_weights, start = np.zeros((len(centres), landmarks.shape[1])), np.zeros((len(spots), landmarks.shape[1]))
    if not settings.from_scratch:
        gene_weights, intercept, cross_fitted = ridge.fit(landmarks)
        start[rows] = cross_fitted - intercept
    targets = landmarks - mean[: landmarks.shape[1]]
    error_spread = np.sqrt(((targets - start[rows]) ** 2).mean(axis=0)) + 1e-6

    reduced = PCA(min(DOMAIN_COMPONENTS, *landmarks.shape), svd_solver="full").fit_transform(
        landmarks - section_means(landmarks, section)
    )
    labels = leiden(reduced, settings.resolution, settings.seed)
    domain_weights, unseen_domains = _domain_classifier(ridge, labels)
    domains = softmax(kernel @ domain_weights[:-1] + domain_weights[-1], axis=1)
    domains[rows] = np.eye(domains.shape[1])[labels] if settings.edge_types == "measured-leaking" else unseen_domains
    graph = SpotGraph.of(spots, components, domains, settings.neighbours, settings.edge_types)
    inputs = Inputs(torch.from_numpy(components), graph, torch.from_numpy(start / error_spread).float())

    networks, curves, unseen, sigma = [], {}, np.empty_like(targets), np.empty_like(targets)
    for fold in np.unique(inner):
        network, held_out = (
            SpotNetwork(components.shape[1], targets.shape[1], settings, int(rng.integers(2**31))),
            inner == fold,
        )
        curve = fit_network(network, inputs, rows, held_out, targets / error_spread, landmarks, settings, rng)
        with torch.no_grad():
            embedding = network(inputs)[0][rows[held_out]]
            scaled = inputs.start[rows[held_out]] + network.correction(embedding)
            unseen[held_out], sigma[held_out] = scaled, network.evidence(embedding, scaled).variance.sqrt()
        networks.append(network)
        curves[f"network {fold + 1}"] = pd.DataFrame(curve, columns=["epoch", "loss", "fit"])
    unseen = np.maximum(mean[: landmarks.shape[1]] + unseen * error_spread, 0)
    other_fold = inner[:, None] != inner[np.searchsorted(rows, centres)]
    distance = basis.distances(spots[rows]).min(axis=1, where=other_fold, initial=np.inf)

    model = Model(
        settings=settings,
        genes=genes,
        basis=basis,
        networks=networks,
        decoder=None,
        gene_weights=gene_weights,
        domain_weights=domain_weights,
        centroids=pd.DataFrame(landmarks).groupby(labels).mean().to_numpy(),
        gene_mean=mean,
        gene_spread=expression.std(axis=0) + 1e-6,
        error_spread=error_spread,
        offset=np.zeros_like(mean),
        decoded_sigma=np.empty(0),
        quantiles=conformal_quantiles(landmarks - unseen, sigma * error_spread),
        limits=np.r_[np.quantile(distance, [0.95, 0.99]), np.quantile(sigma.mean(axis=1), 0.9)],
    )
    fitted = Fitted(model, candidates, None, pd.concat(curves, names=["model"]).reset_index(level=0), None)
    return (
        _with_decoder(fitted, unseen, expression, inner == inner.max(), string, rng) if len(decoded_genes) else fitted
    )


def fine_tune(model: Model, spots: Spots, rows: np.ndarray, measured: np.ndarray, rng: np.random.Generator) -> Model:
    """Adapt to one section from a few measured spots: each gene's level first, then the networks."""
    predicted = model.estimate(spots).mean[rows]
    measured = np.where(np.isnan(measured), predicted, measured)  # a gene that the section lacks pulls nowhere
    offset = (measured - predicted).sum(axis=0) / (len(rows) + FINE_TUNING_PRIOR_SPOTS)
    tuned = replace(model, offset=model.offset + offset, networks=deepcopy(model.networks))
    landmarks = measured[:, : model.landmarks]
    inputs, targets = tuned.inputs(spots)[0], (landmarks - model.gene_mean[: model.landmarks]) / model.error_spread
    for network in tuned.networks:
        fit_network(network, inputs, rows, rng.permutation(len(rows)) % 4 == 0, targets, landmarks, model.settings, rng)
    return tuned
