"""Kaplan-Meier curves and what is read from them."""

import warnings

import numpy as np
import pandas as pd
from scipy.stats import CensoredData, ecdf

from stratascope.data.outcomes import Survival

Z_95 = 1.959963984540054
Z_90 = 1.6448536269514722
_HALF = 0.5 + 1e-9


def kaplan_meier(outcome: Survival) -> pd.DataFrame:
    """time, survival with its log-log 95% band, at_risk, events, censored; the first row is time 0."""
    time, rank = np.unique(np.r_[0, outcome.time], return_inverse=True)
    ended, events = (np.bincount(rank[1:], own, len(time)).astype(int) for own in (None, outcome.event))
    curve = ecdf(CensoredData.right_censored(outcome.time, ~outcome.event)).sf  # lifelines' takes ten times as long
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the interval where the curve is at 1 or 0
        survival, band = curve.evaluate(time), curve.confidence_interval(method="log-log")
    low, high = (np.where(survival == 1, 1, end.evaluate(time)) for end in (band.low, band.high))
    columns = {"time": time.astype(float), "survival": survival, "ci_low": low, "ci_high": high}
    return pd.DataFrame(columns | {"at_risk": ended[::-1].cumsum()[::-1], "events": events, "censored": ended - events})


def log_rank_terms(member: np.ndarray, outcome: Survival) -> tuple[np.ndarray, np.ndarray]:
    """Each group's observed less expected events, and their covariance. `member` is 0/1, [patients, groups]."""
    rank = outcome.ties[0]
    ended = np.column_stack([np.bincount(rank, column) for column in member.T])
    at_risk, events = np.cumsum(ended[::-1], axis=0)[::-1], np.bincount(rank, outcome.event)
    total = at_risk.sum(axis=1)
    share, weight = at_risk / total[:, None], events * (total - events) / np.maximum(total - 1, 1)
    return outcome.event @ member - events @ share, np.diag(weight @ share) - (share.T * weight) @ share


def survival_at(curve: pd.DataFrame, time: float) -> tuple[float, float, float]:
    """Survival and its interval; unknown past the last follow-up, unless nobody was left."""
    row = curve.iloc[curve["time"].searchsorted(time, side="right") - 1]
    if time > curve["time"].iat[-1] and row["survival"] > 0:
        return np.nan, np.nan, np.nan
    if row["survival"] == 1:  # with no event the curve's band has no width, so this is the exact binomial interval
        return 1, 0.025 ** (1 / curve["at_risk"].iat[curve["time"].searchsorted(time)]), 1
    return row["survival"], row["ci_low"], row["ci_high"]


def median_survival(curve: pd.DataFrame) -> tuple[float, ...]:
    """The median and its interval, NaN where not reached. As in R, a stretch at exactly one half gives its middle."""

    def crossing(values: pd.Series) -> float:
        reached, passed = curve["time"][values <= _HALF], curve["time"][values < 1 - _HALF]
        return (reached.iat[0] + passed.iat[0]) / 2 if len(passed) else reached.min()

    return tuple(crossing(curve[column]) for column in ("survival", "ci_low", "ci_high"))


def restricted_mean(curve: pd.DataFrame, until: float) -> tuple[float, float]:
    """The area under the curve up to a time, and its standard error."""
    curve = curve[curve["time"] <= until]
    areas = np.diff(np.r_[curve["time"], until]) * curve["survival"].to_numpy()
    ahead, at_risk, events = np.cumsum(areas[::-1])[::-1], curve["at_risk"], curve["events"]
    return float(areas.sum()), float(np.sqrt((ahead**2 * events / (at_risk * (at_risk - events).clip(lower=1))).sum()))


def still_followed(outcome: Survival, times: np.ndarray, just_before: np.ndarray | bool = False) -> np.ndarray:
    """The chance of not yet being censored, by the reverse Kaplan-Meier estimate. At a tie, events come first."""
    moments, rank = np.unique(outcome.time, return_inverse=True)
    exposed = np.cumsum(np.bincount(rank)[::-1])[::-1] - np.bincount(rank, outcome.event)
    followed = np.r_[1, np.cumprod(1 - np.bincount(rank, ~outcome.event) / np.maximum(exposed, 1))]
    return followed[np.where(just_before, np.searchsorted(moments, times), np.searchsorted(moments, times, "right"))]
