"""SpaCEy under the contract for outcome models."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd

from stratascope.data.arrays import Arrays, in_group, of_group
from stratascope.data.outcomes import Outcome
from stratascope.data.tissue import Tissue
from stratascope.models.contracts import Explainer, Explanation, OutcomeModel, Scores
from stratascope.models.graphs.ensemble import curve_table
from stratascope.models.layers.tensors import network_arrays, network_states, restored
from stratascope.models.outcome.measurements.fitted import Measured
from stratascope.models.outcome.measurements.reasons import split_scores
from stratascope.models.outcome.spacey import TrainSettings
from stratascope.models.outcome.spacey.blend import PARTS, Blend, fit_blend_of_parts
from stratascope.models.outcome.spacey.contacts import Summary
from stratascope.models.outcome.spacey.explain import explain
from stratascope.models.outcome.spacey.network import Network
from stratascope.models.scaling import Scaling

_ARRAYS = [own.name for own in fields(Blend) if own.type is np.ndarray]


@dataclass(frozen=True)
class SpaCEy(OutcomeModel[TrainSettings], Explainer):
    """The measurements' score, plus that of the graph's parts."""

    blend: Blend
    measured: Measured | None = None
    measured_weight: float = 0
    needs_types: bool = False

    @classmethod
    def fit(
        cls, tissue: Tissue, patients: np.ndarray, outcome: Outcome, settings: TrainSettings, rng: np.random.Generator
    ) -> Self:
        measured, out_of_fold = None, None
        if settings.measures:
            measured, out_of_fold = Measured.fit(tissue.only(patients), outcome, settings.seed)
        blend, weight = fit_blend_of_parts(tissue, patients, outcome, settings, rng, out_of_fold)
        return cls(blend, measured, weight, bool(tissue.features.types), settings=settings)

    @property
    def shares(self) -> dict[str, float]:
        """Of each part in the blend."""
        weights = np.r_[self.measured_weight, self.blend.part_weight]
        return dict(zip(("measurements", *PARTS), (weights / weights.sum()).tolist(), strict=True))

    def score(self, tissue: Tissue) -> Scores:
        graph, share = self.blend.score(tissue), self.shares["network"]
        measured = self.measured.score(tissue) if self.measured else None
        score = graph.score + (self.measured_weight * measured.score if measured else 0)
        parts = {"measurements": measured.score} if measured else {}
        if not self.settings.network_only:
            parts["without network"] = (score - self.blend.part_weight[-1] * graph.parts["network"]) / (1 - share)
        if measured is None:
            return replace(graph, parts=parts | dict(graph.parts))
        return replace(
            graph,
            score=score,
            parts=parts | dict(graph.parts),
            embedding=np.c_[
                measured.embedding * np.sqrt(1 - share), graph.embedding * np.sqrt(share) * self.embedding_scale
            ],
        )

    @property
    def embedding_scale(self) -> float:
        """A dense unit's standardised inputs give it a variance of about its squared weights, halved by the ReLU."""
        return float(sum(network.dense.weight.square().sum() for network in self.blend.networks) / 2) ** -0.5

    @property
    def inner_fit(self) -> float:
        return float(self.blend.network_fit)

    @property
    def reference_score(self) -> np.ndarray:
        return self.blend.reference_score

    def explain(self, tissue: Tissue) -> Iterator[Explanation]:
        splits = split_scores(self.measured, tissue, self.measured_weight) if self.measured else iter(())
        return explain(self.blend, splits, self.shares["network"], tissue, self.settings)

    def tables(self) -> dict[str, pd.DataFrame]:
        settings = self.settings
        row: dict[str, object] = self.shares | {
            name: getattr(settings, name) for name in ("width", "dense", "learning_rate", "heads")
        }
        row |= {"aggregators": ", ".join(settings.aggregators), "scalers": ", ".join(settings.scalers)}
        return {
            "curves": curve_table(self.blend.curve),
            "blend": pd.DataFrame([row]),
        }

    def to_arrays(self) -> Arrays:
        return (
            in_group("model", {name: getattr(self.blend, name) for name in _ARRAYS})
            | in_group("scaling", asdict(self.blend.scaling))
            | in_group("summary", asdict(self.blend.summary))
            | network_arrays(self.blend.networks)
            | in_group("spacey", {"measured_weight": self.measured_weight, "needs_types": self.needs_types})
            | (self.measured.to_arrays() if self.measured else {})
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: TrainSettings) -> Self:
        own, scaling = of_group("model", arrays), Scaling(**of_group("scaling", arrays))
        sizes = len(scaling.is_call), len(own["linear_offset"])
        networks = [
            restored(Network(*sizes, settings, degrees=np.ones(1), seed=0), state).requires_grad_(False)
            for state in network_states(arrays)
        ]
        summary = Summary(**of_group("summary", arrays))
        scalars = {name: array.item() for name, array in of_group("spacey", arrays).items()}
        measured = Measured.from_arrays(arrays) if scalars.get("measured_weight") else None
        return cls(Blend(settings.depth, scaling, summary, networks, **own), measured, **scalars, settings=settings)
