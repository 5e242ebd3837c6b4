"""Compartments of cell types, and the zones of an image that they mark out."""

import re

import numpy as np

from stratascope.data.graph import Graph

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
