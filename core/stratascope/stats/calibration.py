"""Scores to probabilities, and probabilities against what happened."""

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from stratascope.data.outcomes import Outcome, Survival
from stratascope.stats.regression import fit_blend, fit_intercept
from stratascope.stats.survival import kaplan_meier, survival_at

MAX_TIMES = 80
PATIENTS_A_BIN = 15
A_YEAR = {"days": 365, "weeks": 52, "months": 12, "years": 1}
_STEPS = {
    "days": (1, 5, 10, 36.5, 73, 365),
    "weeks": (1, 2, 4, 13, 26, 52),
    "months": (0.5, 1, 2, 3, 6, 12),
    "years": (0.05, 0.1, 0.25, 0.5, 1),
}


def forecast(out_of_fold: np.ndarray, outcome: Outcome, scores: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Survival at `times`, or class probabilities, calibrated on training patients' scores that chose nothing."""
    slope = fit_blend(out_of_fold[..., None], outcome, penalty=1)[0]
    intercept = fit_intercept(out_of_fold * slope, outcome.within(None))  # a new patient may be of a new batch
    return outcome.predict(out_of_fold * slope + intercept, scores * slope + intercept, times)


def time_grid(outcome: Outcome, unit: str | None, scale: float = 1) -> np.ndarray:
    """Round times across the follow-up, whole years among them; none for classes. `scale` converts to the unit."""
    if not isinstance(outcome, Survival):
        return np.empty(0)
    longest = scale * outcome.time.max() or 1
    decade = 10 ** np.floor(np.log10(longest / MAX_TIMES))
    steps = (*_STEPS.get(unit or "", ()), *(decade * factor for factor in (1, 2, 5, 10)))
    step = next(step for step in steps if 4 <= longest / step <= MAX_TIMES)
    return (step * np.arange(1, longest // step + 1)).round(10)


def usable_times(outcome: Survival, times: np.ndarray) -> np.ndarray:
    """True where a time lies after the first event, while a tenth of the patients are still followed."""
    first = outcome.time[outcome.event].min(initial=np.inf)
    return (times >= first) & (times < np.quantile(outcome.time, 0.9))


def whole_years(times: np.ndarray, unit: str | None) -> np.ndarray:
    return times[times % A_YEAR[unit] == 0] if unit else times[:0]


def default_horizon(outcome: Survival, times: np.ndarray, unit: str | None) -> float | None:
    """The usable time nearest to the median follow-up: a whole year, if there is one."""
    usable = times[usable_times(outcome, times)]
    usable = years if len(years := whole_years(usable, unit)) else usable
    return float(usable[np.abs(usable - np.median(outcome.time)).argmin()]) if len(usable) else None


def _bins(predicted: np.ndarray) -> list[np.ndarray]:
    """Near-equal bins. Tied predictions stay together, so a cut that would leave only a few is not made."""
    count = int(np.clip(len(predicted) // PATIENTS_A_BIN, 2, 8))
    order, starts = np.argsort(predicted, kind="stable"), [0]
    for end in np.searchsorted(predicted[order], np.quantile(predicted, np.arange(1, count) / count), side="right"):
        if min(end - starts[-1], len(order) - end) >= len(order) / count / 2:
            starts.append(end)
    return np.split(order, starts[1:])


def survival_calibration(predicted: np.ndarray, outcome: Survival, horizon: float) -> pd.DataFrame:
    """Patients binned by predicted survival, beside each bin's Kaplan-Meier estimate at the horizon."""
    rows = [
        (len(rows), predicted[rows].mean(), *survival_at(kaplan_meier(outcome[rows]), horizon))
        for rows in _bins(predicted)
    ]
    return pd.DataFrame(rows, columns=["patients", "predicted", "observed", "ci_low", "ci_high"])


def rate(happened: np.ndarray) -> tuple[float, float, float]:
    """A share with its 95% Wilson interval."""
    return happened.mean(), *binomtest(int(happened.sum()), len(happened)).proportion_ci(method="wilson")


def reliability(predicted: np.ndarray, happened: np.ndarray) -> pd.DataFrame:
    rows = [(len(rows), predicted[rows].mean(), *rate(happened[rows])) for rows in _bins(predicted)]
    return pd.DataFrame(rows, columns=["patients", "predicted", "observed", "ci_low", "ci_high"])
