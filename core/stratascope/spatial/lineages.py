"""Names for clusters of cells, from the markers that are known to tell lineages apart."""

import re

import pandas as pd

UNASSIGNED = "Unassigned"
_LEAST_LEVEL = 0.12  # of a marker's range over the clusters
_CLEAR_LEVEL = 0.35

# What each marker may be called, once case, spaces and hyphens are gone. Genes' symbols count too.
_SPELLINGS = {
    "keratin": r"(pan)?(cyto)?ker(atin)?\d*|(pan)?ck\d*|pancyto\w*|krt\d+[a-c]?|ae1ae3",
    "epithelial": r"epcam|cd326|ecad(herin)?|cdh1|b(eta)?catenin|egfr|her2|erbb2|muc1|sox10|melana|mlana|mart1",
    "CD45": r"cd45|ptprc",
    "CD3": r"cd3(d|e|g|eps\w*)?",
    "CD4": r"cd4",
    "CD8": r"cd8[ab]?",
    "FoxP3": r"foxp3",
    "B": r"cd19|cd20|cd79a|ms4a1|pax5",
    "NK": r"cd56|ncam1?|nkp46",
    "macrophage": r"cd68|cd163|cd14|cd206|f480",
    "dendritic": r"cd11c|itgax|cd209|dcsign|cd1c",
    "granulocyte": r"mpo|cd15|cd66b|ly6g",
    "mast": r"tryptase|tpsab1",
    "endothelial": r"cd31|pecam1?|vwf|cd34",
    "SMA": r"(a|\N{GREEK SMALL LETTER ALPHA}|alpha)?sma|acta2|fap|pdgfr[ab]|collagen\w*|col1a1",
    "vimentin": r"vim(ent\w*)?",
}
_IMMUNE = {
    "CD3": "T cell",
    "CD8": "T cell",
    "B": "B cell",
    "NK": "NK cell",
    "macrophage": "Macrophage",
    "dendritic": "Dendritic cell",
    "granulocyte": "Granulocyte",
    "mast": "Mast cell",
}
_EPITHELIAL = ("keratin", "epithelial")
# Stroma is what has neither keratin nor CD45, since basal cells have SMA too, and leukocytes CD31.
_STROMAL = {"endothelial": "Endothelial", "SMA": "Fibroblast"}


def lineage_of(marker: str) -> str | None:
    """From the whole name, or else from one of its words, since channels' names often carry a metal or a stain."""
    words = re.split(r"[\s_:.()/]+", marker.casefold().replace("-", ""))
    for text in ("".join(words), *reversed(words)):
        if found := next((name for name, spelling in _SPELLINGS.items() if re.fullmatch(spelling, text)), None):
            return found
    return None


def _name(level: pd.Series) -> str:
    """`level` has each lineage's highest marker, from 0 in the lowest cluster to 1 in the highest."""
    specific = level.filter([*_IMMUNE, *_EPITHELIAL, *_STROMAL])
    best = specific.idxmax() if specific.max() >= _LEAST_LEVEL else None
    if best in _STROMAL and level.get("keratin", 0) >= _CLEAR_LEVEL:
        best = "keratin"
    rival = specific.get(best, 0) if best in _EPITHELIAL else 0
    if best not in _IMMUNE and level.get("CD45", 0) > max(_CLEAR_LEVEL, rival):
        immune = level.filter(list(_IMMUNE))
        best = immune.idxmax() if immune.max() >= _LEAST_LEVEL else "CD45"
    if best in _EPITHELIAL:
        return "Tumour"
    if best in _STROMAL:
        return _STROMAL[best]
    if best is None:
        return "Mesenchymal" if level.get("vimentin", 0) >= _CLEAR_LEVEL else UNASSIGNED
    if _IMMUNE.get(best) != "T cell":
        return _IMMUNE.get(best, "Other immune")
    if level.get("FoxP3", 0) >= _CLEAR_LEVEL:
        return "Regulatory T cell"
    subsets = level.filter(["CD4", "CD8"])
    return f"{subsets.idxmax()} T cell" if subsets.max() >= _CLEAR_LEVEL else "T cell"


def propose_names(levels: pd.DataFrame) -> pd.Series:
    """For `levels` [clusters, markers] from 0 to 1. Where no marker is known, a cluster is named by its highest."""
    lineages = levels.columns.map(lineage_of)
    if lineages.isna().all():
        return (levels.idxmax(axis=1) + " high").where(levels.max(axis=1) >= 0.5, "All low")
    return levels.T.groupby(lineages).max().T.apply(_name, axis=1)
