"""Groups that users made: what a test on them is worth, and how they differ in clinical columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import chi2, false_discovery_control, norm

from stratascope.outcomes import Classes, Survival
from stratascope.stats.covariates import patient_batches
from stratascope.stats.filters import is_continuous
from stratascope.stats.groups import groupable
from stratascope.stats.testing import (
    INFLATION,
    SMALLEST_GROUP,
    TOO_FEW,
    Inflation,
    Test,
    compare_groups,
    has_two_large,
    log_rank,
    mantel_haenszel,
    strictest,
)
from stratascope.store.cohort import Cohort, OutcomeInfo
from stratascope.store.groups import Group, Origin

BY_OUTCOME = "the patients were chosen with their outcomes in sight"
SEARCHED = "a cut-point that chose these patients may have been searched for"
REST = "Everyone else"
_TRIMMED = 0.1


def inflation_of(origin: Origin, cohort: Cohort, info: OutcomeInfo | None) -> Inflation:
    """For tests against this outcome. Any survival outcome tells of any other, so all their columns count."""
    if set(origin.columns) & {*cohort.survival_columns, *(info.columns if info else ())}:
        return BY_OUTCOME
    return origin.untestable or strictest(1, *(INFLATION[held_out] for held_out in origin.models))


def batches_for(origin: Origin, cohort: Cohort, patient_ids: pd.Index) -> np.ndarray | None:
    """The batches that a test must allow for. A batch changes how tissue looks, and so what a model makes of it."""
    return patient_batches(cohort.samples, patient_ids) if origin.models else None


def exclusive_groups(chosen: Sequence[Group], ids: pd.Index) -> tuple[pd.Series, int]:
    """Each patient's group, and how many were left out for being in several. A lone group faces everyone else."""
    inside = np.array([ids.isin(group.patients) for group in chosen])
    names = [group.name for group in chosen]
    if len(chosen) == 1:
        inside, names = np.r_[inside, ~inside], [*names, f"{REST} " if names == [REST] else REST]
    codes = np.where(inside.sum(axis=0) == 1, inside.argmax(axis=0), -1)
    return pd.Series(pd.Categorical.from_codes(codes, names), ids), int((inside.sum(axis=0) > 1).sum())


def searched_p(z: float) -> float:
    """The p of the largest of the log-rank z's of all cuts between the 10th and 90th percentiles.

    Miller and Siegmund (1982). Their formula holds in the tail, and passes 1 below it.
    """
    z = max(z, 1)
    return min(1.0, float(norm.pdf(z) * ((z - 1 / z) * 2 * np.log((1 - _TRIMMED) / _TRIMMED) + 4 / z)))


def best_cut(
    values: pd.Series, outcome: Survival, inflation: Inflation, batch: np.ndarray | None = None
) -> tuple[pd.Series, Test]:
    """The two groups whose survival differs most, with a p that allows for the search. No value may be missing."""
    tried = np.unique(np.quantile(values, np.linspace(_TRIMMED, 1 - _TRIMMED, 41), method="lower"))
    cuts = [cut for cut in tried if SMALLEST_GROUP <= (values <= cut).sum() <= len(values) - SMALLEST_GROUP]
    statistics = [log_rank((values > cut).to_numpy(int), outcome, batch)[0] for cut in cuts]
    cut = cuts[int(np.argmax(statistics))] if cuts else values.median()
    groups = pd.Categorical.from_codes((values > cut).astype(int), [f"Up to {cut:.4g}", f"Over {cut:.4g}"])
    if isinstance(inflation, str) or not cuts:
        return pd.Series(groups, values.index), Test(withheld=inflation if isinstance(inflation, str) else TOO_FEW)
    p = searched_p(np.sqrt(max(statistics) / inflation))
    return pd.Series(groups, values.index), Test(p, within_batches=batch is not None)


def _kruskal_wallis(groups: np.ndarray, values: pd.Series, inflation: Inflation, batch: np.ndarray | None) -> float:
    if isinstance(inflation, str) or not has_two_large(groups):
        return np.nan
    statistic, freedom = mantel_haenszel(groups, values.rank().to_numpy()[:, None], batch)
    return float(chi2.sf(statistic / inflation, freedom))


def clinical_differences(
    clinical: pd.DataFrame, groups: pd.Series, inflation: Inflation, batch: np.ndarray | None = None
) -> pd.DataFrame:
    """For each column, the Kruskal-Wallis test of numbers or the chi-square test of categories, with the FDR."""
    rows = []
    for name in groupable(clinical[groups.notna()]):
        known = (clinical[name].notna() & groups.notna()).to_numpy()
        values, codes = clinical[name][known], groups.cat.codes.to_numpy()[known]
        own_batch = None if batch is None else batch[known]
        if is_continuous(values):
            method, p = "Kruskal-Wallis", _kruskal_wallis(codes, values, inflation, own_batch)
        else:
            label, levels = pd.factorize(values)
            method, p = "Chi-square", compare_groups(codes, Classes(label, tuple(levels)), inflation, own_batch).p
        rows.append((name, len(values), method, p))
    table = pd.DataFrame(rows, columns=["column", "patients", "test", "p"]).astype({"p": float}).assign(q=np.nan)
    table.loc[table["p"].notna(), "q"] = false_discovery_control(table["p"].dropna())
    return table.sort_values("p", kind="stable", ignore_index=True)
