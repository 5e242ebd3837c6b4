"""Which spots are held out together, and what each fold may train on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stratascope.data.spots import Measured, Spots, SpotTraining
from stratascope.errors import InputError
from stratascope.histology.gene_panels import select_genes
from stratascope.models.base_settings import HOLD_OUTS, SpotSettings

MAX_FOLDS = 10
INNER_FOLDS = 4
SPOT_FOLDS = 5
MIN_TRAINING_SPOTS = 40
RESERVED = -2
UNMEASURED = -1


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


@dataclass(frozen=True)
class SectionData:
    spots: Spots
    measured: Measured
    passed: np.ndarray  # quality control
    links: pd.DataFrame | None  # STRING's


@dataclass(frozen=True)
class Plan:
    """Each spot's fold. The final model is that of the fold UNMEASURED, and trains on all other folds."""

    kind: str
    units: pd.DataFrame
    folds: np.ndarray

    @classmethod
    def of(cls, spots: pd.DataFrame, is_measured: np.ndarray, settings: SpotSettings) -> Plan:
        """Spots that were not measured get the fold UNMEASURED, and those of a reserved unit RESERVED."""
        own_units, folds = units(spots, settings.seed), np.full(len(spots), UNMEASURED)
        kind, folds[is_measured] = split(
            own_units[is_measured], settings.hold_out, MAX_FOLDS, or_finer=not settings.hold_out
        )
        if settings.reserve:
            if folds.max() < 2:
                raise InputError(f"Reserving a final hold-out needs three units to hold out by {kind}.")
            folds[folds == folds.max()] = RESERVED
        return cls(kind, own_units, folds)

    def training(self, data: SectionData, fold: int) -> np.ndarray:
        return data.passed & (self.folds >= 0) & (self.folds != fold)

    def inner(self, training: np.ndarray) -> tuple[str, np.ndarray]:
        """By patient wherever there are several, so that what is chosen and calibrated there carries to others."""
        units = self.units[training]
        return split(units, "patient" if units["patient"].nunique() > 1 else self.kind, INNER_FOLDS, or_finer=True)

    def of_new_patients(self, data: SectionData, fold: int) -> np.ndarray:
        """The sections of other patients, if the fold trains on only one."""
        known = self.units.loc[self.training(data, fold), "patient"].unique()
        return np.unique(data.spots.section[~self.units["patient"].isin(known) & (len(known) == 1)])


def fold_training(
    data: SectionData, plan: Plan, fold: int, settings: SpotSettings, rng: np.random.Generator
) -> tuple[SpotTraining, pd.DataFrame]:
    """What a fold's models learn from, and its gene panel's candidates. Both come from its training spots alone."""
    is_training = plan.training(data, fold)
    if (count := is_training.sum()) < MIN_TRAINING_SPOTS:
        raise InputError(
            f"Too few spots to train: a fold has {count} that pass quality control, and needs {MIN_TRAINING_SPOTS}."
        )
    measured = data.measured[is_training]
    candidates = select_genes(measured, data.spots.xy[is_training], settings.genes, settings.decoded, rng)
    landmarks, decoded = (candidates.loc[candidates["role"] == role, "gene"] for role in ("landmark", "decoded"))
    genes = pd.Index([*landmarks, *decoded])
    expression = measured.values(genes)[rng.permutation(count) if settings.shuffle_labels else slice(None)]
    in_graph = np.isin(data.spots.section, data.spots.section[is_training])
    rows, inner = np.flatnonzero(is_training[in_graph]), plan.inner(is_training)[1]
    patient = plan.units["patient"].to_numpy()[is_training]
    training = SpotTraining(data.spots[in_graph], rows, expression, genes, len(landmarks), inner, patient, data.links)
    return training, candidates
