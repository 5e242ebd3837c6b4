"""Expression models fitted fold by fold, and scored on the spots that they never saw."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from stratascope.evaluation.conformal import CalibratedModel
from stratascope.evaluation.spot_folds import Plan, SectionData, fold_training
from stratascope.models import registry
from stratascope.models.base_settings import SpotSettings
from stratascope.models.contracts import Estimate, ExpressionModel
from stratascope.models.registry import Estimator
from stratascope.stats.agreement import section_scores, whole_section
from stratascope.stats.intervals import coverage, ence
from stratascope.stats.survival import Z_90


@dataclass(frozen=True)
class SectionEstimate:
    """One model's estimate for spots of one section that it did not train on."""

    fold: int
    section: int
    rows: np.ndarray
    model: CalibratedModel
    estimate: Estimate
    measured: np.ndarray  # NaN for spots that are not scored
    scored: np.ndarray
    other_sigmas: Mapping[str, np.ndarray]
    is_of_new_patient: bool

    def part(self, values: np.ndarray, decoded: bool = False) -> np.ndarray:
        """The scored spots' landmarks, or their decoded genes."""
        return values[self.scored, self.model.landmarks :] if decoded else values[self.scored, : self.model.landmarks]

    @property
    def error(self) -> np.ndarray:
        return self.measured - self.estimate.mean

    def scores(self, name: str, predicted: np.ndarray, *, decoded: bool = False) -> pd.DataFrame:
        """`predicted` is for the scored spots."""
        genes = self.model.genes[self.model.landmarks :] if decoded else self.model.genes[: self.model.landmarks]
        return section_scores(predicted, self.part(self.measured, decoded), genes).assign(
            model=name, fold=self.fold, section=self.section
        )

    def interval_scores(
        self, name: str, sigma: np.ndarray, multiplier: float, *, decoded: bool = False
    ) -> pd.DataFrame:
        """Coverage, width and ENCE of the intervals mean ± multiplier · sigma, as rows of `scores`."""
        error, sigma = self.part(self.error, decoded), self.part(sigma, decoded)
        found = {}
        if np.isfinite(error).any():
            found = {
                "coverage_90": coverage(error, multiplier * sigma),
                "width_90": 2 * multiplier * sigma.mean(),
                "ence": ence(error, sigma),
            }
        return whole_section(found).assign(model=name, fold=self.fold, section=self.section)

    def own_scores(self, name: str) -> Iterator[pd.DataFrame]:
        """Rows of `scores` for the landmarks, and apart from them for any decoded genes."""
        for decoded in (False, True) if self.model.landmarks < len(self.model.genes) else (False,):
            label = f"{name}, decoded genes" if decoded else name
            yield self.scores(label, self.part(self.estimate.mean, decoded), decoded=decoded)
            yield self.interval_scores(label, self.estimate.sigma, self.model.multiplier, decoded=decoded)

    def part_scores(self) -> Iterator[pd.DataFrame]:
        """Of the baselines that the model carries within it."""
        for (name, values), decoded in product(self.estimate.parts.items(), (False, True)):
            if np.isfinite(predicted := self.part(values, decoded)).any():
                yield self.scores(f"{name}, decoded genes" if decoded else name, predicted, decoded=decoded)

    def other_interval_scores(self, name: str) -> Iterator[pd.DataFrame]:
        for method, sigma in self.other_sigmas.items():
            yield self.interval_scores(f"{name}, {method} intervals", sigma, Z_90)


def estimate_sections(
    data: SectionData,
    model: CalibratedModel,
    wanted: np.ndarray,
    fold: int,
    scorable: np.ndarray | bool = True,
    *,
    of_new_patients: Container[int] = (),
    other_intervals: bool = False,
) -> list[SectionEstimate]:
    """Of the `wanted` spots. Each section is predicted whole, so a held-out spot keeps its neighbours.

    `of_new_patients` are the sections of other patients than the only one that the model trained on.
    """
    found = []
    for section in np.unique(data.spots.section[wanted]):
        whole, is_new = np.flatnonzero(data.spots.section == section), section in of_new_patients
        values, own = data.measured[whole].values(model.genes), wanted[whole]
        used = model.for_new_patients() if is_new else model
        estimate, scored = used.estimate(data.spots[whole], values), (data.passed & scorable)[whole[own]]
        others = used.model.other_sigmas(data.spots[whole], estimate) if other_intervals else {}
        measured = np.where(scored[:, None], values[own], np.nan)
        sigmas = {method: sigma[own] for method, sigma in others.items()}
        found.append(SectionEstimate(fold, section, whole[own], used, estimate[own], measured, scored, sigmas, is_new))
    return found


def estimate_fold(
    data: SectionData, plan: Plan, model: CalibratedModel, fold: int, *, other_intervals: bool = False
) -> list[SectionEstimate]:
    """Of the spots that the fold holds out."""
    new = plan.of_new_patients(data, fold)
    return estimate_sections(
        data, model, plan.folds == fold, fold, of_new_patients=new, other_intervals=other_intervals
    )


@dataclass(frozen=True)
class SpotFold:
    model: CalibratedModel
    candidates: pd.DataFrame  # of its gene panel
    baselines: dict[str, ExpressionModel[Any]]  # fitted to its landmarks

    def scores(self, data: SectionData, held_out: Sequence[SectionEstimate]) -> Iterator[pd.DataFrame]:
        """The model's, its other kinds of interval's, and the baselines'."""
        name = self.model.estimator.name
        for one in held_out:
            yield from one.own_scores(name)
            whole = np.flatnonzero(data.spots.section == one.section)
            for label, baseline in self.baselines.items():
                used = baseline.for_new_patients() if one.is_of_new_patient else baseline
                yield one.scores(label, used.estimate(data.spots[whole]).mean[np.isin(whole, one.rows[one.scored])])
            yield from one.part_scores()
            yield from one.other_interval_scores(name)


def fit_spot_fold(
    data: SectionData, plan: Plan, estimator: Estimator[SpotSettings], fold: int, *, with_baselines: bool = False
) -> SpotFold:
    """One fold's gene panel and model. `with_baselines` also fits the registry's quick baselines."""
    rng = np.random.default_rng([estimator.settings.seed, fold + 1])
    training, candidates = fold_training(data, plan, fold, estimator.settings, rng)
    model, baselines = CalibratedModel.fit(estimator, training, rng), {}
    for spec in registry.specs("expression").values() if with_baselines else ():
        for detail, own in spec.settings.baselines().items():
            if (name := spec.name + detail) not in (estimator.name, *estimator.spec.part_titles):
                settings = replace(spec.settings.beside(estimator.settings), **own.changed())
                baselines[name] = Estimator("expression", spec.name, settings).fit(training.of_landmarks(), rng=rng)
    return SpotFold(model, candidates, baselines)


def variant_scores(
    data: SectionData, plan: Plan, name: str, estimator: Estimator[SpotSettings], fold: int
) -> list[pd.DataFrame]:
    """Fit one fold, and give the rows of `scores` for its held-out spots under this name."""
    model, with_others = fit_spot_fold(data, plan, estimator, fold).model, name in estimator.settings.INTERVAL_VARIANTS
    held_out = estimate_fold(data, plan, model, fold, other_intervals=with_others)
    return [part for one in held_out for part in (*one.own_scores(name), *one.other_interval_scores(name))]


def variants(estimator: Estimator[SpotSettings], seeds: int, ablations: bool) -> dict[str, Estimator[SpotSettings]]:
    """What `evaluate` fits besides: more seeds, the negative control, the rivals, and the model's own variants."""
    plain, first = estimator.changed(decoded=0), estimator.settings.seed
    found = {f"{estimator.name}, seed {seed}": plain.changed(seed=seed) for seed in range(first + 1, first + seeds)}
    found["shuffled labels"] = plain.changed(shuffle_labels=True)
    for spec in registry.specs("expression").values():
        if spec.name != estimator.name and not spec.settings.baselines():  # those were scored in training
            found[spec.name] = Estimator("expression", spec.name, spec.settings.beside(plain.settings))
    return found | {
        name: replace(estimator, settings=own) for name, own in estimator.settings.variants(ablations).items()
    }
