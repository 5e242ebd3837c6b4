"""Every model, by name. A model's module imports torch only where it fits or scores, so listing them imports none."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from importlib import import_module
from typing import Any, Literal, Self

import numpy as np

from stratascope.data.arrays import Arrays, from_bytes, in_group, of_group, to_bytes
from stratascope.data.outcomes import Classes, Outcome, Survival
from stratascope.errors import InputError, some
from stratascope.models.contracts import Model
from stratascope.settings import Settings

type Kind = Literal["outcome", "expression"]

DEFAULTS: dict[Kind, str] = {"outcome": "spacey", "expression": "daew"}


@dataclass(frozen=True)
class ModelSpec:
    """Any of these in a module or package under `models/outcome` or `models/expression` is registered."""

    name: str  # as `--model` and `metrics` have it
    title: str
    settings: type[Any]
    load: Callable[[], type[Any]]  # gives the model's class
    part_titles: Mapping[str, str] = field(default_factory=dict)
    outcomes: tuple[type[Outcome], ...] = (Survival, Classes)  # those that an outcome model can be fitted to


@cache
def specs(kind: Kind) -> dict[str, ModelSpec]:
    """The default first."""
    package = import_module(f"{__package__}.{kind}")
    modules = [import_module(f"{package.__name__}.{own.name}") for own in pkgutil.iter_modules(package.__path__)]
    found = {spec.name: spec for module in modules for spec in vars(module).values() if isinstance(spec, ModelSpec)}
    return {DEFAULTS[kind]: found[DEFAULTS[kind]]} | found


def spec_of(kind: Kind, name: str | None) -> ModelSpec:
    """With no name, the default's."""
    if (spec := specs(kind).get(name or DEFAULTS[kind])) is None:
        raise InputError(f"There is no {kind} model '{name}'. There are {some(specs(kind), 40)}.")
    return spec


@dataclass(frozen=True)
class Estimator[Chosen: Settings]:
    """A model with its settings, not yet fitted. It is small, and can be sent to a cluster's worker."""

    kind: Kind
    name: str
    settings: Chosen

    @classmethod
    def of(cls, kind: Kind, name: str | None, settings: Settings | Mapping[str, Any] | None = None) -> Estimator[Any]:
        """From a model's name, or None for the default, and its settings as their class or as a dict."""
        spec = spec_of(kind, name)
        if not isinstance(settings, spec.settings):
            given = settings.changed() if isinstance(settings, Settings) else settings
            settings = spec.settings.from_json(given or {})
        return Estimator(kind, spec.name, settings)

    @property
    def spec(self) -> ModelSpec:
        return spec_of(self.kind, self.name)

    def changed(self, **settings: Any) -> Self:
        return replace(self, settings=replace(self.settings, **settings))

    def fit(self, *training: Any, rng: np.random.Generator) -> Any:
        """`training` is as the contract's `fit` has it."""
        return self.spec.load().fit(*training, self.settings, rng)

    def to_bytes(self, model: Model[Any], own: Arrays | None = None, **notes: Any) -> bytes:
        """A fitted model, with the harness's own arrays and notes. A search may have changed its settings."""
        return to_bytes(
            model.to_arrays() | in_group("harness", own or {}), notes | {"settings": asdict(model.settings)}
        )

    def from_bytes(self, stored: bytes) -> tuple[Any, Arrays, dict[str, Any]]:
        """The reverse of `to_bytes`."""
        arrays, notes = from_bytes(stored)
        model = self.spec.load().from_arrays(arrays, self.spec.settings.of_run(notes["settings"]))
        return model, of_group("harness", arrays), notes
