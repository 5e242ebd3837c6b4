"""One patient's place in a run: how firm their risk group is, and who is like them."""

import numpy as np
import pandas as pd

from stratascope.results.measured import formatted
from stratascope.stats.metrics import resamples
from stratascope.store.run import Run

SIMILAR_PATIENTS = 5
_MIN_TILES = 6


def firmness(run: Run, patient_id: str) -> np.ndarray | None:
    """The share of redraws of the patient's tissue that fall in each risk group.

    The score is a sum over cells, so it is drawn again from tiles of the images, with replacement.
    """
    tiles = run.tile_contributions(patient_id)
    if len(tiles) < _MIN_TILES or run.risk.name != "score":
        return None
    weights = resamples(len(tiles))
    totals = weights @ tiles["contribution"].to_numpy() / (weights @ tiles["cells"].to_numpy()) * tiles["cells"].sum()
    scores = run.patients.at[patient_id, "score"] + totals[1:] - totals[0]
    return np.bincount(np.searchsorted(run.risk_cuts().loc[patient_id], scores), minlength=3) / len(scores)


def similar_patients(run: Run, patient_id: str, among: pd.Index) -> pd.Index:
    """The nearest in the embedding, or else in score."""
    space = run.table("embedding").set_index("patient_id") if run.has("embedding") else run.patients[["score"]]
    distance = ((space - space.loc[patient_id]) ** 2).sum(axis=1)
    return distance[among.drop(patient_id, errors="ignore")].nsmallest(SIMILAR_PATIENTS).index


def readable_reasons(reasons: pd.DataFrame, named: int) -> pd.DataFrame:
    """The first few of `Run.reasons` as text, and then the rest together."""
    first = reasons.dropna(subset="family").head(named)
    rows = [
        (
            row.measurement + (f", and {row.measurements - 1:.0f} like it" if row.measurements > 1 else ""),
            *(formatted(value, row.family, row.is_share) for value in (row.value, row.typical)),
            f"{row.contribution:+.2f}",
        )
        for row in first.itertuples()
    ]
    rows.append(("Everything else in the tissue", "", "", f"{reasons['contribution'].drop(first.index).sum():+.2f}"))
    return pd.DataFrame(rows, columns=["What moved the score", "This patient", "Typical", "By"])
