"""A rival's networks under the contract for expression models."""

from dataclasses import dataclass, field
from itertools import chain, count
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import torch
from sklearn.decomposition import PCA
from torch import Tensor

from stratascope.data.arrays import Arrays, of_group
from stratascope.data.spots import Spots, SpotTraining
from stratascope.models.contracts import Estimate, ExpressionModel
from stratascope.models.expression.rivals import SpotRivalSettings
from stratascope.models.expression.rivals.layers import RivalNetwork
from stratascope.models.expression.rivals.regions import Reference, Region, regions_of
from stratascope.models.layers.descent import descend
from stratascope.models.layers.tensors import network_arrays, network_states, restored, seeded

COMPONENTS = 128  # of each crop
MAX_REFERENCE_SPOTS = 2000
MIN_STEPS_AN_EPOCH = 3


def _projection(spots: Spots, stain_share: float) -> tuple[np.ndarray, np.ndarray]:
    """The centre, and for each crop the axes to principal components of its standardised features."""
    (centre, spread), axes = spots.scaling(stain_share), []
    for crop, own_spread in zip(((spots.features - centre) / spread).swapaxes(0, 1), spread, strict=True):
        pca = PCA(min(COMPONENTS, *crop.shape), random_state=0).fit(crop)
        axes.append((pca.components_ / own_spread).T / np.sqrt(pca.explained_variance_.mean() + 1e-9))
    return centre, np.array(axes, np.float32)


def _projected(spots: Spots, centre: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return ((spots.features - centre).swapaxes(0, 1) @ axes).swapaxes(0, 1)


@torch.no_grad()
def _predicted(network: RivalNetwork, regions: list[Region], reference: Reference) -> Tensor:
    """For the regions' spots, in their order among all spots."""
    order = np.concatenate([region.rows for region in regions]).argsort()
    return torch.cat([network.eval()(region, reference) for region in regions])[order]


def _fit_network(
    network: RivalNetwork,
    regions: list[Region],
    reference: Reference,
    reference_section: np.ndarray,
    targets: Tensor,
    is_training: np.ndarray,
    is_held_out: np.ndarray,
    settings: SpotRivalSettings,
) -> list[tuple[int, float, float]]:
    """A step takes one region. The targets and both masks have a row for every spot."""
    trained, checked = ([one for one in regions if mask[one.rows].any()] for mask in (is_training, is_held_out))
    order = chain.from_iterable(network.rng.permutation(len(trained)) for _ in count())
    checked_rows = np.sort(np.concatenate([region.rows for region in checked]))

    def loss() -> Tensor:
        region = trained[next(order)]
        rows, elsewhere = np.flatnonzero(is_training[region.rows]), reference_section != region.section
        # A new section will find none of its own spots in the reference.
        own_reference = reference[elsewhere] if elsewhere.any() else reference
        return network.loss(region, own_reference, rows, targets[region.rows[rows]])

    def held_out_error() -> Tensor:
        return (
            (_predicted(network, checked, reference) - targets[checked_rows])[is_held_out[checked_rows]].square().mean()
        )

    steps = max(len(trained), MIN_STEPS_AN_EPOCH)
    curve = descend(
        network,
        network.parameters(),
        loss,
        held_out_error,
        rate=settings.learning_rate,
        steps=settings.epochs * steps,
        patience=settings.patience * steps,
        check_every=steps,
    )
    return [(step // steps, *losses) for step, *losses in curve]  # type: ignore[misc]


@dataclass(frozen=True)
class Rival(ExpressionModel[SpotRivalSettings]):
    """The mean of one network for each inner fold, which stops it."""

    NETWORK: ClassVar[type[RivalNetwork]]

    centre: np.ndarray
    axes: np.ndarray
    gene_mean: np.ndarray
    gene_spread: np.ndarray
    error_spread: np.ndarray
    reference_features: np.ndarray
    reference_expression: np.ndarray
    networks: list[RivalNetwork]
    curves: dict[str, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def fit(cls, training: SpotTraining, settings: SpotRivalSettings, rng: np.random.Generator) -> Self:
        spots, rows, expression = training.spots, training.rows, training.expression
        centre, axes = _projection(spots[rows], settings.stain_share)
        mean, spread = expression.mean(axis=0), expression.std(axis=0) + 1e-6
        features, inner = _projected(spots, centre, axes), np.full(len(spots), -1)
        regions, targets = regions_of(spots, features), torch.zeros(len(spots), len(mean))
        targets[rows], inner[rows] = torch.from_numpy((expression - mean) / spread), training.inner
        kept = rng.permutation(rows)[: MAX_REFERENCE_SPOTS * cls.NETWORK.LOOKS_UP]
        reference = Reference(torch.from_numpy(features[kept, 0]), targets[kept])

        networks, curves, out_of_fold = [], {}, torch.zeros_like(targets)
        for fold in np.unique(training.inner):
            with seeded(int(rng.integers(2**31))):
                networks.append(network := cls.NETWORK(axes.shape[2], len(mean), settings))
            held_out, allowed = inner == fold, inner[kept] != fold
            sides = (inner >= 0) & ~held_out, held_out
            curve = _fit_network(
                network, regions, reference[allowed], spots.section[kept[allowed]], targets, *sides, settings
            )
            curves[f"network {fold + 1}"] = pd.DataFrame(curve, columns=["epoch", "loss", "fit"])
            out_of_fold[held_out] = _predicted(network, regions, reference[allowed])[held_out]
        estimate = Estimate.out_of_fold(mean + spread * out_of_fold[rows].numpy(), expression)
        return cls(
            *(centre, axes, mean, spread, estimate.sigma[0], reference.features.numpy(), reference.expression.numpy()),
            networks,
            curves,
            settings=settings,
            inner_estimate=estimate,
        )

    def estimate(self, spots: Spots) -> Estimate:
        regions = regions_of(spots, _projected(spots, self.centre, self.axes))
        reference = Reference(torch.tensor(self.reference_features), torch.tensor(self.reference_expression))
        standardised = np.mean([_predicted(network, regions, reference).numpy() for network in self.networks], axis=0)
        return Estimate.of(np.maximum(self.gene_mean + self.gene_spread * standardised, 0), self.error_spread)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"curves": pd.concat(self.curves, names=["model"]).reset_index(level=0)}

    def to_arrays(self) -> Arrays:
        return super().to_arrays() | network_arrays(self.networks)

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: SpotRivalSettings) -> Self:
        own = of_group("model", arrays)
        sizes = own["axes"].shape[2], len(own["gene_mean"])
        with seeded(0):
            networks = [restored(cls.NETWORK(*sizes, settings), state) for state in network_states(arrays)]
        return cls(**own, networks=networks, settings=settings)  # type: ignore[arg-type]
