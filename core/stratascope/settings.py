"""What a user can choose about training and evaluation, with the defaults."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from stratascope.errors import InputError, some

Progress = Callable[[float, str], None]  # the share done, and what is happening
LAYERS = ("pna", "gat", "gatv2", "transformer")
AGGREGATORS = ("max", "min", "mean", "sum", "std", "var")
HOLD_OUTS = ("patient", "section", "block", "spot")
SPOT_LAYERS = ("daew", "mlp", "gcn", "gat", "sage")
EDGE_TYPES = ("histology", "morphology", "none", "measured-leaking")
BRIDGED_GENES = 50
COLOUR_ENCODER = "colour"
ENCODER_PRESETS = {
    "dinov2": "facebook/dinov2-small",
    "uni": "MahmoodLab/UNI",
    "gigapath": "prov-gigapath/prov-gigapath",
    "phikon": "owkin/phikon",
    "resnet50": "microsoft/resnet-50",
}
SCALERS = ("identity", "amplification", "attenuation", "linear", "inverse_linear")


def _check_ranges(settings: object, ranges: dict[str, tuple[float, float]]) -> None:
    for name, (low, high) in ranges.items():
        value = getattr(settings, name)
        if not low <= value <= high:
            raise InputError(f"The setting '{name}' must lie between {low} and {high}, not {value}.")


class _Settings:
    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        restored: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
        return cls(**restored)


@dataclass(frozen=True, kw_only=True)
class TrainSettings(_Settings):
    layer: str = "pna"
    aggregators: tuple[str, ...] = ("max",)
    scalers: tuple[str, ...] = ("identity",)
    heads: int = 1
    depth: int = 2
    width: int = 16
    dense: int = 32
    dropout: float = 0.2
    learning_rate: float = 0.01
    weight_decay: float = 0.01
    epochs: int = 24
    batch_size: int = 16
    cells_per_step: int = 1024
    network_only: bool = False
    trials: int = 0
    folds: int = 5
    fold_column: str | None = None  # a clinical column that gives the folds instead
    repeats: int = 1
    seeds: int = 1
    seed: int = 0
    min_cells: int = 100
    hops: int = 2
    important_share: float = 0.1
    resolution: float = 0.5

    def __post_init__(self) -> None:
        named = {"layer": (self.layer,), "aggregators": self.aggregators, "scalers": self.scalers}
        for (name, chosen), known in zip(named.items(), (LAYERS, AGGREGATORS, SCALERS), strict=True):
            if not chosen or not set(chosen) <= set(known):
                raise InputError(f"The setting '{name}' takes {some(known)}, not {some(chosen) or 'nothing'}.")
        _check_ranges(
            self,
            {
                "heads": (1, 16),
                "depth": (1, 8),
                "width": (2, 512),
                "dense": (2, 2048),
                "dropout": (0, 0.9),
                "learning_rate": (1e-6, 1),
                "weight_decay": (0, 1),
                "epochs": (1, 10_000),
                "batch_size": (4, 4096),
                "cells_per_step": (64, 10_000_000),
                "trials": (0, 1000),
                "folds": (2, 20),
                "repeats": (1, 100),
                "seeds": (1, 100),
                "seed": (0, 2**31 - 1),
                "min_cells": (3, 10_000_000),
                "hops": (1, 5),
                "important_share": (0.001, 1),
                "resolution": (0.01, 10),
            },
        )


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(_Settings):
    refits: int = 39
    covariates: tuple[str, ...] | None = None  # None: those named at import
    seeds: int = 3  # this and the rest are for the expression model
    ablations: bool = False

    def __post_init__(self) -> None:
        _check_ranges(self, {"refits": (0, 10_000), "seeds": (1, 100)})


@dataclass(frozen=True, kw_only=True)
class ExpressionSettings(_Settings):
    genes: int = 250
    decoded: int = 100
    hold_out: str | None = None  # None: patients, else sections, else blocks
    reserve: bool = False
    encoder: str = ENCODER_PRESETS["dinov2"]
    crops: tuple[float, ...] = (155, 310)
    string: str | None = None
    string_threshold: int = 700
    layer: str = "daew"
    edge_types: str = "histology"
    from_scratch: bool = False
    flat: bool = False
    fixed_gates: bool = False
    depth: int = 2
    width: int = 128
    neighbours: int = 4
    resolution: float = 0.7
    contrastive: float = 0.1
    temperature: float = 0.1
    dropout: float = 0.3
    learning_rate: float = 0.002
    epochs: int = 150
    patience: int = 15
    shuffle_labels: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name, known in {"hold_out": HOLD_OUTS, "layer": SPOT_LAYERS, "edge_types": EDGE_TYPES}.items():
            if getattr(self, name) not in (*known, getattr(ExpressionSettings, name)):
                raise InputError(f"The setting '{name}' takes {some(known)}, not '{getattr(self, name)}'.")
        if not 0 < len(self.crops) <= 5 or not all(10 <= width <= 2000 for width in self.crops):
            raise InputError("The setting 'crops' takes up to five widths, from 10 to 2,000 microns.")
        ranges: dict[str, tuple[float, float]] = {
            "genes": (3, 2000),
            "decoded": (0, 2000),
            "string_threshold": (0, 1000),
        }
        ranges |= {"depth": (1, 8), "width": (2, 2048), "neighbours": (1, 32), "resolution": (0.01, 10)}
        ranges |= {"contrastive": (0, 10), "temperature": (0.001, 10), "dropout": (0, 0.9), "learning_rate": (1e-6, 1)}
        _check_ranges(self, ranges | {"epochs": (1, 10_000), "patience": (1, 10_000), "seed": (0, 2**31 - 1)})


@dataclass(frozen=True, kw_only=True)
class ShareOptions:
    columns: Sequence[str] = ()  # the clinical columns to carry
    outcomes: Sequence[str] = ()  # none: those that the runs are about
    keep_ids: bool = False


def stage(progress: Progress, message: str, start: float, end: float) -> Callable[[float], None]:
    """Announce a stage of work, and give what reports the share of it that is done."""
    progress(start, message)
    return lambda share: progress(start + share * (end - start), message)
