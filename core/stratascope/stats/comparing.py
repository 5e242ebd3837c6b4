"""Groups that users made: what a test on them is worth, and how they differ in clinical columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import chi2, chi2_contingency, false_discovery_control, kruskal, norm

from stratascope.outcomes import Survival
from stratascope.stats.filters import is_continuous
from stratascope.stats.groups import groupable
from stratascope.stats.survival import log_rank
from stratascope.stats.testing import INFLATION, SMALLEST_GROUP, TOO_FEW, Inflation, Test, strictest
from stratascope.store.cohort import Cohort, OutcomeInfo
from stratascope.store.groups import Group, Origin

BY_OUTCOME = "the patients were chosen with their outcomes in sight"
SEARCHED = "a cut-point that chose these patients may have been searched for"
REST = "Everyone else"
_TRIMMED = 0.1


def inflation_of(origin: Origin, cohort: Cohort, info: OutcomeInfo | None) -> Inflation:
    """For tests against this outcome. Any survival outcome tells of any other, so all their columns count."""
    outcomes = [one for one in cohort.outcomes.values() if one.classes is None or (info and one.name == info.name)]
    if set(origin.columns) & {column for one in outcomes for column in one.columns}:
        return BY_OUTCOME
    return origin.untestable or strictest(1, *(INFLATION[held_out] for held_out in origin.models))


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


def best_cut(values: pd.Series, outcome: Survival, inflation: Inflation) -> tuple[pd.Series, Test]:
    """The two groups whose survival differs most, with a p that allows for the search. No value may be missing."""
    tried = np.unique(np.quantile(values, np.linspace(_TRIMMED, 1 - _TRIMMED, 41), method="lower"))
    cuts = [cut for cut in tried if SMALLEST_GROUP <= (values <= cut).sum() <= len(values) - SMALLEST_GROUP]
    statistics = [log_rank((values > cut).to_numpy(int), outcome)[0] for cut in cuts]
    cut = cuts[int(np.argmax(statistics))] if cuts else values.median()
    groups = pd.Categorical.from_codes((values > cut).astype(int), [f"Up to {cut:.4g}", f"Over {cut:.4g}"])
    if isinstance(inflation, str) or not cuts:
        return pd.Series(groups, values.index), Test(withheld=inflation if isinstance(inflation, str) else TOO_FEW)
    return pd.Series(groups, values.index), Test(searched_p(np.sqrt(max(statistics) / inflation)))


def clinical_differences(clinical: pd.DataFrame, groups: pd.Series, inflation: Inflation) -> pd.DataFrame:
    """For each column, the Kruskal-Wallis test of numbers or the chi-square test of categories, with the FDR."""
    rows, clinical, groups = [], clinical[groups.notna()], groups.dropna()
    for name in groupable(clinical):
        values, own = clinical[name].dropna(), groups[clinical[name].notna()]
        method, p = "Kruskal-Wallis" if is_continuous(values) else "Chi-square", np.nan
        if not isinstance(inflation, str) and (own.value_counts() >= SMALLEST_GROUP).sum() > 1:
            if is_continuous(values):
                parts = [part for _, part in values.groupby(own, observed=True)]
                statistic, freedom = kruskal(*parts).statistic, len(parts) - 1
            else:
                counts = values.groupby(own, observed=True).value_counts().unstack(fill_value=0)
                statistic, _, freedom, _ = chi2_contingency(counts, correction=False)
            p = chi2.sf(statistic / inflation, freedom)
        rows.append((name, len(values), method, p))
    table = pd.DataFrame(rows, columns=["column", "patients", "test", "p"]).astype({"p": float}).assign(q=np.nan)
    table.loc[table["p"].notna(), "q"] = false_discovery_control(table["p"].dropna())
    return table.sort_values("p", kind="stable", ignore_index=True)
