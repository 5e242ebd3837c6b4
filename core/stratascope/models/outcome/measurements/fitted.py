"""Measurements made by one fold's own design, and their weights."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from stratascope.data.arrays import Arrays, in_group, of_group
from stratascope.data.outcomes import Outcome, assign_folds
from stratascope.data.tissue import Tissue
from stratascope.models.contracts import Scores
from stratascope.models.outcome.measurements.ridge import fit_weights, normal_scores, quantiles_of
from stratascope.spatial.design import Design, Glimpse
from stratascope.spatial.families import catalogue_of
from stratascope.spatial.terms import Catalogue, Sample

INNER_FOLDS = 6
COMPONENTS = 8
_UNITS_AN_OCTAVE = 4
_UNSTORED = ("features", "ratios")


def samples_of(tissue: Tissue, patient: int, design: Design) -> Iterator[Sample]:
    """Whatever no fold fits, such as contacts and distances, is measured once for all of them."""
    for image in tissue.images([patient]):
        yield Sample(image, design, is_exact=True, cache=tissue.cache.setdefault(("measured", image.sample), {}))


def patient_totals(tissue: Tissue, design: Design, catalogue: Catalogue) -> np.ndarray:
    """[patients, 2, measurements]."""
    totals = np.zeros((tissue.patients, 2, len(catalogue)))
    for patient in np.random.default_rng().permutation(tissue.patients):  # so that threads share the first pass
        totals[patient] = sum(map(catalogue.totals, samples_of(tissue, patient, design)))
    return totals


def _fit_design(tissue: Tissue) -> Design:
    features, cells = tissue.features, tissue.sizes.sum()
    design = Design.fit([Glimpse.of(image, features, len(image) / cells) for image in tissue.images()], features)
    if not design.is_unit_assumed:
        return design
    # The guess is rough anyway, and folds that round it alike share their distances.
    return replace(design, microns=2 ** (round(_UNITS_AN_OCTAVE * np.log2(design.microns)) / _UNITS_AN_OCTAVE))


@dataclass(frozen=True)
class Measured:
    design_arrays: Arrays  # names are the tissue's, so that a model holds none
    quantiles: np.ndarray  # of the training patients' ratios
    centre: np.ndarray  # of their normal scores
    weights: np.ndarray  # [measurements, outputs]. Inner held-out scores have a spread of 1
    axes: np.ndarray  # [measurements, components], for the embedding

    @classmethod
    def fit(cls, tissue: Tissue, outcome: Outcome, seed: int) -> tuple[Self, np.ndarray]:
        """On every patient of the tissue. Also gives each one's score from weights that never saw their outcome."""
        design = _fit_design(tissue)
        catalogue = catalogue_of(design)
        ratios = catalogue.ratios(patient_totals(tissue, design, catalogue))
        scores = normal_scores(ratios, quantiles := quantiles_of(ratios))
        centre = pd.DataFrame(scores).mean().to_numpy()
        scores, family = np.nan_to_num(scores - centre), pd.factorize(catalogue.families)[0]

        inner = assign_folds(outcome, INNER_FOLDS, np.random.default_rng(seed))
        out_of_fold = np.empty((len(scores), outcome.outputs))
        for held_out in (inner == fold for fold in np.unique(inner)):
            own = scores - scores[~held_out].mean(axis=0)
            out_of_fold[held_out] = own[held_out] @ fit_weights(own[~held_out], family, outcome[~held_out])[0]
        spread = np.sqrt(out_of_fold.var(axis=0).mean()) + 1e-9
        weights, scale = fit_weights(scores, family, outcome)
        axes = randomized_svd(scores * scale, COMPONENTS, random_state=0)[2].T * scale[:, None]
        axes = np.pad(axes, ((0, 0), (0, COMPONENTS - axes.shape[1])))
        stored = {
            own.name: np.asarray(getattr(design, own.name)) for own in fields(Design) if own.name not in _UNSTORED
        }
        return cls(stored, quantiles, centre, weights / spread, axes), out_of_fold / spread

    @property
    def has_types(self) -> bool:
        return bool(self.design_arrays["types"].size)

    def design(self, tissue: Tissue) -> Design:
        stored: dict[str, Any] = {name: own if own.ndim else own.item() for name, own in self.design_arrays.items()}
        return Design(features=tissue.features if self.has_types else replace(tissue.features, types=()), **stored)

    def standardised(self, ratios: np.ndarray) -> np.ndarray:
        """A missing measurement says nothing."""
        return np.nan_to_num(normal_scores(ratios, self.quantiles) - self.centre)

    def score(self, tissue: Tissue) -> Scores:
        catalogue = catalogue_of(design := self.design(tissue))
        scores = self.standardised(catalogue.ratios(patient_totals(tissue, design, catalogue)))
        return Scores(scores @ self.weights, embedding=scores @ self.axes)

    def to_arrays(self) -> Arrays:
        own = {field.name: getattr(self, field.name) for field in fields(self) if field.type is np.ndarray}
        return in_group("measured", own) | in_group("design", self.design_arrays)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(of_group("design", arrays), **of_group("measured", arrays))
