"""The HierarchicalDAEW paper's nine rivals, each on the harness's frozen features. Their modules need torch."""

from dataclasses import dataclass
from importlib import import_module

from stratascope.errors import InputError
from stratascope.models.base_settings import SpotSettings
from stratascope.models.registry import ModelSpec
from stratascope.settings import setting

HEADS = 4


@dataclass(frozen=True, kw_only=True)
class SpotRivalSettings(SpotSettings):
    width: int = setting(64, f"of the layers; a multiple of {HEADS}", within=(HEADS, 2048))
    dropout: float = setting(0.3, "of the features and before the output", within=(0, 0.9))
    learning_rate: float = setting(0.006, "of the optimiser", within=(1e-6, 1))
    epochs: int = setting(40, "at most; the best is chosen on inner folds", within=(1, 10_000))
    patience: int = setting(8, "epochs without improvement before stopping", within=(1, 10_000))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % HEADS:
            raise InputError(f"The setting 'width' is shared among {HEADS} heads, so it cannot be {self.width}.")


def _spec(name: str, title: str) -> ModelSpec:
    return ModelSpec(name, title, SpotRivalSettings, lambda: import_module(f"{__name__}.{name}").Model)


ST_NET = _spec("stnet", "ST-Net")
HISTOGENE = _spec("histogene", "HisToGene")
HIST2ST = _spec("hist2st", "Hist2ST")
BLEEP = _spec("bleep", "BLEEP")
EGGN = _spec("eggn", "EGGN")
TRIPLEX = _spec("triplex", "TRIPLEX")
SEPAL = _spec("sepal", "SEPAL")
MERGE = _spec("merge", "MERGE")
THITOGENE = _spec("thitogene", "THItoGene")
