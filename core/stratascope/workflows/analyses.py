"""Further analyses of a run that need scanpy or squidpy. Each is stored beside the run."""

import warnings

import numpy as np
import pandas as pd

from stratascope.errors import InputError, some
from stratascope.models.base_settings import OutcomeSettings
from stratascope.readers.values import need_column
from stratascope.results.regions import ExplainedCells
from stratascope.selection.divisions import by_column
from stratascope.spatial.clustering import MIN_MAPPED, map_columns, map_patients
from stratascope.store.run import Run, subgroup_analysis
from stratascope.workflows.stored_folds import estimator_of

PERMUTATIONS = 200


def cluster_subgroup(run: Run, column: str, value: str) -> pd.DataFrame:
    """Map and cluster again the patients with one value of a clinical column."""
    column = need_column(column, run.cohort.latest().clinical, "The clinical table")
    if not run.has("embedding"):
        raise InputError("This run has no embeddings to cluster.")
    if run.info and column in run.info.columns:
        raise InputError(f"'{column}' is part of the outcome, so it cannot choose a subgroup.")
    groups = by_column(run.cohort.latest().clinical.loc[run.patients.index, column])
    chosen = (groups == value).to_numpy()
    if chosen.sum() < MIN_MAPPED:
        raise InputError(
            f"{chosen.sum()} patients have '{value}' in '{column}', and clustering needs {MIN_MAPPED}. "
            f"Its values are {some(groups.cat.categories)}."
        )
    settings = estimator_of(run).settings if "settings" in run.meta else OutcomeSettings()
    patients, embedding = run.patients[chosen], run.table("embedding").iloc[chosen, 1:].to_numpy()
    score = patients["score"].to_numpy() if "score" in patients else None
    mapped = map_columns(*map_patients(embedding, score, settings.resolution, settings.seed))
    table = pd.DataFrame({"patient_id": patients.index, **mapped})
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
