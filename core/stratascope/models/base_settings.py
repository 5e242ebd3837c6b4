"""The settings that the harness reads. Each model's one class of settings extends one of these."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from stratascope.data.tissue import Features
from stratascope.settings import ENCODER_PRESETS, LARGEST_SEED, Settings, setting

HOLD_OUTS = ("patient", "section", "block", "spot")


@dataclass(frozen=True, kw_only=True)
class OutcomeSettings(Settings):
    folds: int = setting(5, "of the cross-validation", within=(2, 20))
    fold_column: str | None = setting(None, "a clinical column that gives the folds, such as the hospital")
    repeats: int = setting(1, "of the cross-validation, with new folds", within=(1, 100))
    seeds: int = setting(1, "fits of each cross-validation, with new starting weights", within=(1, 100))
    seed: int = setting(0, "the same seed gives the same run", within=(0, LARGEST_SEED))
    min_cells: int = setting(100, "smaller images are left out", within=(3, 10_000_000))
    resolution: float = setting(0.5, "of the patients' Leiden clusters", within=(0.01, 10))

    @classmethod
    def baselines(cls, features: Features) -> dict[str, Self]:
        """What `evaluate` fits of this model beside another's run, by what to add to the model's name."""
        return {"": cls()}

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
class SpotSettings(Settings):
    INTERVAL_VARIANTS: ClassVar[tuple[str, ...]] = ()  # those of `variants` whose other intervals are scored too

    encoder: str = setting(
        ENCODER_PRESETS["dinov2"], f"a Hugging Face id, a folder, colour, or {', '.join(ENCODER_PRESETS)}"
    )
    genes: int = setting(250, "landmarks, chosen by Moran's I", within=(3, 2000))
    decoded: int = setting(100, "further genes to predict", within=(0, 2000))
    hold_out: str | None = setting(None, "by default the first that has two units", choices=HOLD_OUTS)
    reserve: bool = setting(False, "keep one unit untouched until evaluation")
    crops: tuple[float, ...] = setting((155, 310), "widths in microns", within=(10, 2000), longest=5)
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

    def variants(self, ablations: bool) -> dict[str, Self]:
        """What `evaluate` fits besides more seeds and shuffled labels, by name."""
        return {}
