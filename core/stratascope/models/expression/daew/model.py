"""HierarchicalDAEW under the contract for expression models."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from stratascope.data.arrays import Arrays, in_group, of_group
from stratascope.data.spots import Spots, SpotTraining
from stratascope.models.contracts import Estimate, ExpressionModel
from stratascope.models.expression.daew import ExpressionSettings
from stratascope.models.expression.daew.decoder import Decoder
from stratascope.models.expression.daew.fitting import fine_tune, fit_hierarchy
from stratascope.models.expression.daew.hierarchical import Hierarchy
from stratascope.models.expression.daew.layers import DAEWConv
from stratascope.models.expression.daew.spot_graph import EDGE_KINDS
from stratascope.models.expression.daew.spot_network import SpotNetwork
from stratascope.models.expression.kernel_ridge.basis import Basis
from stratascope.models.layers.tensors import network_arrays, network_states, restored

_ARRAYS = [own.name for own in fields(Hierarchy) if own.type is np.ndarray] + ["trend_weights"]


def _layer_table(networks: Sequence[SpotNetwork]) -> pd.DataFrame:
    """For each layer, how far apart its edge types' projections are, and their gates."""
    rows = []
    for member, network in enumerate(networks, 1):
        for depth, layer in enumerate(network.layers, 1):
            if not isinstance(layer, DAEWConv):
                continue
            for kind, (first, second) in enumerate(combinations(range(len(EDGE_KINDS)), 2)):
                pair = f"{EDGE_KINDS[first]} to {EDGE_KINDS[second].lower()}"
                distance = (layer.weights[first] - layer.weights[second]).norm().item()
                rows.append((member, depth, pair, distance, EDGE_KINDS[kind], layer.gates[kind].item()))
    return pd.DataFrame(rows, columns=["network", "layer", "pair", "distance", "edge_type", "gate"])


@dataclass(frozen=True)
class HierarchicalDAEW(ExpressionModel[ExpressionSettings]):
    hierarchy: Hierarchy
    fit_tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def fit(cls, training: SpotTraining, settings: ExpressionSettings, rng: np.random.Generator) -> Self:
        fitted = fit_hierarchy(training, settings, rng)
        return cls(fitted.model, fitted.tables, settings=settings, inner_estimate=fitted.inner)

    def estimate(self, spots: Spots) -> Estimate:
        return self.hierarchy.estimate(spots)

    def estimate_leaking(self, spots: Spots, measured: np.ndarray) -> Estimate:
        return self.hierarchy.estimate(spots, self.hierarchy.measured_domains(measured))

    def for_new_patients(self) -> Self:
        return self if self.hierarchy.trend_weights is None else replace(self, hierarchy=self.hierarchy.trend_alone())

    def other_sigmas(self, spots: Spots, estimate: Estimate) -> dict[str, np.ndarray]:
        """Dropout says nothing of a kernel ridge's error, so it is tried only on a network from scratch."""
        dropout = {"MC dropout": self.hierarchy.dropout_sigma(spots)} if self.settings.from_scratch else {}
        return {"evidential": estimate.sigma} | dropout

    def fine_tuned(self, spots: Spots, rows: np.ndarray, measured: np.ndarray, rng: np.random.Generator) -> Self:
        return replace(self, hierarchy=fine_tune(self.hierarchy, spots, rows, measured, rng))

    def tables(self) -> dict[str, pd.DataFrame]:
        layers = _layer_table(self.hierarchy.networks)
        return self.fit_tables | ({"layers": layers} if len(layers) else {})

    def notes(self) -> list[str]:
        notes = []
        if self.settings.decoded and self.settings.string is None:
            notes.append("No STRING file was given, so the gene graph has co-expression edges alone.")
        if not self.settings.from_scratch:
            share = 1 - self.hierarchy.ridge_share
            notes.append(f"Inner folds gave the networks {share:.0%} of the weight, and the kernel ridge the rest.")
        return notes

    def to_arrays(self) -> Arrays:
        own = self.hierarchy
        return (
            in_group("model", {name: array for name in _ARRAYS if (array := getattr(own, name)) is not None})
            | in_group("basis", asdict(own.basis))
            | in_group("decoder", own.decoder.state_dict() if own.decoder else {})
            | network_arrays(own.networks)
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: ExpressionSettings) -> Self:
        own: dict[str, Any] = of_group("model", arrays)
        basis, landmarks, decoder = Basis(**of_group("basis", arrays)), len(own["error_spread"]), None
        networks = [
            restored(SpotNetwork(basis.axes.shape[1], landmarks, settings, 0), state)
            for state in network_states(arrays)
        ]
        if state := of_group("decoder", arrays):
            decoder = restored(Decoder(landmarks, len(own["gene_mean"]) - landmarks, len(state["weights"]), 0), state)
        return cls(Hierarchy(settings, basis, networks, decoder, **own), settings=settings)
