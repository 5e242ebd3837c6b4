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
from stratascope.models.layers.tensors import seeded

NIG_WEIGHT = 0.01
EVIDENCE_STEPS = 20
_UNIT_VARIANCE = (1.0, 2.0, 0.5)  # the raw nu, alpha and beta of a variance near 1


@dataclass(frozen=True)
class Inputs:
    components: Tensor
    graph: SpotGraph
    start: Tensor  # [spots, genes]: the prediction to be corrected, less each gene's mean, over its error's spread


class SpotNetwork(nn.Module):
    """Gives a correction to the starting prediction, with its evidence. The correction begins at 0."""

    def __init__(self, components: int, genes: int, settings: ExpressionSettings, seed: int) -> None:
        super().__init__()
        width, self.dropout = settings.width, settings.dropout
        self.is_hierarchical = settings.layer == "daew" and not settings.flat
        with seeded(seed):
            self.layers = nn.ModuleList(
                DAEWConv(*sizes, settings.fixed_gates)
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
                h = h * torch.from_numpy(dropping.random(h.shape, np.float32) >= self.dropout) / (1 - self.dropout)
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
    sides = [(torch.from_numpy(rows[side]), torch.from_numpy(targets[side]).float()) for side in (~held_out, held_out)]

    def errors(embedding: Tensor, side: int) -> tuple[Tensor, Tensor, Tensor]:
        spots, wanted = sides[side]
        mean = inputs.start[spots] + network.correction(embedding[spots])
        return wanted - mean, embedding[spots], mean

    def evidential(error: Tensor, embedding: Tensor, mean: Tensor) -> Tensor:
        return nig_loss(error, network.evidence(embedding, mean))

    def loss() -> Tensor:  # (16)
        embedding = network(inputs, rng)[0]
        found = errors(embedding, 0)
        total = found[0].square().mean() + NIG_WEIGHT * evidential(*found)
        if settings.contrastive:
            total = total + settings.contrastive * contrastive_loss(embedding, *pairs, settings.temperature, rng)
        return total

    def held_out_error() -> Tensor:
        return errors(network(inputs)[0], 1)[0].square().mean()

    pace = {"rate": settings.learning_rate, "steps": settings.epochs, "patience": settings.patience}
    curve = descend(network, network.parameters(), loss, held_out_error, **pace)  # type: ignore[arg-type]
    with torch.no_grad():
        embedding = network.eval()(inputs)[0]
        fitted, out_of_fold = errors(embedding, 0), errors(embedding, 1)
    own = [p for name, p in network.named_parameters() if name.startswith("evidence")]
    descend(
        network,
        own,
        lambda: evidential(*fitted),
        lambda: evidential(*out_of_fold),
        rate=0.08,
        steps=EVIDENCE_STEPS,
        patience=8,
        check_every=4,
    )
    network.eval()
    return curve
