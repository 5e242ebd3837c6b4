"""Groups of patients that users have named, each in a small file of its own."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from stratascope.data.withheld import Withheld
from stratascope.errors import InputError
from stratascope.store.cohort import Cohort
from stratascope.store.files import read_record, write_record

MAX_SAVED_GROUPS = 500
LONGEST_NAME = 100


@dataclass(frozen=True)
class Origin:
    """How some patients were chosen, which decides what a test on them is worth."""

    columns: tuple[str, ...] = ()  # the clinical columns that chose them
    models: tuple[str, ...] = ()  # for each model that had a hand in it, how its outputs were held out
    untestable: Withheld | None = None  # why no test against outcome holds

    def __or__(self, other: Self) -> Self:
        return type(self)(self.columns + other.columns, self.models + other.models, self.untestable or other.untestable)


@dataclass(frozen=True)
class Group:
    name: str
    patients: tuple[str, ...]
    made: str  # in words
    origin: Origin

    def __post_init__(self) -> None:
        if not 0 < len(self.name) <= LONGEST_NAME:
            raise InputError(f"A group needs a name of up to {LONGEST_NAME} characters.")
        if not self.patients:
            raise InputError("A group needs at least one patient.")


def _file(cohort: Cohort, name: str) -> Path:
    return cohort.beside("groups") / f"{hashlib.sha256(name.encode()).hexdigest()[:24]}.json"


def _read_group(path: Path) -> Group:
    stored = read_record(path)
    try:
        untestable = Withheld(stored["untestable"]) if stored["untestable"] else None
        origin = Origin(tuple(stored["columns"]), tuple(stored["models"]), untestable)
        return Group(stored["name"], tuple(stored["patients"]), stored["made"], origin)
    except (KeyError, TypeError, InputError) as error:
        raise InputError(f"'{path}' is damaged: it does not describe a group.") from error


def saved_groups(cohort: Cohort, report: Callable[[str], object] = lambda problem: None) -> dict[str, Group]:
    """A file that cannot be read is reported and kept, and hides no other."""
    groups = []
    for path in sorted(cohort.beside("groups").glob("*.json")):
        try:
            groups.append(_read_group(path))
        except FileNotFoundError:  # just deleted
            continue
        except (OSError, InputError) as error:
            report(f"A saved group cannot be opened, and its file is kept. {error}")
    return {group.name: group for group in sorted(groups, key=lambda group: group.name)}


def check_name_free(group: Group, others: Mapping[str, Group]) -> None:
    """Saving the very same group twice is no fault."""
    if others.get(group.name, group) != group:
        raise InputError(f"There is a group '{group.name}' already. Choose another name.")


def save_group(cohort: Cohort, group: Group) -> None:
    """It replaces no other group, not even one that cannot be read."""
    if len(saved := saved_groups(cohort)) >= MAX_SAVED_GROUPS:
        raise InputError(f"A cohort holds at most {MAX_SAVED_GROUPS} groups. Delete some first.")
    check_name_free(group, saved)
    if (path := _file(cohort, group.name)).exists() and group.name not in saved:
        raise InputError(f"The group '{group.name}' has a file that cannot be opened. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    stored, untestable = asdict(group), group.origin.untestable
    write_record(path, stored.pop("origin") | stored | {"untestable": untestable and untestable.reason})


def delete_group(cohort: Cohort, name: str) -> None:
    _file(cohort, name).unlink(missing_ok=True)
