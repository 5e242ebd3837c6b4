"""A cohort of imaging transcriptomics: sparse counts of many genes, of which one goes with outcome."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

if TYPE_CHECKING:
    from anndata import AnnData

TYPES = ("Tumour", "T cell", "Fibroblast")
LINEAGE_GENES = ("EPCAM", "CD3E", "COL1A1")
PLANTED = "PLANTED"


def simulate_transcripts(
    patients: int, cells: int, genes: int, filled: float = 0.03, seed: int = 0
) -> tuple[AnnData, pd.DataFrame]:
    """The cells, and a clinical table. The planted gene is about as rare as any, and its level sets the hazard."""
    from anndata import AnnData

    rng = np.random.default_rng(seed)
    names = [*LINEAGE_GENES, *(f"G{number}" for number in range(3, genes))]
    names[planted := genes // 2] = PLANTED
    levels = rng.lognormal(0, 0.7, genes) * np.where(rng.random((len(TYPES), genes)) < 0.05, 10, 1)
    levels[:, : len(TYPES)], levels[:, planted] = 0.1 + 30 * np.eye(len(TYPES)), 1.5
    risk, xy = rng.normal(size=patients), rng.random((patients, cells, 2)) * 10 * np.sqrt(cells)
    kind = np.sort(rng.integers(len(TYPES), size=(patients, cells)))
    draws, blocks = max(1, round(1.07 * filled * genes)), []
    for patient, code in np.ndindex(patients, len(TYPES)):
        rates = levels[code] * rng.lognormal(0, 0.1, genes)
        rates[planted] *= np.exp(0.5 * risk[patient])
        count = int((kind[patient] == code).sum())
        found = rng.choice(genes, count * draws, p=rates / rates.sum()).astype(np.int32)
        parts = np.ones(len(found), np.float32), found, np.arange(count + 1, dtype=np.int32) * draws
        blocks.append(sparse.csr_matrix(parts, (count, genes)))
        blocks[-1].sum_duplicates()
    ids = [f"P{number + 1}" for number in range(patients)]
    obs = pd.DataFrame(
        {
            "patient_id": pd.Categorical(np.repeat(ids, cells)),
            "cell_type": pd.Categorical.from_codes(kind.ravel(), TYPES),
        },
        pd.RangeIndex(patients * cells).astype(str),
    )
    death, last_seen = 40 * rng.exponential(np.exp(-1.2 * risk)), rng.uniform(30, 120, patients)
    clinical = pd.DataFrame(
        {"patient_id": ids, "months": np.minimum(death, last_seen), "died": 1 * (death <= last_seen)}
    )
    data = AnnData(sparse.vstack(blocks), obs, pd.DataFrame(index=names))
    data.obsm["spatial"] = xy.reshape(-1, 2)
    return data, clinical
