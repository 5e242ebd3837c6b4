"""Which batch each patient counts in."""

import numpy as np
import pandas as pd

_SMALLEST_MIXED_BATCH = 5


def patient_batches(samples: pd.DataFrame, patient_ids: pd.Index) -> np.ndarray | None:
    """A code for each patient's batch, from their samples' batch and cells; None where all have the same.

    Patients with images in the same several batches form a batch of their own, or if they are few go by most of
    their cells. A batch of one patient can make no two alike, so such patients join those with no batch.
    """
    known = samples[samples["batch"].notna() & samples["patient_id"].isin(patient_ids)]
    if known.empty:
        return None
    cells = known.groupby(["patient_id", "batch"])["cells"].sum()
    every = cells.reset_index().groupby("patient_id")["batch"].agg(tuple)
    main = cells.groupby("patient_id").idxmax().str[1:]
    batch = every.where(every.groupby(every).transform("size") >= _SMALLEST_MIXED_BATCH, main)
    codes = pd.factorize(batch[batch.duplicated(keep=False)].reindex(patient_ids))[0]
    return codes if len(np.unique(codes)) > 1 else None
