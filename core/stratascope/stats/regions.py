"""What important cells are, where they lie, and what they touch."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import t

from stratascope.graphs.graph import Graph
from stratascope.stats.markers import type_shares
from stratascope.store.run import Run

ZONES = ("Tumour core", "Peritumoural", "Outside")
_COMPARTMENT_NAMES = {
    "Tumour": r"tumou?r|cancer|carcinoma|malignant|neoplastic|epithel|keratin|\b(pan)?ck\+",
    "Immune": r"immune|\b[tb][ _-]?cell|\bt(reg|c|h)s?\b|lymphocyte|macroph|mono|neutro|granulo|plasma|\bnk\b|\bdcs?\b"
    r"|dendritic|mast|myeloid|\bcd(3|4|8|14|19|20|45|68|163)(?!\d)",
    "Stroma": r"strom|fibro|mesench|endoth|vasc|vessel|muscle|adipo|nerve|lymphatic|pericyte",
}
COMPARTMENTS = (*_COMPARTMENT_NAMES, "Other")


def guess_compartment(cell_type: str) -> str:
    """A first guess from the name, for the user to correct."""
    name = cell_type.casefold().replace("_", " ")
    return next((compartment for compartment, words in _COMPARTMENT_NAMES.items() if re.search(words, name)), "Other")


def mean_over_patients(series: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """From tables [patients, names] of values that are never negative: series, name, value and its 95% interval."""
    parts = {}
    for label, table in series.items():
        mean, margin = table.mean(), table.sem() * t.ppf(0.975, table.count() - 1)
        parts[label] = pd.DataFrame({"value": mean, "ci_low": (mean - margin).clip(lower=0), "ci_high": mean + margin})
    return pd.concat(parts, names=["series", "name"]).reset_index()


def important_against_all(profiles: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Each name's share among important cells and among all, commonest first."""
    important, every = type_shares(profiles[profiles["important"]], names), type_shares(profiles, names)
    order = important.mean().sort_values(ascending=False).index
    return mean_over_patients({"Important cells": important[order], "All cells": every.loc[important.index, order]})


def top_regions(run: Run, groups: pd.Series, count: int) -> pd.DataFrame:
    """For each group, the regions that move the score most, or else hold most importance; at most one a patient."""
    regions = run.regions(most=3).join(run.cohort.samples[["sample_id", "patient_id"]], on="sample")
    regions = regions.assign(group=groups.reindex(regions["patient_id"]).array).dropna(subset="group")
    regions = regions.sort_values(["contribution", "importance"], key=abs, ascending=False).drop_duplicates(
        "patient_id"
    )
    regions["rank"] = regions.groupby("group", observed=True).cumcount()
    return regions[regions["rank"] < count].sort_values(["group", "rank"], ignore_index=True)


def zones(graph: Graph, is_tumour: np.ndarray, margin: int) -> np.ndarray:
    """Core: tumour cells are the majority around a cell. Peritumoural: within `margin` contacts of the core."""
    step = graph.matrix()

    def spread(values: np.ndarray) -> np.ndarray:
        return values + step @ values

    core = 2 * spread(spread(is_tumour.astype(np.float32))) > spread(spread(np.ones(len(graph), np.float32)))
    near = core
    for _ in range(margin):
        near = spread(near.astype(np.float32)) > 0
    return np.where(core, 0, np.where(near, 1, 2))


@dataclass(frozen=True)
class ExplainedCells:
    cells: pd.DataFrame  # patient_id, cell_type, importance, important
    graph: Graph

    @classmethod
    def of(cls, run: Run) -> Self:
        cells, edges = run.typed_cells(), run.edges(run.cohort.samples.index)
        cells["patient_id"] = cells["sample"].map(run.cohort.samples["patient_id"].astype("category"))
        source, target = (pd.Index(cells["cell"]).get_indexer(edges[end]) for end in ("source", "target"))
        return cls(cells, Graph.from_pairs(len(cells), source, target))

    def by_zone(
        self, tumour_types: Collection[int], margin: int, patients: pd.Index
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Each zone's share of cells, and its mean importance."""
        zone = zones(self.graph, self.cells["cell_type"].isin(tumour_types).to_numpy(), margin)
        cells = self.cells.assign(name=pd.Categorical.from_codes(zone, ZONES))[self.cells["patient_id"].isin(patients)]

        def shares(rows: pd.DataFrame) -> pd.DataFrame:
            counts = rows.groupby(["patient_id", "name"], observed=False).size().unstack()
            return counts.div(counts.sum(axis=1), axis=0)

        importance = cells.groupby(["patient_id", "name"], observed=False)["importance"].mean().unstack()
        both = {"Important cells": shares(cells[cells["important"]]), "All cells": shares(cells)}
        return mean_over_patients(both), mean_over_patients({"Importance": importance})

    def touching(self, types: Collection[int], partners: Collection[int], groups: pd.Series) -> pd.DataFrame:
        """For each group, the share of cells of these types that touch a partner."""
        cells, step = self.cells, self.graph.matrix()
        is_partner, chosen = cells["cell_type"].isin(partners), cells["cell_type"].isin(types)

        def shares(own: pd.Series, partner: pd.Series) -> pd.DataFrame:
            touches = pd.Series(step @ partner.to_numpy(np.float32) > 0)[own]
            share = touches.groupby(cells["patient_id"], observed=True).mean().reindex(groups.index)
            return pd.DataFrame({name: share[groups == name] for name in groups.dropna().sort_values().unique()})

        return mean_over_patients(
            {
                "Important cells, important partner": shares(
                    chosen & cells["important"], is_partner & cells["important"]
                ),
                "Important cells, any partner": shares(chosen & cells["important"], is_partner),
                "All cells, any partner": shares(chosen, is_partner),
            }
        )
