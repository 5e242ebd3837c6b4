"""Tests of groups and scores against outcome.

`inflation` is what a chi-square is divided by, and what a variance is multiplied by. It is 1 for groups that no model
made and 2 for cross-validated ones, whose folds share training data. Where no test holds, it is `Withheld`.

`batch` has a code for each patient. With it, patients are compared only with others of their batch.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import chi2
from statsmodels.stats.multitest import multipletests

from stratascope.data.outcomes import Classes, Outcome, Survival
from stratascope.data.withheld import Withheld
from stratascope.stats.regression import fit_ridge, residuals, standardise
from stratascope.stats.survival import log_rank_terms

SMALLEST_GROUP = 10
SMALLEST_CLASS = 5
_VALUES_SHUFFLED_AT_ONCE = 2_000_000
_MAX_ROUNDS = 12
_ENOUGH_MATCHES = 200  # they give a p to within about 7% of itself
LEVEL = 0.05
NOT_HELD_OUT = Withheld("the outputs are not known to be held out")
TOO_FEW = Withheld(f"fewer than two groups have {SMALLEST_GROUP} patients")
_NO_CONTRAST = Withheld("the outcome does not vary")
_AS_BATCHES = Withheld(
    "the batches leave too little to compare within them, so the tissue cannot be told from its batch"
)

MEASURED = "measured"  # in the place of a model: no outcome had a hand in it, but a batch may have
type Inflation = float | Withheld
INFLATION: dict[str, Inflation] = {"cross-validated": 2, "external": 1, MEASURED: 1, "no": NOT_HELD_OUT}


def strictest(*inflations: Inflation) -> Inflation:
    return max(inflations, key=lambda inflation: np.inf if isinstance(inflation, Withheld) else inflation)


@dataclass(frozen=True)
class Test:
    p: float = np.nan
    withheld: Withheld | None = None
    favours: bool = True  # for a score: it points the way it should
    patients: int | None = None  # how many it used
    within_batches: bool = False
    by_permutation: bool = False

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"withheld": self.withheld and self.withheld.reason}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        reason = stored.get("withheld")
        return replace(cls(**stored), withheld=Withheld(reason) if reason else None)

    @property
    def found(self) -> bool:
        return self.p < LEVEL and self.favours

    def __str__(self) -> str:
        if self.withheld:
            return f"no p-value: {self.withheld}"
        return (
            p_text(self.p)
            + (" within batches" if self.within_batches else "")
            + (" by permutation" if self.by_permutation else "")
        )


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


def has_two_large(groups: np.ndarray) -> bool:
    return len(np.unique(groups[among_at_least(SMALLEST_GROUP, groups)])) > 1


def _permutation_p(groups: np.ndarray, outcome: Outcome) -> float:
    """The exact p of the between-group sum of squares of log-rank scores, or for classes of Pearson's chi-square."""
    if isinstance(outcome, Survival):
        values = residuals(outcome)
    else:
        values = (member := indicators(outcome.label)) / np.sqrt(member.mean(axis=0))
    codes = pd.factorize(groups)[0]
    sizes = np.bincount(codes)
    observed = ((indicators(codes).T @ values) ** 2).sum(axis=1) @ (1 / sizes)
    # In a fixed order, so that the p does not depend on that of the patients.
    values, sizes = values[np.lexsort(values.T)], np.sort(sizes)
    rng, at_once = np.random.default_rng(0), int(np.clip(_VALUES_SHUFFLED_AT_ONCE // values.size, 20, 1000))
    matched = drawn = 0
    while matched < _ENOUGH_MATCHES and drawn < _MAX_ROUNDS * at_once:
        shuffled = values[rng.permuted(np.tile(np.arange(len(values)), (at_once, 1)), axis=1)]
        statistics = (np.add.reduceat(shuffled, np.cumsum(sizes) - sizes, axis=1) ** 2).sum(axis=2) @ (1 / sizes)
        matched, drawn = matched + int((statistics >= observed * (1 - 1e-9)).sum()), drawn + at_once
    return (matched + 1) / (drawn + 1)


def compare_groups(groups: np.ndarray, outcome: Outcome, inflation: Inflation, batch: np.ndarray | None = None) -> Test:
    """The log-rank test, or for classes Pearson's chi-square test.

    With a small group or a rare class, neither statistic follows the chi-square distribution. A plain test then
    permutes the patients. A corrected one needs that distribution, and leaves those patients out.
    """
    if isinstance(inflation, Withheld):
        return Test(withheld=inflation)
    if not has_two_large(groups):
        return Test(withheld=TOO_FEW)
    if not _varies(outcome):
        return Test(withheld=_NO_CONTRAST)
    kept = among_at_least(SMALLEST_GROUP, groups)
    if isinstance(outcome, Classes):
        kept[kept] = among_at_least(SMALLEST_CLASS, outcome.label[kept])
    if not kept.all() and inflation == 1 and batch is None:
        return Test(_permutation_p(groups, outcome), patients=len(groups), by_permutation=True)
    if not _varies(outcome[kept]):
        return Test(withheld=Withheld(f"{_NO_CONTRAST} enough among the larger groups"))
    groups, outcome, batch = groups[kept], outcome[kept], None if batch is None else batch[kept]
    if isinstance(outcome, Survival):
        statistic, freedom = log_rank(groups, outcome, batch)
    else:
        statistic, freedom = mantel_haenszel(groups, indicators(outcome.label), batch)
        statistic *= len(groups) / (len(groups) - 1)
    if not freedom:
        return Test(withheld=Withheld("the groups cannot be compared in it") if batch is None else _AS_BATCHES)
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


def compare_pairs(
    groups: pd.Categorical, outcome: Outcome, inflation: Inflation, batch: np.ndarray | None = None
) -> pd.DataFrame:
    """For each two groups: group, against, p, p_holm, and why the p is withheld if it is."""
    rows = []
    for pair in combinations(groups.remove_unused_categories().categories, 2):
        either = groups.isin(pair)
        test = compare_groups(
            groups.codes[either], outcome[either], inflation, None if batch is None else batch[either]
        )
        rows.append((*pair, test.p, test.withheld and test.withheld.reason))
    table = pd.DataFrame(rows, columns=["group", "against", "p", "withheld"])
    table.insert(3, "p_holm", np.nan)
    if (is_tested := table["p"].notna()).any():
        table.loc[is_tested, "p_holm"] = multipletests(table.loc[is_tested, "p"], method="holm")[1]
    return table


def score_test(
    scores: np.ndarray,
    outcome: Outcome,
    inflation: Inflation,
    covariates: np.ndarray | None = None,
    batch: np.ndarray | None = None,
) -> Test:
    """Whether scores go with what the covariates leave unexplained: a score test, with the permutation variance."""
    if isinstance(inflation, Withheld):
        return Test(withheld=inflation)
    design = np.empty((len(scores), 0)) if covariates is None else covariates
    if len(scores) - design.shape[1] < 2 * SMALLEST_GROUP:
        return Test(
            withheld=Withheld(f"there are fewer than {2 * SMALLEST_GROUP} patients, beyond one for each covariate")
        )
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
