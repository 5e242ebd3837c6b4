"""Files, folders and objects that hold cells, each opened as the same kind of source."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from scipy import sparse

from stratascope.errors import Ambiguous, InputError, some
from stratascope.readers.limits import MAX_CELLS, MAX_COLUMNS, MAX_FILE_BYTES, refuse_over
from stratascope.readers.options import ImportOptions
from stratascope.readers.tables import PARQUET, SPREADSHEETS, TEXT, TextFile, as_text, read_table, reading
from stratascope.readers.values import key, match_column, need_column
from stratascope.store.staging import Delimited, Rows

if TYPE_CHECKING:
    from anndata import AnnData

HEAD_ROWS = 1000
MAX_MARKERS = 2000
_CHUNK_VALUES = 20_000_000
_NOT_CELLS = re.compile(r"(?i)^(panel|images|markers|clinical)\.|_summary\.|_(score|tissue_seg)_data|^[.~]")


@dataclass(frozen=True)
class Source:
    name: str  # names the image where no column does
    head: pd.DataFrame  # the first rows, as text
    rows: Callable[[Path], Iterator[Rows]]  # all rows, given a folder for scratch files
    markers: Sequence[str] | None = None  # where the format itself tells markers from other columns
    is_text: bool = False
    as_it_is: Delimited | None = None  # a text file that the store may be able to read without a copy
    folder: str | None = None  # what tells it from other files of its name


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def _arrow(table: pd.DataFrame) -> pa.Table:
    loose = [name for name, kind in table.dtypes.items() if kind in (object, "category")]
    plain = table.astype(dict.fromkeys(loose, "string")).set_axis([f"c{n}" for n in range(table.shape[1])], axis=1)
    return pa.Table.from_pandas(plain, preserve_index=False)


def from_frame(table: pd.DataFrame, name: str, *, is_text: bool = False) -> Source:
    return Source(name, as_text(table.head(HEAD_ROWS)), lambda _: iter([_arrow(table)]), is_text=is_text)


def from_anndata(cells: AnnData, name: str) -> Source:
    """Markers are the variables; positions are `obsm['spatial']`, or else columns of `obs`."""
    if cells.n_vars > MAX_MARKERS:
        raise InputError(f"'{name}' has {cells.n_vars:,} variables, and the limit is {MAX_MARKERS:,}. Select a panel.")
    markers = [] if cells.X is None else [str(marker).strip() for marker in cells.var_names]
    if len(set(markers)) < len(markers):
        raise InputError(
            f"'{name}' has variables that share a name: {some(cells.var_names[cells.var_names.duplicated()])}."
        )
    obs, matrix = cast(pd.DataFrame, cells.obs).drop(columns=markers, errors="ignore"), cast(Any, cells.X)
    if match_column("cell_id", obs) is None and obs.index.is_unique:
        obs = obs.assign(cell_id=obs.index)
    if "spatial" in cells.obsm:
        xy = np.asarray(cells.obsm["spatial"])
        obs = obs.drop(columns=[column for column in obs if key(column) in ("x", "y")]).assign(x=xy[:, 0], y=xy[:, 1])

    def chunk(start: int, count: int) -> pd.DataFrame:
        rows = obs.iloc[start : start + count].reset_index(drop=True)
        values: Any = matrix[start : start + len(rows)] if markers else None
        dense = values.toarray() if sparse.issparse(values) else values
        return pd.concat([rows, pd.DataFrame(dense, columns=markers)], axis=1) if markers else rows

    step = _CHUNK_VALUES // (len(markers) + obs.shape[1])
    return Source(
        name,
        as_text(chunk(0, HEAD_ROWS)),
        lambda _: (_arrow(chunk(start, step)) for start in range(0, len(obs), step)),
        markers,
    )


def _from_spatialdata(path: Path, table_name: str | None) -> Source:
    import spatialdata  # seconds to import, so only on use

    store = spatialdata.read_zarr(path, selection=("labels", "shapes", "tables"))  # type: ignore[arg-type]
    names = [name for name in store.tables if table_name in (None, name)]
    if not names:
        raise InputError(f"'{path.name}' has no table of cells{f' named {table_name}' if table_name else ''}.")
    if len(names) > 1:
        question = f"'{path.name}' has the tables {some(names)}. Which holds the cells?"
        raise Ambiguous(question, setting="table", choices=names, option="--table NAME")
    cells = store.tables[names[0]]
    if link := cells.uns.get("spatialdata_attrs"):
        region, instance = cells.obs[link["region_key"]], cells.obs[link["instance_key"]]
        if "spatial" not in cells.obsm:
            xy = np.full((cells.n_obs, 2), np.nan)
            for element in region.unique():
                systems: Any = spatialdata.transformations.get_transformation(store[element], get_all=True)
                centres = spatialdata.get_centroids(store[element], coordinate_system=next(iter(systems))).compute()
                xy[region == element] = centres.reindex(instance[region == element])[["x", "y"]]
            cells.obsm["spatial"] = xy
        cells.obs["image"], cells.obs["cell_id"] = region, instance
    return from_anndata(cells, _stem(path))


def _from_file(path: Path, options: ImportOptions) -> Source:
    suffix = path.suffix.lower()
    refuse_over(path.stat().st_size, MAX_FILE_BYTES, "bytes", path.name)
    if suffix == ".zarr":
        return _from_spatialdata(path, options.table)
    if suffix == ".h5ad":
        from anndata import read_h5ad

        return from_anndata(read_h5ad(path, backed="r"), _stem(path))
    if suffix in SPREADSHEETS:
        return from_frame(read_table(path), _stem(path), is_text=True)
    if suffix in PARQUET:
        file = parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
        refuse_over(file.metadata.num_columns, MAX_COLUMNS, "columns", path.name)
        refuse_over(file.metadata.num_rows, MAX_CELLS, "rows", path.name)
        first = next(file.iter_batches(HEAD_ROWS), file.schema_arrow.empty_table())

        def batches(_scratch: Path) -> Iterator[Rows]:
            yield pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())

        return Source(_stem(path), as_text(first.to_pandas(ignore_metadata=True)), batches)
    text = TextFile.inspect(path, options.encoding)
    head = text.read(HEAD_ROWS)

    def lines(scratch: Path) -> Iterator[Rows]:
        with reading(path):
            copy = text.plain_copy(scratch / "cells.csv", head.shape[1])
        yield copy

    is_plain = text.encoding == "utf-8" and not text.lines_above_header
    return Source(
        _stem(path),
        head,
        lines,
        None,
        True,
        Delimited(path.resolve(), text.separator, head.shape[1]) if is_plain else None,
    )


def _files_in(path: Path, clinical: Path | None) -> list[Path]:
    if not path.exists():
        raise InputError(f"There is no file or folder '{path}'.")
    if path.is_file() and path.parent.name == "intensities":  # steinbock keeps positions in a twin file
        return [path, *(twin for twin in [path.parents[1] / "regionprops" / path.name] if twin.exists())]
    if path.is_file() or path.suffix.lower() == ".zarr":
        return [path]
    folders = [path / "intensities"] if (path / "intensities").is_dir() else [path]
    found = [
        file
        for folder in folders
        for file in sorted(folder.iterdir())
        if file.suffix.lower() in (*TEXT, *PARQUET, ".h5ad", ".zarr")
        and not _NOT_CELLS.search(file.name)
        and not (clinical and file.resolve() == clinical.resolve())
    ]
    if not found:
        raise InputError(f"The folder '{path}' holds no table of cells.")
    return [twin for file in found for twin in _files_in(file, clinical)]


def _join_steinbock(paths: list[Path], options: ImportOptions) -> Source:
    tables = [read_table(path, encoding=options.encoding) for path in paths]
    first, second = (
        table.rename(columns={need_column("Object", table, f"'{path.name}'"): "Object"})
        for table, path in zip(tables, paths, strict=True)
    )
    if sorted(first["Object"].fillna("")) != sorted(second["Object"].fillna("")):
        raise InputError(f"The intensities and regionprops of '{paths[0].name}' do not list the same objects.")
    return from_frame(first.merge(second, on="Object"), _stem(paths[0]), is_text=True)


def _telling_folders(paths: list[Path]) -> list[str]:
    """For files of one name, as few of their last folders as tell them apart; in one folder, their endings."""
    folders = [path.absolute().parent.parts for path in paths]
    for depth in range(1, max(map(len, folders)) + 1):
        if len(set(names := ["/".join(parts[-depth:]) for parts in folders])) == len(paths):
            return names
    return [f"{number} {path.suffix[1:]}" for number, path in enumerate(paths, 1)]


def open_sources(inputs: Sequence[Any], options: ImportOptions, clinical: Path | None = None) -> list[Source]:
    """Each input is a path, a DataFrame or an AnnData."""
    sources, by_stem = [], dict[str, list[Path]]()
    for number, item in enumerate(inputs, 1):
        if isinstance(item, pd.DataFrame):
            sources.append(from_frame(item, f"table {number}"))
        elif isinstance(item, str | Path):
            for file in _files_in(Path(item), clinical):
                if file.resolve() not in map(Path.resolve, by_stem.setdefault(_stem(file), [])):
                    by_stem[_stem(file)].append(file)
                elif file.parent.name != "regionprops":  # which its twin brings along
                    raise InputError(f"The file '{file}' is given twice. Give it once.")
        else:
            sources.append(from_anndata(item, f"table {number}"))
    for stem, paths in by_stem.items():
        opened = []
        for path in paths:
            with reading(path):
                opened.append(_from_file(path, options))
        has_centroid = [match_column("centroid-0", source.head) is not None for source in opened]
        if sorted(has_centroid) == [False, True]:
            sources.append(_join_steinbock(paths, options))
        elif len(paths) > 1:
            folders = zip(opened, _telling_folders(paths), strict=True)
            sources += [replace(source, name=f"{folder}/{stem}", folder=folder) for source, folder in folders]
        else:
            sources += opened
    return sources
