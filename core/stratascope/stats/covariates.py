"""What tests allow for: the clinical columns that a user names."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from stratascope.data.outcomes import Outcome
from stratascope.errors import InputError, some
from stratascope.stats.significance import Inflation, Test, score_test

MAX_LEVELS = 30


def covariate_table(clinical: pd.DataFrame, names: Sequence[str], outcome_columns: Collection[str]) -> pd.DataFrame:
    """The named columns, less those that the outcome was made from."""
    if unknown := [name for name in names if name not in clinical]:
        raise InputError(f"The cohort has no clinical column {some(unknown)}. It has {some(clinical, 40)}.")
    table = clinical[[name for name in names if name not in outcome_columns]]
    texts = table.select_dtypes(exclude="number")
    if crowded := [name for name in texts if texts[name].nunique() > MAX_LEVELS]:
        raise InputError(f"The covariate {some(crowded)} has over {MAX_LEVELS} different texts. Leave it out.")
    return table


def complete_cases(table: pd.DataFrame) -> np.ndarray:
    """True for the patients who have every column. Filling the gaps would leave the tissue to stand in for them."""
    return table.notna().all(axis=1).to_numpy()


def covariate_design(table: pd.DataFrame) -> np.ndarray:
    """Numbers as they are, and a 0/1 column for each level of a text but its first. It is for complete cases."""
    texts = table.select_dtypes(exclude="number").columns
    if texts.empty:
        return table.to_numpy(float)
    return pd.get_dummies(table, columns=list(texts), drop_first=True).to_numpy(float)


def added_value(
    scores: np.ndarray, outcome: Outcome, inflation: Inflation, covariates: pd.DataFrame, batch: np.ndarray | None
) -> Test:
    """Whether the scores add to the covariates, among the patients who have them all."""
    complete = complete_cases(covariates)
    design, batch = covariate_design(covariates[complete]), None if batch is None else batch[complete]
    return score_test(scores[complete], outcome[complete], inflation, design, batch)
