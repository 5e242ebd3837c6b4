"""Cohorts and runs as plain tables, and as AnnData."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from stratascope.errors import InputError, some
from stratascope.progress import Progress
from stratascope.sharing.pseudonyms import key_table
from stratascope.stats.markers import marker_means
from stratascope.store.cohort import Cohort
from stratascope.store.derived import CellClusters, Derived, Screen
from stratascope.store.preferences import preferences_of
from stratascope.store.run import Run
from stratascope.store.sections import ExpressionRun
from stratascope.store.tables import exported
from stratascope.store.workspace import Workspace
from stratascope.workflows.spot_exports import expression_anndata, section_table

if TYPE_CHECKING:
    from anndata import AnnData

KEY = "key"  # to the pseudonyms
TABLES = (*exported(Cohort.TABLES), *exported(Derived.TABLES), *exported(Run.TABLES))


def _patients(cohort: Cohort) -> pd.DataFrame:
    table = cohort.clinical
    for info in cohort.outcomes.values():
        rows = cohort.outcome_rows(info.name).reindex(table.index)
        for part in ("time", "event") if info.classes is None else ():
            name = f"{info.name}_{part}"
            if name in table and name not in info.columns:
                table = table.rename(columns={name: f"{name} (clinical)"})
            table[name] = rows[part].astype(float)
    whole = [
        name
        for name, values in table.select_dtypes(float).items()
        if (values.dropna().abs().clip(upper=1e15 + 0.5) % 1 == 0).all()
    ]
    return table.astype(dict.fromkeys(whole, "Int64")).reset_index()


def _cells(cohort: Cohort) -> Iterator[pd.DataFrame]:
    compartments = preferences_of(cohort).compartments_of(cohort.cell_types)
    of_type = dict(zip(cohort.cell_types, map(str.lower, compartments), strict=True))
    for piece in cohort.cell_rows(cohort.markers):
        if of_type:  # last, so that every other column stays where programs expect it
            piece.insert(piece.shape[1], "compartment", piece.iloc[:, 5].map(of_type), allow_duplicates=True)
        yield piece


def _with_class_names(table: pd.DataFrame, run: Run) -> pd.DataFrame:
    def named(column: str) -> str:
        numbered = re.fullmatch(r"(score|probability|contribution|reference)_(\d+)", column)
        return f"{numbered[1]}_{run.meta['classes'][int(numbered[2])]}" if numbered else column

    return table.rename(columns=named)


def run_table(run: Run, name: str) -> Iterator[pd.DataFrame]:
    if name in ("metrics", "differences"):
        yield run.metrics(name)
    elif name == "baselines" and (baselines := run.baselines()) is not None:
        yield baselines
    elif not run.has(stored := exported(Run.TABLES)[name.replace("_", "-")]):
        raise InputError(f"The run '{run.title}' has no {name}.")
    elif name == "importance":
        yield from (_with_class_names(piece, run) for piece in run.importance_rows())
    elif name == "edges":
        yield from run.edge_rows()
    elif name == "predictions":
        table, first = _with_class_names(run.table(stored), run), ["patient_id", "fold", "score", "cluster"]
        yield table.reindex(columns=list(dict.fromkeys([*first, *table])))
    else:
        yield run.table(stored)


def _derived(cohort: Cohort, table: str, progress: Progress) -> Iterator[pd.DataFrame]:
    """Of the newest screen, of the last phenotyping, or of the measurements, which are made if need be."""
    if table in ("screen", "tests"):
        if not (screens := Screen.all_of(cohort)):
            raise InputError(f"The cohort '{cohort.name}' has had no screen. Run `stratascope screen` first.")
        return iter([screens[-1].table(table).drop(columns="is_picked", errors="ignore")])
    if table == "cluster_profiles":
        if (clusters := CellClusters.find(cohort, CellClusters.NAME)) is None:
            raise InputError(f"The cells of '{cohort.name}' have no clusters. Run `stratascope phenotype` first.")
        return iter([clusters.table(table)])
    from stratascope.workflows.measuring import measure_cohort  # slow to import, and no other table needs it

    measurements = measure_cohort(cohort, progress)
    if not measurements.has(table):
        raise InputError("Niches need at least two cell types.")
    columns = {
        "catalogue": ["family", "measurement", "definition", "agreement"],
        "niches": ["name", "cell_type", "share"],
    }
    return iter([measurements.table(table)[columns[table]]]) if table in columns else measurements.rows(table)


def export_table(
    workspace: Workspace,
    cohort_name: str,
    name: str,
    run_id: str | None = None,
    progress: Progress = lambda share, message: None,
) -> Iterator[pd.DataFrame]:
    """A table in pieces, in a fixed row order."""
    if name == KEY:
        return iter([key_table(workspace.any_cohort(cohort_name))])
    if workspace.holds_sections(cohort_name):
        return section_table(workspace, cohort_name, name, run_id)
    cohort = workspace.cohort(cohort_name)
    if name not in TABLES:
        raise InputError(f"There is no table '{name}'. There are {some([*TABLES, KEY], 40)}.")
    if name == "cells" and cohort.samples.empty:
        raise InputError(f"The cohort '{cohort_name}' has no cells.")
    if name in ("patients", "cells"):
        return iter([_patients(cohort)]) if name == "patients" else _cells(cohort)
    if table := exported(Derived.TABLES).get(name):
        return _derived(cohort, table, progress)
    return run_table(workspace.run(cohort_name, run_id), name)


def whole(pieces: Iterable[pd.DataFrame]) -> pd.DataFrame:
    first, *rest = pieces
    return pd.concat(rest or [first], ignore_index=True)


def _for_hdf5(table: pd.DataFrame) -> pd.DataFrame:
    """Texts as categories, and names without the slash that HDF5 takes for a path."""
    texts = table.select_dtypes(exclude=["number", "bool"]).columns
    return (
        table.astype(dict.fromkeys(texts, object))
        .astype(dict.fromkeys(texts, "category"))
        .rename(columns=lambda name: name.replace("/", "|"))
    )


def patients_anndata(run: Run) -> AnnData:
    """A row a patient, with mean markers in X, for scanpy."""
    from anndata import AnnData

    cohort, ids = run.cohort, run.patients.index
    own = whole(run_table(run, "predictions")).set_index("patient_id", drop=False).dropna(axis=1, how="all")
    clinical = _patients(cohort).set_index("patient_id")
    obs = (
        own.drop(columns=["umap_1", "umap_2"], errors="ignore").join(clinical, rsuffix=" (clinical)").rename_axis(None)
    )
    means = (
        marker_means(run.table("profiles"), cohort.markers).reindex(ids)
        if run.has("profiles")
        else pd.DataFrame(index=ids)
    )
    data = AnnData(means.to_numpy(np.float32), _for_hdf5(obs), pd.DataFrame(index=means.columns.astype(str)))
    if "umap_1" in own:
        data.obsm["X_umap"] = own[["umap_1", "umap_2"]].to_numpy()
    if run.has("embedding"):
        data.obsm["X_embedding"] = run.table("embedding").iloc[:, 1:].to_numpy()
    if run.has("survival"):
        data.obsm["survival"] = run.survival().rename(columns=str).rename_axis(index=None, columns=None)
    data.uns["stratascope"] = {"run": run.id, "held_out": run.held_out}
    for name in filter(run.has, ("baselines", "feature_masks")):
        data.uns[name] = _for_hdf5(whole(run_table(run, name)))
    return data


def cells_anndata(run: Run) -> AnnData:
    """A row an explained cell, with positions and the graph where squidpy looks for them."""
    from anndata import AnnData

    cohort, keys = run.cohort, ["sample_id", "cell_id"]
    explained = whole(run_table(run, "importance")).set_index(keys)
    every = whole(cohort.cell_rows([])).set_index(keys)
    cells = every.iloc[rows := every.index.get_indexer(explained.index)]
    obs = explained.drop(columns=["x", "y"]).join(cells.filter(["cell_type"])).reset_index()
    obs = obs.join(run.patients.filter(["score", "cluster"]).add_prefix("patient_"), on="patient_id")
    values = cohort.marker_matrix()[rows]
    data = AnnData(
        values, _for_hdf5(obs).set_axis(obs.index.astype(str)), pd.DataFrame(index=pd.Index(cohort.markers, dtype=str))
    )
    data.obsm["spatial"] = xy = explained[["x", "y"]].to_numpy()
    edges = whole(run.edge_rows())
    source, target = (
        explained.index.get_indexer(pd.MultiIndex.from_frame(edges[["sample_id", end]])) for end in ("source", "target")
    )
    length = np.linalg.norm(xy[source] - xy[target], axis=1)
    weights = {
        "spatial_connectivities": np.ones(len(edges)),
        "spatial_distances": length,
        "edge_importance": edges["importance"],
    }
    for name, weight in weights.items():
        if not np.isnan(weight).all():
            ends = np.r_[source, target], np.r_[target, source]
            data.obsp[name] = sparse.csr_matrix((np.tile(weight, 2).astype(np.float32), ends), (len(obs), len(obs)))
    data.uns["spatial_neighbors"] = {
        "connectivities_key": "spatial_connectivities",
        "distances_key": "spatial_distances",
    }
    return data


def export_anndata(run: Run | ExpressionRun, table: str) -> AnnData:
    if isinstance(run, ExpressionRun):
        return expression_anndata(run)
    if table not in ("patients", "predictions", "cells", "importance"):
        raise InputError(
            f"Only 'predictions' (a row a patient) and 'importance' (a row a cell) export as AnnData, not '{table}'."
        )
    return patients_anndata(run) if table in ("patients", "predictions") else cells_anndata(run)
