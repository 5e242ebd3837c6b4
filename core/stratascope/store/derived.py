"""What is derived from a cohort's cells, in files beside it: measurements, screens and clusters of cells."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from stratascope.data.cautions import Caution, Code
from stratascope.errors import InputError, listed
from stratascope.store import tables
from stratascope.store.cohort import Cohort, OutcomeInfo, among
from stratascope.store.database import Database, Writer, writing
from stratascope.store.preferences import preferences_of

FOLDER = "derived"


def measuring_key(cohort: Cohort) -> str:
    """It changes with whatever measurements depend on: the cell types, their compartments, the unit and the ratios."""
    chosen, labels = preferences_of(cohort), cohort.labels
    unit, ratios = float(chosen.microns_per_unit or 0), [list(pair) for pair in chosen.ratios]
    inputs = labels.path.stem if labels else None, chosen.compartments_of(cohort.cell_types), unit, ratios
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


class Derived(Database):
    """The file `derived/<cohort>/<identity>/<kind>-<name>.duckdb`."""

    TABLES = tables.DERIVED
    KIND: ClassVar[str]

    @classmethod
    def path_of(cls, cohort: Cohort, name: str) -> Path:
        return cohort.beside(FOLDER) / f"{cls.KIND}-{name}.duckdb"

    @classmethod
    def find(cls, cohort: Cohort, name: str) -> Self | None:
        return cls.open(path) if (path := cls.path_of(cohort, name)).exists() else None

    @classmethod
    def all_of(cls, cohort: Cohort) -> list[Self]:
        """In the order of their names."""
        return [cls.open(path) for path in sorted(cohort.beside(FOLDER).glob(f"{cls.KIND}-*.duckdb"))]

    @classmethod
    @contextmanager
    def writing(cls, cohort: Cohort, name: str, *, replace: bool = True, **options: Any) -> Iterator[Writer]:
        with writing(
            cls.path_of(cohort, name), cohort.path.parents[1], cls.TABLES, replace=replace, **options
        ) as writer:
            yield writer
            if not cohort.path.exists() or Cohort.open(cohort.path).identity != cohort.identity:
                raise InputError(f"The cohort '{cohort.name}' was deleted or replaced while this ran.")
            writer.meta["cohort_version"] = cohort.version

    @property
    def name(self) -> str:
        return self.path.stem.removeprefix(f"{self.KIND}-")

    @cached_property
    def cohort(self) -> Cohort:
        """As it was when this was derived."""
        path = self.path.parents[3] / Cohort.FOLDER / f"{self.path.parents[1].name}.duckdb"
        return Cohort.open(path).at(self.meta["cohort_version"])


class PatientMap(Derived):
    """Named as the measurements that it maps."""

    KIND = "map"


class Measurements(Derived):
    """Named by its `measuring_key`."""

    KIND = "measurements"

    @classmethod
    def current(cls, cohort: Cohort) -> Self | None:
        """Of the cohort as it is now, if it has been measured so."""
        return cls.find(cohort, measuring_key(cohort))

    @cached_property
    def catalogue(self) -> pd.DataFrame:
        """Indexed by name."""
        return self.table("catalogue").set_index("measurement")

    @cached_property
    def niche_names(self) -> list[str]:
        return list(self.table("niches")["name"].unique()) if self.has("niches") else []

    @property
    def map(self) -> pd.DataFrame | None:
        found = PatientMap.find(self.cohort, self.name)
        return found.table("map").set_index("patient_id") if found else None

    def _wide(self, table: str, key: str, index: pd.Index, names: Sequence[str] | pd.Index | None) -> pd.DataFrame:
        numbers = self.catalogue["number"] if names is None else self.catalogue.loc[names, "number"]
        values = np.full((len(index), len(numbers)), np.nan)
        if numbers.empty:
            return pd.DataFrame(values, index)
        pieces = (
            self.stream(f"FROM {table}")
            if names is None
            else [self.query(f"FROM {table} WHERE {among(numbers, 'number')}")]
        )
        for rows in pieces:
            values[index.get_indexer(rows[key]), pd.Index(numbers).get_indexer(rows["number"])] = rows["value"]
        return pd.DataFrame(values, index, numbers.index)

    def by_patient(self, names: Sequence[str] | pd.Index | None = None) -> pd.DataFrame:
        """[patients, these measurements or all], with NaN where one is missing."""
        return self._wide("patient_values", "patient_id", self.cohort.clinical.index, names)

    def rows(self, table: str) -> Iterator[pd.DataFrame]:
        """A table of values in pieces, with ids, families and names in place of numbers."""
        names = self.catalogue.reset_index().set_index("number")[["family", "measurement"]]
        for piece in self.stream(f"FROM {table}"):
            if "sample" in piece:
                piece = piece.join(self.cohort.samples[["sample_id", "patient_id"]], on="sample")
            yield piece.join(names, on="number").filter(["sample_id", "patient_id", "family", "measurement", "value"])

    def by_sample(self, names: Sequence[str] | pd.Index) -> pd.DataFrame:
        return self._wide("sample_values", "sample", self.cohort.samples.index, names)

    def places(self, samples: Sequence[int] | pd.Index) -> pd.DataFrame:
        """By cell: its niche and its zone, or -1."""
        return self.query(f"SELECT cell, niche, zone FROM places WHERE {among(samples)}").set_index("cell")


class Screen(Derived):
    """Named by its number among the cohort's screens. None is ever deleted alone, since they are counted."""

    KIND = "screen"

    @property
    def info(self) -> OutcomeInfo:
        """With only the classes that were compared."""
        return OutcomeInfo(**self.meta["outcome"])

    @property
    def measurements(self) -> Measurements:
        return Measurements.open(Measurements.path_of(self.cohort, self.meta["measurements"]))

    @classmethod
    def count(cls, cohort: Cohort) -> int:
        """Of all that were run on the cohort, also those that a pack left behind."""
        return len(cls.all_of(cohort)) + cohort.meta.get("unsent_screens", 0)

    @classmethod
    def picked(cls, cohort: Cohort) -> set[str]:
        """The measurements that any screen of the cohort has put forward."""
        return {name for screen in cls.all_of(cohort) for name in screen.results.query("is_picked").index}

    @property
    def cautions(self) -> list[Caution]:
        then, now = self.cohort, self.cohort.latest()
        changes = [f"the outcome '{self.info.name}'"] if then.outcome_has_changed(self.info.name) else []
        changes += [
            f"the column '{name}'"
            for name in self.meta["covariates"]
            if not then.clinical[name].equals(now.clinical[name])
        ]
        changes += [] if self.is_current else ["its cell types, compartments, unit or ratios"]
        return [Caution(Code.CHANGED_SINCE_SCREEN, {"changes": listed(changes)})] if changes else []

    @property
    def is_current(self) -> bool:
        """Whether its measurements are still the cohort's."""
        return self.meta["measurements"] == measuring_key(self.cohort.latest())

    def values(self, names: Sequence[str] | pd.Index) -> pd.DataFrame:
        """These measurements of the patients who were compared."""
        return self.measurements.by_patient(names).loc[self.table("screened")["patient_id"]]

    @property
    def tests(self) -> pd.DataFrame:
        return self.table("tests").set_index("test")

    @cached_property
    def results(self) -> pd.DataFrame:
        """Indexed by measurement, the strongest evidence first."""
        return self.table("screen").set_index("measurement")


class CellClusters(Derived):
    """The clusters that `phenotype` last found."""

    KIND = "clusters"
    NAME = "0"

    @cached_property
    def mapped(self) -> pd.DataFrame:
        """The cells that were clustered, by number."""
        return self.query("FROM cell_clusters WHERE umap_1 IS NOT NULL ORDER BY cell").set_index("cell")
