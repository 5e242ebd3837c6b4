"""The cut of a number that best divides survival, with a p that allows for the search."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from stratascope.data.outcomes import Survival
from stratascope.data.withheld import Withheld
from stratascope.stats.significance import SMALLEST_GROUP, TOO_FEW, Inflation, Test, log_rank

_TRIMMED = 0.1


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
    if isinstance(inflation, Withheld) or not cuts:
        return pd.Series(groups, values.index), Test(withheld=inflation if isinstance(inflation, Withheld) else TOO_FEW)
    p = searched_p(np.sqrt(max(statistics) / inflation))
    return pd.Series(groups, values.index), Test(p, within_batches=batch is not None)
