"""The real cohorts, and how each is imported. They are not part of the repository."""

import os
from pathlib import Path

from stratascope.api import ImportOptions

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


def import_real(study, name):
    folder = DATA / "cohorts" / name
    return study.import_cohort(name, folder / "cells.parquet", folder / "clinical.csv", COHORTS[name])
