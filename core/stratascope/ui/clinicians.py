"""What the clinicians' pages share."""

import numpy as np
import streamlit as st

from stratascope.errors import counted
from stratascope.results.findings import no_signal_reason
from stratascope.stats.calibration import A_YEAR, whole_years
from stratascope.ui.selection import shown_run
from stratascope.ui.view import RunView, start_run_page
from stratascope.ui.widgets import plain, stop_with


def start_clinical_page(title: str, purpose: str) -> tuple[RunView, bool]:
    """The view, and whether the run shows a signal. If it does not, that comes first."""
    st.title(title)
    if reason := (run := shown_run()) and no_signal_reason(run):
        st.error(plain(f"{reason} No patient is given a risk."), icon=":material/block:")
    view = start_run_page(None, purpose)
    st.markdown("**For research, not for care.** The model is not validated for decisions about any patient.")
    if "score" not in view.patients:
        stop_with("This page needs scores.", "import", "Load outputs")
    return view, not reason


def named_times(times: np.ndarray, unit: str | None) -> dict[str, float]:
    """The whole years among these times; where there are none, a few of the times themselves."""
    years = {counted(round(time / A_YEAR[unit or ""]), "year"): time for time in whole_years(times, unit)}
    return years or {f"{time:g} {unit}" if unit else f"time {time:g}": time for time in times[:: len(times) // 8 + 1]}


def quoted_times(times: dict[str, float]) -> list[str]:
    """Of `named_times`, those that tables show. Every page's sentence quotes the last."""
    return [name for name in ("1 year", "3 years", "5 years") if name in times] or list(times)[-1:]
