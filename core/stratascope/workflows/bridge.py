"""Sections as a cohort whose cells are spots, so that SpaCEy and the core pages work on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from stratascope.data.spots import Measured
from stratascope.errors import InputError
from stratascope.histology.gene_panels import select_genes
from stratascope.readers.cohort_import import import_cohort
from stratascope.readers.inputs import ClinicalInput
from stratascope.readers.options import ImportOptions
from stratascope.store.cohort import Cohort
from stratascope.store.sections import Sections
from stratascope.store.workspace import Workspace


def _measured(cohort: Sections, genes: int) -> pd.DataFrame:
    spots = cohort.spots[cohort.spots["passed"]]
    if spots.empty:
        raise InputError(f"'{cohort.name}' has no measured spot. Predict its expression, and bridge that.")
    measured = Measured.of([cohort.counts(section) for section in cohort.sections.index])[spots.index.to_numpy()]
    ranked = select_genes(measured, spots[["x", "y"]].to_numpy(), genes, 0, np.random.default_rng(0))
    chosen = ranked.loc[ranked["role"] == "landmark", "gene"].tolist()
    return pd.DataFrame(measured.values(chosen), spots.index, chosen)


def bridge(
    workspace: Workspace,
    source: str,
    name: str,
    clinical: ClinicalInput,
    options: ImportOptions,
    expression: str | None,
    genes: int,
    run_id: str | None,
) -> Cohort:
    """`expression` is 'measured' or 'predicted'; by default measured, if every section is. The two are never mixed."""
    cohort = workspace.sections(source)
    if expression not in (None, "measured", "predicted") or genes < 3:
        raise InputError("The bridge takes 'measured' or 'predicted' expression, of at least 3 genes.")
    obs = cohort.spots.rename(columns={"section_id": "sample_id", "spot_id": "cell_id"})
    obs[["x", "y"]] = cohort.microns
    if expression == "measured" or (expression is None and run_id is None and cohort.sections["measured"].all()):
        values = _measured(cohort, genes)
    else:
        run = workspace.expression_run(source, run_id)
        values = run.wide("predicted", run.meta["genes"][: 2 * genes]).dropna(axis=1).iloc[:, :genes]
        if "domain" in run.spots:
            obs["cell_type"] = run.spots["domain"].map("Domain {}".format)
    obs = obs.loc[values.index].filter(["sample_id", "patient_id", "cell_id", "x", "y", "cell_type"])
    spots = AnnData(
        values.to_numpy(np.float32), obs.set_axis(obs.index.astype(str)), pd.DataFrame(index=values.columns)
    )
    options = replace(options, sample="sample_id", patient="patient_id", markers=list(values), microns_per_unit=1)
    return import_cohort(workspace, name, [spots], clinical, options, simulated=cohort.meta["simulated"])
