"""Fit HierarchicalDAEW, and fine-tune it."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.decomposition import PCA

from stratascope.data.spots import Spots, SpotTraining, section_means
from stratascope.models.contracts import Estimate
from stratascope.models.expression.daew import ExpressionSettings
from stratascope.models.expression.daew.decoder import SOURCES, fit_decoder, gene_graph, landmark_ridge
from stratascope.models.expression.daew.hierarchical import Hierarchy
from stratascope.models.expression.daew.spot_graph import SpotGraph
from stratascope.models.expression.daew.spot_network import Inputs, SpotNetwork, fit_network
from stratascope.models.expression.kernel_ridge.solver import Solver
from stratascope.spatial.clustering import leiden
from stratascope.stats.intervals import LEVELS, NOMINAL, conformal_quantiles

DOMAIN_COMPONENTS = 30
# For each share of the networks, a factor on its error. The even blend gets the benefit of the doubt, because inner
# folds score each network alone and so undervalue their mean.
NETWORK_SHARES = {0: 1.01, 0.5: 1, 1: 1.01}
FINE_TUNING_PRIOR_SPOTS = 3


@dataclass(frozen=True)
class DaewFit:
    model: Hierarchy
    inner: Estimate  # of the training spots, each by the network that did not train on it
    tables: dict[str, pd.DataFrame]  # curves, and any gene_edges


def _domain_classifier(solver: Solver, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights to logits, as `Hierarchy.domain_weights`, and the training spots' cross-fitted probabilities."""
    is_member = np.eye(labels.max() + 1)[labels]
    solution = solver.solve(is_member, ranks=(None,), with_trend=False)
    weights, intercept, out_of_fold = solution.kernel_weights, solution.intercept, solution.out_of_fold
    sharpness = minimize_scalar(lambda s: -(log_softmax(s * out_of_fold, axis=1) * is_member).sum(), bounds=(0, 50)).x
    return sharpness * np.vstack([weights, intercept]), softmax(sharpness * out_of_fold, axis=1)


def _with_decoder(fitted: DaewFit, training: SpotTraining, rng: np.random.Generator) -> DaewFit:
    """Its intervals are conformal for each gene, on the one inner fold that it does not train on."""
    model, expression, held_out = fitted.model, training.expression, training.inner == training.inner.max()
    landmarks, rest = model.standardised(fitted.inner.mean), slice(model.landmarks, None)
    targets = (expression - model.gene_mean)[:, rest] / model.gene_spread[rest]
    edges = gene_graph(training.genes, expression, training.links)
    decoder = fit_decoder(landmarks, targets, edges, held_out, model.settings.from_scratch, rng)
    errors = np.abs(decoder.decode(landmarks[held_out]) - targets[held_out]) * model.gene_spread[rest]
    # The harness multiplies every sigma by the landmarks' quantile.
    quantiles = conformal_quantiles(
        expression[:, : model.landmarks] - fitted.inner.mean, fitted.inner.sigma, training.patient
    )
    sigma = np.quantile(errors, NOMINAL, axis=0, method="higher") / float(quantiles[LEVELS.index(NOMINAL)]) + 1e-6
    model = replace(model, decoder=decoder, decoded_sigma=sigma, decoder_ridge=landmark_ridge(landmarks, targets))
    named = {end: training.genes[edges[end]] for end in ("gene", "neighbour")}
    edges = edges.assign(**named, source=np.array(SOURCES)[edges["source"]])
    return replace(fitted, model=model, tables=fitted.tables | {"gene_edges": edges})


def _network_share(ridge_error: np.ndarray, network_error: np.ndarray, section: np.ndarray) -> float:
    """The one with the least squared error within sections."""
    of_ridge, of_network = (error - section_means(error, section) for error in (ridge_error, network_error))
    errors = {share: np.square((1 - share) * of_ridge + share * of_network).sum() for share in NETWORK_SHARES}
    return min(errors, key=lambda share: errors[share] * NETWORK_SHARES[share])


def fit_hierarchy(training: SpotTraining, settings: ExpressionSettings, rng: np.random.Generator) -> DaewFit:
    """One network trains for each inner fold, which stops it. Their mean is blended with the kernel ridge."""
    spots, rows, inner, expression = training.spots, training.rows, training.inner, training.expression
    landmarks, mean, section = expression[:, : training.landmarks], expression.mean(axis=0), spots.section[rows]
    solver = Solver(training, settings.stain_share, rng)
    basis, kernel, components = solver.basis, solver.kernel, solver.basis.components(spots)
    ridge = None if settings.from_scratch else solver.solve(landmarks)
    targets, error_spread = landmarks - mean[: training.landmarks], landmarks.std(axis=0) + 1e-6

    reduced = PCA(min(DOMAIN_COMPONENTS, *landmarks.shape), svd_solver="full").fit_transform(
        landmarks - section_means(landmarks, section)
    )
    labels = leiden(reduced, settings.resolution, settings.seed)
    domain_weights, out_of_fold_domains = _domain_classifier(solver, labels)
    domains = softmax(kernel @ domain_weights[:-1] + domain_weights[-1], axis=1)
    domains[rows] = np.eye(domains.shape[1])[labels] if settings.leaks else out_of_fold_domains
    graph = SpotGraph.of(spots, components, domains, settings.neighbours, settings.edge_types)
    inputs = Inputs(torch.from_numpy(components), graph, torch.zeros(len(spots), training.landmarks), spots.section)

    networks, curves, out_of_fold, sigma = [], {}, np.empty_like(targets), np.empty_like(targets)
    for fold in np.unique(inner):
        network, held_out = (
            SpotNetwork(components.shape[1], targets.shape[1], settings, int(rng.integers(2**31))),
            inner == fold,
        )
        curve = fit_network(network, inputs, rows, held_out, targets / error_spread, landmarks, settings, rng)
        with torch.no_grad():
            embedding = network(inputs)[0][rows[held_out]]
            scaled = network.correction(embedding)
            out_of_fold[held_out], sigma[held_out] = scaled, network.evidence(embedding, scaled).variance.sqrt()
        networks.append(network)
        curves[f"network {fold + 1}"] = pd.DataFrame(curve, columns=["epoch", "loss", "fit"])
    out_of_fold, share = mean[: training.landmarks] + out_of_fold * error_spread, 1.0
    if ridge:
        ridge_error, network_error = ((own - landmarks) / error_spread for own in (ridge.out_of_fold, out_of_fold))
        share = _network_share(ridge_error, network_error, section)
        out_of_fold = share * out_of_fold + (1 - share) * ridge.out_of_fold

    model = Hierarchy(
        settings=settings,
        basis=basis,
        networks=[network.scaled(share) for network in networks],
        decoder=None,
        trend_weights=ridge.trend_weights if ridge else None,
        gene_weights=ridge.kernel_weights if ridge else np.zeros((kernel.shape[1], training.landmarks)),
        ridge_share=np.array(1 - share),
        domain_weights=domain_weights,
        centroids=pd.DataFrame(landmarks).groupby(labels).mean().to_numpy(),
        gene_mean=mean,
        gene_spread=expression.std(axis=0) + 1e-6,
        error_spread=error_spread,
        offset=np.zeros_like(mean),
        decoded_sigma=np.empty(0),
    )
    estimate = Estimate(
        np.maximum(out_of_fold, 0), sigma * error_spread, sigma.mean(axis=1), solver.out_of_fold_distance()
    )
    fitted = DaewFit(model, estimate, {"curves": pd.concat(curves, names=["model"]).reset_index(level=0)})
    return _with_decoder(fitted, training, rng) if training.landmarks < len(training.genes) else fitted


def fine_tune(
    model: Hierarchy, spots: Spots, rows: np.ndarray, measured: np.ndarray, rng: np.random.Generator
) -> Hierarchy:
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
