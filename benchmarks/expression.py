"""HierarchicalDAEW on her2st: sections held out, the baselines and ablations, and other patients' sections."""

import sys
from tempfile import TemporaryDirectory

import pandas as pd
from stratascope.api import EvaluateSettings, ExpressionSettings, Study

from benchmarks.cohorts import DATA
from benchmarks.common import show

SHOWN = ["gene_pcc", "spot_pcc", "coverage_90", "width_90", "ence"]


def metrics_of(study, cohort):
    table = study.table(cohort, "metrics")
    return table.pivot_table("value", "model", "metric", sort=False).reindex(columns=SHOWN)


def main(folder=None):
    with TemporaryDirectory() as scratch:
        study = Study(folder or scratch)
        for patient in "cba":
            if not study.workspace.holds_sections(patient):
                study.import_sections(patient, DATA / "sections" / "her2st" / f"patient-{patient}.csv")
        study.train_expression("c", ExpressionSettings(string=str(DATA / "genes" / "string_human_700.tsv.gz")))
        show("Patient C, sections held out", metrics_of(study, "c"))
        show("The model less each baseline", study.table("c", "differences"))
        study.predict("b", "c")
        show("Section B4, of another patient", metrics_of(study, "b"))
        for tune in (False, True):
            study.predict("a", "c", calibrate=0.2, fine_tune=tune)
            show(
                f"Section A1, {'fine-tuned' if tune else 'recalibrated'} on a fifth of its spots",
                metrics_of(study, "a"),
            )
        show("Shift", pd.concat([study.table(name, "shift") for name in "cba"]))
        study.evaluate("c", EvaluateSettings(ablations=True))
        show("Seeds, network baselines and ablations", metrics_of(study, "c"))


if __name__ == "__main__":
    main(*sys.argv[1:])
