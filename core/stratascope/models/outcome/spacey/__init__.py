"""SpaCEy: from a cell graph to outcome, explained. The rest of this package needs torch."""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Self

from stratascope.errors import counted
from stratascope.models.base_settings import TunedSettings
from stratascope.models.registry import ModelSpec
from stratascope.settings import setting
from stratascope.spatial.importance import HOPS, IMPORTANT_SHARE

LAYER_TITLES = {"pna": "PNA", "gat": "GAT", "gatv2": "GATv2", "transformer": "graph Transformer"}
AGGREGATORS = ("max", "min", "mean", "sum", "std", "var")
SCALERS = ("identity", "amplification", "attenuation", "linear", "inverse_linear")


@dataclass(frozen=True, kw_only=True)
class TrainSettings(TunedSettings):
    """SpaCEy's settings."""

    layer: str = setting("pna", "the kind of message passing", choices=tuple(LAYER_TITLES))
    aggregators: tuple[str, ...] = setting(("max",), "of PNA", choices=AGGREGATORS)
    scalers: tuple[str, ...] = setting(("identity",), "of PNA", choices=SCALERS)
    heads: int = setting(1, "of an attention layer", within=(1, 16))
    depth: int = setting(2, "message-passing layers", within=(1, 8))
    width: int = setting(16, "of the message-passing layers", within=(2, 512))
    dense: int = setting(32, "the width of the dense layer", within=(2, 2048))
    dropout: float = setting(0.2, "of the dense layer", within=(0, 0.9))
    learning_rate: float = setting(0.01, "of AdamW", within=(1e-6, 1))
    weight_decay: float = setting(0.01, "of AdamW", within=(0, 1))
    epochs: int = setting(24, "at most; the best is chosen inside each training fold", within=(1, 10_000))
    batch_size: int = setting(16, "patients a step", within=(4, 4096))
    cells_per_step: int = setting(1024, "cells sampled from a patient in a step", within=(64, 10_000_000))
    network_only: bool = setting(False, "leave out the linear parts, as in the paper")
    hops: int = setting(HOPS, "the reach of cell importance", within=(1, 5))
    important_share: float = setting(IMPORTANT_SHARE, "of each image's cells", within=(0.001, 1))

    def suggested(self, trial: Any) -> Self:
        chosen: dict[str, Any] = {
            "width": trial.suggest_categorical("width", (16, 32, 64, 128)),
            "dense": trial.suggest_categorical("dense", (32, 64, 128, 256)),
            "dropout": trial.suggest_float("dropout", 0.1, 0.3),
            "learning_rate": trial.suggest_float("learning_rate", 1e-4, 0.1, log=True),
            "weight_decay": trial.suggest_float("weight_decay", 1e-5, 0.1, log=True),
        }
        if self.layer == "pna":
            chosen["aggregators"] = (trial.suggest_categorical("aggregator", AGGREGATORS),)
            chosen["scalers"] = (trial.suggest_categorical("scaler", SCALERS),)
        else:
            chosen["heads"] = trial.suggest_categorical("heads", (1, 3, 5))
        return replace(self, **chosen)

    def methods(self, title: str) -> list[str]:
        detail = f"aggregators {', '.join(self.aggregators)}" if self.layer == "pna" else counted(self.heads, "head")
        layers = counted(self.depth, f"{LAYER_TITLES[self.layer]} layer")
        blended = "" if self.network_only else ", and blended with linear models of means and contacts"
        searched = f"Inside each training fold, {counted(self.trials, 'trial')} of a search could change those sizes."
        return [
            f"{title}, with {layers} ({detail}; width {self.width}; dropout {self.dropout:g}), was trained for at most "
            f"{counted(self.epochs, 'epoch')} at a learning rate of {self.learning_rate:g} "
            f"(seed {self.seed}){blended}.",
            "Its loss was the Cox partial likelihood with Efron's ties for survival, and cross-entropy for classes.",
            *([searched] if self.trials else []),
            f"A cell's importance is the mean edge mask within {counted(self.hops, 'hop')}, and the top "
            f"{100 * self.important_share:g}% of each image count as important.",
        ]


SPACEY = ModelSpec(
    "spacey",
    "SpaCEy",
    TrainSettings,
    lambda: import_module(f"{__name__}.model").SpaCEy,
    {"means": "Patient means", "contacts": "Means and contacts", "network": "SpaCEy's network alone"},
)
