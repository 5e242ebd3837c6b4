"""A rival's network under the contract for outcome models."""

from dataclasses import asdict, dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from stratascope.data.arrays import Arrays, in_group, of_group
from stratascope.data.outcomes import Outcome
from stratascope.data.tissue import Tissue
from stratascope.models.contracts import OutcomeModel, Scores
from stratascope.models.graphs.batches import Inputs
from stratascope.models.graphs.ensemble import curve_table, fit_ensemble
from stratascope.models.graphs.pooling import PooledNetwork, pool_whole, score_and_embed
from stratascope.models.layers.tensors import network_arrays, network_states, restored, seeded
from stratascope.models.outcome.rivals import RivalSettings
from stratascope.models.scaling import Scaling
from stratascope.stats.regression import association


@dataclass(frozen=True)
class Sizes:
    inputs: int
    types: int  # the last of the inputs
    outputs: int


@dataclass(frozen=True)
class Rival(OutcomeModel[RivalSettings]):
    """A subclass names its network, and how many edges away one cell can affect another."""

    NETWORK: ClassVar[type[PooledNetwork]]  # made from `Sizes` and the settings
    REACH: ClassVar[int]

    scaling: Scaling
    sizes: Sizes
    networks: list[PooledNetwork]
    spread: np.ndarray  # of the inner held-out scores
    network_fit: np.ndarray
    curve: np.ndarray

    @classmethod
    def _network(cls, sizes: Sizes, settings: RivalSettings, seed: int) -> PooledNetwork:
        with seeded(seed):
            return cls.NETWORK(sizes, settings)

    @classmethod
    def fit(
        cls, tissue: Tissue, patients: np.ndarray, outcome: Outcome, settings: RivalSettings, rng: np.random.Generator
    ) -> Self:
        scaling = Scaling.fit(tissue, patients, with_types=True)
        sizes = Sizes(len(scaling.centre), len(tissue.features.types), outcome.outputs)
        inputs = Inputs(tissue, scaling, cls.REACH)
        fitted = fit_ensemble(
            inputs, patients, outcome, settings, rng, lambda _, seed: cls._network(sizes, settings, seed)
        )
        spread = np.sqrt(fitted.out_of_fold.var(axis=0).mean()) + 1e-12
        fit = association(fitted.out_of_fold, outcome)
        return cls(scaling, sizes, fitted.networks, np.array(spread), np.array(fit), fitted.curve, settings=settings)

    def score(self, tissue: Tissue) -> Scores:
        portions = Inputs(tissue, self.scaling, self.REACH).portions(np.arange(tissue.patients))
        score, embedding = score_and_embed(self.networks, pool_whole(self.networks, portions))
        return Scores(score / self.spread, embedding=embedding)

    @property
    def needs_types(self) -> bool:
        return self.sizes.types > 0

    @property
    def inner_fit(self) -> float:
        return float(self.network_fit)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"curves": curve_table(self.curve)}

    def to_arrays(self) -> Arrays:
        groups = in_group("scaling", asdict(self.scaling)) | in_group("sizes", asdict(self.sizes))
        return super().to_arrays() | groups | network_arrays(self.networks)

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: RivalSettings) -> Self:
        sizes = Sizes(**{name: int(size) for name, size in of_group("sizes", arrays).items()})
        networks = [restored(cls._network(sizes, settings, 0), state) for state in network_states(arrays)]
        scaling = Scaling(**of_group("scaling", arrays))
        return cls(scaling, sizes, networks, **of_group("model", arrays), settings=settings)
