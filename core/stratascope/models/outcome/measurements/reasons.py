"""A patient's score, split exactly in two ways: over named measurements, and over cells."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stratascope.data.tissue import Tissue
from stratascope.models.contracts import Reasons
from stratascope.models.outcome.measurements.fitted import Measured, samples_of
from stratascope.models.outcome.measurements.ridge import QUARTILES
from stratascope.spatial.families import catalogue_of
from stratascope.spatial.terms import Catalogue

NAMED_REASONS = 10
LIT_REASONS = 3
OTHERS = "Other measurements"


@dataclass(frozen=True)
class Split:
    """Of one patient, whose cells are in the order of their images."""

    contribution: np.ndarray  # [cells, outputs]
    reasons: Reasons


def _subjects(catalogue: Catalogue) -> np.ndarray:
    """A code for the cells that each measurement is about. Those that share one form one reason."""
    about = [(frozenset({own.first, own.second} - {None}), own.marker, own.niche) for own in catalogue.measurements]
    return pd.factorize(pd.Series(about))[0]


def _on_totals(model: Measured, totals: np.ndarray, ratio: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """[2, measurements]: what a unit of the numerator, and of the denominator, adds to each normal score.

    The slope is the score's over the middle half of the training patients, stretched to take in this one. So a cell
    that raises a measurement counts the same way in a patient who has few such cells as in one who has many.
    """
    lower, _, upper = model.quantiles[QUARTILES]
    ends = np.array([np.minimum(lower, ratio), np.maximum(upper, ratio)])
    low, high, score = model.standardised(np.vstack([ends, ratio]))
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = (high - low) / np.maximum(ends[1] - ends[0], 1e-6 * np.abs(ends).max(axis=0) + 1e-12)
        return np.nan_to_num(np.array([slope, score - slope * totals[0] / totals[1]]) / (totals[1] + priors))


def split_scores(model: Measured, tissue: Tissue, weight: float = 1) -> Iterator[Split]:
    """For each patient. `weight` is that of the measurements' score in the whole."""
    catalogue = catalogue_of(design := model.design(tissue))
    weights, subject = weight * model.weights, _subjects(catalogue)
    described = pd.DataFrame(
        {
            "family": catalogue.families,
            "measurement": [own.name for own in catalogue.measurements],
            "value": np.nan,
            "typical": catalogue.finished(model.quantiles[QUARTILES])[1],
            "is_share": np.array([block.is_share for block in catalogue.blocks])[catalogue.block_of],
        }
    )
    for patient in range(tissue.patients):
        totals = np.sum([*map(catalogue.totals, samples_of(tissue, patient, design))], axis=0)
        ratios = catalogue.ratios(totals[None])
        score = model.standardised(ratios)[0]
        moved = score * weights[:, -1]
        by_subject = np.bincount(subject, moved)
        named = np.argsort(-np.abs(by_subject), kind="stable")[: min(NAMED_REASONS, np.count_nonzero(by_subject))]
        members = subject[:, None] == named
        leaders = np.where(members, moved[:, None] * np.sign(by_subject[named]), -np.inf).argmax(axis=0)
        table = described.assign(value=catalogue.finished(ratios)[0]).iloc[leaders].reset_index(drop=True)
        table = table.assign(measurements=members.sum(axis=0), contribution=by_subject[named])
        others = {"measurements": (~members.any(axis=1)).sum(), "contribution": moved[~members.any(axis=1)].sum()}

        lit = np.pad(members, ((0, 0), (0, LIT_REASONS)))[:, :LIT_REASONS]
        columns = np.c_[weights, lit * weights[:, -1:]]
        on_totals = _on_totals(model, totals, ratios[0], catalogue.priors)[..., None] * columns
        cells = np.concatenate([catalogue.by_cell(own, on_totals) for own in samples_of(tissue, patient, design)])
        cells += (score @ columns - cells.sum(axis=0)) / len(cells)  # what the priors hold lies in no one cell
        contribution, by_reason = np.split(cells.astype(np.float32), [weights.shape[1]], axis=1)
        yield Split(contribution, Reasons(table, by_reason).with_row(OTHERS, **others))
