"""Send a report or a pack to a collaborator, or open a pack."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import streamlit as st
from stratascope.report.page import write_report
from stratascope.settings import ShareOptions
from stratascope.sharing.packs import pack, unpack
from stratascope.sharing.pseudonyms import key_table, shareable_columns
from stratascope.store.cohort import Cohort
from stratascope.store.derived import Screen
from stratascope.ui.access import stop_unless_may_change, workspace, workspace_to_change
from stratascope.ui.actions import add_cohort_once
from stratascope.ui.selection import shown_name, shown_run
from stratascope.ui.uploads import pick_files
from stratascope.ui.widgets import download, link, plain, stop_with, tabs

PACK_ENDING = ".stratascope"


def offer(label: str, file_name: str, write: Callable[[Path], list[str]]) -> None:
    if st.button(f"Make the {label}", type="primary"):
        with st.spinner(f"Making the {label}", show_time=True), TemporaryDirectory() as scratch:
            notes, content = write(path := Path(scratch, file_name)), path.read_bytes()
        st.download_button(f"Download the {label}", content, file_name, icon=":material/download:", on_click="ignore")
        st.caption(plain(" ".join(notes)))


def send() -> None:
    if (name := shown_name()) is None:
        stop_with("There is no cohort to send yet.", "import", "Import one")
    cohort, run = workspace().any_cohort(name), shown_run()
    st.subheader(plain(name))
    keep_ids, columns, outcomes = st.toggle("Keep the real ids", key=f"ids-{cohort.identity}"), [], []
    if isinstance(cohort, Cohort):
        offered = list(cohort.clinical) if keep_ids else shareable_columns(cohort)
        columns = st.multiselect("Clinical columns to send", offered, placeholder="None", key=f"sent-{cohort.identity}")
        outcomes = st.multiselect(
            "Outcomes to send", cohort.outcomes, placeholder="Those that the runs and screens are about; or else all"
        )
    if keep_ids:
        st.warning("The file will name patients and samples as you do.")
    else:
        st.caption("Ids become pseudonyms, whose key stays here. Columns of dates, ids or free text are not offered.")
        download(partial(key_table, cohort), "pseudonym-key", "The key to the pseudonyms, for you alone")
    options = ShareOptions(columns=tuple(columns), outcomes=tuple(outcomes), keep_ids=keep_ids)
    left, right = st.columns(2, border=True)
    with left:
        st.subheader("Report")
        if isinstance(cohort, Cohort) and (run or Screen.all_of(cohort)):
            held = (
                f"the five views of '{run.title}', and its outcome's screen" if run else "each outcome's newest screen"
            )
            st.markdown(plain(f"One HTML file with {held}, for all patients. It opens offline."))
            offer("report", f"{cohort.name}.html", lambda path: write_report(cohort, run, path, options))
        else:
            st.markdown("A report needs a screen, or a run on an outcome.")
    with right:
        st.subheader("Pack")
        st.markdown("The cohort, its screens and its runs in one file, for another Stratascope to open.")
        offer("pack", cohort.name + PACK_ENDING, lambda path: pack(workspace(), cohort.name, path, options))


def receive() -> None:
    files = pick_files("A pack", "pack", many=False, endings=(PACK_ENDING, ".pack", ".zip"))
    name = st.text_input("Cohort name", placeholder="As in the pack", width=400).strip()
    if st.button("Unpack", type="primary", disabled=not files):
        with st.spinner("Checking and unpacking", show_time=True):
            notes = add_cohort_once((files, name), partial(unpack, workspace_to_change(), files[0], name or None))
        st.success(plain(" ".join(notes)))
        link("findings", "Open it")


st.title("Share")
stop_unless_may_change()
forms = {"Send": send, "Receive": receive}
forms[tabs(list(forms))]()
