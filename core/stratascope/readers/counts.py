"""Spots' positions and counts, in the formats of spatial transcriptomics."""

import csv
import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import io, sparse

from stratascope.errors import InputError, some
from stratascope.readers import limits
from stratascope.readers.tables import TextFile, read_table, reading
from stratascope.readers.values import columns_like, decimal_mark, to_numbers

_POSITION_COLUMNS = ["barcode", "in_tissue", "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres"]
_SPOT_MICRONS = 60  # Space Ranger draws its 55 µm spots from 55 to 65 µm wide, by version
_VISIUM_MICRONS = (50, 50 * np.sqrt(3))  # a step in array_col, and in array_row


@dataclass(frozen=True)
class Counts:
    values: sparse.csr_array  # [spots, genes]
    spots: pd.Index
    genes: pd.Index


@dataclass(frozen=True)
class Positions:
    xy: pd.DataFrame  # x and y in full-resolution pixels, by spot id
    microns_per_pixel: float | None = None  # at full resolution
    image: Path | np.ndarray | None = None
    image_scale: float = 1
    rough_microns: float | None = None  # the same, if the spots are as wide as Visium's


def _numbers(table: pd.DataFrame, columns: list[str], path: Path) -> np.ndarray:
    decimal = decimal_mark(table[columns].head(1000).stack(), None, path.name)
    numbers = table[columns].apply(to_numbers, decimal=decimal)
    if numbers.isna().any(axis=None):
        raise InputError(
            f"In '{path.name}', {some(numbers.columns[numbers.isna().any()])} must hold a number in every row."
        )
    return numbers.to_numpy()


def _on_tissue(table: pd.DataFrame, xy: pd.DataFrame, scales: Mapping[str, Any]) -> Positions:
    """`table` has any of Space Ranger's columns for these spots."""
    microns, diameter = scales.get("microns_per_pixel"), scales.get("spot_diameter_fullres")
    if not microns and {"array_col", "array_row"} <= set(table):
        # The spots' spacing gives the scale; their diameter in the file is for display, and changed between versions.
        steps = table[["array_col", "array_row"]].astype(float)[xy.notna().all(axis=1).to_numpy()] * _VISIUM_MICRONS
        microns = np.nan_to_num(np.sqrt(steps.var().sum() / (xy.var().sum() or np.nan))) or None
    is_inside = table["in_tissue"].astype(float).to_numpy() == 1 if "in_tissue" in table else slice(None)
    return Positions(xy[is_inside], microns, rough_microns=_SPOT_MICRONS / diameter if diameter else None)


def _space_ranger_positions(path: Path) -> Positions:
    with reading(path):
        if path.suffix == ".parquet":
            table = pd.read_parquet(path)
        else:  # Space Ranger 1 writes no header, and files get renamed for tools that expect the other
            table = pd.read_csv(path, names=_POSITION_COLUMNS, dtype=str, sep=TextFile.inspect(path, None).separator)
            table = table[table["in_tissue"].str.strip().str.isdecimal().eq(True)].set_index("barcode")
            table = table.apply(pd.to_numeric, errors="coerce").reset_index()
        scales = json.loads(path.with_name("scalefactors_json.json").read_text("utf-8"))
        xy = table.set_index("barcode")[["pxl_col_in_fullres", "pxl_row_in_fullres"]].set_axis(["x", "y"], axis=1)
        found = _on_tissue(table, xy, scales)
        for kind in ("hires", "lowres"):
            if (image := path.with_name(f"tissue_{kind}_image.png")).exists():
                return replace(found, image=image, image_scale=scales[f"tissue_{kind}_scalef"])
    return found


def read_positions(path: Path) -> Positions:
    """Space Ranger's `spatial` folder or positions file; the older ST selection file; or ids with x and y."""
    if path.is_dir():
        path = min(path.glob("tissue_positions*"), default=path / "tissue_positions.csv")
    if path.name.startswith("tissue_positions"):
        return _space_ranger_positions(path)
    if (table := read_table(path)).empty:
        raise InputError(f"'{path.name}' has no spots below its header.")
    grid, pixels = (columns_like([f"{prefix}x", f"{prefix}y"], table) for prefix in ("", "pixel"))
    if len(pixels or grid) != 2:
        raise InputError(f"'{path.name}' needs the columns pixel_x and pixel_y, or x and y. It has {some(table)}.")
    ids = table[next(iter(columns_like(["spot(id)?|barcode|id"], table)), table.columns[0])]
    if len(grid) == len(pixels) == 2 and ids.name in grid + pixels:
        ids = pd.Series([f"{x:g}x{y:g}" for x, y in _numbers(table, grid, path)])
    xy = pd.DataFrame(_numbers(table, pixels or grid, path), pd.Index(ids, name=None), ["x", "y"])
    selected = columns_like(["selected|intissue"], table)
    return Positions(xy[_numbers(table, selected[:1], path)[:, 0] != 0] if selected else xy)


def _matrix_folder(folder: Path) -> Counts:
    def lines(*names: str) -> pd.DataFrame:
        path = next(
            (file for name in names for file in sorted(folder.glob(f"{name}.tsv*"))), folder / f"{names[0]}.tsv"
        )
        return pd.read_csv(path, sep="\t", header=None, dtype=str, keep_default_na=False)

    features, matrix = lines("features", "genes"), min(folder.glob("matrix.mtx*"), default=folder / "matrix.mtx")
    is_gene = (features[2] == "Gene Expression").to_numpy() if 2 in features else np.ones(len(features), bool)
    values = sparse.csr_array(io.mmread(matrix).T)
    return Counts(values[:, is_gene], pd.Index(lines("barcodes")[0]), pd.Index(features[1][is_gene]))


def _table_of_counts(path: Path, spots: pd.Index) -> Counts:
    """Spots in rows or in columns. numpy reads tens of thousands of columns many times faster than pandas does."""
    text = TextFile.inspect(path, None, limits.MAX_COUNT_COLUMNS)
    text.refuse_over(limits.MAX_COUNTS)
    with text.from_header() as file:
        header, *lines = filter(None, (line.rstrip(f" \n{text.separator}") for line in file))
    if not lines:
        raise ValueError("it has no rows below its header")
    columns, first = csv.reader([header, *lines[:1]], delimiter=text.separator)
    layout: dict[str, Any] = {"delimiter": text.separator, "quotechar": '"', "comments": None}
    rows = pd.Index(np.loadtxt(lines, str, usecols=0, ndmin=1, **layout)).str.strip()
    pointed = lines if text.separator == "," else (line.replace(",", ".") for line in lines)
    values = sparse.csr_array(np.loadtxt(pointed, np.float32, usecols=range(1, len(first)), ndmin=2, **layout))
    names = pd.Index(columns[1 - len(first) :]).str.strip()  # R writes no name above the first column
    if len(columns) - values.shape[1] not in (0, 1):
        raise ValueError("its header and its rows differ in length")
    is_turned = names.isin(spots).sum() > rows.isin(spots).sum()
    return Counts(values.T.tocsr(), names, rows) if is_turned else Counts(values, rows, names)


def read_counts(path: Path, spots: pd.Index) -> Counts:
    with reading(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of repeated gene names, which are summed later
        try:
            if path.suffix.lower() != ".h5":
                return _matrix_folder(path) if path.is_dir() else _table_of_counts(path, spots)
            from scanpy import read_10x_h5

            data = read_10x_h5(path)
            return Counts(sparse.csr_array(data.X), data.obs_names, data.var_names)
        except ValueError as error:
            raise InputError(f"Cannot read the counts in '{path.name}': {str(error).rstrip('.')}.") from error


def space_ranger_files(folder: Path) -> tuple[Path, Path]:
    """The counts and the `spatial` folder. Of Visium HD's bin sizes, the largest."""
    folder = folder / "outs" if (folder / "outs").is_dir() else folder
    folder = max([*folder.glob("binned_outputs/square_*um"), *folder.glob("square_*um")], default=folder)
    patterns = (
        "*filtered_feature_bc_matrix.h5",
        "filtered_feature_bc_matrix",
        "*raw_feature_bc_matrix*",
        "*expr*.?sv*",
        "*count*.?sv*",
    )
    counts = next((path for pattern in patterns for path in sorted(folder.glob(pattern))), None)
    if counts is None or not (folder / "spatial").is_dir():
        raise InputError(
            f"'{folder.name}' is not Space Ranger's output: it needs filtered_feature_bc_matrix and spatial."
        )
    return counts, folder / "spatial"


def _symbols(var: pd.DataFrame) -> pd.Index:
    """Where genes go by their Ensembl ids, a column usually has their symbols."""
    columns = columns_like(["featurename|(gene|hgnc)?symbols?|genenames?"], map(str, var))
    if not columns or not var.index.astype(str).str.match(r"ENS[A-Z]*G\d").any():
        return var.index
    return pd.Index(var[columns[0]].astype(object).fillna(var.index.to_series()))


def _rawest(data: Any) -> Counts:
    """The first of `layers['counts']`, X and `.raw` that holds counts; or else that is not scaled."""
    held = [
        (data.layers.get("counts"), data.var),
        (data.X, data.var),
        *([(data.raw.X, data.raw.var)] if data.raw else []),
    ]
    found = [
        Counts(sparse.csr_array(values), data.obs_names, _symbols(var)) for values, var in held if values is not None
    ]
    return min(found, key=lambda counts: ((counts.values.data % 1).any(), (counts.values.data < 0).any()))


def read_h5ad_section(path: Path) -> tuple[Counts, Positions]:
    """One section, laid out as scanpy and squidpy do."""
    from anndata import read_h5ad

    with reading(path):
        data = read_h5ad(path)
    libraries = [entry for entry in data.uns.get("spatial", {}).values() if isinstance(entry, dict)]
    if (data.X is None and "counts" not in data.layers) or "spatial" not in data.obsm or len(libraries) > 1:
        raise InputError(
            f"'{path.name}' must hold one section, with its counts in X and its positions in obsm['spatial']."
        )
    xy = pd.DataFrame(np.asarray(data.obsm["spatial"], float)[:, :2], data.obs_names, ["x", "y"])
    library = libraries[0] if libraries else {}
    scales, images = library.get("scalefactors", {}), library.get("images", {})
    found = _on_tissue(cast(pd.DataFrame, data.obs), xy, scales)
    if kind := next((kind for kind in ("hires", "lowres") if kind in images), None):
        found = replace(found, image=np.asarray(images[kind]), image_scale=scales.get(f"tissue_{kind}_scalef", 1))
    return _rawest(data), found
