"""The spot network, and its training against held-out spots."""

from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from stratascope.models.expression.daew import ExpressionSettings
from stratascope.models.expression.daew.layers import CrossScaleGate, DAEWConv, DomainGCN, PlainLayer
from stratascope.models.expression.daew.losses import Evidence, contrastive_loss, contrastive_pairs, nig_loss
from stratascope.models.expression.daew.spot_graph import SpotGraph
from stratascope.models.layers.descent import descend
from stratascope.models.layers.tensors import dropped, seeded

NIG_WEIGHT = 0.01
EVIDENCE_STEPS = 20
EVIDENCE_SPOTS = 64  # a step, while the mean still trains
SECTION_LEVEL_FORGIVEN = 0.95
_UNIT_VARIANCE = (1.0, 2.0, 0.5)  # the raw nu, alpha and beta of a variance near 1


@dataclass(frozen=True)
class Inputs:
    components: Tensor
    graph: SpotGraph
    start: Tensor  # [spots, genes]: the prediction to be corrected, less each gene's mean, over the error's spread
    section: np.ndarray


class SpotNetwork(nn.Module):
    """Gives a correction to the starting prediction, with its evidence. The correction begins at 0."""

    def __init__(self, components: int, genes: int, settings: ExpressionSettings, seed: int) -> None:
        super().__init__()
        width, self.dropout = settings.width, settings.dropout
        self.is_hierarchical = settings.layer == "daew" and not settings.flat
        with seeded(seed):
            self.layers = nn.ModuleList(
                DAEWConv(*sizes, settings.fixed_gates, settings.type_freedom)
                if settings.layer == "daew"
                else PlainLayer(settings.layer, *sizes)
                for sizes in pairwise([components, *[width] * settings.depth])
            )
            self.domains, self.fuse = DomainGCN(width), CrossScaleGate(width)
            self.correction, self.evidence_head = nn.Linear(width, genes), nn.Linear(width, 3)
        for head in (self.correction, self.evidence_head):
            nn.init.zeros_(head.weight)
            nn.init.zeros_(head.bias)
        # Noise depends on the gene and its level, and on the spot alike for all genes.
        self.evidence_bias = nn.Parameter(torch.tensor(_UNIT_VARIANCE)[:, None, None].repeat(1, 1, genes))
        self.evidence_slope = nn.Parameter(torch.zeros(3, 1, genes))

    def forward(self, inputs: Inputs, dropping: np.random.Generator | None = None) -> tuple[Tensor, Tensor]:
        """Each spot's embedding, and its gate."""
        h = inputs.components
        for layer in self.layers:
            h = layer(h, inputs.graph)
            if dropping:
                h = dropped(h, self.dropout, dropping)
        if not self.is_hierarchical:
            return h, torch.zeros(len(h))
        return self.fuse(h, self.domains(h, inputs.graph), inputs.graph)

    def scaled(self, share: float) -> Self:
        """A copy that gives this share of the correction."""
        copy = deepcopy(self)
        copy.correction.load_state_dict({name: share * own for name, own in self.correction.state_dict().items()})
        return copy

    def evidence(self, embedding: Tensor, mean: Tensor) -> Evidence:
        by_spot = self.evidence_head(embedding).T[..., None] / embedding.shape[1] ** 0.5
        nu, alpha, beta = (
            nn.functional.softplus(self.evidence_bias + by_spot + self.evidence_slope * mean.detach().tanh()) + 1e-3
        )
        return Evidence(nu, alpha + 1, beta)


class Objective:
    """The losses on some spots, whose `targets` are on the scale of `inputs.start`."""

    def __init__(self, network: SpotNetwork, inputs: Inputs, rows: np.ndarray, targets: np.ndarray) -> None:
        self.network, self.inputs, self.rows = network, inputs, torch.from_numpy(rows)
        self.start = inputs.start[rows]
        self.wanted = torch.from_numpy(targets).float() - self.start
        sections, of_row = np.unique(inputs.section[rows], return_inverse=True)
        members = np.eye(len(sections), dtype=np.float32)[of_row].T
        self.level = torch.from_numpy(members / np.sqrt(members.sum(axis=1, keepdims=True)))

    def errors(self, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """These spots' errors, and their own embeddings."""
        own = embedding.index_select(0, self.rows)
        return self.wanted - self.network.correction(own), own

    def squared(self, error: Tensor) -> Tensor:
        """The mean square, less most of each section's own level, which follows depth and stain more than tissue."""
        of_levels = (self.level @ error).square().sum()
        return (error.ravel() @ error.ravel() - SECTION_LEVEL_FORGIVEN * of_levels) / error.numel()

    def evidential(self, error: Tensor, own: Tensor, spots: np.ndarray | slice = slice(None)) -> Tensor:
        mean = self.start[spots] + self.wanted[spots] - (error := error[spots])
        return nig_loss(error, self.network.evidence(own[spots], mean))

    def total(
        self, pairs: tuple[np.ndarray, np.ndarray], settings: ExpressionSettings, rng: np.random.Generator
    ) -> Tensor:
        """Of one training step (16)."""
        error, own = self.errors(embedding := self.network(self.inputs, rng)[0])
        total = self.squared(error) + NIG_WEIGHT * self.evidential(
            error, own, rng.permutation(len(own))[:EVIDENCE_SPOTS]
        )
        if settings.contrastive:
            total = total + settings.contrastive * contrastive_loss(embedding, *pairs, settings.temperature, rng)
        return total


def fit_network(
    network: SpotNetwork,
    inputs: Inputs,
    rows: np.ndarray,
    held_out: np.ndarray,
    targets: np.ndarray,
    expression: np.ndarray,
    settings: ExpressionSettings,
    rng: np.random.Generator,
) -> list[tuple[int, float, float]]:
    """`targets` (on the scale of `inputs.start`) and `expression` are those of `rows`, of which some are `held_out`.

    Once the mean has stopped improving, the evidence alone trains on: it needs larger steps than the mean can take.
    """
    pairs = contrastive_pairs(inputs.graph, rows[~held_out], expression[~held_out])
    training, checking = (Objective(network, inputs, rows[side], targets[side]) for side in (~held_out, held_out))
    curve = descend(
        network,
        network.parameters(),
        lambda: training.total(pairs, settings, rng),
        lambda: checking.squared(checking.errors(network(inputs)[0])[0]),
        rate=settings.learning_rate,
        steps=settings.epochs,
        patience=settings.patience,
    )
    with torch.no_grad():
        embedding = network.eval()(inputs)[0]
        fitted, out_of_fold = training.errors(embedding), checking.errors(embedding)
    own = [p for name, p in network.named_parameters() if name.startswith("evidence")]
    descend(
        network,
        own,
        lambda: training.evidential(*fitted),
        lambda: checking.evidential(*out_of_fold),
        rate=0.08,
        steps=EVIDENCE_STEPS,
        patience=8,
        check_every=4,
    )
    network.eval()
    return curve
