"""Settings. Each is declared once, with its help and bounds, and the command line and the forms are made from that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self, get_args, get_origin

from stratascope.errors import InputError, some

LARGEST_SEED = 2**31 - 1
BRIDGED_GENES = 50
COLOUR_ENCODER = "colour"
ENCODER_PRESETS = {
    "dinov2": "facebook/dinov2-small",
    "uni": "MahmoodLab/UNI",
    "gigapath": "prov-gigapath/prov-gigapath",
    "phikon": "owkin/phikon",
    "resnet50": "microsoft/resnet-50",
}


def setting(
    default: Any,
    help: str,
    *,
    within: tuple[float, float] | None = None,
    choices: Sequence[str] | None = None,
    longest: int | None = None,
) -> Any:
    """A field of `Settings`. Of a tuple, `within` and `choices` bound each item, and `longest` their number."""
    return field(default=default, metadata={"help": help, "within": within, "choices": choices, "longest": longest})


@dataclass(frozen=True)
class Declared:
    """One setting, as its class declares it."""

    name: str
    default: Any
    kind: type  # of the value, or of a tuple's items
    is_tuple: bool
    help: str
    within: tuple[float, float] | None
    choices: Sequence[str] | None
    longest: int | None

    def check(self, value: Any) -> None:
        if value is None and self.default is None:
            return
        items = value if self.is_tuple and isinstance(value, tuple) else (value,)
        if self.choices and not (items and set(items) <= set(self.choices)):
            raise InputError(f"The setting '{self.name}' takes {some(self.choices)}, not {some(items) or 'nothing'}.")
        if self.longest and not 0 < len(items) <= self.longest:
            raise InputError(f"The setting '{self.name}' takes from 1 to {self.longest} values, not {len(items)}.")
        if self.within:
            low, high = self.within
            if outside := [item for item in items if item is None or not low <= item <= high]:
                raise InputError(f"The setting '{self.name}' must lie between {low} and {high}, not {outside[0]}.")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Subclasses are frozen dataclasses, whose fields come from `setting`."""

    # Settings that stored runs may lack, with the values under which such a run's model behaves as it was fitted.
    WHEN_ABSENT: ClassVar[dict[str, Any]] = {}

    def __post_init__(self) -> None:
        for declared in self.declared():
            if isinstance(value := getattr(self, declared.name), list):
                object.__setattr__(self, declared.name, value := tuple(value))
            declared.check(value)

    @classmethod
    def declared(cls) -> list[Declared]:
        found = []
        for own in filter(lambda own: own.metadata, fields(cls)):
            kind: Any = get_args(own.type)[0] if own.default is None else own.type
            is_tuple = get_origin(kind) is tuple
            found.append(
                Declared(own.name, own.default, get_args(kind)[0] if is_tuple else kind, is_tuple, **own.metadata)
            )
        return found

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        known = [own.name for own in fields(cls)]
        if unknown := [name for name in stored if name not in known]:
            raise InputError(f"There is no setting {some(unknown)}. There are {some(known, 40)}.")
        return cls(**stored)

    @classmethod
    def of_run(cls, stored: Mapping[str, Any]) -> Self:
        return cls.from_json({**cls.WHEN_ABSENT, **stored})

    def changed(self) -> dict[str, Any]:
        """The values that differ from their defaults."""
        return {own.name: value for own in fields(self) if (value := getattr(self, own.name)) != own.default}


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(Settings):
    refits: int = setting(39, "on shuffled outcomes, at most; each takes as long as training", within=(0, 10_000))
    covariates: tuple[str, ...] | None = setting(None, "columns known at diagnosis; by default the cohort's")
    seeds: int = setting(3, "for sections: fits with new starting weights", within=(1, 100))
    ablations: bool = setting(False, "for sections: the paper's ablations too, which take ten times as long")


@dataclass(frozen=True, kw_only=True)
class ScreenSettings(Settings):
    adjust: tuple[str, ...] | None = setting(None, "clinical columns to allow for; by default none")
    classes: tuple[str, ...] | None = setting(None, "compare only these classes; of two, the last is the positive one")
    across_batches: bool = setting(False, "compare patients of different batches too, which a batch can mislead")
    permutations: int = setting(9999, "of the patients; the least p is one over one more", within=(99, 200_000))
    seed: int = setting(0, "the same seed gives the same p-values", within=(0, LARGEST_SEED))


@dataclass(frozen=True, kw_only=True)
class RegressionSettings(Settings):
    variables: tuple[str, ...] | None = setting(
        None, "clinical columns or measurements; by default the covariates", longest=50
    )
    categorical: tuple[str, ...] | None = setting(None, "numbers to treat as categories, such as a grade")
    reference: tuple[str, ...] | None = setting(None, "as VARIABLE=LEVEL; by default the first level")
    per_sd: bool = setting(False, "give each number's effect for one standard deviation")
    strata: tuple[str, ...] | None = setting(None, "columns within whose values patients are compared")
    entry: str | None = setting(None, "a column with the time at which each patient came under observation")
    competing: tuple[str, ...] | None = setting(None, "as COLUMN=VALUE: follow-up ended in a competing event")


@dataclass(frozen=True, kw_only=True)
class PhenotypeSettings(Settings):
    markers: tuple[str, ...] | None = setting(None, "to cluster by; by default the known lineage markers")
    cells: int = setting(
        8000, "sampled to be clustered; the rest take their neighbours' cluster", within=(100, 200_000)
    )
    resolution: float = setting(2, "of Leiden; clusters that get one name are merged", within=(0.01, 20))
    seed: int = setting(0, "the same seed gives the same types", within=(0, LARGEST_SEED))


@dataclass(frozen=True, kw_only=True)
class ShareOptions:
    columns: Sequence[str] = ()  # the clinical columns to carry
    outcomes: Sequence[str] = ()  # none: those that the runs are about
    keep_ids: bool = False


@dataclass(frozen=True)
class Gate:
    """Cells with `marker` at `threshold` or above become the type `name`: those of the type `within`, or else all."""

    marker: str
    threshold: float
    name: str
    within: str | None = None
