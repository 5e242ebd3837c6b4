"""Test every measurement of a cohort against one outcome, and store the result beside the cohort."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from stratascope.data.outcomes import Classes, Outcome, Survival
from stratascope.data.withheld import Withheld
from stratascope.errors import InputError, listed, some
from stratascope.progress import Progress
from stratascope.readers.copies import refuse_copies
from stratascope.readers.values import need_column
from stratascope.settings import ScreenSettings
from stratascope.stats.batches import patient_batches
from stratascope.stats.covariates import complete_cases, covariate_design, covariate_table
from stratascope.stats.effects import effects_per_sd
from stratascope.stats.screening import (
    MAXIMUM_WEIGHT,
    Null,
    Screened,
    beyond_composition,
    detectable_effect,
    near_copies,
    normal_scores,
    screen,
)
from stratascope.stats.significance import LEVEL, Test, indicators
from stratascope.stats.survival import Z_95
from stratascope.store.cohort import Cohort, OutcomeInfo
from stratascope.store.derived import Screen
from stratascope.workflows.measuring import measure_cohort

MIN_SCREENED_PATIENTS = 8
MIN_SCREENED_EVENTS = 3
MIN_FREEDOM = 6
MIN_PRESENT = 0.5  # the share of patients who must have a measurement
LEADING_FINDINGS = 6
NEAR_COPY = 0.7  # a correlation of normal scores
# These compare a sample with itself, shuffled. Distances, zones and niches follow its composition too closely.
ARRANGEMENT_FAMILIES = ("mixing", "contacts", "clustering")


@dataclass(frozen=True)
class Question:
    """The patients that a screen compares."""

    values: pd.DataFrame  # [patients, measurements]
    family: pd.Series  # by measurement
    outcome: Outcome
    covariates: np.ndarray  # [patients, columns]
    batch: np.ndarray | None

    @cached_property
    def null(self) -> Null:
        return Null.of(self.outcome, self.covariates, self.batch)

    @cached_property
    def tested(self) -> pd.Series:
        """The families of the measurements that enough patients have, and that vary; a family's lie together."""
        enough = self.values.count() >= max(MIN_PRESENT * len(self.values), MIN_FREEDOM)
        family = self.family[enough & (self.values.max() > self.values.min())]
        return family.iloc[np.argsort(pd.factorize(family)[0], kind="stable")]

    @cached_property
    def scores(self) -> np.ndarray:
        return normal_scores(self.values[self.tested.index].to_numpy())

    def screened(self, permutations: int, rng: np.random.Generator) -> Screened:
        return screen(self.scores, pd.factorize(self.tested)[0], self.null, permutations, rng, MAXIMUM_WEIGHT)

    def arrangement(self, permutations: int, rng: np.random.Generator) -> Test:
        """Whether where the cells lie goes with what the shares of the cell types leave unexplained."""
        is_spatial = self.tested.isin(ARRANGEMENT_FAMILIES).to_numpy()
        shares = self.values[self.tested.index[self.tested == "shares"]].to_numpy()
        if not (is_spatial.any() and shares.size):
            return Test(withheld=Withheld("it needs at least two cell types"))
        if self.null.freedom < 2 * MIN_FREEDOM:
            return Test(withheld=Withheld("too few patients are left to tell arrangement from composition"))
        null = beyond_composition(shares, self.outcome, self.covariates, self.batch)
        family = pd.factorize(self.tested[is_spatial])[0]
        return Test(screen(self.scores[:, is_spatial], family, null, permutations, rng).overall_p)


def _compared(info: OutcomeInfo, named: Sequence[str] | None) -> OutcomeInfo:
    if not named:
        return info
    spelt = {name.casefold(): name for name in info.classes or ()}
    if unknown := [name for name in named if name.casefold() not in spelt]:
        raise InputError(
            f"The outcome '{info.name}' has no class {some(unknown)}. It has {some(spelt.values()) or 'none'}."
        )
    return replace(info, classes=list(dict.fromkeys(spelt[name.casefold()] for name in named)))


def _check_enough(outcome: Outcome) -> None:
    if len(outcome) < MIN_SCREENED_PATIENTS:
        raise InputError(
            f"Too few patients to screen: {len(outcome)} have tissue, this outcome and any columns to adjust for, and "
            f"at least {MIN_SCREENED_PATIENTS} are needed."
        )
    if isinstance(outcome, Survival) and (events := outcome.event.sum()) < MIN_SCREENED_EVENTS:
        raise InputError(f"Too few events to screen: {events}, and at least {MIN_SCREENED_EVENTS} are needed.")
    if isinstance(outcome, Classes) and (np.bincount(outcome.label) >= MIN_SCREENED_EVENTS).sum() < 2:
        raise InputError(f"Too few patients to screen: two classes need at least {MIN_SCREENED_EVENTS} each.")


def _effects(question: Question, lean: np.ndarray) -> pd.DataFrame:
    """For one SD of the normal scores that were tested, so that no outlier sets an effect against its p.

    Of over two classes, each effect is of the class that the measurement sets apart most, against the rest.
    """
    values, outcome = (
        np.where(question.values[question.tested.index].notna(), question.scores, np.nan),
        question.outcome,
    )
    covariates = (
        question.covariates if question.batch is None else np.c_[question.covariates, indicators(question.batch)[:, 1:]]
    )
    output, fitted = np.abs(lean).argmax(axis=1), np.empty((values.shape[1], 2))
    table = pd.DataFrame(index=question.tested.index)
    if isinstance(outcome, Survival):
        fitted = effects_per_sd(values, outcome, covariates)
    else:
        label = output if outcome.outputs > 1 else output + 1
        table["class"] = np.array(outcome.names)[label]
        for own in np.unique(label):
            fitted[label == own] = effects_per_sd(values[:, label == own], outcome.label == own, covariates)
    effect, error = fitted.T
    return table.assign(effect=effect, ci_low=effect - Z_95 * error, ci_high=effect + Z_95 * error)


def _results(question: Question, screened: Screened) -> pd.DataFrame:
    """A row a measurement, the strongest evidence first."""
    table = _effects(question, screened.lean).assign(
        family=question.tested,
        p=screened.p,
        q=false_discovery_control(screened.p),
        p_adjusted=screened.p_adjusted,
        patients=question.values.count(),
        is_picked=screened.p < LEVEL,
    )
    # Permutations cannot order the strongest. Bonferroni's bound within the family can.
    family_size = question.tested.map(question.tested.value_counts()).to_numpy(float)
    order = np.lexsort(((2 * np.log(family_size) - screened.statistic).round(4), screened.p_adjusted))
    order, rest = order[screened.p[order] < LEVEL], order[screened.p[order] >= LEVEL]
    finding = np.r_[near_copies(question.scores[:, order], LEADING_FINDINGS, NEAR_COPY), np.full(len(rest), -1)] + 1
    table = table.iloc[np.r_[order, rest]].assign(finding=pd.Series(finding, dtype="Int64").replace(0, pd.NA).array)
    first = ["family", "measurement", "effect", "ci_low", "ci_high", "p", "q", "p_adjusted"]
    return table.reset_index().pipe(lambda rows: rows[[*first, *rows.columns.difference(first)]])


def screen_cohort(cohort: Cohort, outcome_name: str | None, settings: ScreenSettings, progress: Progress) -> Screen:
    """Measures the cohort first, if need be. Patients who lack a column to adjust for are left out."""
    info = _compared(cohort.outcome_info(outcome_name), settings.classes)
    adjust = list(dict.fromkeys(need_column(name, cohort.clinical, "The cohort") for name in settings.adjust or ()))
    if own := [name for name in adjust if name in info.columns]:
        raise InputError(f"{some(own)} is part of the outcome '{info.name}', so it cannot be adjusted for.")
    if cohort.samples.empty:
        raise InputError(f"The cohort '{cohort.name}' has no cells to measure.")
    covariates = covariate_table(cohort.clinical.loc[cohort.samples["patient_id"].unique()], adjust, ())
    with_outcome = len(cohort.outcome(info, covariates.index)[0])
    covariates = covariates[complete_cases(covariates)]
    known, outcome = cohort.outcome(info, covariates.index)
    _check_enough(outcome)
    refuse_copies(cohort)
    covariates = covariates.iloc[known]
    batch = None if settings.across_batches else patient_batches(cohort.samples, covariates.index)

    measurements = measure_cohort(cohort, progress)
    progress(0.85, "Permuting patients")
    values = measurements.by_patient().loc[covariates.index]
    question = Question(values, measurements.catalogue["family"], outcome, covariate_design(covariates), batch)
    unadjusted = Null.of(outcome, np.empty((len(outcome), 0)), None).residuals
    if question.null.freedom < MIN_FREEDOM or (question.null.residuals**2).sum() <= 1e-3 * (unadjusted**2).sum():
        allowed = listed([*adjust, *([] if batch is None else ["the batches"])]) or "ties"
        raise InputError(
            f"Nothing is left to test: allowing for {allowed} leaves too few patients, or leaves the outcome no room "
            "to vary."
        )
    if question.tested.empty:
        raise InputError("Nothing can be tested: no measurement varies among these patients.")
    rng = np.random.default_rng(settings.seed)
    screened, arrangement = (
        question.screened(settings.permutations, rng),
        question.arrangement(settings.permutations, rng),
    )

    sizes = question.tested.value_counts(sort=False)
    tests = [
        ("all", screened.overall_p, sizes.sum(), None),
        (
            "arrangement",
            arrangement.p,
            sizes.filter(ARRANGEMENT_FAMILIES).sum(),
            arrangement.withheld and arrangement.withheld.reason,
        ),
        *((family, p, size, None) for (family, size), p in zip(sizes.items(), screened.family_p, strict=True)),
    ]
    results = _results(question, screened)
    name = f"{max((int(earlier.name) for earlier in Screen.all_of(cohort)), default=0) + 1:06}"
    with Screen.writing(cohort, name, replace=False) as writer:
        writer.put("screen", results)
        writer.put("screened", pd.DataFrame({"patient_id": covariates.index}))
        writer.put(
            "tests", pd.DataFrame(tests, columns=["test", "p", "measurements", "note"]).astype({"note": "string"})
        )
        writer.meta |= {"outcome": asdict(info), "measurements": measurements.name, "covariates": adjust}
        writer.meta["design"] = {
            "patients": len(outcome),
            "incomplete": with_outcome - len(outcome),
            "within_batches": batch is not None,
            "permutations": settings.permutations,
            "seed": settings.seed,
            "detectable": detectable_effect(screened.critical_z, outcome),
        }
    return Screen.open(Screen.path_of(cohort, name))
