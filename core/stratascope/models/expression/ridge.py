"""The fixed baselines for expression: a ridge on image features, and each gene's mean."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stratascope.data.spots import Spots, SpotTraining
from stratascope.models.base_settings import SpotSettings
from stratascope.models.contracts import Estimate, ExpressionModel
from stratascope.models.registry import ModelSpec
from stratascope.settings import setting

COMPONENTS = 256


@dataclass(frozen=True, kw_only=True)
class RidgeSettings(SpotSettings):
    all_crops: bool = setting(False, "read every crop, not the first alone")

    @classmethod
    def baselines(cls) -> dict[str, Self]:
        return {"": cls(), ", all crops": cls(all_crops=True)}


def _design(spots: Spots, settings: RidgeSettings) -> np.ndarray:
    return (spots.encoded.reshape(len(spots), -1) if settings.all_crops else spots.encoded[:, 0]).astype(float)


@dataclass(frozen=True)
class Ridge(ExpressionModel[RidgeSettings]):
    """Standardise, take 256 principal components, and choose the penalty by leave-one-out."""

    weights: np.ndarray  # [features, genes]
    intercept: np.ndarray

    @classmethod
    def fit(cls, training: SpotTraining, settings: RidgeSettings, rng: np.random.Generator) -> Self:
        from sklearn.decomposition import PCA
        from sklearn.linear_model import RidgeCV
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        design = _design(training.spots[training.rows], settings)
        steps = StandardScaler(), PCA(min(COMPONENTS, *design.shape), random_state=0), RidgeCV(np.logspace(-1, 7, 33))
        pipeline = make_pipeline(*steps).fit(design, training.expression)
        weights = (steps[2].coef_ @ steps[1].components_ / steps[0].scale_).T
        return cls(weights, pipeline.predict(np.zeros_like(design[:1]))[0], settings=settings)

    def estimate(self, spots: Spots) -> Estimate:
        return Estimate.of(_design(spots, self.settings) @ self.weights + self.intercept)


@dataclass(frozen=True, kw_only=True)
class ConstantSettings(SpotSettings):
    @classmethod
    def baselines(cls) -> dict[str, Self]:
        return {"": cls()}


@dataclass(frozen=True)
class Constant(ExpressionModel[ConstantSettings]):
    mean: np.ndarray

    @classmethod
    def fit(cls, training: SpotTraining, settings: ConstantSettings, rng: np.random.Generator) -> Self:
        return cls(training.expression.mean(axis=0), settings=settings)

    def estimate(self, spots: Spots) -> Estimate:
        return Estimate.of(np.tile(self.mean, (len(spots), 1)))


CONSTANT = ModelSpec("constant", "Each gene's mean", ConstantSettings, lambda: Constant)
RIDGE = ModelSpec("ridge", "Ridge", RidgeSettings, lambda: Ridge)
