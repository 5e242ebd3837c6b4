"""Whatever holds cells, opened as the same kind of source. Only its first rows are read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from scipy import sparse

from stratascope.errors import InputError
from stratascope.readers.import_report import ImportReport
from stratascope.readers.limits import MAX_CELLS, MAX_COLUMNS, MAX_FILE_BYTES, refuse_over
from stratascope.readers.options import ImportOptions
from stratascope.readers.tables import PARQUET, SPREADSHEETS, TextFile, as_text, read_table, reading
from stratascope.readers.values import decimal_mark, present, to_numbers
from stratascope.store.staging import Delimited, Rows

VALUES_AT_ONCE = 20_000_000
_HEAD_VALUES = 200_000

type Values = np.ndarray | sparse.csr_array
type Piece = tuple[pa.Table, Values]  # some columns of some cells, and their values [cells, markers]


@dataclass(frozen=True)
class Matrix:
    """Markers that lie beside a source's table."""

    pieces: Callable[[Sequence[str], ImportReport], Iterator[Piece]]  # given the table's columns that are wanted
    is_transcripts: bool = False


@dataclass(frozen=True)
class Source:
    name: str  # names the image where no column does
    head: pd.DataFrame  # the first rows, as text
    rows: Callable[[Path], Iterator[Rows]]  # all rows, given a folder for scratch files
    split: Callable[[Sequence[str], Sequence[str]], Iterator[Piece]]  # all rows: these columns, and those as numbers
    is_text: bool = False
    as_it_is: Delimited | None = None  # a text file that the store may be able to read without a copy
    # What the format itself, or the files beside it, tell.
    markers: Sequence[str] = ()  # columns of the matrix if there is one, and else of the table
    matrix: Matrix | None = None
    image: str | None = None
    x: str | None = None
    y: str | None = None
    renames: Mapping[str, str] = field(default_factory=dict)  # of markers' columns
    image_names: Mapping[str, str] = field(default_factory=dict)
    type_names: Mapping[str, str] = field(default_factory=dict)
    numbers_images: bool = False  # so that another source may have the same names
    folder: str | None = None  # what tells it from other files of its name


def stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def head_rows(columns: int) -> int:
    return int(np.clip(_HEAD_VALUES // max(columns, 1), 20, 1000))


def to_arrow(table: pd.DataFrame) -> pa.Table:
    kinds = {name: "string" for name, kind in table.dtypes.items() if kind in (object, "category")}
    kinds |= {name: "float32" for name, kind in table.dtypes.items() if kind == np.float16}
    plain = table.astype(kinds).set_axis([f"c{n}" for n in range(table.shape[1])], axis=1)
    return pa.Table.from_pandas(plain, preserve_index=False)


def _numbers(table: pd.DataFrame, decimal: str | None, name: str) -> np.ndarray:
    for column in table.select_dtypes(exclude=["number", "bool"]):
        texts = present(as_text(table[[column]]).iloc[:, 0])
        numbers = to_numbers(texts, decimal_mark(texts, decimal, name))
        if len(unread := texts[texts.notna() & numbers.isna()]):
            raise InputError(f"In '{name}', the column '{column}' holds '{unread.iat[0]}', which is not a number.")
        table = table.assign(**{column: numbers})
    return table.to_numpy(np.float32, na_value=np.nan)


def from_frame(table: pd.DataFrame, name: str, options: ImportOptions, *, is_text: bool = False) -> Source:
    head = as_text(table.head(head_rows(table.shape[1])))

    def split(texts: Sequence[str], numbers: Sequence[str]) -> Iterator[Piece]:
        named, step = table.set_axis(head.columns, axis=1, copy=False), VALUES_AT_ONCE // table.shape[1]
        for rows in (named.iloc[start : start + step] for start in range(0, len(table), step)):
            yield to_arrow(rows[list(texts)]), _numbers(rows[list(numbers)], options.decimal, name)

    return Source(name, head, lambda _: iter([to_arrow(table)]), split, is_text)


def _from_parquet(path: Path, options: ImportOptions) -> Source:
    file = parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 14)
    refuse_over(columns := file.metadata.num_columns, MAX_COLUMNS, "columns", path.name)
    refuse_over(file.metadata.num_rows, MAX_CELLS, "rows", path.name)
    head = as_text(
        next(file.iter_batches(head_rows(columns)), file.schema_arrow.empty_table()).to_pandas(ignore_metadata=True)
    )

    def rows(_scratch: Path) -> Iterator[Rows]:
        yield pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())

    def split(texts: Sequence[str], numbers: Sequence[str]) -> Iterator[Piece]:
        with reading(path):
            for batch in file.iter_batches(VALUES_AT_ONCE // columns):
                named = pa.Table.from_batches([batch]).rename_columns(list(head))
                values = named.select(numbers).to_pandas(ignore_metadata=True)
                yield named.select(texts), _numbers(values, options.decimal, path.name)

    return Source(stem(path), head, rows, split)


def _from_text(path: Path, options: ImportOptions) -> Source:
    text = TextFile.inspect(path, options.encoding)
    head = next(text.pieces(head_rows(text.columns)))

    def rows(scratch: Path) -> Iterator[Rows]:
        with reading(path):
            copy = text.plain_copy(scratch / "cells.csv")
        yield copy

    def split(texts: Sequence[str], numbers: Sequence[str]) -> Iterator[Piece]:
        decimal = decimal_mark(pd.Series(head[list(numbers)].to_numpy().ravel()), options.decimal, path.name)
        return text.batches(list(head), texts, numbers, decimal)

    is_plain = text.encoding == "utf-8" and not text.lines_above_header
    as_it_is = Delimited(path.resolve(), text.separator, text.columns) if is_plain else None
    return Source(stem(path), head, rows, split, True, as_it_is)


def from_table_file(path: Path, options: ImportOptions) -> Source:
    with reading(path):
        refuse_over(path.stat().st_size, MAX_FILE_BYTES, "bytes", path.name)
        if path.suffix.lower() in SPREADSHEETS:
            return from_frame(read_table(path), stem(path), options, is_text=True)
        return _from_parquet(path, options) if path.suffix.lower() in PARQUET else _from_text(path, options)


def compressed(values: Any) -> sparse.csr_array:
    """With NaN for whatever is not finite."""
    matrix = sparse.csr_array(values if sparse.issparse(values) else np.asarray(values, np.float32), dtype=np.float32)
    matrix.sum_duplicates()
    matrix.data[np.isinf(matrix.data)] = np.nan
    return matrix
