"""Hyperparameter search with Optuna, among one fold's training patients alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import optuna

from stratascope.outcomes import Outcome
from stratascope.settings import AGGREGATORS, SCALERS, TrainSettings
from stratascope.spacey.model import Model
from stratascope.stats.regression import association


def _suggest(trial: optuna.Trial, settings: TrainSettings) -> TrainSettings:
    chosen: dict[str, Any] = {
        "width": trial.suggest_categorical("width", (16, 32, 64, 128)),
        "dense": trial.suggest_categorical("dense", (32, 64, 128, 256)),
        "dropout": trial.suggest_float("dropout", 0.1, 0.3),
        "learning_rate": trial.suggest_float("learning_rate", 1e-4, 0.1, log=True),
        "weight_decay": trial.suggest_float("weight_decay", 1e-5, 0.1, log=True),
    }
    if settings.layer == "pna":
        chosen["aggregators"] = (trial.suggest_categorical("aggregator", AGGREGATORS),)
        chosen["scalers"] = (trial.suggest_categorical("scaler", SCALERS),)
    else:
        chosen["heads"] = trial.suggest_categorical("heads", (1, 3, 5))
    return replace(settings, **chosen)


class Search:
    """Other settings against those of a first model, judged by the network's scores on the same inner folds."""

    def __init__(self, first: Model, outcome: Outcome, seed: list[int]) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=int(np.random.default_rng(seed).integers(2**31)))
        self.study = optuna.create_study(direction="maximize", sampler=sampler)
        self.settings, self.outcome, self.best, self.asked = first.settings, outcome, first, list[optuna.Trial]()

    def _fit(self, model: Model) -> float:
        return association(model.unseen_parts[..., -1], self.outcome)

    def ask(self, count: int) -> list[TrainSettings]:
        self.asked = [self.study.ask() for _ in range(count)]
        return [_suggest(trial, self.settings) for trial in self.asked]

    def tell(self, models: Sequence[Model]) -> None:
        for trial, model in zip(self.asked, models, strict=True):
            self.study.tell(trial, self._fit(model))
        self.best = max([self.best, *models], key=self._fit)
