"""The expression model and its baselines, fold by fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stratascope.daew import holdout
from stratascope.daew.data import Measured, Spots
from stratascope.daew.fitting import Fitted, fit_model
from stratascope.daew.model import Estimate, Model
from stratascope.errors import InputError
from stratascope.settings import ExpressionSettings
from stratascope.stats.expression import section_scores, whole_section
from stratascope.stats.intervals import coverage, ence
from stratascope.stats.survival import Z_90

FEWEST_TRAINING_SPOTS = 40
RIDGE_COMPONENTS = 256
FROM_SCRATCH = "from scratch"
RESERVED = -2
UNMEASURED = -1


@dataclass(frozen=True)
class Held:
    """One model's estimate for spots of one section that it did not train on."""

    fold: int
    section: int
    rows: np.ndarray
    model: Model
    estimate: Estimate
    measured: np.ndarray  # NaN for spots that are not scored
    scored: np.ndarray

    def part(self, values: np.ndarray, decoded: bool = False) -> np.ndarray:
        """The scored spots' landmarks, or their decoded genes."""
        return values[self.scored, self.model.landmarks :] if decoded else values[self.scored, : self.model.landmarks]

    @property
    def error(self) -> np.ndarray:
        return self.measured - self.estimate.mean

    def scores(self, name: str, predicted: np.ndarray, *, decoded: bool = False) -> pd.DataFrame:
        """`predicted` is for the scored spots."""
        genes = self.model.genes[self.model.landmarks :] if decoded else self.model.genes[: self.model.landmarks]
        return section_scores(predicted, self.part(self.measured, decoded), genes).assign(
            model=name, fold=self.fold, section=self.section
        )

    def interval_scores(
        self, name: str, sigma: np.ndarray, multiplier: float, *, decoded: bool = False
    ) -> pd.DataFrame:
        error, sigma = self.part(self.error, decoded), self.part(sigma, decoded)
        found = {}
        if np.isfinite(error).any():
            found = {
                "coverage_90": coverage(error, multiplier * sigma),
                "width_90": 2 * multiplier * sigma.mean(),
                "ence": ence(error, sigma),
            }
        return whole_section(found).assign(model=name, fold=self.fold, section=self.section)

    def own_scores(self, name: str) -> Iterator[pd.DataFrame]:
        for decoded in (False, True) if self.model.decoder else (False,):
            label = f"{name}, decoded genes" if decoded else name
            yield self.scores(label, self.part(self.estimate.mean, decoded), decoded=decoded)
            yield self.interval_scores(label, self.estimate.sigma, self.model.multiplier, decoded=decoded)


@dataclass(frozen=True)
class SectionData:
    spots: Spots
    measured: Measured
    passed: np.ndarray

    def judge(self, model: Model, wanted: np.ndarray, fold: int, scorable: np.ndarray | bool = True) -> list[Held]:
        """Each section is predicted whole, so a held-out spot keeps its neighbours."""
        found = []
        for section in np.unique(self.spots.section[wanted]):
            whole = np.flatnonzero(self.spots.section == section)
            values, own = self.measured[whole].values(model.genes), wanted[whole]
            leaks = model.settings.edge_types == "measured-leaking"
            estimate = model.estimate(
                self.spots[whole], model.measured_domains(values[:, : model.landmarks]) if leaks else None
            )
            estimate = Estimate(*(getattr(estimate, field.name)[own] for field in fields(Estimate)))
            scored = (self.passed & scorable)[whole[own]]
            found.append(
                Held(fold, section, whole[own], model, estimate, np.where(scored[:, None], values[own], np.nan), scored)
            )
        return found


@dataclass(frozen=True)
class Plan:
    """Each spot's fold. The final model is that of the fold UNMEASURED, and trains on all other folds."""

    kind: str
    units: pd.DataFrame
    folds: np.ndarray

    @classmethod
    def of(cls, spots: pd.DataFrame, is_measured: np.ndarray, settings: ExpressionSettings) -> Plan:
        units, folds = holdout.units(spots, settings.seed), np.full(len(spots), UNMEASURED)
        kind, folds[is_measured] = holdout.split(
            units[is_measured], settings.hold_out, holdout.MOST_FOLDS, or_finer=not settings.hold_out
        )
        if settings.reserve:
            if folds.max() < 2:
                raise InputError(f"Reserving a final hold-out needs three units to hold out by {kind}.")
            folds[folds == folds.max()] = RESERVED
        return cls(kind, units, folds)

    def training(self, data: SectionData, fold: int) -> np.ndarray:
        return data.passed & (self.folds >= 0) & (self.folds != fold)

    def inner(self, training: np.ndarray) -> tuple[str, np.ndarray]:
        return holdout.split(self.units[training], self.kind, holdout.INNER_FOLDS, or_finer=True)


def fit_fold(
    data: SectionData, plan: Plan, fold: int, settings: ExpressionSettings, string: pd.DataFrame | None
) -> Fitted:
    training = plan.training(data, fold)
    if training.sum() < FEWEST_TRAINING_SPOTS:
        raise InputError(
            f"Too few spots to train: a fold has {training.sum()} that pass quality control, and needs "
            f"{FEWEST_TRAINING_SPOTS}."
        )
    in_graph = np.isin(data.spots.section, data.spots.section[training])
    rows, inner = np.flatnonzero(training[in_graph]), plan.inner(training)[1]
    return fit_model(
        data.spots[in_graph], rows, data.measured[training], inner, settings, string, [settings.seed, fold + 1]
    )


def _ridge(features: np.ndarray, training: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The fixed baseline: standardise, take 256 principal components, and choose the penalty by leave-one-out."""
    components = PCA(min(RIDGE_COMPONENTS, *features[training].shape), random_state=0)
    fitted = make_pipeline(StandardScaler(), components, RidgeCV(np.logspace(-1, 7, 33))).fit(
        features[training].astype(float), targets
    )
    return fitted.predict(features.astype(float))


def other_intervals(data: SectionData, held: Held, name: str) -> Iterator[pd.DataFrame]:
    """Dropout says nothing of a kernel ridge's error, so it is tried only on a network from scratch."""
    yield held.interval_scores(f"{name}, evidential intervals", held.estimate.sigma, Z_90)
    if held.model.settings.from_scratch:
        whole = np.flatnonzero(data.spots.section == held.section)
        sigma = held.model.dropout_sigma(data.spots[whole])[np.isin(whole, held.rows)]
        yield held.interval_scores(f"{name}, MC dropout intervals", sigma, Z_90)


def variant_scores(
    data: SectionData, plan: Plan, name: str, settings: ExpressionSettings, string: pd.DataFrame | None, fold: int
) -> list[pd.DataFrame]:
    held = data.judge(fit_fold(data, plan, fold, settings, string).model, plan.folds == fold, fold)
    intervals = [part for one in held for part in other_intervals(data, one, name)] if name == FROM_SCRATCH else []
    return [*(part for one in held for part in one.own_scores(name)), *intervals]


def basic_scores(
    data: SectionData, training: np.ndarray, fitted: Fitted, held: Sequence[Held]
) -> Iterator[pd.DataFrame]:
    """The model, its other kinds of interval, and the baselines that cost next to nothing."""
    model, features = fitted.model, data.spots.features
    targets = data.measured[training].values(model.genes[: model.landmarks])
    ridges = {"ridge": features[:, 0], "ridge, all crops": features.reshape(len(features), -1)}
    ridges = {name: _ridge(design, training, targets) for name, design in ridges.items()}
    for one in held:
        yield from one.own_scores("daew")
        yield one.scores("constant", np.tile(targets.mean(axis=0), (one.scored.sum(), 1)))
        yield from (one.scores(name, predicted[one.rows[one.scored]]) for name, predicted in ridges.items())
        if not model.settings.from_scratch:
            yield one.scores("kernel ridge", one.estimate.start[one.scored])
        yield from other_intervals(data, one, "daew")
        if fitted.decoder_ridge is not None:
            decoded = model.standardised(one.part(one.estimate.mean)) @ fitted.decoder_ridge
            decoded = decoded * model.gene_spread[model.landmarks :] + model.gene_mean[model.landmarks :]
            yield one.scores("ridge from landmarks, decoded genes", np.maximum(decoded, 0), decoded=True)


def variants(settings: ExpressionSettings, seeds: int, ablations: bool) -> dict[str, ExpressionSettings]:
    """What `evaluate` fits besides. Ablations are of the network from scratch: on top of the ridge they barely show."""
    plain = replace(settings, decoded=0)
    scratch = replace(plain, from_scratch=True)
    found = {f"daew, seed {settings.seed + n}": replace(plain, seed=settings.seed + n) for n in range(1, seeds)}
    found |= {layer: replace(scratch, layer=layer, contrastive=0) for layer in ("mlp", "gcn", "gat", "sage")}
    found["shuffled labels"] = replace(plain, shuffle_labels=True)
    found[FROM_SCRATCH] = replace(settings, from_scratch=True)
    if not ablations:
        return found
    published = {"crops": settings.crops[:1], "width": 1024, "learning_rate": 5e-4, "epochs": 500, "patience": 80}
    changes: dict[str, dict[str, object]] = {
        "as published": published,
        "flat": {"flat": True},
        "fixed gates": {"fixed_gates": True},
        "no contrastive loss": {"contrastive": 0},
        **{f"edge types {source}": {"edge_types": source} for source in ("morphology", "none", "measured-leaking")},
        "colour encoder": {"encoder": "colour"},
        "one crop": {"crops": settings.crops[:1]},
    }
    values = {
        "depth": (1, 3),
        "neighbours": (8,),
        "width": (32, 256),
        "genes": (100, 500),
        "resolution": (0.3, 1.5),
        "temperature": (0.01, 0.3),
    }
    changes |= {f"{name} {value}": {name: value} for name in values for value in values[name]}
    if settings.string:
        changes["STRING threshold 900"] = {"string_threshold": 900, "decoded": settings.decoded}
        changes["no STRING"] = {"string": None, "decoded": settings.decoded}
    return found | {f"{FROM_SCRATCH}, {name}": replace(scratch, **change) for name, change in changes.items()}  # type: ignore[arg-type]
