"""The SpaCEy paper's rivals. They share its patches, its head, its inner folds and its search, and need torch."""

from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, Self

from stratascope.data.tissue import Features
from stratascope.models.base_settings import NetworkSettings
from stratascope.models.registry import ModelSpec
from stratascope.settings import setting


@dataclass(frozen=True, kw_only=True)
class RivalSettings(NetworkSettings):
    def methods(self, title: str) -> list[str]:
        return self.training_text(f"{title}, at width {self.width},")


@dataclass(frozen=True, kw_only=True)
class SpaceGmSettings(RivalSettings):
    @classmethod
    def baselines(cls, features: Features) -> dict[str, Self]:
        return {"": cls()} if features.types else {}


@dataclass(frozen=True, kw_only=True)
class WideSettings(RivalSettings):
    width: int = setting(32, "of the layers over cells", within=(2, 512))


@dataclass(frozen=True, kw_only=True)
class AliSettings(WideSettings):
    convolution: str = setting("gin", "the kind of message passing", choices=("gin", "gcn"))
    self_supervision: float = setting(1, "the weight of predicting neighbouring regions", within=(0, 100))

    def suggested(self, trial: Any) -> Self:
        return replace(
            super().suggested(trial),
            convolution=trial.suggest_categorical("convolution", ("gin", "gcn")),
            self_supervision=trial.suggest_float("self_supervision", 0.01, 10, log=True),
        )


def _load(module: str, name: str) -> Any:
    return getattr(import_module(f"{__name__}.{module}"), name)


SPACE_GM = ModelSpec("space-gm", "SPACE-GM", SpaceGmSettings, partial(_load, "space_gm", "SpaceGm"))
ALI = ModelSpec("ali", "Ali's graph network", AliSettings, partial(_load, "ali", "Ali"))
MIL = ModelSpec("mil", "Attention over cells", WideSettings, partial(_load, "mil", "Mil"))
