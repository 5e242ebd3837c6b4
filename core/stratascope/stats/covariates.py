"""The clinical columns that a user names, as a design matrix."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stratascope.errors import InputError, some
from stratascope.store.cohort import Cohort

MOST_LEVELS = 30


def covariate_table(cohort: Cohort, names: Sequence[str], outcome: str, patient_ids: pd.Index) -> pd.DataFrame:
    clinical = cohort.clinical
    if unknown := [name for name in names if name not in clinical]:
        raise InputError(f"The cohort has no clinical column {some(unknown)}. It has {some(clinical, 40)}.")
    table = clinical.loc[patient_ids, [name for name in names if name not in cohort.outcomes[outcome].columns]]
    texts = table.select_dtypes(exclude="number")
    if crowded := [name for name in texts if texts[name].nunique() > MOST_LEVELS]:
        raise InputError(f"The covariate {some(crowded)} has over {MOST_LEVELS} different texts. Leave it out.")
    return table


def covariate_design(table: pd.DataFrame, fitted_on: np.ndarray | slice = slice(None)) -> np.ndarray:
    """A missing number takes the median of the fitting patients; a missing text is a level of its own."""
    columns = [np.empty((len(table), 0))]
    for _, values in table.items():
        if pd.api.types.is_numeric_dtype(values):
            columns.append(values.fillna(values.iloc[fitted_on].median()).fillna(0).to_numpy(float)[:, None])
        else:
            texts = values.astype(object).fillna("")
            columns.append(texts.to_numpy()[:, None] == np.unique(texts.iloc[fitted_on])[1:])
    return np.hstack(columns, dtype=float)
