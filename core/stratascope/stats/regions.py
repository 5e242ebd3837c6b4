"""What important cells are, where they lie, and what they touch."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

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


def important_against_all(profiles: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The mean over patients of each name's share, among important cells and among all."""
    important, every = type_shares(profiles[profiles["important"]], names), type_shares(profiles, names)
    table = pd.DataFrame({"Important cells": important.mean(), "All cells": every.loc[important.index].mean()})
    return table.rename_axis("name").reset_index()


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
        cells, edges = run.typed_cells(), run.edges()
        cells["patient_id"] = cells["sample"].map(run.cohort.samples["patient_id"].astype("category"))
        source, target = (pd.Index(cells["cell"]).get_indexer(edges[end]) for end in ("source", "target"))
        return cls(cells, Graph.from_pairs(len(cells), source, target))

    def _patients(self, wanted: pd.Index) -> pd.Series:
        return self.cells["patient_id"].isin(wanted)

    def by_zone(self, tumour_types: Collection[int], margin: int, patients: pd.Index) -> pd.DataFrame:
        """The mean over patients of each zone's share of cells, and its mean importance."""
        zone = zones(self.graph, self.cells["cell_type"].isin(tumour_types).to_numpy(), margin)
        cells = self.cells.assign(name=pd.Categorical.from_codes(zone, ZONES))[self._patients(patients)]

        def shares(rows: pd.DataFrame) -> pd.Series:
            counts = rows.groupby(["patient_id", "name"], observed=False).size().unstack()
            return counts.div(counts.sum(axis=1), axis=0).mean()

        importance = cells.groupby(["patient_id", "name"], observed=False)["importance"].mean().unstack().mean()
        columns = {"Important cells": shares(cells[cells["important"]]), "All cells": shares(cells)}
        return pd.DataFrame(columns | {"Mean importance": importance}).reset_index()

    def touching(self, types: Collection[int], partners: Collection[int], groups: pd.Series) -> pd.DataFrame:
        """For each group, the share of cells of these types that touch a partner, as a mean over its patients."""
        cells, step = self.cells, self.graph.matrix()
        is_partner, chosen = cells["cell_type"].isin(partners), cells["cell_type"].isin(types)
        cases = {
            "Important cells, important partner": (chosen & cells["important"], is_partner & cells["important"]),
            "Important cells, any partner": (chosen & cells["important"], is_partner),
            "All cells, any partner": (chosen, is_partner),
        }
        shares = {
            name: pd.Series(step @ partner.to_numpy(np.float32) > 0)[own]
            .groupby(cells["patient_id"], observed=True)
            .mean()
            for name, (own, partner) in cases.items()
        }
        return pd.DataFrame(shares).groupby(groups, observed=True).mean().rename_axis("name").reset_index()
