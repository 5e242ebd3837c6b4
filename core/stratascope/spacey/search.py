"""Hyperparameter search with Optuna, among one fold's training patients alone."""

from dataclasses import replace
from typing import Any

import numpy as np
import optuna

from stratascope.graphs.tissue import Tissue
from stratascope.outcomes import Outcome
from stratascope.settings import AGGREGATORS, SCALERS, TrainSettings
from stratascope.spacey.model import Model, fit_model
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


def search_model(
    tissue: Tissue, patients: np.ndarray, outcome: Outcome, settings: TrainSettings, seed: list[int]
) -> Model:
    """The given settings against `settings.trials` others, judged by the network's scores on the same inner folds."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=int(np.random.default_rng(seed).integers(2**31)))
    study = optuna.create_study(direction="maximize", sampler=sampler)

    def fit(candidate: TrainSettings) -> tuple[float, Model]:
        model = fit_model(tissue, patients, outcome, candidate, np.random.default_rng(seed))
        return association(model.unseen_parts[..., -1], outcome), model

    best_fit, best = fit(settings)
    for _ in range(settings.trials):
        trial = study.ask()
        value, model = fit(_suggest(trial, settings))
        study.tell(trial, value)
        if value > best_fit:
            best_fit, best = value, model
    return best
