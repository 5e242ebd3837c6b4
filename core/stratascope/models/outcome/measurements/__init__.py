"""A ridge model of the screen's named measurements. It is SpaCEy's first part, and a model of its own."""

from dataclasses import dataclass
from importlib import import_module

from stratascope.models.base_settings import ExplainedSettings
from stratascope.models.registry import ModelSpec

METHODS = (
    "Inside each training fold, niches and thresholds were fitted, each measurement became normal scores, and a ridge "
    "model of the outcome's residuals weighed each family and each measurement by its evidence."
)


@dataclass(frozen=True, kw_only=True)
class MeasurementSettings(ExplainedSettings):
    def methods(self, title: str) -> list[str]:
        return [METHODS, self.importance_text()]


MEASUREMENTS = ModelSpec(
    "measurements",
    "Measurements alone",
    MeasurementSettings,
    lambda: import_module(f"{__name__}.model").MeasurementModel,
)
