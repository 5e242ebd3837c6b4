"""Tests of groups and scores against outcome.

`inflation` is what a chi-square is divided by, and what a variance is multiplied by. It is 1 for groups that no model
made and 2 for cross-validated ones, whose folds share training data. Where no test holds, it is the reason
instead.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import chi2, chi2_contingency

from stratascope.outcomes import Outcome, Survival
from stratascope.stats.regression import fit_ridge, standardise
from stratascope.stats.survival import log_rank

SMALLEST_GROUP = 10
LEVEL = 0.05
NOT_HELD_OUT = "the outputs are not known to be held out"
TOO_FEW = f"fewer than two groups have {SMALLEST_GROUP} patients"
_NO_CONTRAST = "the outcome does not vary"
Inflation = float | str
INFLATION: dict[str, Inflation] = {"cross-validated": 2, "external": 1, "no": NOT_HELD_OUT}


def strictest(*inflations: Inflation) -> Inflation:
    return max(inflations, key=lambda inflation: np.inf if isinstance(inflation, str) else inflation)


@dataclass(frozen=True)
class Test:
    p: float = np.nan
    withheld: str | None = None  # why there is no p
    favours: bool = True  # for a score: it points the way it should

    @property
    def found(self) -> bool:
        return self.p < LEVEL and self.favours

    def __str__(self) -> str:
        return f"no p-value: {self.withheld}" if self.withheld else p_text(self.p)


def p_text(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"


def _varies(outcome: Outcome) -> bool:
    return bool(outcome.event.any()) if isinstance(outcome, Survival) else len(np.unique(outcome.label)) > 1


def compare_groups(groups: np.ndarray, outcome: Outcome, inflation: Inflation) -> Test:
    """The log-rank test, or for classes the chi-square test."""
    if isinstance(inflation, str):
        return Test(withheld=inflation)
    if (pd.Series(groups).value_counts() >= SMALLEST_GROUP).sum() < 2:
        return Test(withheld=TOO_FEW)
    if not _varies(outcome):
        return Test(withheld=_NO_CONTRAST)
    if isinstance(outcome, Survival):
        statistic, freedom = log_rank(pd.factorize(groups)[0], outcome)
    else:
        statistic, _, freedom, _ = chi2_contingency(pd.crosstab(groups, outcome.label), correction=False)
    return Test(float(chi2.sf(statistic / inflation, freedom)))


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's correction among the values that are present."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return corrected


def compare_pairs(groups: pd.Categorical, outcome: Outcome, inflation: Inflation) -> pd.DataFrame:
    rows = []
    for pair in combinations(groups.remove_unused_categories().categories, 2):
        either = groups.isin(pair)
        test = compare_groups(groups.codes[either], outcome[either], inflation)
        rows.append((*pair, test.p, test.withheld))
    table = pd.DataFrame(rows, columns=["group", "against", "p", "withheld"])
    table.insert(3, "p_holm", holm(table["p"].to_numpy(float)))
    return table


def score_test(
    scores: np.ndarray, outcome: Outcome, inflation: Inflation, covariates: np.ndarray | None = None
) -> Test:
    """Whether scores go with what the covariates leave unexplained: a score test, with the permutation variance."""
    if isinstance(inflation, str):
        return Test(withheld=inflation)
    design = np.empty((len(scores), 0)) if covariates is None else covariates
    if len(scores) - design.shape[1] < 2 * SMALLEST_GROUP:
        return Test(withheld=f"there are fewer than {2 * SMALLEST_GROUP} patients, beyond one for each covariate")
    if not _varies(outcome):
        return Test(withheld=_NO_CONTRAST)
    centre, spread = standardise(design)
    design = (design - centre) / spread
    weights, intercept = fit_ridge(design, outcome, 0.01)
    residual = -outcome.loss(design @ weights + intercept)[1]
    own = scores - scores.mean(axis=0)
    own -= design @ np.linalg.lstsq(design, own)[0]
    variance = ((own.T @ own) * (residual.T @ residual)).sum() / (len(scores) - 1 - design.shape[1])
    z = (own * residual).sum() / np.sqrt(variance + 1e-24)
    return Test(float(chi2.sf(z**2 / inflation, 1)), favours=bool(z > 0))
