"""The paper's baselines: a patient's cells become one summary, with no regard to where they lie."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from stratascope.data.arrays import Arrays, in_group, of_group
from stratascope.data.outcomes import Outcome
from stratascope.data.tissue import Features, Image, Tissue
from stratascope.errors import InputError, some
from stratascope.models.base_settings import OutcomeSettings
from stratascope.models.contracts import OutcomeModel, Scores
from stratascope.models.scaling import Scaling
from stratascope.models.tuning import Learner, apply_linear, tune, tuned_scores
from stratascope.settings import setting

MARKER_SUMMARIES = ("marker mean", "marker sum", "marker min", "marker max")
TYPE_SUMMARIES = ("type mean", "type sum")
_CELLS_AT_ONCE = 32_000


@dataclass(frozen=True, kw_only=True)
class SummarySettings(OutcomeSettings):
    summary: str | None = setting(
        None,
        "of a patient's cells; by default the mean of the markers, or else of the types",
        choices=(*MARKER_SUMMARIES, *TYPE_SUMMARIES),
    )

    @classmethod
    def baselines(cls, features: Features) -> dict[str, Self]:
        return {f", {summary}": cls(summary=summary) for summary in _offered(features)}

    def methods(self, title: str) -> list[str]:
        return [f"The model ({title}) took each patient's {self.summary or 'mean'}, and was tuned inside each fold."]


def _offered(features: Features) -> tuple[str, ...]:
    return (*(MARKER_SUMMARIES if features.markers else ()), *(TYPE_SUMMARIES if features.types else ()))


def _marker_statistics(image: Image, scaling: Scaling) -> np.ndarray:
    """[3, markers]: the sum, the minimum and the maximum."""
    pieces = (scaling(image.values[start : start + _CELLS_AT_ONCE]) for start in range(0, len(image), _CELLS_AT_ONCE))
    parts = np.array([(x.sum(axis=0, dtype=float), x.min(axis=0), x.max(axis=0)) for x in pieces])
    return np.array([parts[:, 0].sum(axis=0), parts[:, 1].min(axis=0), parts[:, 2].max(axis=0)])


def _by_image(tissue: Tissue, key: object, measure: Callable[[Image], np.ndarray]) -> np.ndarray:
    """All the baselines of a fold share one pass over the cells."""
    known = tissue.cache.setdefault(key, {})
    for held in tissue.held:
        if held.sample not in known:
            known[held.sample] = measure(held.load())
    return np.array([known[sample] for sample in tissue.samples])


def summarise(tissue: Tissue, summary: str, scaling: Scaling) -> np.ndarray:
    """[patients, markers or types]."""
    subject, statistic = summary.split()
    if subject == "type":
        types = len(tissue.features.types)
        values = _by_image(tissue, "types", lambda image: np.bincount(image.cell_type + 1, minlength=types + 1)[1:])
    else:
        key = tuple(array.tobytes() for array in vars(scaling).values())
        every = _by_image(tissue, key, lambda image: _marker_statistics(image, scaling))
        values = every[:, {"min": 1, "max": 2}.get(statistic, 0)]
    first_images = np.flatnonzero(np.diff(tissue.patient, prepend=-1))
    combine: Any = {"min": np.minimum, "max": np.maximum}.get(statistic, np.add)
    totals = combine.reduceat(values.astype(float), first_images)
    return totals / tissue.sizes[:, None] if statistic == "mean" else totals


@dataclass(frozen=True)
class SummaryModel(OutcomeModel[SummarySettings]):
    """A subclass gives the candidates to tune among, and how to apply what one of them learned."""

    scaling: Scaling
    tuned: Arrays

    @staticmethod
    @abstractmethod
    def candidates(outcome: Outcome) -> list[Learner]: ...

    @staticmethod
    def apply(learned: Arrays, design: np.ndarray) -> np.ndarray:
        return apply_linear(learned, design)

    @classmethod
    def fit(
        cls, tissue: Tissue, patients: np.ndarray, outcome: Outcome, settings: SummarySettings, rng: np.random.Generator
    ) -> Self:
        offered = _offered(tissue.features)
        if (summary := settings.summary or offered[0]) not in offered:
            raise InputError(f"This cohort's cells give the summaries {some(offered)}, and not '{summary}'.")
        training = tissue.only(patients)
        if (key := ("scaling", *training.samples)) not in tissue.cache:
            tissue.cache[key] = Scaling.fit(tissue, patients)
        scaling = tissue.cache[key]
        tuned, nested = tune(
            summarise(training, summary, scaling), outcome, cls.candidates(outcome), cls.apply, settings.seed
        )
        return cls(scaling, tuned, settings=replace(settings, summary=summary), nested_scores=nested)

    def design(self, tissue: Tissue) -> np.ndarray:
        return summarise(tissue, str(self.settings.summary), self.scaling)

    def score(self, tissue: Tissue) -> Scores:
        return Scores(tuned_scores(self.tuned, self.apply, self.design(tissue)))

    @property
    def needs_types(self) -> bool:
        return self.settings.summary in TYPE_SUMMARIES

    def to_arrays(self) -> Arrays:
        return in_group("model", self.tuned) | in_group("scaling", asdict(self.scaling))

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: SummarySettings) -> Self:
        return cls(Scaling(**of_group("scaling", arrays)), of_group("model", arrays), settings=settings)
