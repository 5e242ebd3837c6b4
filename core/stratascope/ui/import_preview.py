"""What an import will result in, before it is made."""

from dataclasses import replace

import pandas as pd
import streamlit as st

from stratascope.errors import counted
from stratascope.readers.cohort_import import count_cells
from stratascope.readers.import_report import ImportReport
from stratascope.readers.inputs import Inputs
from stratascope.readers.options import ImportOptions
from stratascope.readers.roster import Roster
from stratascope.ui.access import workspace_to_change
from stratascope.ui.widgets import plain

_OF_THE_CELLS = ("sample", "patient", "clinical_id", "x", "y", "batch", "cell_type", "markers", "ignore", "decimal")


def _counted(inputs: Inputs, options: ImportOptions, files: str) -> tuple[Inputs, pd.DataFrame | None]:
    """The cells are read again only when a choice about them changes."""
    choices = files, [getattr(options, name) for name in _OF_THE_CELLS], inputs.options
    if st.session_state.get("counted", (None,))[0] != choices:
        chosen = inputs.with_options(options)
        with st.spinner("Counting the cells", show_time=True):
            groups = count_cells(workspace_to_change(), chosen) if inputs.sources else None
        st.session_state["counted"] = choices, chosen, groups
    return st.session_state["counted"][1:]


def leave_out_patients(inputs: Inputs, options: ImportOptions, files: str) -> ImportOptions:
    chosen, groups = _counted(inputs, options, files)
    ids = Roster(chosen, options, ImportReport()).patient_ids(groups)
    return replace(
        options, leave_out=st.multiselect("Leave out these patients", ids, key=f"{files}-without", width=400)
    )


def show_preview(inputs: Inputs, options: ImportOptions, files: str) -> None:
    chosen, groups = _counted(inputs, options, files)
    roster = Roster(chosen, options, report := ImportReport())
    kept, clinical = (None, roster.without_cells()) if groups is None else roster.match(groups)
    counts = [counted(len(clinical.patients), "patient")]
    if kept is not None:
        counts += [counted(kept["sample"].nunique(), "image"), counted(int(kept["cells"].sum()), "cell")]
    with st.container(border=True, key="preview"):
        notes = "".join(f"\n- {plain(note)}" for note in clinical.notes + report.notes)
        st.markdown(f"**This will import {', '.join(counts)}.**\n{notes}")
