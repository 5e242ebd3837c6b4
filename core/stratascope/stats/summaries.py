"""Outcome by group, as the tables that pages show. Every patient here has a group and an outcome."""

import numpy as np
import pandas as pd

from stratascope.data.outcomes import Classes, Survival
from stratascope.stats.calibration import rate
from stratascope.stats.survival import Z_95, kaplan_meier, median_survival, restricted_mean


def _members(groups: pd.Series) -> dict[str, np.ndarray]:
    return {name: (groups == name).to_numpy() for name in groups.cat.remove_unused_categories().cat.categories}


def curves_by_group(groups: pd.Series, outcome: Survival) -> pd.DataFrame:
    curves = pd.concat({name: kaplan_meier(outcome[rows]) for name, rows in _members(groups).items()}, names=["group"])
    return curves.reset_index(level=0).reset_index(drop=True).astype({"group": groups.dtype})


def longest_shared_follow_up(curves: pd.DataFrame) -> float:
    """The time up to which every group's curve is known."""
    last = curves.groupby("group", observed=True).last()
    return float(last["time"].where(last["survival"] > 0, last["time"].max()).min())


def survival_by_group(curves: pd.DataFrame, until: float) -> pd.DataFrame:
    """From `curves_by_group`: patients, events, and the median and the mean up to `until`, with 95% intervals."""
    rows = []
    for name, curve in curves.groupby("group", observed=True):
        mean, error = restricted_mean(curve, until)
        counts = curve["at_risk"].iat[0], curve["events"].sum()
        rows.append((name, *counts, *median_survival(curve), mean, mean - Z_95 * error, mean + Z_95 * error))
    estimates = [f"{name}{end}" for name in ("median", "restricted_mean") for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=["group", "patients", "events", *estimates])


def rates_by_group(groups: pd.Series, outcome: Classes) -> pd.DataFrame:
    """The share of each group in the positive class, or in each of many, with its interval."""
    classes = list(enumerate(outcome.names))[-outcome.outputs :]
    rows = [
        (group, name, rows.sum(), (outcome.label[rows] == label).sum(), *rate(outcome.label[rows] == label))
        for label, name in classes
        for group, rows in _members(groups).items()
    ]
    columns = ["group", "class", "patients", "in_class", "rate", "ci_low", "ci_high"]
    return pd.DataFrame(rows, columns=columns).astype({"group": groups.dtype})
