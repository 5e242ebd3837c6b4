"""What a model must do, and what it may offer besides. Pages use whatever it offers.

A model is fitted, scores, and saves itself as arrays. It never sees the folds, the store or a held-out outcome: the
harness in `evaluation` owns those.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np
import pandas as pd

from stratascope.data.arrays import Arrays, in_group, of_group
from stratascope.data.outcomes import Outcome
from stratascope.data.spots import Spots, SpotTraining
from stratascope.data.tissue import Tissue
from stratascope.errors import InputError
from stratascope.models.base_settings import OutcomeSettings, SpotSettings
from stratascope.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Model[Chosen: Settings](ABC):
    """A fitted model. One whose own fields are all arrays need not write `to_arrays` and `from_arrays`."""

    settings: Chosen

    def to_arrays(self) -> Arrays:
        """They travel in packs, so none may have a row a patient."""
        return in_group("model", {own.name: getattr(self, own.name) for own in fields(self) if own.type is np.ndarray})

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: Chosen) -> Self:
        return cls(settings=settings, **of_group("model", arrays))

    def tables(self) -> dict[str, pd.DataFrame]:
        """What a newly fitted model says of itself, such as `curves`. Each needs a spec in `store/tables.py`."""
        return {}


@dataclass(frozen=True)
class Scores:
    """What an outcome model makes of some patients. Each array has a row a patient."""

    score: np.ndarray  # [patients, outputs]; higher is an earlier event, or the class
    parts: Mapping[str, np.ndarray] = field(default_factory=dict)  # the scores of parts alone, shown as baselines
    embedding: np.ndarray | None = None  # for the map and the clusters
    input_means: np.ndarray | None = None  # [patients, features], to notice data unlike the training data

    def __getitem__(self, patients: np.ndarray) -> Scores:
        embedding, means = (None if own is None else own[patients] for own in (self.embedding, self.input_means))
        return Scores(self.score[patients], {name: own[patients] for name, own in self.parts.items()}, embedding, means)

    @property
    def by_name(self) -> dict[str, np.ndarray]:
        return {"score": self.score, **self.parts}


@dataclass(frozen=True)
class Reasons:
    """One patient's score by name. Of many classes, it is the last one's."""

    table: pd.DataFrame  # weightiest first, as `store/tables.py` has it. Contributions sum as the cells' do
    by_cell: np.ndarray  # [cells, the first few rows]: each cell's contribution to that reason

    def with_row(self, name: str, contribution: float, measurements: int = 0) -> Self:
        row = {"measurement": name, "measurements": measurements, "contribution": contribution, "is_share": False}
        return replace(self, table=pd.concat([self.table, pd.DataFrame([row])], ignore_index=True))


@dataclass(frozen=True)
class Explanation:
    """Where in one image a model finds its evidence."""

    sample: int
    contribution: np.ndarray  # [cells, outputs]; a patient's sum to their score less the reference score
    edge_mask: np.ndarray  # for its graph's `pairs`
    importance: np.ndarray
    important: np.ndarray
    feature_mask: np.ndarray | None = None  # its patient's
    reasons: Reasons | None = None  # its patient's, with its own cells


@dataclass(frozen=True, kw_only=True)
class OutcomeModel[Chosen: OutcomeSettings](Model[Chosen]):
    """From a patient's cells to a score of their outcome."""

    # The training patients' scores, each from a fit that chose nothing with that patient. A model that has them anyway
    # saves the harness its refits. They are not among the model's arrays.
    nested_scores: np.ndarray | None = None

    @classmethod
    @abstractmethod
    def fit(
        cls, tissue: Tissue, patients: np.ndarray, outcome: Outcome, settings: Chosen, rng: np.random.Generator
    ) -> Self:
        """Fit on `patients`, who are positions in the tissue. `outcome` is theirs alone."""

    @abstractmethod
    def score(self, tissue: Tissue) -> Scores:
        """Of every patient in the tissue. No patient's score may depend on the others."""

    @property
    def needs_types(self) -> bool:
        """Whether it reads cell types even where there are markers."""
        return False

    @property
    def inner_fit(self) -> float:
        """How well it did on its own inner folds. A search with `TunedSettings` keeps the highest."""
        raise NotImplementedError


class Explainer(ABC):
    """An outcome model that also explains cells."""

    @property
    @abstractmethod
    def reference_score(self) -> np.ndarray:
        """[outputs]: the score of the average training tissue, which contributions are measured from."""

    @abstractmethod
    def explain(self, tissue: Tissue) -> Iterator[Explanation]:
        """Each image's, in order."""


@dataclass(frozen=True)
class Estimate:
    """What an expression model makes of some spots. Each array has a row a spot."""

    mean: np.ndarray  # [spots, genes]
    sigma: np.ndarray  # [spots, genes]: the error's size, up to a factor that the harness finds
    uncertainty: np.ndarray  # one figure a spot
    distance: np.ndarray  # from the training spots' images; NaN if unknown
    parts: Mapping[str, np.ndarray] = field(default_factory=dict)  # baselines [spots, genes], NaN where they are silent
    traits: Mapping[str, np.ndarray] = field(default_factory=dict)  # any of domain, kind and gate

    @classmethod
    def of(cls, mean: np.ndarray, sigma: np.ndarray | float = 1) -> Self:
        """For a model that gives means alone, or with one sigma a gene."""
        return cls(mean, np.ones_like(mean) * sigma, np.ones(len(mean)), np.full(len(mean), np.nan))

    @classmethod
    def out_of_fold(cls, mean: np.ndarray, measured: np.ndarray) -> Self:
        """For such a model's training spots. Each gene's sigma is its root mean squared error."""
        mean = np.maximum(mean, 0)
        return cls.of(mean, np.sqrt(((mean - measured) ** 2).mean(axis=0)) + 1e-6)

    def __getitem__(self, spots: np.ndarray) -> Estimate:
        parts, traits = ({name: own[spots] for name, own in named.items()} for named in (self.parts, self.traits))
        return Estimate(
            self.mean[spots], self.sigma[spots], self.uncertainty[spots], self.distance[spots], parts, traits
        )


@dataclass(frozen=True, kw_only=True)
class ExpressionModel[Chosen: SpotSettings](Model[Chosen]):
    """From spots' image features to their expression."""

    # The training spots' landmarks, each from a fit without its inner fold. A model that has them anyway saves the
    # harness its refits. They are not among the model's arrays.
    inner_estimate: Estimate | None = None

    @classmethod
    @abstractmethod
    def fit(cls, training: SpotTraining, settings: Chosen, rng: np.random.Generator) -> Self:
        """Fit to all of the training's genes."""

    @abstractmethod
    def estimate(self, spots: Spots) -> Estimate:
        """`spots` are whole sections."""

    def estimate_leaking(self, spots: Spots, measured: np.ndarray) -> Estimate:
        """For an ablation whose settings say that it `leaks`: it may look at the landmarks that it is to predict."""
        raise NotImplementedError

    def for_new_patients(self) -> Self:
        """Called on a model of one patient, whose inner folds could not show what carries to a second."""
        return self

    def other_sigmas(self, spots: Spots, estimate: Estimate) -> dict[str, np.ndarray]:
        """Standard deviations [spots, landmarks] by other methods, whose intervals are shown beside the harness's."""
        return {}

    def fine_tuned(self, spots: Spots, rows: np.ndarray, measured: np.ndarray, rng: np.random.Generator) -> Self:
        """Adapted to one section, from the expression [rows, genes] of a few of its spots."""
        raise InputError("This model cannot be fine-tuned. Recalibrate it instead.")

    def notes(self) -> list[str]:
        """What the user should know of a newly fitted model."""
        return []
