"""What users have settled about a cohort: its compartments, its unit of length, its colours and its ratios.

No stored result changes with them, so they are one small file that is replaced whole.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from filelock import FileLock

from stratascope.data.tissue import Features
from stratascope.errors import InputError, some
from stratascope.spatial.zones import COMPARTMENTS, guess_compartment
from stratascope.store.cohort import Cohort
from stratascope.store.files import read_record, write_record

_FILE = "preferences.json"


@dataclass(frozen=True, kw_only=True)
class Preferences:
    microns_per_unit: float | None = None  # of the cells' positions
    compartments: Mapping[str, str] = field(default_factory=dict)  # by cell type, where the guess was corrected
    colours: Mapping[str, str] = field(default_factory=dict)  # by cell type, as #RRGGBB
    ratios: Sequence[Sequence[str]] = ()  # pairs of cell types or compartments, to be measured

    def __post_init__(self) -> None:
        if self.microns_per_unit is not None and not 0 < self.microns_per_unit < math.inf:
            raise InputError(f"Microns a unit must be a number above 0, not {self.microns_per_unit}.")
        if unknown := [name for name in self.compartments.values() if name not in COMPARTMENTS]:
            raise InputError(f"There is no compartment {some(unknown)}. There are {some(COMPARTMENTS)}.")
        if unread := [colour for colour in self.colours.values() if not re.fullmatch("#[0-9A-Fa-f]{6}", colour)]:
            raise InputError(f"Write a colour as #RRGGBB, not as {some(unread)}.")

    def compartments_of(self, cell_types: Sequence[str]) -> list[str]:
        return [self.compartments.get(name) or guess_compartment(name) for name in cell_types]


def preferences_of(cohort: Cohort) -> Preferences:
    """Until any are changed, those that came with the import or the pack."""
    path = cohort.beside("additions") / _FILE
    stored = read_record(path) if path.exists() else cohort.meta
    try:
        return Preferences(**stored.get("preferences", {}))
    except (TypeError, AttributeError) as error:
        raise InputError(f"'{path}' is damaged: it does not describe preferences.") from error


def features_of(cohort: Cohort) -> Features:
    """With the compartments and the unit as they are now."""
    chosen = preferences_of(cohort)
    return replace(
        cohort.features, compartments=chosen.compartments_of(cohort.cell_types), microns=chosen.microns_per_unit
    )


def change_preferences(
    cohort: Cohort,
    *,
    microns_per_unit: float | None = None,
    compartments: Mapping[str, str] = {},
    colours: Mapping[str, str] = {},
    ratios: Sequence[Sequence[str]] = (),
) -> Preferences:
    """Whatever is not named stays as it is, also if another user has just changed it."""
    known = {name for version in range(cohort.version + 1) for name in cohort.at(version).cell_types}
    in_ratios = [name for pair in ratios for name in pair if name.capitalize() not in COMPARTMENTS[:-1]]
    if unknown := [name for name in (*compartments, *colours, *in_ratios) if name not in known]:
        raise InputError(f"'{cohort.name}' has no cell type {some(unknown)}. It has {some(cohort.cell_types, 40)}.")
    (folder := cohort.beside("additions")).mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        before = preferences_of(cohort)
        after = Preferences(
            microns_per_unit=before.microns_per_unit if microns_per_unit is None else microns_per_unit,
            compartments={**before.compartments, **{own: name.capitalize() for own, name in compartments.items()}},
            colours={**before.colours, **colours},
            ratios=list(dict.fromkeys(map(tuple, [*before.ratios, *ratios]))),
        )
        write_record(folder / _FILE, {"preferences": asdict(after)})
    return after
