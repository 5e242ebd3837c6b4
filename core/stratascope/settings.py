"""What a user can choose about training and evaluation, with the defaults."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from stratascope.errors import InputError, some

Progress = Callable[[float, str], None]  # the share done, and what is happening
LAYERS = ("pna", "gat", "gatv2", "transformer")
AGGREGATORS = ("max", "min", "mean", "sum", "std", "var")
SCALERS = ("identity", "amplification", "attenuation", "linear", "inverse_linear")


def _check_ranges(settings: object, ranges: dict[str, tuple[float, float]]) -> None:
    for name, (low, high) in ranges.items():
        value = getattr(settings, name)
        if not low <= value <= high:
            raise InputError(f"The setting '{name}' must lie between {low} and {high}, not {value}.")


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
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

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        restored: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
        return cls(**restored)


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings:
    refits: int = 39
    covariates: tuple[str, ...] | None = None  # None: those named at import

    def __post_init__(self) -> None:
        _check_ranges(self, {"refits": (0, 10_000)})


def stage(progress: Progress, message: str, start: float, end: float) -> Callable[[float], None]:
    """Announce a stage of work, and give what reports the share of it that is done."""
    progress(start, message)
    return lambda share: progress(start + share * (end - start), message)
