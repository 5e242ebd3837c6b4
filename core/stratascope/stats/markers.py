"""Markers and cell types compared between groups, with the patient as the unit."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control, mannwhitneyu

from stratascope.stats.testing import SMALLEST_GROUP

FDR = 0.05


def marker_means(profiles: pd.DataFrame, markers: Sequence[str], types: Collection[int] | None = None) -> pd.DataFrame:
    """Each patient's mean of each marker, over the cells of these profile rows and types."""
    rows = profiles if types is None else profiles[profiles["cell_type"].isin(types)]
    totals = rows.groupby("patient_id").sum(numeric_only=True)
    sums, counts = (totals[[f"{kind}{n}" for n in range(len(markers))]].to_numpy(float) for kind in "mn")
    return pd.DataFrame(sums / np.where(counts > 0, counts, np.nan), totals.index, list(markers))


def type_shares(profiles: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Each patient's share of cells under each name. `names` has one for each cell type, and may repeat."""
    typed = profiles[profiles["cell_type"] >= 0]
    counts = typed.groupby(["patient_id", np.array(names)[typed["cell_type"]]])["cells"].sum().unstack(fill_value=0)
    return counts.reindex(columns=list(dict.fromkeys(names)), fill_value=0).div(counts.sum(axis=1), axis=0)


def differential(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """For each column: the groups' means, the standardised difference, and the rank-sum p with its FDR.

    There is no p where a group has fewer than ten patients with a value.
    """
    n1, n2 = first.count(), second.count()
    pooled = np.sqrt(((n1 - 1) * first.var().fillna(0) + (n2 - 1) * second.var().fillna(0)) / (n1 + n2 - 2))
    table = pd.DataFrame({"patients": n1, "other_patients": n2, "mean": first.mean(), "other_mean": second.mean()})
    table["difference"] = (table["mean"] - table["other_mean"]) / pooled.where(pooled > 1e-12 * table["mean"].abs())
    table["p"] = table["q"] = np.nan
    tested = (np.minimum(n1, n2) >= SMALLEST_GROUP) & (pd.concat([first, second]).nunique() > 1)
    if tested.any():
        p = mannwhitneyu(first.loc[:, tested], second.loc[:, tested], nan_policy="omit", method="asymptotic").pvalue
        table.loc[tested, "p"], table.loc[tested, "q"] = p, false_discovery_control(p)
    columns = ["patients", "other_patients", "mean", "other_mean", "difference", "p", "q"]
    ranked = table[columns].sort_values("difference", key=abs, ascending=False)
    return ranked.sort_values("p", kind="stable").rename_axis("feature").reset_index()


def group_profile(values: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """Each group's mean of each column, in standard deviations over patients."""
    spread = values.std()
    return ((values - values.mean()) / spread.where(spread > 0)).groupby(groups, observed=True).mean()
