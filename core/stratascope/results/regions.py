"""What important cells are, where they lie, and what they touch."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import t

from stratascope.data.graph import Graph
from stratascope.data.tissue import in_chunks
from stratascope.spatial.zones import ZONES, zones
from stratascope.stats.markers import type_shares
from stratascope.stats.regression import cosines
from stratascope.store.run import Run

CANDIDATE_REGIONS = 24
_CELLS_AT_ONCE = 500_000


def mean_over_patients(series: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """From tables [patients, names] of values that are never negative: series, name, value and its 95% interval."""
    parts = {}
    for label, table in series.items():
        mean, margin = table.mean(), table.sem() * t.ppf(0.975, table.count() - 1)
        most = 1 if table.max(axis=None) <= 1 else None  # a share's interval ends at 100%
        ends = {"ci_low": (mean - margin).clip(lower=0), "ci_high": (mean + margin).clip(upper=most)}
        parts[label] = pd.DataFrame({"value": mean, **ends})
    return pd.concat(parts, names=["series", "name"]).reset_index()


def important_against_all(profiles: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Each name's share among important cells and among all, commonest first."""
    important, every = type_shares(profiles[profiles["important"]], names), type_shares(profiles, names)
    order = important.mean().sort_values(ascending=False).index
    return mean_over_patients({"Important cells": important[order], "All cells": every.loc[important.index, order]})


def _typicality(run: Run, regions: pd.DataFrame) -> np.ndarray:
    """For one group's regions: how far each departs from these samples' tissue in the way their important cells do."""
    columns = ["cell_type"] if run.cohort.cell_types else [*map(run.cohort.marker_column, run.cohort.panel)]
    cells = run.sample_cells(regions["sample"].unique().tolist(), [*columns, "region"])
    places = cells.groupby(["sample", "region"])
    if run.cohort.cell_types:
        make_up = places["cell_type"].value_counts(normalize=True).unstack(fill_value=0)
    else:
        make_up = (places[columns].mean() / cells[columns].std()).replace([np.inf, -np.inf], np.nan).fillna(0)

    def mean_of_samples(sizes: pd.Series) -> pd.Series:
        shares = sizes / sizes.groupby("sample").transform("sum")
        return make_up.loc[shares.index].mul(shares, axis=0).groupby("sample").sum().mean()

    usual, important = (
        mean_of_samples(places.size()),
        mean_of_samples(places.size().drop(0, level="region", errors="ignore")),
    )
    own = make_up.loc[pd.MultiIndex.from_frame(regions[["sample", "region"]])]
    return cosines((own - usual).to_numpy(), (important - usual).to_numpy())


def typical_regions(run: Run, groups: pd.Series, count: int) -> pd.DataFrame:
    """For each group, the most typical of its weightiest regions; at most one a patient."""
    regions = run.regions(most=3).join(run.cohort.samples[["sample_id", "patient_id"]], on="sample")
    regions = regions.assign(group=groups.reindex(regions["patient_id"]).array).dropna(subset="group")
    weightiest = regions.sort_values("importance", ascending=False, kind="stable").groupby("patient_id").head(2)
    regions = weightiest.groupby("group", observed=True).head(CANDIDATE_REGIONS).assign(typicality=np.nan)
    for _, own in regions.groupby("group", observed=True):
        regions.loc[own.index, "typicality"] = _typicality(run, own)
    regions = regions.sort_values("typicality", ascending=False, kind="stable").drop_duplicates("patient_id")
    regions["rank"] = regions.groupby("group", observed=True).cumcount()
    return regions[regions["rank"] < count].sort_values(["group", "rank"], ignore_index=True)


@dataclass(frozen=True)
class ExplainedCells:
    """Some patients' cells, with their graph."""

    cells: pd.DataFrame  # sample, patient_id, cell_type, importance, important
    graph: Graph

    @classmethod
    def of(cls, run: Run, patient_ids: pd.Index) -> Self:
        samples = run.cohort.samples_of(patient_ids)
        cells, edges = (
            run.sample_cells(samples.index, ["cell_type", "importance", "important"]),
            run.edges(samples.index),
        )
        cells = cells.dropna(subset="important").astype({"important": bool})
        cells["patient_id"] = cells["sample"].map(samples["patient_id"].astype("category"))
        source, target = (cells.index.get_indexer(edges[end]) for end in ("source", "target"))
        return cls(cells.reset_index(drop=True), Graph.from_pairs(len(cells), source, target))

    def _means(self, values: np.ndarray | pd.Series, rows: np.ndarray | pd.Series) -> pd.Series:
        return pd.Series(values)[rows].groupby(self.cells["patient_id"], observed=True).mean().rename(index=str)

    def by_zone(self, tumour_types: Collection[int], margin: int) -> pd.DataFrame:
        """By patient: each zone's share of important cells and of all cells, and its mean importance."""
        zone, cells = zones(self.graph, self.cells["cell_type"].isin(tumour_types).to_numpy(), margin), self.cells
        columns = {}
        for number, name in enumerate(ZONES):
            columns["Important cells", name] = self._means(zone == number, cells["important"])
            columns["All cells", name] = self._means(zone == number, zone >= 0)
            columns["Importance", name] = self._means(cells["importance"], zone == number)
        return pd.DataFrame(columns)

    def touching(self, types: Collection[int], partners: Collection[int]) -> pd.DataFrame:
        """By patient: the share of cells of these types that touch a partner."""
        step, important = self.graph.matrix(), self.cells["important"]
        chosen, is_partner = (self.cells["cell_type"].isin(own) for own in (types, partners))
        any_partner, important_partner = (
            step @ own.to_numpy(np.float32) > 0 for own in (is_partner, is_partner & important)
        )
        return pd.DataFrame(
            {
                "Important cells, important partner": self._means(important_partner, chosen & important),
                "Important cells, any partner": self._means(any_partner, chosen & important),
                "All cells, any partner": self._means(any_partner, chosen),
            }
        )


def by_patient(run: Run, measure: Callable[[ExplainedCells], pd.DataFrame]) -> pd.DataFrame:
    """A measure of all the run's patients, a few at a time to bound memory."""
    sizes = run.cohort.samples_of(run.patients.index).groupby("patient_id", sort=False)["cells"].sum()
    return pd.concat(
        measure(ExplainedCells.of(run, sizes.index[rows])) for rows in in_chunks(sizes.to_numpy(), _CELLS_AT_ONCE)
    )
