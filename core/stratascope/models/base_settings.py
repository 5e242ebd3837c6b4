"""The settings that the harness reads. Each model's one class of settings extends one of these."""

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

from stratascope.data.tissue import Features
from stratascope.errors import counted
from stratascope.settings import ENCODER_PRESETS, LARGEST_SEED, Settings, setting
from stratascope.spatial.importance import HOPS, IMPORTANT_SHARE

HOLD_OUTS = ("patient", "section", "block", "spot")


@dataclass(frozen=True, kw_only=True)
class OutcomeSettings(Settings):
    folds: int = setting(5, "of the cross-validation", within=(2, 20))
    fold_column: str | None = setting(None, "a clinical column that gives the folds, such as the hospital")
    repeats: int = setting(1, "of the cross-validation, with new folds", within=(1, 100))
    seeds: int = setting(1, "fits of each cross-validation, with new starting weights", within=(1, 100))
    seed: int = setting(0, "the same seed gives the same run", within=(0, LARGEST_SEED))
    min_cells: int = setting(100, "smaller images are left out", within=(3, 10_000_000))
    without_types: bool = setting(False, "where there are markers, take only those, as the SpaCEy paper does")
    resolution: float = setting(0.5, "of the patients' Leiden clusters", within=(0.01, 10))

    @classmethod
    def baselines(cls, features: Features) -> dict[str, Self]:
        """What `evaluate` fits of this model beside another's run, by what to add to the model's name."""
        return {"": cls()}

    def as_much_tuned_as(self, other: OutcomeSettings) -> Self:
        """For a baseline: with the run's seed, and any numbers of epochs and trials that were chosen for it."""
        chosen = other.changed()
        return replace(
            self,
            **{name: chosen[name] for name in ("seed", "epochs", "trials") if name in chosen and hasattr(self, name)},
        )

    def methods(self, title: str) -> list[str]:
        """Sentences for a report, on what was fitted."""
        return [f"The model was {title} (seed {self.seed})."]


@dataclass(frozen=True, kw_only=True)
class TunedSettings(OutcomeSettings):
    """For a model that gives its `inner_fit`, so that the harness can search for better settings."""

    trials: int = setting(0, "of a hyperparameter search inside each training fold", within=(0, 1000))

    def suggested(self, trial: Any) -> Self:
        """The settings to try in one of Optuna's trials."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(TunedSettings):
    """For a network over cells. All have the same inner folds and the same search, so that they compare fairly."""

    width: int = setting(16, "of the layers over cells", within=(2, 512))
    dense: int = setting(32, "the width of the dense layer", within=(2, 2048))
    dropout: float = setting(0.2, "of the dense layer", within=(0, 0.9))
    learning_rate: float = setting(0.005, "of AdamW", within=(1e-6, 1))
    weight_decay: float = setting(0.01, "of AdamW", within=(0, 1))
    epochs: int = setting(24, "at most; the best is chosen inside each training fold", within=(1, 10_000))
    batch_size: int = setting(16, "patients a step", within=(4, 4096))
    cells_per_step: int = setting(1024, "cells sampled from a patient in a step", within=(64, 10_000_000))

    def suggested(self, trial: Any) -> Self:
        return replace(
            self,
            width=trial.suggest_categorical("width", (16, 32, 64, 128)),
            dense=trial.suggest_categorical("dense", (32, 64, 128, 256)),
            dropout=trial.suggest_float("dropout", 0.1, 0.3),
            learning_rate=trial.suggest_float("learning_rate", 1e-4, 0.1, log=True),
            weight_decay=trial.suggest_float("weight_decay", 1e-5, 0.1, log=True),
        )

    def training_text(self, subject: str) -> list[str]:
        searched = f"Inside each training fold, {counted(self.trials, 'trial')} of a search could change those sizes."
        return [
            f"{subject} was trained for at most {counted(self.epochs, 'epoch')} at a learning rate of "
            f"{self.learning_rate:g} (seed {self.seed}).",
            "Its loss was the Cox partial likelihood with Efron's ties for survival, and cross-entropy for classes.",
            *([searched] if self.trials else []),
        ]


@dataclass(frozen=True, kw_only=True)
class ExplainedSettings(OutcomeSettings):
    hops: int = setting(HOPS, "the reach of cell importance", within=(1, 5))
    important_share: float = setting(IMPORTANT_SHARE, "of each image's cells", within=(0.001, 1))

    def importance_text(self) -> str:
        return (
            f"A cell's importance is the mean support for the patient's score within "
            f"{counted(self.hops, 'hop')}, and the top {100 * self.important_share:g}% of each image count as "
            "important."
        )


@dataclass(frozen=True, kw_only=True)
class SpotSettings(Settings):
    INTERVAL_VARIANTS: ClassVar[tuple[str, ...]] = ()  # those of `variants` whose other intervals are scored too

    WHEN_ABSENT: ClassVar = {"raw_stain": True, "stain_share": 0, "plain_encoding": True}

    encoder: str = setting(
        ENCODER_PRESETS["dinov2"], f"a Hugging Face id, a folder, colour, or {', '.join(ENCODER_PRESETS)}"
    )
    genes: int = setting(250, "landmarks, chosen by Moran's I", within=(3, 2000))
    decoded: int = setting(100, "further genes to predict", within=(0, 2000))
    hold_out: str | None = setting(None, "by default the first that has two units", choices=HOLD_OUTS)
    reserve: bool = setting(False, "keep one unit untouched until evaluation")
    crops: tuple[float, ...] = setting((155, 310), "widths in microns", within=(10, 2000), longest=5)
    views: int = setting(1, "turns and mirror images of each crop to average; each is encoded", within=(1, 8))
    raw_stain: bool = setting(False, "leave each section's stain as it is")
    stain_share: float = setting(0.4, "the weight of stain statistics beside the encoder's features", within=(0, 0.99))
    plain_encoding: bool = setting(False, "ImageNet's preprocessing and class and mean tokens, not the encoder's own")
    string: str | None = setting(None, "a file of STRING's links, or 'download' for the human ones")
    string_threshold: int = setting(700, "the lowest score of a link", within=(0, 1000))
    shuffle_labels: bool = setting(False, "the negative control")
    seed: int = setting(0, "the same seed gives the same run", within=(0, LARGEST_SEED))

    @property
    def leaks(self) -> bool:
        """Whether this is an ablation that looks at held-out expression."""
        return False

    @classmethod
    def baselines(cls) -> dict[str, Self]:
        """What every training fits of this model beside its own, by what to add to the name. They must be quick."""
        return {}

    @classmethod
    def beside(cls, other: SpotSettings) -> Self:
        """For another model on the same features, folds and genes, with any number of epochs that was chosen."""
        shared = {own.name for own in fields(SpotSettings)} | ({"epochs"} if hasattr(cls, "epochs") else set())
        return cls(**{name: value for name, value in other.changed().items() if name in shared})

    def variants(self, ablations: bool) -> dict[str, Self]:
        """What `evaluate` fits besides more seeds and shuffled labels, by name."""
        return {}
