"""One measurement among patients and samples."""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage

from stratascope.store.derived import Measurements

HALVES = ("Lower half", "Higher half")
_UNITS = {"densities": " per mm²", "clustering": " µm", "distances": " µm"}


def halves(values: pd.Series) -> pd.Series:
    """Cut at the median of those who have a value. Ties stay together, on the side that leaves both halves filled."""
    median = values.median()
    is_high = values > median if values.max() > median else values >= median
    return pd.Series(pd.Categorical.from_codes(np.where(values.isna(), -1, is_high), HALVES), values.index)


def value_text(measurements: Measurements, name: str, value: float) -> str:
    return formatted(value, str(measurements.catalogue.at[name, "family"]), measurements.catalogue.at[name, "is_share"])


def formatted(value: float, family: str, is_share: bool) -> str:
    if is_share:
        return f"{value:.1%}" if value >= 0.001 or not value else f"{100 * value:.1g}%"
    return (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}") + _UNITS.get(family, "")


def ranked_samples(measurements: Measurements, name: str, samples: pd.DataFrame, *, highest: bool) -> pd.DataFrame:
    """Rows of the cohort's `samples` with their `value`, the most extreme first, and one a patient."""
    table = samples.assign(value=measurements.by_sample([name])[name]).dropna(subset="value")
    return table.sort_values(["value", "cells"], ascending=[not highest, False]).drop_duplicates("patient_id")


def niche_make_up(measurements: Measurements) -> pd.DataFrame:
    """[niches, cell types]: each type's share of the cells around a niche's cells."""
    table = measurements.table("niches")
    return table.pivot_table("share", "name", "cell_type", sort=False).loc[measurements.niche_names]


def leaves_in_order(rows: np.ndarray) -> np.ndarray:
    """An order for a heat map that puts alike rows together."""
    return leaves_list(linkage(rows, "average")) if len(rows) > 2 else np.arange(len(rows))


def niche_measurements(measurements: Measurements) -> dict[str, str]:
    """By niche, the name of the measurement of its share."""
    numbers = measurements.catalogue["niche"].dropna().astype(int)
    return {measurements.niche_names[number]: name for name, number in numbers.items()}
