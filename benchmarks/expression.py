"""Every expression model on her2st, within patient C and from C to B; then the default's intervals and ablations."""

import sys
from functools import partial
from tempfile import TemporaryDirectory

import pandas as pd
from stratascope.api import EvaluateSettings, ExpressionSettings, Study
from stratascope.models import registry

from benchmarks.cohorts import DATA
from benchmarks.common import show
from benchmarks.speed.timing import seconds

SHOWN = ["gene_pcc", "spot_pcc", "coverage_90", "width_90", "ence"]
MODELS = {name: (name, {}) for name in registry.specs("expression") if name != "constant"} | {
    "GraphSAGE": ("daew", {"from_scratch": True, "layer": "sage", "contrastive": 0}),
    "the network alone": ("daew", {"from_scratch": True}),
}


def metrics_of(study, cohort):
    table = study.table(cohort, "metrics")
    return table.pivot_table("value", "model", "metric", sort=False).reindex(columns=SHOWN)


def all_models(study):
    study.train_expression("c", model="constant")  # encodes the images, which all models share
    rows = {}
    for label, (model, settings) in MODELS.items():
        taken = seconds(partial(study.train_expression, "c", settings, model=model))
        study.predict("b", "c")
        within, across = (metrics_of(study, cohort).loc[model] for cohort in "cb")
        rows[label] = {
            "seconds": taken,
            "C": within["gene_pcc"],
            "C, covered": within["coverage_90"],
            "B": across["gene_pcc"],
            "B, covered": across["coverage_90"],
            "B, flagged": study.table("b", "shift")["unlike"].all(),
        }
        print(label, rows[label], flush=True)
    show("Per-gene PCC", pd.DataFrame.from_dict(rows, orient="index"))


def the_default(study):
    study.train_expression("c", ExpressionSettings(string=str(DATA / "genes" / "string_human_700.tsv.gz")))
    show("Patient C, sections held out", metrics_of(study, "c"))
    show("The model less each baseline", study.table("c", "differences"))
    study.predict("b", "c")
    for tune in (False, True):
        study.predict("a", "c", calibrate=0.2, fine_tune=tune)
        show(f"Section A1, {'fine-tuned' if tune else 'recalibrated'} on a fifth of its spots", metrics_of(study, "a"))
    show("Shift", pd.concat([study.table(name, "shift") for name in "cba"]))
    study.evaluate("c", EvaluateSettings(ablations=True))
    show("Seeds, rivals, network baselines and ablations", metrics_of(study, "c"))


def main(folder=None):
    with TemporaryDirectory() as scratch:
        study = Study(folder or scratch)
        for patient in "cba":
            if not study.workspace.holds_sections(patient):
                study.import_sections(patient, DATA / "sections" / "her2st" / f"patient-{patient}.csv")
        all_models(study)
        the_default(study)


if __name__ == "__main__":
    main(*sys.argv[1:])
