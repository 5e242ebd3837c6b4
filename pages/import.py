"""Bring in a cohort, more columns for one, or a model's outputs."""

import re
from dataclasses import asdict
from functools import partial
from pathlib import Path

import streamlit as st
from stratascope.errors import Ambiguous, InputError
from stratascope.readers.cohort_import import import_cohort
from stratascope.readers.inputs import Inputs, inspect_inputs
from stratascope.readers.options import ImportOptions
from stratascope.readers.outputs import read_outputs
from stratascope.readers.tables import as_text
from stratascope.store.sections import Sections
from stratascope.ui import section_forms
from stratascope.ui.access import stop_unless_may_change, workspace, workspace_to_change
from stratascope.ui.actions import add_cohort_once
from stratascope.ui.import_form import (
    Questions,
    check_outcomes_named,
    confirm_columns,
    confirm_outcomes,
    confirm_patient_column,
)
from stratascope.ui.import_preview import leave_out_patients, show_preview
from stratascope.ui.jobs import new_job, watch
from stratascope.ui.selection import shown_cohort
from stratascope.ui.training import offer_training
from stratascope.ui.uploads import pick_cells, pick_files
from stratascope.ui.widgets import link, plain, show_table, tabs
from stratascope.workflows.adding import add_columns, patients_table

HELD_OUT = {
    "unknown": "I do not know",
    "no": "No: the model saw these patients' outcomes",
    "yes": "Yes: each patient was scored by a fold that never saw them",
    "external": "Yes: the model was trained on another cohort",
}


def report(name: str) -> None:
    cohort = workspace().cohort(name)
    st.success(plain(f"Imported '{name}'. {cohort.meta['notes'][0]}"))
    st.markdown("\n".join(f"- {plain(note)}" for note in cohort.meta["notes"][1:]))
    for warning in cohort.cautions:
        st.warning(plain(warning))
    with st.expander("Who matched, and who did not"):
        show_table(cohort.samples[["patient_id", "sample_id", "cells"]], "matched")
        show_table(cohort.table("left_out"), "left-out")
    offer_training(cohort)
    with st.container(horizontal=True):
        link("findings", "Explore it", cohort=name)
        link("quality", "Check its quality", cohort=name)


def inspected(cells: list[Path], clinical: Path | None, options: ImportOptions, files: str) -> Inputs:
    """Kept for the session, so that a click does not open every file again."""
    if st.session_state.get("inspected", (None,))[0] != (files, options):
        st.session_state["inspected"] = (files, options), inspect_inputs(cells, clinical, options)
    return st.session_state["inspected"][1]


def cohort_form() -> None:
    left, right = st.columns(2, vertical_alignment="bottom")
    with left:
        cells = pick_cells(
            "A table, one table an image, or a whole export as a zip or a folder: CosMx, MERSCOPE, Xenium, CODEX, "
            "QuPath, HALO, inForm, steinbock, MCMICRO, ark-analysis or CellProfiler. It needs no images."
        )
    with right:
        clinical = next(iter(pick_files("Clinical table", "clinical", many=False)), None)
    if not (cells or clinical):
        st.info("Give a table of cells, with their positions and markers or types, and a clinical table with outcomes.")
        return
    files = str(hash((*cells, clinical)))
    questions = Questions(files)
    try:
        inputs = inspected(cells, clinical, options := questions.answers(ImportOptions()), files)
    except InputError as error:
        if isinstance(error, Ambiguous):
            questions.add(error)
        else:
            st.error(plain(error))
        questions.ask()
        return
    if inputs.layout:
        st.header("Cells")
        platform = inputs.layout.platform.name
        st.caption(f"Recognised as {platform}'s export." if platform else "Check the guessed columns.")
        options = confirm_columns(inputs, options, files)
    if inputs.clinical is not None:
        st.header("Outcomes")
        st.dataframe(inputs.clinical.head(5), hide_index=True)
        options = confirm_patient_column(inputs, list(inputs.clinical), options, files)
        options = confirm_outcomes(inputs.clinical, options, files)
    try:
        options = leave_out_patients(inputs, options, files)
        check_outcomes_named(options)
        show_preview(inputs, options, files)
    except Ambiguous as error:
        questions.add(error)
    except InputError as error:
        st.warning(plain(error))
    questions.ask()
    suggestion = re.sub(r"[^\w-]+", "-", (clinical or cells[0]).stem)[:60].strip("-")
    name = st.text_input("Cohort name", suggestion, key=f"{files}-cohort", width=400).strip()
    if st.button("Import", type="primary"):
        check_outcomes_named(options)
        try:
            with st.spinner("Reading the files", show_time=True):
                add = partial(import_cohort, workspace_to_change(), name, cells, clinical, options)
                add_cohort_once((files, name, options), add)
        except Ambiguous as error:
            if questions.add(error):
                st.rerun()
            raise InputError("Answer the question above, then import again.") from error
        st.session_state["imported"] = files, name
    if st.session_state.get("imported") == (files, name) and name in workspace().cohort_names():
        report(name)


def outputs_form() -> None:
    st.caption(
        "Embeddings, scores, clusters, predicted survival, or cell or edge importance, for a cohort that is imported."
    )
    cohort = shown_cohort()
    outcome = st.selectbox(plain(f"The outcome of '{cohort.name}' that they predict"), cohort.outcomes, width=400)
    columns = (
        "Recognised by their columns: patient_id with score, cluster or embedding_1...; sample_id and "
        "cell_id with importance."
    )
    files = pick_files("Outputs", "outputs", many=True, help=columns)
    held_out = st.radio("Were they held out?", HELD_OUT, format_func=HELD_OUT.__getitem__)
    questions = Questions(str(hash(tuple(files))))
    questions.ask()
    if st.button("Load", type="primary", disabled=not files):
        options = questions.answers(ImportOptions())
        try:
            with st.spinner("Checking the files"):
                read_outputs(files, cohort, (outcome and cohort.outcomes[outcome].classes) or [], options)
        except Ambiguous as error:
            questions.add(error)
            st.rerun()
        arguments = {"cohort": cohort.name, "outcome": outcome, "held_out": held_out, "options": asdict(options)}
        job = new_job()
        job.submit(
            f"Load outputs for {cohort.name}", "load_outputs", outputs=[job.keep(file) for file in files], **arguments
        )
    watch(lambda request: request["action"] == "load_outputs")


def columns_form() -> None:
    cohort = shown_cohort()
    st.caption(
        plain(
            f"Add to '{cohort.name}': newer follow-up or other columns by patient, or cell types by sample and "
            "cell id. A value replaces the old one, a blank changes nothing, and runs keep what they used."
        )
    )
    file = next(iter(pick_files("A table", "columns", many=False)), None)
    questions = Questions(key := str(hash((cohort.identity, file))))
    options, columns = questions.answers(ImportOptions()), as_text(cohort.clinical)
    try:
        if file and (given := patients_table(file, options)) is None:
            columns = None
        elif file and given is not None:
            st.dataframe(given.head(5), hide_index=True)
            columns = given.join(columns.drop(columns=list(given), errors="ignore").reset_index(drop=True), how="outer")
        if columns is not None:
            st.subheader("New outcomes, if any")
            options = confirm_outcomes(columns, options, key, guess=False)
        if st.button("Add", type="primary"):
            check_outcomes_named(options)
            with st.spinner("Reading the table", show_time=True):
                notes = add_columns(workspace_to_change(), cohort.name, file, options)
            st.success(plain(f"Added to '{cohort.name}'."))
            st.markdown("\n".join(f"- {plain(note)}" for note in notes))
            link("cohort", "See the cohort")
    except Ambiguous as error:
        if questions.add(error):
            st.rerun()
        st.error("Answer the question below, then add again.")
    except InputError as error:
        st.error(plain(error))
    questions.ask()


def sections_form() -> None:
    section_forms.import_form()
    watch(lambda request: request["action"] == "import_sections")
    if workspace().cohort_names(Sections):
        st.page_link("pages/sections.py", label="Train on sections, or predict", icon=":material/arrow_forward:")


st.title("Import")
stop_unless_may_change()
forms = {
    "A cohort": cohort_form,
    "More columns": columns_form,
    "A model's outputs": outputs_form,
    "Sections": sections_form,
}
forms[tabs(list(forms))]()
