"""Filters on patients. Each is a line of text, so that it reads well and fits in an address.

`stage = II` keeps one value, and `age from 50 to 70` a range with both ends. A patient must pass one filter of each
column that has any.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stratascope.selection.divisions import MAX_GROUPS, by_column, groupable, model_groups, subgroup_name
from stratascope.selection.origins import measured_origin
from stratascope.store.cohort import Cohort
from stratascope.store.groups import Group, Origin
from stratascope.store.run import Run

MISSING = "(missing)"
OTHER = "(other)"
SAVED = "Saved group"
BINS = 10
_RANGE = re.compile(r"(.*) from (-?\d+\.?\d*(?:e[+-]?\d+)?) to (-?\d+\.?\d*(?:e[+-]?\d+)?)", re.DOTALL)


def level_filter(column: str, level: object) -> str:
    return f"{column} = {level}"


def range_filter(column: str, low: float, high: float) -> str:
    return f"{column} from {low:.15g} to {high:.15g}"


def is_continuous(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and values.nunique() > MAX_GROUPS


@dataclass(frozen=True)
class Filtered:
    ids: pd.Index
    origin: Origin
    unused: list[str]  # filters that name nothing in this cohort
    has_range: bool


@dataclass(frozen=True)
class Facets:
    """All that patients can be filtered by: the model's groups, measurements, clinical columns and saved groups."""

    table: pd.DataFrame
    origins: Mapping[str, Origin]
    saved: Mapping[str, Group]

    @classmethod
    def of(
        cls, cohort: Cohort, run: Run | None, saved: Mapping[str, Group], measured: pd.DataFrame | None = None
    ) -> Facets:
        """Of the run's patients, or without a run of all the cohort's. `measured` is from `measured_columns`."""
        clinical = cohort.clinical if run is None else cohort.clinical.loc[run.patients.index]
        made = model_groups(run) if run else {}
        origins = dict.fromkeys(made, Origin(models=(run.held_out,))) if run else {}
        for subgroup in run.subgroups() if run else ():
            origins[subgroup_name(subgroup)] |= Origin(columns=(subgroup.meta["column"],))
        for name, values in () if measured is None else measured.items():
            made[name], origins[name] = values.reindex(clinical.index), measured_origin(cohort, name)
        names = {name: f"{name} (clinical)" if name in (*made, SAVED) else name for name in clinical}
        origins |= {shown: Origin(columns=(name,)) for name, shown in names.items()}
        return cls(
            pd.concat([pd.DataFrame(made, clinical.index), clinical.rename(columns=names)], axis=1), origins, saved
        )

    def groupings(self, without: Sequence[str] = ()) -> dict[str, pd.Series]:
        """The model's groups, and those of the clinical columns other than the given ones."""
        return {name: levels_of(self.table[name]) for name in self.groupable(without)}

    def groupable(self, without: Sequence[str] = ()) -> list[str]:
        made = [name for name in self.table if self.origins[name].models]
        columns = groupable(self.table.drop(columns=made))
        return [*made, *(name for name in columns if self.origins[name].columns[0] not in without)]

    @property
    def can_group(self) -> bool:
        return bool(self.saved or self.groupable())

    def _passing(self, line: str) -> tuple[str, np.ndarray, Origin] | None:
        if (name := line.removeprefix(level_filter(SAVED, ""))) != line and name in self.saved:
            return SAVED, self.table.index.isin(self.saved[name].patients), self.saved[name].origin
        if (ranged := _RANGE.fullmatch(line)) and ranged[1] in self.table.select_dtypes("number"):
            values = self.table[ranged[1]]
            low, high = float(ranged[2]), float(ranged[3])
            inside = values.between(low - 1e-14 * abs(low), high + 1e-14 * abs(high))  # the ends were rounded
            return ranged[1], inside.to_numpy(bool), self.origins[ranged[1]]
        for column in sorted(self.table, key=len, reverse=True):
            if (level := line.removeprefix(level_filter(column, ""))) != line:
                values = self.table[column]
                if level == MISSING:
                    return column, values.isna().to_numpy(), self.origins[column]
                if not is_continuous(values):
                    return column, (levels_of(values) == level).to_numpy(), self.origins[column]
        return None

    def apply(self, filters: Sequence[str]) -> Filtered:
        """The patients who pass, and how that chose them."""
        passing, origin, unused = dict[str, np.ndarray](), Origin(), []
        for line in filters:
            if found := self._passing(line):
                passing[found[0]], origin = passing.get(found[0], False) | found[1], origin | found[2]
            else:
                unused.append(line)
        keep = np.all([np.ones(len(self.table), bool), *passing.values()], axis=0)
        has_range = any(_RANGE.fullmatch(line) for line in filters if line not in unused)
        return Filtered(self.table.index[keep], origin, unused, has_range)

    def bars(self, column: str, left: pd.Index) -> pd.DataFrame:
        """A small chart's bars: label, the filter that picks each, and the counts of all patients and of those left."""
        values = self.table[column]
        if is_continuous(values):
            part = pd.cut(values, np.histogram_bin_edges(values.dropna(), BINS), include_lowest=True, labels=False)
            ends = values.groupby(part).agg(["min", "max"])
            labels, filters = ends["min"].map("{:.4g}".format), [range_filter(column, *row) for row in ends.to_numpy()]
            codes = ends.index.get_indexer(part)
        else:
            levels = levels_of(values)
            labels = levels.cat.categories[
                np.sort(np.argsort(-levels.value_counts(sort=False).to_numpy(), kind="stable")[:BINS])
            ]
            codes, filters = labels.get_indexer(levels), [level_filter(column, level) for level in labels]
        codes = np.where(values.isna(), len(labels) + 1, np.where(codes < 0, len(labels), codes))
        counts = {
            name: np.bincount(own, minlength=len(labels) + 2)
            for name, own in (("patients", codes), ("left", codes[values.index.isin(left)]))
        }
        bars = pd.DataFrame(
            {"label": [*labels, OTHER, MISSING], "filter": [*filters, None, level_filter(column, MISSING)], **counts}
        )
        return bars[bars["patients"] > 0].assign(column=column)


def levels_of(values: pd.Series) -> pd.Series:
    return values if isinstance(values.dtype, pd.CategoricalDtype) else by_column(values)
