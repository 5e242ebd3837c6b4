"""SpaCEy under the contract for outcome models."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from typing import Self

import numpy as np
import pandas as pd

from stratascope.data.arrays import Arrays, in_group, of_group
from stratascope.data.outcomes import Outcome
from stratascope.data.tissue import Tissue
from stratascope.models.contracts import Explainer, Explanation, OutcomeModel, Scores
from stratascope.models.layers.tensors import network_arrays, network_states, restored
from stratascope.models.outcome.spacey import TrainSettings
from stratascope.models.outcome.spacey.blend import PARTS, Blend, fit_blend_of_parts
from stratascope.models.outcome.spacey.contacts import Summary
from stratascope.models.outcome.spacey.explain import explain
from stratascope.models.outcome.spacey.network import Network
from stratascope.models.scaling import Scaling

_ARRAYS = [own.name for own in fields(Blend) if own.type is np.ndarray]


@dataclass(frozen=True)
class SpaCEy(OutcomeModel[TrainSettings], Explainer):
    blend: Blend

    @classmethod
    def fit(
        cls, tissue: Tissue, patients: np.ndarray, outcome: Outcome, settings: TrainSettings, rng: np.random.Generator
    ) -> Self:
        return cls(fit_blend_of_parts(tissue, patients, outcome, settings, rng), settings=settings)

    def score(self, tissue: Tissue) -> Scores:
        return self.blend.score(tissue)

    @property
    def inner_fit(self) -> float:
        return float(self.blend.network_fit)

    @property
    def reference_score(self) -> np.ndarray:
        return self.blend.reference_score

    def explain(self, tissue: Tissue) -> Iterator[Explanation]:
        return explain(self.blend, tissue, self.settings.hops, self.settings.important_share)

    def tables(self) -> dict[str, pd.DataFrame]:
        settings, weights = self.settings, self.blend.part_weight
        row = dict(zip(PARTS, weights / weights.sum(), strict=True))
        row |= {name: getattr(settings, name) for name in ("width", "dense", "learning_rate", "heads")}
        row |= {"aggregators": ", ".join(settings.aggregators), "scalers": ", ".join(settings.scalers)}
        return {
            "curves": pd.DataFrame(self.blend.curve, columns=["epoch", "loss", "fit"]),
            "blend": pd.DataFrame([row]),
        }

    def to_arrays(self) -> Arrays:
        return (
            in_group("model", {name: getattr(self.blend, name) for name in _ARRAYS})
            | in_group("scaling", asdict(self.blend.scaling))
            | in_group("summary", asdict(self.blend.summary))
            | network_arrays(self.blend.networks)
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
        return cls(Blend(settings.depth, scaling, summary, networks, **own), settings=settings)
