"""Groups of patients that users have named, each in a small file of its own."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from stratascope.errors import InputError
from stratascope.store.cohort import Cohort
from stratascope.store.files import read_record, write_record

MOST_SAVED_GROUPS = 500
LONGEST_NAME = 100


@dataclass(frozen=True)
class Origin:
    """How some patients were chosen, which decides what a test on them is worth."""

    columns: tuple[str, ...] = ()  # the clinical columns that chose them
    models: tuple[str, ...] = ()  # for each model that had a hand in it, how its outputs were held out
    untestable: str | None = None  # why no test against outcome holds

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


def saved_groups(cohort: Cohort) -> dict[str, Group]:
    groups = []
    for path in cohort.beside("groups").glob("*.json"):
        try:
            stored = read_record(path)
        except OSError, ValueError:  # just deleted, or damaged: neither may hide the others
            continue
        origin = Origin(tuple(stored["columns"]), tuple(stored["models"]), stored["untestable"])
        groups.append(Group(stored["name"], tuple(stored["patients"]), stored["made"], origin))
    return {group.name: group for group in sorted(groups, key=lambda group: group.name)}


def save_group(cohort: Cohort, group: Group) -> None:
    if len(saved_groups(cohort)) >= MOST_SAVED_GROUPS:
        raise InputError(f"A cohort holds at most {MOST_SAVED_GROUPS} groups. Delete some first.")
    (path := _file(cohort, group.name)).parent.mkdir(parents=True, exist_ok=True)
    stored = asdict(group)
    write_record(path, stored.pop("origin") | stored)


def delete_group(cohort: Cohort, name: str) -> None:
    _file(cohort, name).unlink(missing_ok=True)
