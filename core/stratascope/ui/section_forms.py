"""The forms that start work on sections."""

from dataclasses import asdict

import streamlit as st

from stratascope.errors import Ambiguous
from stratascope.histology.slides import IMAGES
from stratascope.models import registry
from stratascope.models.registry import Estimator
from stratascope.readers.clinical import open_clinical, patient_column, read_clinical
from stratascope.readers.matching import id_column_for
from stratascope.readers.options import ImportOptions, SectionOptions
from stratascope.readers.tables import SPREADSHEETS, TEXT
from stratascope.settings import BRIDGED_GENES, COLOUR_ENCODER, ENCODER_PRESETS, EvaluateSettings
from stratascope.store.sections import Sections
from stratascope.ui.access import workspace
from stratascope.ui.import_form import Questions, confirm_outcomes
from stratascope.ui.jobs import new_job
from stratascope.ui.selection import choose_run, labelled_expression_runs
from stratascope.ui.training import pick_model, settings_form
from stratascope.ui.uploads import allowed_folder, pick_files


def import_form() -> None:
    st.caption(
        "H&E alone, .h5ad files, or Space Ranger folders from the server; or a sheet with the files that it names."
    )
    left, right = st.columns(2)
    with left:
        files = pick_files("Sections", "sections", many=True, folders=True, endings=(*IMAGES, *TEXT, ".h5ad", ".h5"))
    with right:
        columns = "Its columns: section, patient, counts, spots, image, image_scale, microns_per_pixel."
        sheet = pick_files("Sheet, if any", "sheet", many=False, endings=(*TEXT, *SPREADSHEETS), help=columns)
    name = st.text_input("Cohort name", key="sections-name", width=400).strip()
    settings = settings_form(SectionOptions, "sections", columns=3)
    if st.button("Import", type="primary", disabled=not (name and (files or sheet))):
        workspace().new_cohort_path(name, Sections)
        job = new_job()
        kept = [job.keep(path, unless_in=allowed_folder()) for path in (*sheet, *files)]
        within = [str(folder) for folder in (job.files, allowed_folder()) if folder]
        options = asdict(SectionOptions(**settings, within=within))
        job.submit(
            f"Import the sections {name}",
            "import_sections",
            name=name,
            paths=kept[:1] if sheet else kept,
            options=options,
        )


def training_form(cohort: Sections) -> None:
    if not cohort.sections["measured"].any():
        st.info("These sections are H&E alone. Predict their expression with a model trained on measured ones.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        # Both name files on the server, which only the command line may do freely.
        model, settings = pick_model("expression", registry.specs("expression").values(), without=("encoder", "string"))
        settings["encoder"] = st.selectbox(
            "Encoder",
            [*ENCODER_PRESETS, COLOUR_ENCODER],
            help="dinov2 needs no account, and colour no download.",
            width=240,
        )
    string = pick_files("STRING's links, if any", "string", many=False, endings=TEXT)
    if st.button("Train", type="primary"):
        Estimator.of("expression", model, settings)  # any refusal comes before the job
        job = new_job()
        settings["string"] = job.keep(string[0]) if string else None
        job.submit(
            f"Train expression on {cohort.name}", "train_expression", cohort=cohort.name, model=model, settings=settings
        )


def evaluation_form(cohort: Sections) -> None:
    if not any(run.has("models") for run in workspace().expression_runs(cohort.name)):
        st.info("Train a model on these sections first.")
        return
    st.caption("More seeds, the network baselines and the shuffled-label control, for the newest trained run.")
    settings = settings_form(EvaluateSettings, "evaluate-sections", without=("refits", "covariates"))
    if st.button("Evaluate", type="primary"):
        new_job().submit(f"Evaluate {cohort.name}", "evaluate", cohort=cohort.name, settings=settings)


def prediction_form(cohort: Sections) -> None:
    if not (trained := {label: run for label, run in labelled_expression_runs().items() if run.has("models")}):
        st.info("Train a model on measured sections first.")
        return
    model, adapting = trained[choose_run("Model", trained)], dict[str, object]()
    if cohort.sections["measured"].any():
        share = st.slider("Share of measured spots to recalibrate on", 0.0, 0.9, 0.0, 0.05, width=400)
        adapting = {
            "calibrate": share,
            "fine_tune": st.toggle("Fine-tune on half of those", disabled=not share) and share > 0,
        }
    if st.button("Predict", type="primary"):
        title = f"Predict {cohort.name} from {model.cohort.name}"
        new_job().submit(title, "predict", cohort=cohort.name, trained_on=model.cohort.name, run=model.id, **adapting)


def bridge_form(cohort: Sections) -> None:
    st.caption("With a clinical table, these sections become a cohort whose cells are spots, to train on outcome.")
    sources = ["measured"] if cohort.sections["measured"].any() else []
    if workspace().expression_runs(cohort.name):
        sources.append("predicted")
    if not sources:
        st.info("Predict their expression first.")
        return
    if not (files := pick_files("Clinical table", "bridge", many=False)):
        return
    questions = Questions(key := str(hash(files[0])))
    try:
        clinical = open_clinical(files[0], options := questions.answers(ImportOptions()))
        options = confirm_outcomes(clinical, options, key)
        with st.container(horizontal=True):
            name = st.text_input("New cohort's name", f"{cohort.name}-spots").strip()
            expression = st.selectbox("Expression", sources if cohort.sections["measured"].all() else sources[::-1])
            genes = st.number_input("Genes", 3, 2000, BRIDGED_GENES)
        if st.button("Make the cohort", type="primary"):
            patients = cohort.sections["patient_id"]  # read here too, so that what is ambiguous is asked
            read_clinical(
                clinical, id_column_for(patients, clinical, patient_column(clinical, options)), set(patients), options
            )
            job = new_job()
            given = {
                "sections": cohort.name,
                "name": name,
                "expression": expression,
                "genes": genes,
                "options": asdict(options),
            }
            job.submit(f"Make {name} from {cohort.name}", "bridge", clinical=job.keep(files[0]), **given)
    except Ambiguous as error:
        questions.add(error)
    questions.ask()
