"""Compartments of cell types, and the zones of an image that they mark out."""

import re

import numpy as np

from stratascope.data.graph import Graph

ZONES = ("Tumour core", "Peritumoural", "Outside")
_COMPARTMENT_NAMES = {
    "Tumour": r"(?<!non-)(?<!non )tumou?r(?![ -](associated|infiltrating))|cancer(?![ -]associated)|carcinoma|malignant"
    r"|neoplastic|melanoma|epithel|keratin|\b(pan-?)?ck\+",
    "Immune": r"immun|\b(t|b|nkt?|[cpm]?dc\d?|tam|mdsc|til|ctl|tfh|ilc\d?|mac|m[12]|apc|pmn)s?\b|\b[tb]cell"
    r"|\bt(reg|c|h\d*)s?\b"
    r"|lymphocyte|lymphoid|leu[ck]ocyte|macroph|mono|neutro|granulo|eosino|basoph|plasma"
    r"|natural killer|microglia|kupffer|dendritic|\bmast|myeloid|\bcd(3|4|8|14|19|20|45|68|163)(?!\d)",
    "Stroma": r"strom|fibro|\b(my|i)?cafs?\b|mesench|endoth|vasc|vessel|muscle|adipo|nerve"
    r"|schwann|lymphatic|pericyte|stellate",
}
COMPARTMENTS = (*_COMPARTMENT_NAMES, "Other")


def guess_compartment(cell_type: str) -> str:
    """A first guess from the name, for the user to correct."""
    name = re.sub(r"_|(?<=[a-z]{3})(?=[A-Z])|(?<=CD\d)(?=T)", " ", cell_type).casefold()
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
