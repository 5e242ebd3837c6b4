"""A kernel ridge on image features: a model of its own, and the start of HierarchicalDAEW."""

from dataclasses import dataclass
from importlib import import_module
from typing import Self

from stratascope.models.base_settings import SpotSettings
from stratascope.models.registry import ModelSpec


@dataclass(frozen=True, kw_only=True)
class KernelRidgeSettings(SpotSettings):
    @classmethod
    def baselines(cls) -> dict[str, Self]:
        return {"": cls()}


KERNEL_RIDGE = ModelSpec(
    "kernel-ridge", "Kernel ridge", KernelRidgeSettings, lambda: import_module(f"{__name__}.model").KernelRidge
)
