"""Hyperparameter search with Optuna, among one fold's training patients alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna

from stratascope.models.base_settings import TunedSettings
from stratascope.models.contracts import OutcomeModel


class Search:
    """Other settings against those of a first model, by each model's fit on the same inner folds."""

    def __init__(self, first: OutcomeModel[Any], seed: list[int]) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=int(np.random.default_rng(seed).integers(2**31)))
        self.study = optuna.create_study(direction="maximize", sampler=sampler)
        self.settings, self.best, self.asked = first.settings, first, list[optuna.Trial]()

    def ask(self, count: int) -> list[TunedSettings]:
        self.asked = [self.study.ask() for _ in range(count)]
        return [self.settings.suggested(trial) for trial in self.asked]

    def tell(self, models: Sequence[OutcomeModel[Any]]) -> None:
        for trial, model in zip(self.asked, models, strict=True):
            self.study.tell(trial, model.inner_fit)
        self.best = max([self.best, *models], key=lambda model: model.inner_fit)
