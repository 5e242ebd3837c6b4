"""The measurements alone, under the contract for outcome models."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from stratascope.data.arrays import Arrays
from stratascope.data.outcomes import Outcome
from stratascope.data.tissue import Tissue
from stratascope.models.contracts import Explainer, Explanation, OutcomeModel, Scores
from stratascope.models.explaining import image_explanations
from stratascope.models.outcome.measurements import MeasurementSettings
from stratascope.models.outcome.measurements.fitted import Measured
from stratascope.models.outcome.measurements.reasons import split_scores


@dataclass(frozen=True)
class MeasurementModel(OutcomeModel[MeasurementSettings], Explainer):
    measured: Measured

    @classmethod
    def fit(
        cls,
        tissue: Tissue,
        patients: np.ndarray,
        outcome: Outcome,
        settings: MeasurementSettings,
        rng: np.random.Generator,
    ) -> Self:
        measured, out_of_fold = Measured.fit(tissue.only(patients), outcome, settings.seed)
        return cls(measured, settings=settings, nested_scores=out_of_fold)

    def score(self, tissue: Tissue) -> Scores:
        return self.measured.score(tissue)

    @property
    def needs_types(self) -> bool:
        return self.measured.has_types

    @property
    def reference_score(self) -> np.ndarray:
        return np.zeros(self.measured.weights.shape[1])

    def explain(self, tissue: Tissue) -> Iterator[Explanation]:
        for patient, split in enumerate(split_scores(self.measured, tissue)):
            yield from image_explanations(tissue.images([patient]), split.contribution, self.settings, split.reasons)

    def to_arrays(self) -> Arrays:
        return self.measured.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: MeasurementSettings) -> Self:
        return cls(Measured.from_arrays(arrays), settings=settings)
