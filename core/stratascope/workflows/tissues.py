"""A stored cohort as a tissue to compute on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stratascope.errors import counted, some
from stratascope.graphs.tissue import Tissue
from stratascope.store.cohort import Cohort


def usable_samples(cohort: Cohort, min_cells: int) -> tuple[pd.DataFrame, pd.Index, list[str]]:
    """The samples with enough cells, their patients' ids in the tissue's order, and notes on the rest."""
    samples = cohort.samples
    kept, small = samples[samples["cells"] >= min_cells], samples[samples["cells"] < min_cells]
    patient_ids, notes = pd.Index(kept["patient_id"].unique(), name="patient_id"), []
    if len(small):
        notes.append(
            f"Left out {counted(len(small), 'image')} with under {min_cells} cells: {some(small['sample_id'])}."
        )
    if len(lost := pd.Index(small["patient_id"].unique()).difference(patient_ids)):
        notes.append(f"That leaves no image of {counted(len(lost), 'patient')}: {some(lost)}.")
    return kept, patient_ids, notes


def load_tissue(
    cohort: Cohort, samples: pd.DataFrame, markers: Sequence[str] = (), types: Sequence[str | None] = ()
) -> Tissue:
    """The features are the markers, or else a 0/1 column for each of the types; None stands for a type with no cell."""
    from stratascope.graphs.build import build_tissue  # squidpy takes seconds to import; refusals come before that

    arrays = cohort.cell_arrays(samples.index, markers)
    if types:
        codes = [-2 if name is None else cohort.cell_types.index(name) for name in types]
        arrays["values"] = (arrays["cell_type"][:, None] == codes).astype(np.float32)
    return build_tissue(patient=np.repeat(pd.factorize(samples["patient_id"])[0], samples["cells"]), **arrays)


def own_tissue(cohort: Cohort, samples: pd.DataFrame) -> Tissue:
    """With the cohort's markers as features, or its cell types where it has nothing else."""
    return load_tissue(cohort, samples, cohort.markers, () if cohort.markers else cohort.cell_types)
