"""Bring in a cohort, or a model's outputs."""

import re
from dataclasses import asdict
from functools import partial
from pathlib import Path

import streamlit as st
from stratascope.errors import Ambiguous, InputError
from stratascope.readers.importing import Inputs, import_cohort, inspect_inputs
from stratascope.readers.options import ImportOptions
from stratascope.readers.outputs import read_outputs
from stratascope.settings import TrainSettings
from stratascope.store.sections import Sections
from stratascope.ui import section_forms
from stratascope.ui.access import stop_unless_may_change, workspace, workspace_to_change
from stratascope.ui.actions import add_cohort_once
from stratascope.ui.files import pick_files
from stratascope.ui.import_form import Questions, confirm_columns, confirm_outcomes
from stratascope.ui.jobs import new_job, start_training, watch
from stratascope.ui.selection import pick_cohort
from stratascope.ui.widgets import link, plain, show_table, tabs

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
    for warning in cohort.meta["warnings"]:
        st.warning(plain(warning))
    with st.expander("Who matched, and who did not"):
        show_table(cohort.samples[["patient_id", "sample_id", "cells"]], "matched")
        show_table(cohort.table("left_out"), "left-out")
    with st.container(horizontal=True):
        for outcome in cohort.outcomes if len(cohort.samples) else ():
            if st.button(plain(f"Train on {outcome}"), type="primary"):
                start_training(name, outcome, TrainSettings())
                st.switch_page("pages/runs.py")
        link("quality", "Check its quality", cohort=name)


def inspected(cells: list[Path], clinical: Path | None, options: ImportOptions, files: str) -> Inputs:
    """Kept for the session, so that a click does not open every file again."""
    if st.session_state.get("inspected", (None,))[0] != (files, options):
        st.session_state["inspected"] = (files, options), inspect_inputs(cells, clinical, options)
    return st.session_state["inspected"][1]


def cohort_form() -> None:
    left, right = st.columns(2)
    with left:
        tools = "One file or one an image, also as QuPath, HALO, inForm, steinbock and MCMICRO export them."
        cells = pick_files("Cells", "cells", many=True, folders=True, help=tools)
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
        st.caption(
            f"Recognised as {inputs.layout.tool}'s export." if inputs.layout.tool else "Check the guessed columns."
        )
        st.dataframe(inputs.sources[0].head.head(5), hide_index=True)
        options = confirm_columns(inputs, options, files)
    if inputs.clinical is not None:
        st.header("Outcomes")
        st.dataframe(inputs.clinical.head(5), hide_index=True)
        options = confirm_outcomes(inputs.clinical, options, files)
    questions.ask()
    suggestion = re.sub(r"[^\w-]+", "-", (clinical or cells[0]).stem)[:60].strip("-")
    name = st.text_input("Cohort name", suggestion, key=f"{files}-cohort", width=400).strip()
    if st.button("Import", type="primary"):
        if not all(all(row) for row in [*options.survival, *options.survival_dates]):
            raise InputError("Each survival outcome needs a name and all its columns.")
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
    with st.container(horizontal=True):
        cohort = pick_cohort()
        outcome = st.selectbox("The outcome that they predict", cohort.outcomes)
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


def sections_form() -> None:
    section_forms.import_form()
    watch(lambda request: request["action"] == "import_sections")
    if workspace().cohort_names(Sections):
        st.page_link("pages/sections.py", label="Train on sections, or predict", icon=":material/arrow_forward:")


st.title("Import")
stop_unless_may_change()
forms = {"A cohort": cohort_form, "A model's outputs": outputs_form, "Sections": sections_form}
forms[tabs(list(forms))]()
