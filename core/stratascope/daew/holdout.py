"""Which spots are held out together."""

import numpy as np
import pandas as pd

from stratascope.errors import InputError
from stratascope.settings import HOLD_OUTS

MOST_FOLDS = 10
INNER_FOLDS = 4
SPOT_FOLDS = 5


def units(spots: pd.DataFrame, seed: int) -> pd.DataFrame:
    """For each kind of hold-out, each spot's unit. Blocks are the quarters of each section."""
    right = spots["x"] > spots.groupby("section")["x"].transform("median")
    below = spots["y"] > spots.groupby(["section", right])["y"].transform("median")
    at_random = np.random.default_rng(seed).permutation(len(spots)) % SPOT_FOLDS
    found = (pd.factorize(spots["patient_id"])[0], spots["section"], 2 * right + below, at_random)
    return pd.DataFrame(dict(zip(HOLD_OUTS, found, strict=True)))


def split(own_units: pd.DataFrame, kind: str | None, most: int, *, or_finer: bool) -> tuple[str, np.ndarray]:
    """The kind used, and each spot's fold. With `or_finer`, a kind with one unit gives way to the next."""
    for name in HOLD_OUTS[HOLD_OUTS.index(kind) if kind else 0 :]:
        if own_units[name].nunique() > 1:
            return name, np.unique(own_units[name], return_inverse=True)[1] % most
        if not or_finer:
            break
    raise InputError(f"Cannot hold out by {kind}: the measured spots have only one.")
