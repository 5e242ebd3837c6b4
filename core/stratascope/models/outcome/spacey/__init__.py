"""SpaCEy: from a cell graph to outcome, explained. The rest of this package needs torch."""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Self

from stratascope.errors import counted
from stratascope.models.base_settings import ExplainedSettings, NetworkSettings
from stratascope.models.outcome.measurements import METHODS
from stratascope.models.registry import ModelSpec
from stratascope.settings import setting

LAYER_TITLES = {"pna": "PNA", "gat": "GAT", "gatv2": "GATv2", "transformer": "graph Transformer"}
AGGREGATORS = ("max", "min", "mean", "sum", "std", "var")
SCALERS = ("identity", "amplification", "attenuation", "linear", "inverse_linear")


@dataclass(frozen=True, kw_only=True)
class TrainSettings(ExplainedSettings, NetworkSettings):
    """SpaCEy's settings."""

    layer: str = setting("pna", "the kind of message passing", choices=tuple(LAYER_TITLES))
    aggregators: tuple[str, ...] = setting(("max",), "of PNA", choices=AGGREGATORS)
    scalers: tuple[str, ...] = setting(("identity",), "of PNA", choices=SCALERS)
    heads: int = setting(1, "of an attention layer", within=(1, 16))
    depth: int = setting(2, "message-passing layers", within=(1, 8))
    epochs: int = setting(16, "at most; the best is chosen inside each training fold", within=(1, 10_000))
    pretraining: int = setting(2, "steps without outcomes, for each epoch with them", within=(0, 100))
    without_measurements: bool = setting(False, "leave out the named measurements")
    network_only: bool = setting(False, "leave out the measurements and the linear parts, as in the paper")

    @property
    def measures(self) -> bool:
        return not (self.network_only or self.without_measurements)

    def suggested(self, trial: Any) -> Self:
        chosen = super().suggested(trial)
        if self.layer != "pna":
            return replace(chosen, heads=trial.suggest_categorical("heads", (1, 3, 5)))
        return replace(
            chosen,
            aggregators=(trial.suggest_categorical("aggregator", AGGREGATORS),),
            scalers=(trial.suggest_categorical("scaler", SCALERS),),
        )

    def methods(self, title: str) -> list[str]:
        detail = f"aggregators {', '.join(self.aggregators)}" if self.layer == "pna" else counted(self.heads, "head")
        layers = counted(self.depth, f"{LAYER_TITLES[self.layer]} layer")
        first = ["It first learned to predict each cell's inputs and surroundings, without outcomes."]
        blended = "It was blended with linear models of means and contacts"
        blend = [f"{blended}, and with a model of named measurements.", METHODS] if self.measures else [f"{blended}."]
        return [
            *self.training_text(f"{title}, with {layers} ({detail}; width {self.width}; dropout {self.dropout:g}),"),
            *(first if self.pretraining else []),
            *([] if self.network_only else blend),
            self.importance_text(),
        ]


SPACEY = ModelSpec(
    "spacey",
    "SpaCEy",
    TrainSettings,
    lambda: import_module(f"{__name__}.model").SpaCEy,
    {
        "means": "Patient means",
        "contacts": "Means and contacts",
        "network": "SpaCEy's network alone",
        "without network": "SpaCEy without its network",
    },
)
