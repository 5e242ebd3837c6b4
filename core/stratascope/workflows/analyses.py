"""Further analyses of a run that need scanpy or squidpy. Each is stored beside the run."""

import warnings

import numpy as np
import pandas as pd

from stratascope.errors import InputError, some
from stratascope.graphs.mapping import FEWEST_PATIENTS, map_patients
from stratascope.readers.values import need_column
from stratascope.settings import TrainSettings
from stratascope.stats.groups import by_column
from stratascope.stats.regions import ExplainedCells
from stratascope.store.run import Run, subgroup_analysis

PERMUTATIONS = 200


def cluster_subgroup(run: Run, column: str, value: str) -> pd.DataFrame:
    """Map and cluster again the patients with one value of a clinical column."""
    column = need_column(column, run.cohort.clinical, "The clinical table")
    if not run.has("embedding"):
        raise InputError("This run has no embeddings to cluster.")
    if run.info and column in run.info.columns:
        raise InputError(f"'{column}' is part of the outcome, so it cannot choose a subgroup.")
    groups = by_column(run.cohort.clinical.loc[run.patients.index, column])
    chosen = (groups == value).to_numpy()
    if chosen.sum() < FEWEST_PATIENTS:
        raise InputError(
            f"{chosen.sum()} patients have '{value}' in '{column}', and clustering needs {FEWEST_PATIENTS}. "
            f"Its values are {some(groups.cat.categories)}."
        )
    settings, patients = TrainSettings.from_json(run.meta.get("settings", {})), run.patients[chosen]
    score = patients["score"].to_numpy() if "score" in patients else None
    cluster, xy = map_patients(
        run.table("embedding").iloc[chosen, 1:].to_numpy(), score, settings.resolution, settings.seed
    )
    table = pd.DataFrame({"patient_id": patients.index, "cluster": cluster, "umap_1": xy[:, 0], "umap_2": xy[:, 1]})
    with run.writing_analysis(subgroup_analysis(column, value)) as writer:
        writer.put("patients", table)
        writer.meta |= {"column": column, "value": value}
    return table


def _enrichment(explained: ExplainedCells, chosen: np.ndarray, names: list[str]) -> pd.DataFrame:
    import anndata
    import squidpy

    cells = explained.cells[chosen]
    types = pd.Categorical.from_codes(cells["cell_type"], names).remove_unused_categories()
    if len(types.categories) < 2:
        raise InputError("Neighbourhood enrichment needs at least two cell types.")
    obs = pd.DataFrame({"type": types, "image": pd.Categorical(cells["sample"])}, np.arange(len(cells)).astype(str))
    tissue = anndata.AnnData(obs=obs, obsp={"spatial_connectivities": explained.graph.among(chosen).matrix()})
    z = squidpy.gr.nhood_enrichment(
        tissue, "type", library_key="image", n_perms=PERMUTATIONS, seed=0, copy=True, show_progress_bar=False
    )[0]
    table = pd.DataFrame(z, pd.Index(types.categories, name="type"), pd.Index(types.categories, name="neighbour"))
    return table.melt(ignore_index=False, value_name="z").replace([np.inf, -np.inf], np.nan).reset_index()


def neighbourhood_enrichment(run: Run) -> pd.DataFrame:
    """How much more often two types touch than when types are shuffled within each image."""
    if not (run.has("cells") and run.cohort.cell_types):
        raise InputError("Neighbourhood enrichment needs cell types, and a run with cell importance.")
    explained = ExplainedCells.of(run, run.patients.index)
    typed = (explained.cells["cell_type"] >= 0).to_numpy()
    choices = {"Important cells": typed & explained.cells["important"].to_numpy(), "All cells": typed}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # types that never meet divide 0 by 0
        table = pd.concat([_enrichment(explained, choices[n], run.cohort.cell_types).assign(cells=n) for n in choices])
    with run.writing_analysis("enrichment") as writer:
        writer.put("enrichment", table)
    return table
