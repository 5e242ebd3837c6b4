"""What a test on some patients is worth, given how they were chosen."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stratascope.data.withheld import Withheld
from stratascope.stats.batches import patient_batches
from stratascope.stats.significance import (
    INFLATION,
    MEASURED,
    Inflation,
    strictest,
)
from stratascope.store.cohort import Cohort, OutcomeInfo
from stratascope.store.derived import Screen
from stratascope.store.groups import Group, Origin

BY_OUTCOME = Withheld("the patients were chosen with their outcomes in sight")
SEARCHED = Withheld("a cut-point that chose these patients may have been searched for")
PICKED = Withheld("a screen picked this measurement from many, by an outcome")
REST = "Everyone else"


def inflation_of(origin: Origin, cohort: Cohort, info: OutcomeInfo | None) -> Inflation:
    """For tests against this outcome. Any survival outcome tells of any other, so all their columns count."""
    if set(origin.columns) & {*cohort.survival_columns, *(info.columns if info else ())}:
        return BY_OUTCOME
    return origin.untestable or strictest(1, *(INFLATION[held_out] for held_out in origin.models))


def batches_for(origin: Origin, cohort: Cohort, patient_ids: pd.Index) -> np.ndarray | None:
    """The batches that a test must allow for. A batch changes how tissue looks, and so all that is made of it."""
    return patient_batches(cohort.samples, patient_ids) if origin.models else None


def measured_origin(cohort: Cohort, measurement: str) -> Origin:
    """Of groups that are cut from a measurement."""
    return Origin((measurement,), (MEASURED,), PICKED if measurement in Screen.picked(cohort) else None)


def exclusive_groups(chosen: Sequence[Group], ids: pd.Index) -> tuple[pd.Series, int]:
    """Each patient's group, and how many were left out for being in several. A lone group faces everyone else."""
    inside = np.array([ids.isin(group.patients) for group in chosen])
    names = [group.name for group in chosen]
    if len(chosen) == 1:
        inside, names = np.r_[inside, ~inside], [*names, f"{REST} " if names == [REST] else REST]
    codes = np.where(inside.sum(axis=0) == 1, inside.argmax(axis=0), -1)
    return pd.Series(pd.Categorical.from_codes(codes, names), ids), int((inside.sum(axis=0) > 1).sum())
