"""The regression table of a paper: each variable alone, and all together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from natsort import natsorted

from stratascope.data.outcomes import Outcome, Survival
from stratascope.errors import InputError, counted, listed, some
from stratascope.selection.origins import PICKED, measured_origin
from stratascope.settings import RegressionSettings
from stratascope.stats.batches import patient_batches
from stratascope.stats.covariates import MAX_LEVELS, covariate_table
from stratascope.stats.cox import hazard_ratios
from stratascope.stats.risk_sets import RiskSets
from stratascope.store.cohort import Cohort, OutcomeInfo
from stratascope.store.derived import Measurements

ALONE, TOGETHER = "alone", "together"
EVENTS_A_TERM = 10


def as_levels(values: pd.Series) -> pd.Series:
    """Categories in their natural order."""
    is_number = pd.api.types.is_numeric_dtype(values)
    texts = values.map("{:.15g}".format if is_number else str, na_action="ignore")
    levels = pd.unique(texts[values.dropna().sort_values().index]) if is_number else natsorted(texts.dropna().unique())
    if len(levels) > MAX_LEVELS:
        raise InputError(f"'{values.name}' has over {MAX_LEVELS} different values, so it cannot be categories.")
    return texts.astype(pd.CategoricalDtype(levels))


def level_choices(table: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """Each 'COLUMN=VALUE' of the columns with few values, with its two parts."""
    few = (name for name in table if table[name].nunique() <= MAX_LEVELS)
    return {f"{name}={level}": (name, level) for name in few for level in as_levels(table[name]).cat.categories}


def _levels_named(table: pd.DataFrame, named: tuple[str, ...] | None) -> list[tuple[str, str]]:
    choices = level_choices(table) if named else {}
    if unknown := [text for text in named or () if text not in choices]:
        raise InputError(f"{some(unknown)} is no level here. There are {some(choices, 20) or 'none'}.")
    return [choices[text] for text in named or ()]


def _variables(cohort: Cohort, info: OutcomeInfo, names: tuple[str, ...]) -> pd.DataFrame:
    measurements = Measurements.current(cohort)
    measured = [
        name for name in names if name not in cohort.clinical and measurements and name in measurements.catalogue.index
    ]
    if picked := [name for name in measured if measured_origin(cohort, name).untestable]:
        raise InputError(f"{some(picked)} cannot be tested again: {PICKED.reason}. Screen with covariates instead.")
    if own := [name for name in names if name in info.columns]:
        raise InputError(f"The outcome '{info.name}' was made from {some(own)}, so that cannot explain it.")
    table = covariate_table(cohort.clinical, [name for name in names if name not in measured], ())
    return (table.join(measurements.by_patient(measured)) if measurements else table)[list(names)]


def _coded(table: pd.DataFrame, settings: RegressionSettings) -> pd.DataFrame:
    """Categories with their reference first, and numbers in their unit."""
    if unknown := [name for name in settings.categorical or () if name not in table]:
        raise InputError(f"{some(unknown)} is not among the variables, which are {some(table, 40)}.")
    numbers = table.select_dtypes("number").columns.difference(settings.categorical or ())
    table = table.assign(**{name: as_levels(table[name]) for name in table if name not in numbers})
    for name, level in _levels_named(table.drop(columns=numbers), settings.reference):
        table[name] = table[name].cat.reorder_categories([level, *table[name].cat.categories.drop(level)])
    if settings.per_sd:
        table[numbers] = table[numbers] / table[numbers].std().replace(0, 1)
    return table


def _entry(values: pd.Series, outcome: Survival) -> np.ndarray:
    if not pd.api.types.is_numeric_dtype(values):
        raise InputError(f"The time of entry, '{values.name}', must be a number in the outcome's unit.")
    if len(late := values.index[(values >= outcome.time) | (values < 0)]):
        raise InputError(f"For {some(late)}, the time of entry is negative or not before the end of follow-up.")
    return values.to_numpy(float)


@dataclass(frozen=True)
class Regression:
    settings: RegressionSettings
    info: OutcomeInfo
    terms: pd.DataFrame
    outcome: Outcome  # a competing event is not its event
    sets: RiskSets
    batch: np.ndarray | None
    measured: list[str]  # the terms that batches could mislead

    @classmethod
    def of(cls, cohort: Cohort, info: OutcomeInfo, settings: RegressionSettings, ids: pd.Index) -> Self:
        if not (names := tuple(dict.fromkeys(settings.variables or cohort.meta["covariates"]))):
            raise InputError("Name at least one variable.")
        if info.classes and (len(info.classes) > 2 or settings.entry or settings.competing):
            raise InputError("Classes have neither entry nor competing events, and a logistic model takes two of them.")
        strata = covariate_table(cohort.clinical, settings.strata or (), ())
        entry = covariate_table(cohort.clinical, [settings.entry] if settings.entry else [], ())
        competing = _levels_named(cohort.clinical, settings.competing)
        ids = ids[pd.concat([strata, entry], axis=1).reindex(ids).notna().all(axis=1)]
        known, outcome = cohort.outcome(info, ids)
        if (ids := ids[known]).empty:
            raise InputError("No patient has this outcome, and a value in each column of strata and entry.")
        sets = RiskSets()
        if settings.strata:
            sets = RiskSets(strata.loc[ids].apply(as_levels).groupby(list(strata), observed=True).ngroup().to_numpy())
        if isinstance(outcome, Survival) and settings.entry:
            sets = replace(sets, entry=_entry(entry.loc[ids, settings.entry], outcome))
        if isinstance(outcome, Survival) and competing:
            is_competing = np.any([as_levels(cohort.clinical[name])[ids] == level for name, level in competing], axis=0)
            outcome, sets = replace(outcome, event=outcome.event & ~is_competing), replace(sets, competing=is_competing)
        terms, measured = (
            _coded(_variables(cohort, info, names).loc[ids], settings),
            [name for name in names if name not in cohort.clinical],
        )
        return cls(settings, info, terms, outcome, sets, patient_batches(cohort.samples, ids), measured)

    @cached_property
    def models(self) -> dict[str, RiskSets]:
        """By the name of the ratio that each gives."""
        if not isinstance(self.outcome, Survival):
            return {"odds ratio": self.sets}
        if self.sets.competing is None:
            return {"hazard ratio": self.sets}
        of_cause = {"cause-specific hazard ratio": replace(self.sets, competing=None)}
        return of_cause | ({} if self.settings.entry else {"subdistribution hazard ratio": self.sets})

    def _fitted(self, names: list[str], sets: RiskSets) -> pd.DataFrame:
        batch = self.batch if set(names) & set(self.measured) else None
        if sets.stratum is not None and not isinstance(self.outcome, Survival):
            both = np.c_[sets.stratum, sets.stratum if batch is None else batch]
            batch, sets = np.unique(both, axis=0, return_inverse=True)[1], RiskSets()
        return hazard_ratios(self.terms[names], self.outcome, 1, batch, sets)

    def table(self) -> pd.DataFrame:
        """A row for each measure, model, term and level."""
        fits = [(ALONE, [name]) for name in self.terms] + [(TOGETHER, list(self.terms))] * (self.terms.shape[1] > 1)
        table = pd.concat(
            [
                self._fitted(names, sets).assign(measure=measure, model=model)
                for measure, sets in self.models.items()
                for model, names in fits
            ],
            ignore_index=True,
        ).rename(columns={"hazard_ratio": "ratio"})
        if self.settings.per_sd:
            table.loc[table["term"].isin(self.terms.select_dtypes("number")), "level"] = "per SD"
        return table[["measure", "model", *table.columns[:-2]]]

    def caption(self) -> str:
        is_survival, complete = isinstance(self.outcome, Survival), self.terms.notna().all(axis=1).to_numpy()
        events, settings = int(self.outcome.strata[complete].sum()), self.settings
        counted_as = (
            counted(events, "event") if is_survival else f"{events:,} in the class {(self.info.classes or [''])[-1]}"
        )
        method = (
            f"Cox regression of {self.info.name}, with Efron's ties"
            if is_survival
            else f"Logistic regression of {self.info.name}"
        )
        sentences = [
            f"{method}. Intervals are 95%, and p is Wald's, uncorrected for multiple tests.",
            "Each variable alone has the patients with a value of it.",
            f"All together have {complete.sum():,}, with {counted_as}.",
        ]
        estimated = sum(own.nunique() - 1 if own.dtype == "category" else 1 for _, own in self.terms.items())
        if events < EVENTS_A_TERM * estimated:
            sentences.append(
                f"That is under {EVENTS_A_TERM} for each of {counted(estimated, 'ratio')}: they may be unstable."
            )
        if settings.strata:
            how = "Stratified by" if is_survival else "With an intercept for each value of"
            sentences.append(f"{how} {listed(settings.strata)}.")
        if settings.entry:
            sentences.append(f"Patients are at risk from their {settings.entry}.")
        if self.sets.competing is not None:
            others = "" if settings.entry else " Subdistribution ratios are Fine and Gray's, with robust errors."
            sentences.append(f"{counted(self.sets.competing.sum(), 'patient')} had a competing event.{others}")
        if self.measured and self.batch is not None:
            sentences.append("Models with a measurement allow for the batches.")
        return " ".join(sentences)
