"""How groups of patients differ in their clinical columns."""

import numpy as np
import pandas as pd
from scipy.stats import chi2, false_discovery_control

from stratascope.data.outcomes import Classes
from stratascope.data.withheld import Withheld
from stratascope.selection.divisions import groupable
from stratascope.selection.filters import is_continuous
from stratascope.stats.significance import TOO_FEW, Inflation, Test, compare_groups, has_two_large, mantel_haenszel


def rank_test(groups: np.ndarray, values: pd.Series, inflation: Inflation, batch: np.ndarray | None) -> Test:
    """Kruskal and Wallis's, within batches."""
    if isinstance(inflation, Withheld) or not has_two_large(groups):
        return Test(withheld=inflation if isinstance(inflation, Withheld) else TOO_FEW)
    statistic, freedom = mantel_haenszel(groups, values.rank().to_numpy()[:, None], batch)
    if not freedom:
        return Test(withheld=Withheld("the values do not vary between groups that can be compared"))
    return Test(float(chi2.sf(statistic / inflation, freedom)), within_batches=batch is not None)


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
            method, p = "Kruskal-Wallis", rank_test(codes, values, inflation, own_batch).p
        else:
            label, levels = pd.factorize(values)
            method, p = "Chi-square", compare_groups(codes, Classes(label, tuple(levels)), inflation, own_batch).p
        rows.append((name, len(values), method, p))
    table = pd.DataFrame(rows, columns=["column", "patients", "test", "p"]).astype({"p": float}).assign(q=np.nan)
    table.loc[table["p"].notna(), "q"] = false_discovery_control(table["p"].dropna())
    return table.sort_values("p", kind="stable", ignore_index=True)
