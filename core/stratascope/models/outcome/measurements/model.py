"""The measurements alone, under the contract for outcome models."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from stratascope.data.arrays import Arrays
from stratascope.data.outcomes import Outcome
from stratascope.data.tissue import Tissue
from stratascope.models.contracts import Explainer, Explanation, OutcomeModel, Scores
from stratascope.models.explaining import direction_of, image_explanations, support_scale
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
        """With no network to mask, an edge's mask is the mean of its two cells' support, from 0 to 1."""
        for patient, split in enumerate(split_scores(self.measured, tissue)):
            images = list(tissue.images([patient]))
            support = np.maximum(split.contribution @ direction_of(split.contribution), 0)
            kept = support**2 / (support**2 + support_scale(support) ** 2)
            by_image = np.split(kept, np.cumsum([len(image) for image in images])[:-1])
            masks = [own[np.array(image.graph.pairs)].mean(axis=0) for image, own in zip(images, by_image, strict=True)]
            yield from image_explanations(
                images, split.contribution, np.concatenate(masks), self.settings, reasons=split.reasons
            )

    def to_arrays(self) -> Arrays:
        return self.measured.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: MeasurementSettings) -> Self:
        return cls(Measured.from_arrays(arrays), settings=settings)
