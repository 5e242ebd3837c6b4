"""The slower statistics, remembered by their inputs, since a page runs again at every click."""

from collections.abc import Callable
from typing import Any, cast

import pandas as pd
import streamlit as st

from stratascope.data.outcomes import Classes, Survival
from stratascope.figures.tissue import Layers
from stratascope.stats import cox, decisions, significance
from stratascope.store.cohort import Cohort
from stratascope.store.run import Run


def _kinds(table: pd.DataFrame) -> list[object]:
    return [(name, list(getattr(kind, "categories", [str(kind)]))) for name, kind in table.dtypes.items()]


_KEYS: dict[Any, Callable[[Any], Any]] = {
    Run: lambda run: str(run.path),
    Cohort: lambda cohort: (cohort.identity, cohort.version),
    Layers: lambda layers: (layers.cohort, layers.run, layers.measurements and layers.measurements.name),
    Survival: lambda outcome: (outcome.time, outcome.event, outcome.batch),
    Classes: lambda outcome: (outcome.label, outcome.names, outcome.batch),
    pd.Index: lambda index: index.tolist(),
    pd.Series: lambda series: series.to_frame(),
    # Streamlit's own hash of a table overlooks its categories' order, and samples long ones.
    pd.DataFrame: lambda table: (_kinds(table), pd.util.hash_pandas_object(table).to_numpy().tobytes()),
}


def cached[Function: Callable[..., Any]](function: Function, spinner: str | bool = False) -> Function:
    return cast(Function, st.cache_data(max_entries=32, hash_funcs=_KEYS, show_spinner=spinner)(function))


hazard_ratios = cached(cox.hazard_ratios)
compare_groups = cached(significance.compare_groups)
clinical_risk = cached(decisions.clinical_risk)
marker_quantiles = cached(Cohort.marker_quantiles)
