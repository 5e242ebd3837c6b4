"""Cohorts of sections and their runs as plain tables, and as AnnData."""

import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from PIL import Image

from stratascope.errors import InputError, some
from stratascope.store.sections import ExpressionRun, Sections
from stratascope.store.tables import exported
from stratascope.store.workspace import Workspace

if TYPE_CHECKING:
    from anndata import AnnData

TABLES = tuple(exported(Sections.TABLES) | exported(ExpressionRun.TABLES))
_IDS = ["section_id", "patient_id", "spot_id", "x", "y", "passed"]


def section_table(workspace: Workspace, name: str, table: str, run_id: str | None) -> Iterator[pd.DataFrame]:
    cohort = workspace.sections(name)
    if table not in TABLES:
        raise InputError(f"A cohort of sections has no table '{table}'. It has {some(TABLES)}.")
    if table == "sections":
        return iter([cohort.sections.drop(columns="image")])
    if table == "spots" and not (run_id or workspace.expression_runs(name)):
        return iter([cohort.spots[_IDS]])
    run = workspace.expression_run(name, run_id)
    if table == "predictions":
        return run.value_rows()
    if table == "spots":
        return iter([run.spots[[*_IDS, *run.table("spots").columns[1:]]]])
    if table == "genes" and not run.has(table):
        raise InputError("Only a trained run has its table of genes.")
    return iter([run.metrics(table) if table in ("metrics", "differences") else run.table(table)])


def expression_anndata(run: ExpressionRun) -> AnnData:
    """Predicted expression in X, with each section's thumbnail where scanpy and squidpy look for it."""
    from anndata import AnnData

    spots, predicted = run.spots, run.wide("predicted")
    obs = spots.drop(columns=["section", "x", "y", "umap_1", "umap_2"]).astype(
        dict.fromkeys(spots.filter(["section_id", "patient_id", "kind", "domain"]), "category")
    )
    layers = {name: run.wide(name).to_numpy(np.float32) for name in ("measured", "half_width")}
    data = AnnData(
        predicted.to_numpy(np.float32),
        obs.set_axis(obs.index.astype(str).rename(None)),
        pd.DataFrame(index=predicted.columns.rename(None)),
        layers=layers,
    )
    data.obsm["spatial"], data.obsm["X_umap"] = spots[["x", "y"]].to_numpy(), spots[["umap_1", "umap_2"]].to_numpy()
    data.uns["spatial"] = {}
    for section, row in run.cohort.sections.iterrows():
        image = np.asarray(Image.open(io.BytesIO(run.cohort.thumbnail(section))))
        scales = {
            "tissue_hires_scalef": image.shape[1] / row["width"],
            "spot_diameter_fullres": 60 / row["microns_per_pixel"],
        }
        data.uns["spatial"][row["section_id"].replace("/", "|")] = {"images": {"hires": image}, "scalefactors": scales}
    return data
