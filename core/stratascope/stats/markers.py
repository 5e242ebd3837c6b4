"""Markers and cell types compared between groups, with the patient as the unit."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control, norm

from stratascope.stats.significance import SMALLEST_GROUP, batch_rows

FDR = 0.05


def marker_means(profiles: pd.DataFrame, markers: Sequence[str], types: Collection[int] | None = None) -> pd.DataFrame:
    """Each patient's mean of each marker, over the cells of these profile rows and types."""
    rows = profiles if types is None else profiles[profiles["cell_type"].isin(types)]
    if "sums" in rows:  # a wide panel
        parts = (np.reshape(rows[name].tolist(), (len(rows), len(markers))) for name in ("sums", "counts"))
    else:
        parts = (rows[[f"{kind}{n}" for n in range(len(markers))]].to_numpy(float) for kind in "mn")
    sums, counts = (pd.DataFrame(part, rows["patient_id"], list(markers)).groupby(level=0).sum() for part in parts)
    return (sums / counts.where(counts > 0)).astype(float)


def type_shares(profiles: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Each patient's share of cells under each name. `names` has one for each cell type, and may repeat."""
    typed = profiles[profiles["cell_type"] >= 0]
    counts = typed.groupby(["patient_id", np.array(names)[typed["cell_type"]]])["cells"].sum().unstack(fill_value=0)
    return counts.reindex(columns=list(dict.fromkeys(names)), fill_value=0).div(counts.sum(axis=1), axis=0)


def _rank_sum_p(values: pd.DataFrame, is_first: np.ndarray, batch: np.ndarray | None) -> np.ndarray:
    """For each column, van Elteren's test. In one batch it is Wilcoxon's, corrected for ties and continuity."""
    excess, variance, step = np.zeros(values.shape[1]), np.zeros(values.shape[1]), np.full(values.shape[1], 0.5)
    for rows in batch_rows(batch, len(values)):
        ranks = values.iloc[rows].rank().to_numpy()
        known = np.isfinite(ranks)
        count, first_count = known.sum(axis=0), known[is_first[rows]].sum(axis=0)
        centred = np.nan_to_num(ranks / (count + 1) - 0.5)
        excess += centred[is_first[rows]].sum(axis=0)
        variance += (centred**2).sum(axis=0) * first_count * (count - first_count) / np.maximum(count * (count - 1), 1)
        step = np.minimum(step, 1 / (count + 1))
    return 2 * norm.sf(np.maximum(np.abs(excess) - step / 2, 0) / np.sqrt(np.where(variance > 0, variance, np.nan)))


def differential(first: pd.DataFrame, second: pd.DataFrame, batch: np.ndarray | None = None) -> pd.DataFrame:
    """For each column: the groups' means, the standardised difference, and the rank-sum p with its FDR.

    There is no p where a group has fewer than ten patients with a value. `batch` is of `first`, then `second`.
    """
    n1, n2 = first.count(), second.count()
    pooled = np.sqrt(((n1 - 1) * first.var().fillna(0) + (n2 - 1) * second.var().fillna(0)) / (n1 + n2 - 2))
    table = pd.DataFrame({"patients": n1, "other_patients": n2, "mean": first.mean(), "other_mean": second.mean()})
    table["difference"] = (table["mean"] - table["other_mean"]) / pooled.where(pooled > 1e-12 * table["mean"].abs())
    both = pd.concat([first, second])
    p = _rank_sum_p(both, np.arange(len(both)) < len(first), batch)
    table = table.assign(p=np.where(np.minimum(n1, n2) >= SMALLEST_GROUP, p, np.nan), q=np.nan)
    table.loc[table["p"].notna(), "q"] = false_discovery_control(table["p"].dropna())
    columns = ["patients", "other_patients", "mean", "other_mean", "difference", "p", "q"]
    ranked = table[columns].sort_values("difference", key=abs, ascending=False)
    return ranked.sort_values("p", kind="stable").rename_axis("feature").reset_index()


def group_profile(values: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """Each group's mean of each column, in standard deviations over patients."""
    spread = values.std()
    return ((values - values.mean()) / spread.where(spread > 0)).groupby(groups, observed=True).mean()
