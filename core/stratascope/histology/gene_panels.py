"""The genes to predict, chosen among training spots."""

import warnings

import numpy as np
import pandas as pd
from scipy import sparse

from stratascope.data.spots import Measured, neighbour_matrix, section_means
from stratascope.errors import InputError

MIN_SPOTS = 10
MAX_VARIABLE = 10_000
MORAN_NEIGHBOURS = 6
PERMUTATIONS = 100
_GENES_AT_ONCE = 500


def morans_i(centred: np.ndarray, neighbours: sparse.csr_array) -> np.ndarray:
    """For each column of centred values."""
    spread = np.maximum(np.einsum("ij,ij->j", centred, centred), 1e-12)
    return len(centred) / neighbours.sum() * np.einsum("ij,ij->j", centred, neighbours @ centred) / spread


def _candidates(measured: Measured) -> np.ndarray:
    """Genes that every section has and enough spots show; of very many, the most variable by Seurat v3."""
    in_all = measured.has_gene[np.unique(measured.section)].all(axis=0)
    columns = np.flatnonzero(in_all & ((measured.raw > 0).sum(axis=0) >= MIN_SPOTS))
    if len(columns) <= MAX_VARIABLE or (measured.raw.data % 1).any():
        return columns
    import scanpy

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        counts = scanpy.AnnData(sparse.csr_matrix(measured.raw[:, columns]))
        scanpy.pp.highly_variable_genes(counts, flavor="seurat_v3", n_top_genes=MAX_VARIABLE)
    return columns[counts.var["highly_variable"].to_numpy()]


def select_genes(
    measured: Measured, xy: np.ndarray, landmarks: int, decoded: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Every candidate with its Moran's I, p and role: landmark, decoded or none. Landmarks come first, by rank.

    Values are centred and permuted within sections, so a gene that only differs between sections has no pattern. Genes
    are tested in order of rank, until enough have passed.
    """
    columns, section = _candidates(measured), measured.section
    neighbours, by_gene = neighbour_matrix(xy, section, MORAN_NEIGHBOURS), measured.log[:, columns].tocsc()

    def centred(chosen: np.ndarray) -> np.ndarray:
        values = by_gene[:, chosen].toarray()
        return np.ascontiguousarray(values - section_means(values, section))

    table = pd.DataFrame({"gene": measured.genes[columns], "moran": 0.0, "variance": 0.0, "p": np.nan, "role": "none"})
    for chosen in np.array_split(table.index, len(table) // _GENES_AT_ONCE + 1):
        values = centred(chosen)
        table.loc[chosen, "moran"], table.loc[chosen, "variance"] = morans_i(values, neighbours), values.var(axis=0)
    table = table.sort_values("moran", ascending=False, kind="stable")
    orders = [np.lexsort((rng.random(len(section)), section)) for _ in range(PERMUTATIONS)]
    for start in range(0, len(table), step := min(landmarks, _GENES_AT_ONCE)):
        values = centred(chosen := table.index[start : start + step])
        matched = sum(morans_i(values[order], neighbours) >= morans_i(values, neighbours) for order in orders)
        table.loc[chosen, "p"] = (matched + 1) / (PERMUTATIONS + 1)
        if (table["p"] < 0.05).sum() >= landmarks:
            break
    table.loc[table.index[table["p"] < 0.05][:landmarks], "role"] = "landmark"
    if (table["role"] == "landmark").sum() < 3:
        raise InputError(
            f"Of the {len(table):,} genes that the training sections share, under 3 have a spatial pattern."
        )
    others = table[(table["role"] == "none") & (table["variance"] > 0)]
    table.loc[others["variance"].nlargest(decoded).index, "role"] = "decoded"
    return table.drop(columns="variance").reset_index(drop=True)
