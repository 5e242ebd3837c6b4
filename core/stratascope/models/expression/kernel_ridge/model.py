"""The kernel ridge under the contract for expression models."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from stratascope.data.arrays import Arrays, in_group, of_group
from stratascope.data.spots import Spots, SpotTraining
from stratascope.models.contracts import Estimate, ExpressionModel
from stratascope.models.expression.kernel_ridge import KernelRidgeSettings
from stratascope.models.expression.kernel_ridge.basis import Basis
from stratascope.models.expression.kernel_ridge.solver import Solver


@dataclass(frozen=True)
class KernelRidge(ExpressionModel[KernelRidgeSettings]):
    basis: Basis
    intercept: np.ndarray
    trend_weights: np.ndarray
    kernel_weights: np.ndarray
    error_spread: np.ndarray

    @classmethod
    def fit(cls, training: SpotTraining, settings: KernelRidgeSettings, rng: np.random.Generator) -> Self:
        """The landmarks are solved apart from any further genes, so that those do not change them."""
        solver = Solver(training, settings.stain_share, rng)
        solutions = [solver.solve(own) for own in np.hsplit(training.expression, [training.landmarks]) if own.size]
        intercept, trend_weights, kernel_weights, out_of_fold = (
            np.hstack([getattr(solution, name) for solution in solutions])
            for name in ("intercept", "trend_weights", "kernel_weights", "out_of_fold")
        )
        inner = replace(Estimate.out_of_fold(out_of_fold, training.expression), distance=solver.out_of_fold_distance())
        return cls(
            solver.basis,
            intercept,
            trend_weights,
            kernel_weights,
            inner.sigma[0],
            settings=settings,
            inner_estimate=inner,
        )

    def estimate(self, spots: Spots) -> Estimate:
        trend = self.intercept + self.basis.linear(spots) @ self.trend_weights
        mean = np.maximum(trend + self.basis.kernel(spots) @ self.kernel_weights, 0)
        return replace(Estimate.of(mean, self.error_spread), distance=self.basis.distances(spots).min(axis=1))

    def for_new_patients(self) -> Self:
        return replace(self, kernel_weights=np.zeros_like(self.kernel_weights))

    def to_arrays(self) -> Arrays:
        return super().to_arrays() | in_group("basis", asdict(self.basis))

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: KernelRidgeSettings) -> Self:
        own: dict[str, Any] = of_group("model", arrays)
        return cls(Basis(**of_group("basis", arrays)), **own, settings=settings)
