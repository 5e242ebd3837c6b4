"""Cells in AnnData and SpatialData. Markers are the variables, and are read a few cells at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from stratascope.errors import Ambiguous, InputError, some
from stratascope.readers.import_report import ImportReport
from stratascope.readers.limits import MAX_CELLS, refuse_over
from stratascope.readers.options import ImportOptions
from stratascope.readers.platforms import recognise
from stratascope.readers.sources import VALUES_AT_ONCE, Matrix, Piece, Source, from_frame, stem, to_arrow
from stratascope.readers.tables import reading
from stratascope.readers.values import columns_like, key, match_column

_MIN_CELLS_AT_ONCE = 10_000


def _with_positions(obs: pd.DataFrame, spatial: Any) -> pd.DataFrame | None:
    """`obs` with x, y and any z. None where `spatial` only repeats a platform's own columns, whose axes are known."""
    axes = columns_like(["x", "y", "z"], map(str, spatial)) if isinstance(spatial, pd.DataFrame) else []
    places = np.asarray(spatial[axes] if len(axes) > 1 else spatial, float)
    if columns_like(recognise([*map(str, obs)]).x, map(str, obs)) and any(
        np.array_equal(column, places[:, 0]) for _, column in obs.select_dtypes("number").items()
    ):
        return None
    names = "xyz"[: places.shape[1]]
    kept = obs.drop(columns=[column for column in obs if key(str(column)) in set(names)])
    return kept.assign(**dict(zip(names, places.T, strict=False)))


def _layer(names: Sequence[str], options: ImportOptions, name: str) -> str | None:
    """Among X and the layers."""
    if options.layer is not None:
        if options.layer not in names:
            raise InputError(f"'{name}' has no layer '{options.layer}'. It has {some(names)}.")
        return options.layer
    if "X" in names or len(names) < 2:
        return next(iter(names), None)
    question = f"'{name}' has no X, and has the layers {some(names)}. Which holds the markers?"
    raise Ambiguous(question, setting="layer", choices=list(names), option="--layer NAME")


def _source(
    name: str,
    obs: pd.DataFrame,
    variables: pd.Index,
    spatial: Any,
    values: Callable[[], AbstractContextManager[Any]] | None,
    options: ImportOptions,
) -> Source:
    """`values` opens whatever gives [cells, variables] by slices of cells."""
    markers = pd.Index([str(variable).strip() for variable in variables] if values else [])
    if markers.has_duplicates:
        raise InputError(f"'{name}' has variables that share a name: {some(markers[markers.duplicated()])}.")
    if not columns_like(["cellid"], map(str, obs)) and obs.index.is_unique:
        obs = obs.assign(cell_id=obs.index)
    obs = obs.drop(columns=markers, errors="ignore").reset_index(drop=True)
    placed = None if spatial is None else _with_positions(obs, spatial)
    table = from_frame(obs if placed is None else placed, name, options)
    if placed is not None:
        obs, table = placed, replace(table, x="x", y="y")

    def pieces(columns: Sequence[str], _report: ImportReport) -> Iterator[Piece]:
        wanted = obs.set_axis(table.head.columns, axis=1)[list(columns)]
        with values() if values else nullcontext(np.empty((len(obs), 0))) as matrix:
            is_dense = getattr(matrix, "format", None) is None
            step = max(VALUES_AT_ONCE // max(len(markers), 1), 1 if is_dense else _MIN_CELLS_AT_ONCE)
            for rows in (slice(start, min(start + step, len(obs))) for start in range(0, len(obs), step)):
                yield (
                    to_arrow(wanted.iloc[rows]),
                    np.asarray(matrix[rows]) if is_dense else sparse.csr_array(matrix[rows]),
                )

    return replace(table, markers=list(markers), matrix=Matrix(pieces)) if values else table


def from_anndata(cells: Any, name: str, options: ImportOptions) -> Source:
    layers: Mapping[str, Any] = {"X": cells.X} if cells.X is not None else {}
    layers = {**layers, **{own: cells.layers[own] for own in cells.layers if own}}
    chosen = _layer(list(layers), options, name) if cells.n_vars else None
    values = (lambda: nullcontext(layers[chosen])) if chosen else None
    return _source(name, cells.obs, cells.var_names, cells.obsm.get("spatial"), values, options)


def from_h5ad(path: Path, options: ImportOptions) -> Source:
    """anndata's own reader would load every layer and graph."""
    import h5py
    from anndata.io import read_elem, sparse_dataset

    with reading(path), h5py.File(path) as file:
        refuse_over(len(file["obs"][file["obs"].attrs["_index"]]), MAX_CELLS, "rows", path.name)
        obs, var = (cast(pd.DataFrame, read_elem(file[name])) for name in ("obs", "var"))
        spatial = read_elem(file["obsm/spatial"]) if "obsm/spatial" in file else None
        layers = {"X": "X"} if "X" in file else {}
        layers |= {name: f"layers/{name}" for name in file.get("layers", ())}
    chosen = _layer(list(layers), options, path.name) if len(var) else None

    @contextmanager
    def values() -> Iterator[Any]:
        with reading(path), h5py.File(path) as file:
            stored = file[layers[chosen or ""]]
            matrix = stored if isinstance(stored, h5py.Dataset) else sparse_dataset(stored)
            # By columns, every slice of cells would read the whole file again.
            yield matrix.to_memory() if getattr(matrix, "format", None) == "csc" else matrix

    return _source(stem(path), obs, var.index, spatial, values if chosen else None, options)


def from_spatialdata(path: Path, options: ImportOptions) -> Source:
    import spatialdata  # seconds to import, so only on use

    with reading(path):
        store = spatialdata.read_zarr(path, selection=("labels", "points", "shapes", "tables"))  # type: ignore[arg-type]
    names = [name for name in store.tables if options.table in (None, name)]
    if not names:
        raise InputError(f"'{path.name}' has no table of cells{f' named {options.table}' if options.table else ''}.")
    if len(names) > 1:
        question = f"'{path.name}' has the tables {some(names)}. Which holds the cells?"
        raise Ambiguous(question, setting="table", choices=names, option="--table NAME")
    cells: Any = store.tables[names[0]]
    if not (link := cells.uns.get("spatialdata_attrs")):
        return from_anndata(cells, stem(path), options)
    region, instance = cells.obs[link["region_key"]], cells.obs[link["instance_key"]]
    if "spatial" not in cells.obsm:
        xy = np.full((cells.n_obs, 2), np.nan)
        for element in region.unique():
            systems: Any = spatialdata.transformations.get_transformation(store[element], get_all=True)
            centres = spatialdata.get_centroids(store[element], coordinate_system=next(iter(systems))).compute()
            xy[region == element] = centres.reindex(instance[region == element])[["x", "y"]]
        cells.obsm["spatial"] = xy
    cells.obs["cell_id"] = instance
    # spatialdata-io names an element for its image, and may keep the image's own name beside it.
    if (image := match_column("image", cells.obs)) is None or cells.obs[image].nunique() < region.nunique():
        cells.obs[image := "image"] = region.astype(str).str.removesuffix("_labels")
    source = from_anndata(cells, stem(path), options)
    is_only_guide = not columns_like(["sample(id|name)?"], source.head)
    return replace(source, image=image if is_only_guide else None, numbers_images=True)
