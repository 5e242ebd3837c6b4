"""Training and explaining, beside PyTorch Geometric."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from stratascope.api import ImportOptions, Study, TrainSettings
from stratascope.evaluation.controls import removal
from stratascope.evaluation.cross_validation import FittedFold, OutOfFold
from stratascope.evaluation.parallel import one_thread_each
from stratascope.models.graphs.batches import Inputs
from stratascope.models.outcome.spacey.explain import signed_contributions
from stratascope.models.outcome.spacey.model import SpaCEy
from stratascope.models.outcome.spacey.network import Network
from stratascope.models.scaling import Scaling
from stratascope.simulate.cohorts import simulate_cohort
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

from benchmarks.common import outcome_of, tissue_of
from benchmarks.speed import plain
from benchmarks.speed.timing import race, row, seconds, stratascope

SIZES = [(16, 1500, 64), (16, 1500, 16), (16, 200, 64), (8, 10_000, 64)]


def _as_data(tissue, scaling):
    return [plain.as_data(image, scaling.inputs(image)) for image in tissue.images()]


def stepper(network, scores):
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)

    def step():
        optimiser.zero_grad()
        scores().square().sum().backward()
        optimiser.step()

    return step


@one_thread_each()
def training_step(kind, images, cells, width):
    """Each side packs its batch anew, as in training."""
    tissue, everyone = (
        tissue_of(simulate_cohort("rare-marker", patients=images, cells=cells, seed=5)),
        np.arange(images),
    )
    inputs, degrees = Inputs(tissue, Scaling.fit(tissue, everyone), 2), tissue.held[0].graph.degree
    graphs, features = _as_data(tissue, inputs.scaling), len(inputs.scaling.centre)
    ours = Network(features, 1, TrainSettings(layer=kind, width=width), degrees, 0)
    theirs = plain.Network(kind, features, width, 32, degrees)

    def their_scores():
        batch = Batch.from_data_list(graphs)
        return theirs(batch.x, batch.edge_index, batch.batch)

    def our_scores():
        return ours.training_scores(ours.pool(inputs.joined(everyone)), torch.ones(images, 32))

    work = f"Training step, {kind}, {images} x {cells} cells, width {width}"
    return race(work, 12 if kind == "pna" else 4, stepper(theirs, their_scores), stepper(ours, our_scores))


@one_thread_each()
def explaining(images=12):
    """Both explain the same function: the three networks of a model without its linear parts."""
    simulated, settings = simulate_cohort("contact", patients=150, cells=1500, seed=5), TrainSettings(network_only=True)
    cohort, outcome, trained_on = tissue_of(simulated), outcome_of(simulated), np.arange(images, 150)
    model = SpaCEy.fit(cohort, trained_on, outcome[trained_on], settings, np.random.default_rng(0))
    tissue, shown = cohort.only(np.arange(images)), np.arange(images)
    twin = plain.Mean(plain.Network.like(network, tissue.held[0].graph.degree) for network in model.blend.networks)
    theirs, ours = [], list(model.explain(tissue))
    baseline = seconds(
        lambda: theirs.extend(plain.explained(twin, data) for data in _as_data(tissue, model.blend.scaling))
    )
    by_pair = (
        np.bincount(image.graph.pair_of_entry, mask) / 2 for image, mask in zip(tissue.images(), theirs, strict=True)
    )
    theirs = [image.graph.neighbourhood_mean(mask, 2) for image, mask in zip(tissue.images(), by_pair, strict=True)]
    result = OutOfFold.of(tissue, [FittedFold(model, trained_on, outcome[trained_on], shown)])
    changes = [
        removal(tissue, result, outcome[shown], own, 0, [0.1])["score_change"]
        for own in ([one.importance for one in ours], theirs)
    ]
    note = "removal moves the score by {:.2f}, GNNExplainer's by {:.2f}, and other cells by {:.2f}"
    signed = np.median(
        [
            seconds(lambda: [signed_contributions(model.blend, p) for p in model.blend.inputs(tissue).portions(shown)])
            for _ in range(5)
        ]
    )
    return [
        row(
            "Our 8 steps of masks, beside GNNExplainer's 200",
            None,
            baseline,
            seconds(lambda: list(model.explain(tissue))),
            note.format(changes[0][0], changes[1][0], changes[0][1]),
        ),
        row("Signed contributions, beside the same", None, baseline, signed),
    ]


def whole_training(epochs=3, explained=6):
    """The baseline would take many minutes, so a few of its epochs and images are timed, on all cores, and scaled."""
    simulated = simulate_cohort("rare-marker", patients=250, cells=800, seed=5)
    tissue, outcome = tissue_of(simulated), outcome_of(simulated)
    graphs = _as_data(tissue, Scaling.fit(tissue, np.arange(250)))
    for number, graph in enumerate(graphs):
        graph.patient = number
    network = plain.Network("pna", graphs[0].x.shape[1], 64, 256, tissue.held[0].graph.degree)
    optimiser, loader = torch.optim.Adam(network.parameters()), DataLoader(graphs[:200], 16, shuffle=True)

    def epoch():
        for batch in loader:
            optimiser.zero_grad()
            scores = network(batch.x, batch.edge_index, batch.batch)
            scores.backward(torch.from_numpy(outcome[batch.patient.numpy()].loss(scores.detach().numpy())[1]).float())
            optimiser.step()

    baseline = 5 * 30 * np.median([seconds(epoch) for _ in range(epochs)])
    baseline += 250 * np.median([seconds(partial(plain.explained, network, graph)) for graph in graphs[:explained]])
    with TemporaryDirectory() as folder:
        options = ImportOptions(survival=[("os", "months", "died")])
        Study(folder).import_cohort("c", simulated.cells, simulated.clinical, options)
        ours = [stratascope(Path(folder), "train", "c")[0] for _ in range(2)][-1]
    return row("All of train at width 16, beside the paper's recipe at width 64", None, baseline, ours)


def rows():
    yield from (training_step("pna", *sizes) for sizes in SIZES)
    yield from (training_step(kind, *sizes) for kind in ("gat", "gatv2", "transformer") for sizes in SIZES[:2])
    yield from explaining()
    yield whole_training()
