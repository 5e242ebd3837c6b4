"""Tests of groups and scores against outcome.

`inflation` is what a chi-square is divided by, and what a variance is multiplied by. It is 1 for groups that no model
made and 2 for cross-validated ones, whose folds share training data. Where no test holds, it is the reason
instead.

`batch` has a code for each patient. With it, patients are compared only with others of their batch.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import chi2

from stratascope.outcomes import Classes, Outcome, Survival
from stratascope.stats.regression import fit_ridge, standardise
from stratascope.stats.survival import log_rank_terms

SMALLEST_GROUP = 10
SMALLEST_CLASS = 5
LEVEL = 0.05
NOT_HELD_OUT = "the outputs are not known to be held out"
TOO_FEW = f"fewer than two groups have {SMALLEST_GROUP} patients"
_NO_CONTRAST = "the outcome does not vary"
_AS_BATCHES = "the batches leave too little to compare within them, so the tissue cannot be told from its batch"

Inflation = float | str
INFLATION: dict[str, Inflation] = {"cross-validated": 2, "external": 1, "no": NOT_HELD_OUT}


def strictest(*inflations: Inflation) -> Inflation:
    return max(inflations, key=lambda inflation: np.inf if isinstance(inflation, str) else inflation)


@dataclass(frozen=True)
class Test:
    p: float = np.nan
    withheld: str | None = None  # why there is no p
    favours: bool = True  # for a score: it points the way it should
    patients: int | None = None  # how many it used
    within_batches: bool = False

    @property
    def found(self) -> bool:
        return self.p < LEVEL and self.favours

    def __str__(self) -> str:
        if self.withheld:
            return f"no p-value: {self.withheld}"
        return f"{p_text(self.p)} within batches" if self.within_batches else p_text(self.p)


def p_text(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"


def _varies(outcome: Outcome) -> bool:
    return bool(outcome.event.any()) if isinstance(outcome, Survival) else len(np.unique(outcome.label)) > 1


def batch_rows(batch: np.ndarray | None, patients: int) -> list[np.ndarray]:
    """The positions of each batch's patients."""
    return [np.arange(patients)] if batch is None else [np.flatnonzero(batch == code) for code in np.unique(batch)]


def indicators(labels: np.ndarray) -> np.ndarray:
    """0/1, [patients, distinct labels]."""
    return pd.get_dummies(labels).to_numpy(float)


def _chi_square(terms: Iterable[tuple[np.ndarray, np.ndarray]]) -> tuple[float, int]:
    """The statistic and its degrees of freedom, from each batch's departure from the null and its covariance."""
    departure, covariance = (np.sum(parts, axis=0) for parts in zip(*terms, strict=True))
    variances, directions = np.linalg.eigh(covariance)
    free = variances > 1e-9 * max(variances.max(), 1)
    return float(((departure @ directions[:, free]) ** 2 / variances[free]).sum()), int(free.sum())


def log_rank(groups: np.ndarray, outcome: Survival, batch: np.ndarray | None = None) -> tuple[float, int]:
    """The chi-square and its degrees of freedom, as R's `survdiff` with `strata(batch)`."""
    member = indicators(groups)
    return _chi_square(log_rank_terms(member[rows], outcome[rows]) for rows in batch_rows(batch, len(groups)))


def mantel_haenszel(groups: np.ndarray, values: np.ndarray, batch: np.ndarray | None) -> tuple[float, int]:
    """The generalised Cochran-Mantel-Haenszel chi-square of groups and values [patients, columns].

    In one batch it is Kruskal and Wallis's for ranks, and (n - 1) / n times Pearson's for indicators of classes.
    """
    member = indicators(groups)

    def terms(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        left, right = member[rows] - member[rows].mean(axis=0), values[rows] - values[rows].mean(axis=0)
        return (left.T @ right).ravel(), np.kron(left.T @ left, right.T @ right) / max(len(rows) - 1, 1)

    return _chi_square(map(terms, batch_rows(batch, len(groups))))


def among_at_least(count: int, labels: np.ndarray) -> np.ndarray:
    """True for the patients whose label that many have."""
    codes = pd.factorize(labels)[0]
    return np.bincount(codes)[codes] >= count


def compare_groups(groups: np.ndarray, outcome: Outcome, inflation: Inflation, batch: np.ndarray | None = None) -> Test:
    """The log-rank test, or for classes Pearson's chi-square test.

    Small groups and rare classes are left out, since with them neither statistic follows the chi-square distribution.
    """
    if isinstance(inflation, str):
        return Test(withheld=inflation)
    kept = among_at_least(SMALLEST_GROUP, groups)
    if len(np.unique(groups[kept])) < 2:
        return Test(withheld=TOO_FEW)
    if not _varies(outcome[kept]):
        return Test(withheld=_NO_CONTRAST)
    if isinstance(outcome, Classes):
        kept[kept] = among_at_least(SMALLEST_CLASS, outcome.label[kept])
        if not _varies(outcome[kept]):
            return Test(withheld=f"fewer than two classes have {SMALLEST_CLASS} patients")
    groups, outcome, batch = groups[kept], outcome[kept], None if batch is None else batch[kept]
    if isinstance(outcome, Survival):
        statistic, freedom = log_rank(groups, outcome, batch)
    else:
        statistic, freedom = mantel_haenszel(groups, indicators(outcome.label), batch)
        statistic *= len(groups) / (len(groups) - 1)
    if not freedom:
        return Test(withheld="the groups cannot be compared in it" if batch is None else _AS_BATCHES)
    return Test(float(chi2.sf(statistic / inflation, freedom)), patients=len(groups), within_batches=batch is not None)


def comparison_text(test: Test, outcome: Outcome, corrections: str = "") -> str:
    """A test of groups in a sentence, with whom it left out."""
    method = "Log-rank test" if isinstance(outcome, Survival) else "Chi-square test"
    used = test.patients or len(outcome)
    text = f"{method}{corrections}: {test}, among {used:,} patients."
    if used < len(outcome):
        rare = "" if isinstance(outcome, Survival) else f" or classes of under {SMALLEST_CLASS}"
        text += f" It leaves out {len(outcome) - used} in groups of under {SMALLEST_GROUP}{rare}."
    return text


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's correction among the values that are present."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return corrected


def compare_pairs(
    groups: pd.Categorical, outcome: Outcome, inflation: Inflation, batch: np.ndarray | None = None
) -> pd.DataFrame:
    rows = []
    for pair in combinations(groups.remove_unused_categories().categories, 2):
        either = groups.isin(pair)
        test = compare_groups(
            groups.codes[either], outcome[either], inflation, None if batch is None else batch[either]
        )
        rows.append((*pair, test.p, test.withheld))
    table = pd.DataFrame(rows, columns=["group", "against", "p", "withheld"])
    table.insert(3, "p_holm", holm(table["p"].to_numpy(float)))
    return table


def score_test(
    scores: np.ndarray,
    outcome: Outcome,
    inflation: Inflation,
    covariates: np.ndarray | None = None,
    batch: np.ndarray | None = None,
) -> Test:
    """Whether scores go with what the covariates leave unexplained: a score test, with the permutation variance."""
    if isinstance(inflation, str):
        return Test(withheld=inflation)
    design = np.empty((len(scores), 0)) if covariates is None else covariates
    if len(scores) - design.shape[1] < 2 * SMALLEST_GROUP:
        return Test(withheld=f"there are fewer than {2 * SMALLEST_GROUP} patients, beyond one for each covariate")
    if not _varies(outcome):
        return Test(withheld=_NO_CONTRAST)
    # A batch whose patients all have one outcome says nothing.
    batches = [rows for rows in batch_rows(batch, len(scores)) if _varies(outcome[rows])]
    sizes = np.array([len(rows) for rows in batches])
    freedom = sizes.sum() - len(batches) - design.shape[1]
    if freedom < 2 * SMALLEST_GROUP - 1:
        return Test(withheld=_AS_BATCHES)
    kept, codes = np.concatenate(batches), np.arange(len(batches)).repeat(sizes)

    design, outcome = np.c_[design[kept], indicators(codes)[:, 1:]], outcome[kept]
    centre, spread = standardise(design)
    design = (design - centre) / spread
    weights, intercept = fit_ridge(design, outcome, 0.01)
    residual = -outcome.loss(design @ weights + intercept)[1]
    own = scores[kept] - scores[kept].mean(axis=0)
    own -= design @ np.linalg.lstsq(design, own)[0]
    variance = sum(
        ((own[rows].T @ own[rows]) * (residual[rows].T @ residual[rows])).sum() / max(len(rows) - 1, 1)
        for rows in batch_rows(codes, len(codes))
    )
    z = (own * residual).sum() / np.sqrt(variance * (len(codes) - len(batches)) / freedom + 1e-24)
    p = float(chi2.sf(z**2 / inflation, 1))
    return Test(p, favours=bool(z > 0), patients=len(scores), within_batches=batch is not None)
