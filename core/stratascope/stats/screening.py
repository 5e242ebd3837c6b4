"""Many measurements against one outcome, by permuting patients.

A measurement's statistic is its normal scores' squared correlation with the outcome's residuals. Each family gives the
sum of these, for many small effects, and their maximum, for one large one. Cauchy's combination (Liu and Xie, 2020)
joins their p-values, and is itself ranked among the same permutations. Without covariates every p is exact. With them,
the residuals of a model of the covariates are permuted (Freedman and Lane, 1983), among patients of like risk.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.special import ndtri

from stratascope.data.outcomes import Classes, Outcome, Survival
from stratascope.stats.regression import fit_ridge, standardise
from stratascope.stats.significance import LEVEL, batch_rows, indicators

_VALUES_AT_ONCE = 4_000_000
_TIES = 1e-5  # statistics this close differ only by rounding
MAXIMUM_WEIGHT = 3  # against the sum's 1. Of those tried, the most powerful for an effect planted on one measurement
_PATIENTS_A_STRATUM = 8
_MAX_STRATA = 8  # in a batch. Each costs as much as a patient
_PATIENTS_A_TERM = 5
_MAX_CHOSEN_SHARES = 12
_COMPOSITION_PENALTY = 1  # a share can part two classes perfectly


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Each column's ranks as quantiles of a normal distribution. A missing value scores 0, and so says nothing."""
    ranks = pd.DataFrame(values).rank().to_numpy()
    scores = ndtri(ranks / (np.isfinite(ranks).sum(axis=0) + 1))
    return np.nan_to_num(scores - pd.DataFrame(scores).mean().to_numpy())


def _unit_columns(matrix: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(matrix, axis=0)
    return matrix / np.where(norms > 1e-8, norms, np.inf)


def _of_like_risk(fitted: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """Each batch in strata by the fitted scores [patients, outputs], which set a residual's spread and skew."""
    risk = pd.Series(fitted @ np.linalg.svd(fitted, full_matrices=False)[2][0]).round(9).groupby(batch)
    sizes = risk.transform("size")
    parts = (sizes / _PATIENTS_A_STRATUM).round().clip(1, _MAX_STRATA)
    return pd.factorize(batch * _MAX_STRATA + (risk.rank() - 1) * parts // sizes)[0]


@dataclass(frozen=True)
class Null:
    """What the outcome is like if the tissue says nothing beyond the covariates and the batches."""

    basis: np.ndarray  # [patients, columns], orthonormal: what is allowed for
    residuals: np.ndarray  # [patients, outputs]; positive for an early event, or the class
    strata: np.ndarray  # a code for each patient: residuals change places only within one

    @classmethod
    def of(cls, outcome: Outcome, covariates: np.ndarray, batch: np.ndarray | None, penalty: float = 0.01) -> Self:
        batch = np.zeros(len(outcome), int) if batch is None else batch
        design = np.c_[covariates, indicators(batch)]
        centre, spread = standardise(design)
        weights, intercept = fit_ridge(standard := (design - centre) / spread, outcome, penalty)
        residuals = -outcome.loss(standard @ weights + intercept)[1]
        if isinstance(outcome, Classes) and outcome.outputs > 1:  # as in Pearson's chi-square
            residuals /= np.sqrt(np.maximum(np.bincount(outcome.label, minlength=outcome.outputs), 1))
        # Measurements enter by rank, so they are also cleared of the covariates' ranks.
        basis = orth(np.c_[standard, normal_scores(covariates), np.ones(len(batch))], 1e-8)
        strata = _of_like_risk(standard @ weights, batch) if covariates.size else batch
        return cls(basis, residuals - basis @ (basis.T @ residuals), strata)

    @property
    def freedom(self) -> int:
        return self.basis.shape[0] - self.basis.shape[1]

    def cleared(self, scores: np.ndarray) -> np.ndarray:
        """Columns less what is allowed for, at unit length."""
        return _unit_columns(scores - self.basis @ (self.basis.T @ scores))

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """[count, patients, outputs]: the residuals permuted within strata."""
        order = np.tile(np.arange(len(self.strata)), (count, 1))
        for rows in batch_rows(self.strata, len(self.strata)):
            order[:, rows] = rng.permuted(order[:, rows], axis=1)
        return self.residuals[order]

    def statistics(self, cleared: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """[draws, measurements]: about z squared."""
        by_output = draws.transpose(2, 0, 1).astype(cleared.dtype)
        left = (by_output**2).sum(axis=(0, 2)) - ((by_output @ self.basis) ** 2).sum(axis=(0, 2))
        by_output *= np.sqrt(self.freedom / np.maximum(left, 1e-12))[:, None].astype(cleared.dtype)
        return reduce(np.add, (np.square(own @ cleared) for own in by_output))


def _tail(null: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of `null` that reaches each value."""
    return (len(null) - np.searchsorted(np.sort(null), values - _TIES * np.abs(values))) / len(null)


def _joined(tails: np.ndarray, maximum_weight: float) -> float:
    """The p of the first draw, by Cauchy's combination of p-values [sum and maximum, families, draws]."""
    deviates = np.tan(np.pi * (0.5 - tails + 0.5 / tails.shape[2])).mean(axis=1)
    combined = np.average(deviates, axis=0, weights=(1, maximum_weight))
    return float(_tail(combined, combined[:1])[0])


@dataclass(frozen=True)
class Screened:
    overall_p: float
    family_p: np.ndarray  # in the order of the families' codes
    statistic: np.ndarray  # these and the rest have a value a measurement
    p: np.ndarray
    p_adjusted: np.ndarray  # family-wise over all measurements, with each family weighing the same
    lean: np.ndarray  # [measurements, outputs]: its sign says which way the outcome goes with it
    critical_z: float  # what a measurement of a middling family needs to pass that correction


def screen(
    scores: np.ndarray,
    family: np.ndarray,
    null: Null,
    permutations: int,
    rng: np.random.Generator,
    maximum_weight: float = 1,
) -> Screened:
    """`scores` are `normal_scores` [patients, measurements], and `family` has their codes, in ascending order."""
    cleared, starts = null.cleared(scores).astype(np.float32), np.flatnonzero(np.diff(family, prepend=-1))
    statistic = null.statistics(cleared, null.residuals[None])[0]
    reached, sums, maxima = (
        np.ones(len(statistic)),
        [np.add.reduceat(statistic, starts)],
        [np.maximum.reduceat(statistic, starts)],
    )
    step = max(1, _VALUES_AT_ONCE // max(len(statistic), null.residuals.size))
    for done in range(0, permutations, step):
        drawn = null.statistics(cleared, null.draws(min(step, permutations - done), rng))
        reached += np.count_nonzero(drawn >= statistic * (1 - _TIES), axis=0)
        sums.append(np.add.reduceat(drawn, starts, axis=1))
        maxima.append(np.maximum.reduceat(drawn, starts, axis=1))

    by_sum, by_maximum = (np.vstack(rows).T for rows in (sums, maxima))  # [families, draws], the observed first
    tails = np.array([[_tail(row, row) for row in own] for own in (by_sum, by_maximum)])
    least = tails[1].min(axis=0)  # each draw's best family: Westfall and Young's (1993) single step
    within_family = np.concatenate(
        [_tail(row, own) for row, own in zip(by_maximum, np.split(statistic, starts[1:]), strict=True)]
    )
    critical = np.quantile(by_maximum, 1 - np.quantile(least, LEVEL), axis=1)
    return Screened(
        overall_p=_joined(tails, maximum_weight),
        family_p=np.array([_joined(tails[:, [number]], maximum_weight) for number in range(len(starts))]),
        statistic=statistic,
        p=reached / (permutations + 1),
        p_adjusted=_tail(-least, -within_family),
        lean=cleared.T @ null.residuals,
        critical_z=float(np.sqrt(np.median(critical))),
    )


def beyond_composition(shares: np.ndarray, outcome: Outcome, covariates: np.ndarray, batch: np.ndarray | None) -> Null:
    """The null that also allows for the shares of cell types [patients, shares].

    A small cohort cannot allow for them all. So it takes the share that best explains the outcome, as it is or by rank,
    and then more for as long as the best explains more than the best of that many columns of noise would.
    """
    candidates = np.c_[normal_scores(shares), np.nan_to_num(shares - pd.DataFrame(shares).mean().to_numpy())]
    null, noise = Null.of(outcome, covariates, batch), 2 * np.log(candidates.shape[1])
    for step in range(min(null.freedom // _PATIENTS_A_TERM, _MAX_CHOSEN_SHARES)):
        statistics = null.statistics(null.cleared(candidates), null.residuals[None])[0]
        if step and statistics.max() < noise:
            break
        covariates = np.c_[covariates, candidates[:, statistics.argmax()]]
        null = Null.of(outcome, covariates, batch, _COMPOSITION_PENALTY)
    return null


def detectable_effect(critical_z: float, outcome: Outcome) -> float:
    """About the least log hazard or odds ratio, for one SD of one measurement, that is found four times in five."""
    if isinstance(outcome, Survival):
        information = outcome.event.sum()  # Schoenfeld (1983)
    else:
        share = np.bincount(outcome.label) / len(outcome)
        information = len(outcome) * (share * (1 - share)).max()
    return float((critical_z + ndtri(0.8)) / np.sqrt(information))


def near_copies(scores: np.ndarray, leaders: int, likeness: float) -> np.ndarray:
    """For columns in order of evidence, the number of the first leader that each is correlated with; -1 for none."""
    unit, group = _unit_columns(scores), np.full(scores.shape[1], -1)
    for number in range(leaders):
        if len(free := np.flatnonzero(group < 0)):
            group[free[np.abs(unit[:, free[0]] @ unit[:, free]) >= likeness]] = group[free[0]] = number
    return group


def agreement_of_samples(values: np.ndarray, patient: np.ndarray) -> np.ndarray:
    """Each column's one-way intraclass correlation of ranks, among the patients who have it in several samples."""
    table = pd.DataFrame(values)
    table = table.where(table.groupby(patient).transform("count") > 1).rank()
    groups = table.groupby(patient)
    sizes, total = groups.count(), table.count()
    patients = (sizes > 0).sum().where(lambda count: count >= 3)
    between = (sizes * (groups.mean() - table.mean()) ** 2).sum() / (patients - 1)
    within = ((table - groups.transform("mean")) ** 2).sum() / (total - patients)
    size = (total - (sizes**2).sum() / total) / (patients - 1)
    return ((between - within) / (between + (size - 1) * within)).to_numpy()
