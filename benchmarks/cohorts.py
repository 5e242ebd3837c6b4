"""The real cohorts, and how each is imported. They are not part of the repository."""

import os
from pathlib import Path

from stratascope.api import ImportOptions, PhenotypeSettings

DATA = Path(os.environ.get("STRATASCOPE_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
COHORTS = {
    "keren-tnbc": ImportOptions(
        survival=[("survival", "Survival_time", "Survival"), ("recurrence", "Recurrence_time", "Recurrence")],
        time_unit="days",
        labels=["Architecture"],
        covariates=["age"],
    ),
    "schurch-crc": ImportOptions(
        survival=[("survival", "OS", "OS_Censor"), ("disease-free", "DFS", "DFS_Censor")],
        event_values=["1"],
        time_unit="months",
        labels=["Group"],
        covariates=["Age", "Sex", "pT"],
    ),
    "basel-100": ImportOptions(
        survival=[("survival", "OSmonth", "Patientstatus")], covariates=["age", "grade", "tumor_size"]
    ),
    "vectra-lung": ImportOptions(
        survival=[("survival", "survival_days", "survival_status")], covariates=["age", "gender", "stage"]
    ),
}
# With one marker and no types, this has little to show on pages or to screen.
WITH_SURVIVAL = COHORTS | {
    "ki67-breast": ImportOptions(
        survival=[("survival", "RECFREESURV_MO", "RECURRENCE")],
        time_unit="months",
        x="inner_x",
        y="inner_y",
        sample="tissueID",
    )
}
# Questions with a published answer: the cohort, the outcome, and the classes to compare.
KNOWN_ANSWERS = [
    ("keren-tnbc", "Architecture", ("Compartmentalized", "Mixed")),
    ("schurch-crc", "Group", None),
    ("basel-100", "grade 3", None),
    ("basel-100", "ERStatus", None),
    ("damond-diabetes", "stage", None),
]


def import_real(study, name):
    folder = DATA / "cohorts" / name
    return study.import_cohort(name, folder / "cells.parquet", folder / "clinical.csv", WITH_SURVIVAL.get(name))


def import_to_screen(study, name):
    """With the class outcomes of `KNOWN_ANSWERS`."""
    import_real(study, name)
    if name == "basel-100":
        patients = study.table(name, "patients")
        grade = patients[["patient_id"]].assign(**{"grade 3": (patients["grade"] == 3).map({True: "yes", False: "no"})})
        study.add_columns(name, grade, ImportOptions(labels=["grade 3", "ERStatus"]))
    if name == "damond-diabetes":
        study.add_columns(name, None, ImportOptions(labels=["stage"]))


def phenotyped_share(study, seed=0):
    """Of keren-tnbc's cells, the share that `phenotype` puts in their published compartment, from intensities alone."""
    if "bare" not in study.workspace.cohort_names():
        study.import_cohort("bare", study.table("keren-tnbc", "cells").drop(columns=["cell_type", "compartment"]))
    study.phenotype("bare", PhenotypeSettings(seed=seed))
    published, found = (
        study.table(name, "cells").set_index(["sample_id", "cell_id"]) for name in ("keren-tnbc", "bare")
    )
    not_immune = {
        "Tumor": "tumour",
        "Endothelial": "stroma",
        "Mesenchyme": "stroma",
        "Other": "other",
        "Unidentified": "other",
    }
    return (
        found["compartment"].reindex(published.index) == published["cell_type"].map(not_immune).fillna("immune")
    ).mean()
