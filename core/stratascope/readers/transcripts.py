"""Platforms that keep counts in one file, and the cells' positions in another."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from stratascope.errors import InputError, some
from stratascope.readers.import_report import ImportReport
from stratascope.readers.options import ImportOptions
from stratascope.readers.platforms import COSMX, MERSCOPE, XENIUM, Platform
from stratascope.readers.sources import Matrix, Piece, Source, Values, from_table_file
from stratascope.readers.tables import reading
from stratascope.readers.values import columns_like, need_column, rough_numbers

TOTAL_COUNTS = 10_000
_CELLS_AT_ONCE = 20_000
_BACKGROUND = re.compile(r"\d+_0")  # CosMx's cell 0 of each field, which has no position

type _Counts = Callable[[], Iterator[tuple[pd.Index, Values]]]  # some cells' keys, and their counts


def are_counts(values: sparse.csr_array) -> bool:
    known = values.data[~np.isnan(values.data)]
    return bool(((known >= 0) & (known % 1 == 0)).all())


def normalised(counts: sparse.csr_array) -> sparse.csr_array:
    """scanpy's `normalize_total` and `log1p`. The total is fixed, so that a model carries to another cohort."""
    cell = np.arange(counts.shape[0]).repeat(np.diff(counts.indptr))
    totals = np.bincount(cell, np.nan_to_num(counts.data), counts.shape[0])
    factor = (TOTAL_COUNTS / np.where(totals > 0, totals, 1)).astype(np.float32)
    return sparse.csr_array((np.log1p(counts.data * factor[cell]), counts.indices, counts.indptr), counts.shape)


def _whole(ids: pd.Series) -> pd.Series:
    """An id that a spreadsheet saved as 12.0 or 1.2E+01 is 12."""
    ids = ids.str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
    spelt = ids[ids.str.fullmatch(r"\d([.,]\d+)?[eE]\+?0?\d", na=False)]
    return ids.mask(ids.index.isin(spelt.index), spelt.str.replace(",", ".").astype(float).map("{:.0f}".format))


def _keys(table: pa.Table) -> pd.Index:
    """The columns joined. They stay text, since MERSCOPE's ids are longer than any integer."""
    first, *others = (_whole(column.cast("string").to_pandas().str.strip()) for column in table.columns)
    return pd.Index(first.str.cat(others, sep="_") if others else first)


def _joined(cells: Source, ids: list[str], genes: Sequence[str], counts: _Counts, file_name: str) -> Source:
    if len(set(genes)) < len(genes):
        raise InputError(f"'{file_name}' names a gene twice: {some(pd.Index(genes)[pd.Index(genes).duplicated()])}.")

    def pieces(columns: Sequence[str], report: ImportReport) -> Iterator[Piece]:
        wanted = list(dict.fromkeys([*columns, *ids]))
        table = pa.concat_tables(rows.rename_columns(wanted) for rows, _ in cells.split(wanted, []))
        table = table.filter(table[ids[-1]].is_valid())
        listed, is_counted = _keys(table.select(ids)), np.zeros(len(table), bool)
        if listed.has_duplicates:
            raise InputError(f"'{cells.name}' lists the cell {some(listed[listed.duplicated()])} twice.")
        unplaced = 0
        for keys, values in counts():
            rows = listed.get_indexer(keys)
            is_counted[rows[rows >= 0]] = True
            unplaced += sum(not _BACKGROUND.fullmatch(key) for key in keys[rows < 0].dropna())
            yield table.select(columns).take(rows[rows >= 0]), values[rows >= 0]
        if not is_counted.any():
            raise InputError(
                f"'{file_name}' has counts for none of the cells of '{cells.name}', such as {some(listed, 3)}."
            )
        report.leave_out_count(unplaced, "cell", f"counts in '{file_name}' but no position")
        report.leave_out_count(int((~is_counted).sum()), "cell", f"a position but no counts in '{file_name}'")

    return replace(cells, markers=list(genes), matrix=Matrix(pieces, is_transcripts=True))


def _with_counts_table(cells: Source, counts: Source, ids: list[str], own_ids: list[str]) -> Source:
    head = counts.head.drop(columns=[*own_ids, *columns_like(["cell", r"unnamed\d+"], counts.head)])
    genes = head.columns[np.isfinite(rough_numbers(head)).any(axis=0) | head.empty]  # not a column of remarks

    def read() -> Iterator[tuple[pd.Index, Values]]:
        return ((_keys(rows), values) for rows, values in counts.split(own_ids, list(genes)))

    return _joined(cells, ids, list(genes), read, counts.name)


def _cosmx(cells: Source, path: Path, options: ImportOptions) -> Source:
    counts = from_table_file(path, options)
    ids, own_ids = (
        [need_column(column, source.head, f"'{source.name}'") for column in ("fov", "cell_ID")]
        for source in (cells, counts)
    )
    return _with_counts_table(cells, counts, ids, own_ids)


def _merscope(cells: Source, path: Path, options: ImportOptions) -> Source:
    counts = from_table_file(path, options)
    ids, own_ids = (columns_like(MERSCOPE.cell_id, own.head)[:1] or [own.head.columns[0]] for own in (cells, counts))
    return _with_counts_table(cells, counts, ids, own_ids)


def _xenium(cells: Source, path: Path, _options: ImportOptions) -> Source:
    """10x's matrix, a few cells at a time. Its other features are controls, or proteins."""
    import h5py

    with reading(path), h5py.File(path) as file:
        is_gene = file["matrix/features/feature_type"].asstr()[:] == "Gene Expression"
        genes = file["matrix/features/name"].asstr()[:][is_gene]

    def read() -> Iterator[tuple[pd.Index, Values]]:
        with reading(path), h5py.File(path) as file:
            matrix = file["matrix"]
            for first in range(0, len(matrix["barcodes"]), _CELLS_AT_ONCE):
                starts = matrix["indptr"][first : first + _CELLS_AT_ONCE + 1].astype(np.int64)
                parts = (matrix[name][starts[0] : starts[-1]] for name in ("data", "indices"))
                values = sparse.csr_array((*parts, starts - starts[0]), (len(starts) - 1, len(is_gene)))
                values.check_format()
                yield pd.Index(matrix["barcodes"].asstr()[first : first + _CELLS_AT_ONCE]), values[:, is_gene]

    return _joined(cells, [need_column("cell_id", cells.head, f"'{cells.name}'")], list(genes), read, path.name)


# By what the name of the counts' file ends in: the platform, the same for its cells' file, and how to join the two.
PAIRS: dict[str, tuple[Platform, str, Callable[[Source, Path, ImportOptions], Source]]] = {
    "exprmat_file": (COSMX, "metadata_file", _cosmx),
    "cell_by_gene": (MERSCOPE, "cell_metadata", _merscope),
    "cell_feature_matrix": (XENIUM, "cells", _xenium),
}
