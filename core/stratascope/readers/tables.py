"""A file to a table of text, however it was saved."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import batched, chain, filterfalse, islice
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile
from zlib import error as CompressionError

import numpy as np
import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit
from pyarrow import compute as pc
from pyarrow import csv as arrow_csv
from pyarrow import parquet
from python_calamine import CalamineError, CalamineWorkbook

from stratascope.errors import Ambiguous, InputError, some
from stratascope.readers.limits import (
    MAX_COLUMNS,
    MAX_LINE_CHARACTERS,
    MAX_WHOLE_VALUES,
    check_workbook,
    first_lines,
    refuse_over,
)
from stratascope.store.staging import MISSING_WORDS, TOTAL_WORDS, Delimited

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
TEXT = (".csv", ".tsv", ".txt", ".gz")
_ENCODING_SAMPLE_BYTES = 4_000_000
_HEADER_SEARCH_ROWS = 60
_BLOCK_BYTES = 2**23
_VALUES_A_PIECE = 1_000_000
_VALUES_A_ROW = 5  # even an empty row costs as much memory as this many
_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[+-](?![\d.]*$)")
csv.field_size_limit(MAX_LINE_CHARACTERS)  # under a wrong separator, a header of 20,000 genes is one field


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the libraries' complaints about a file into one that names it."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"'{path.name}' is not the text it seemed ({error}). Name it with --encoding.") from error
    except (
        OSError,
        EOFError,
        LookupError,
        CompressionError,
        BadZipFile,
        csv.Error,
        pa.ArrowException,
        CalamineError,
    ) as error:
        raise InputError(f"Cannot read '{path.name}': {getattr(error, 'strerror', None) or error}.") from error


def _open(path: Path, mode: str, **options: Any) -> IO[Any]:
    return (gzip.open if path.suffix.lower() == ".gz" else open)(path, mode, **options)  # type: ignore[return-value]


@contextmanager
def _open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """The text after any byte-order mark."""
    with _open(path, "rt", encoding=encoding) as file:
        if file.read(1) != "\ufeff":
            file.seek(0)
        yield file


def _as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    return str(value).replace("\0", "").strip()  # pandas takes texts that differ after a NUL for the same


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Every value as text without surrounding space, and None where there is none."""
    values = table.to_numpy(object)
    texts = np.frompyfunc(_as_text, 1, 1)(values)
    texts[pd.isna(values) | (texts == "")] = None
    return pd.DataFrame(texts, table.index, [str(name).strip() for name in table], object)


def _header_row(rows: Sequence[Sequence[Any]]) -> int:
    """The first row about as full as the fullest, below any title and any comment lines."""
    filled = [sum(str(value).strip() != "" for value in row) for row in rows[:_HEADER_SEARCH_ROWS]]
    full = [n for n, count in enumerate(filled) if count > max(filled) / 2]
    uncommented = [n for n in full if not str(rows[n][0]).startswith("#")]
    if uncommented and not any(re.fullmatch(r"[\d.,]+", str(value)) for value in rows[uncommented[0]]):
        return uncommented[0]
    return full[0]  # a header may itself start with '#'


def _table(rows: Sequence[Sequence[Any]], file_name: str, first_line: int) -> pd.DataFrame:
    header = [_as_text(name) or f"Unnamed {position + 1}" for position, name in enumerate(rows[0])]
    if repeated := [name for name, count in Counter(header).items() if count > 1]:
        raise InputError(f"'{file_name}' has more than one column named {some(repeated)}. Rename or remove one.")
    for line, row in enumerate(rows[1:], first_line + 1):
        if any(str(value).strip() for value in row[len(header) :]):
            raise InputError(f"Row {line} of '{file_name}' has {len(row)} values, but the header has {len(header)}.")
    padded = [[*row, *[""] * len(header)][: len(header)] for row in rows[1:]]
    table = as_text(pd.DataFrame(padded, columns=header)).dropna(how="all").reset_index(drop=True)
    return table.iloc[:-1] if len(table) and table.iat[-1, 0] in TOTAL_WORDS else table


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    separator: str
    lines_above_header: int
    columns: int

    @classmethod
    def inspect(cls, path: Path, encoding: str | None, max_columns: int = MAX_COLUMNS) -> TextFile:
        """Find the encoding, the separator and the header from the first lines."""
        if encoding is None:
            with _open(path, "rb") as file:
                sample = file.read(_ENCODING_SAMPLE_BYTES) + file.readline(_ENCODING_SAMPLE_BYTES)
            sample += bytes(len(sample) % 2)  # UTF-16's line end has a second byte
            encoding = UnicodeDammit(sample, user_encodings=["utf-8", "cp1252"]).original_encoding or "utf-8"
        with _open_text(path, encoding) as file:
            lines = list(first_lines(file, _HEADER_SEARCH_ROWS, path.name))
        if not any(line.strip(" \t\n,;|") for line in lines):
            raise InputError(f"'{path.name}' is empty.")
        separator = max("\t;|,", key=lambda candidate: _evenness(lines, candidate))
        reader = csv.reader(lines, delimiter=separator)
        rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
        header = _header_row(rows)
        refuse_over(len(rows[header]), max_columns, "columns", path.name)
        return cls(path, encoding, separator, (0, *ends)[header], len(rows[header]))

    @contextmanager
    def from_header(self) -> Iterator[IO[str]]:
        with _open_text(self.path, self.encoding) as file:
            for _ in range(self.lines_above_header):
                file.readline()
            yield file

    def refuse_over(self, max_values: int) -> None:
        """By counting lines, which is a hundred times as fast as parsing them and takes no memory."""
        lines = 0
        with self.from_header() as file:
            while block := file.read(_BLOCK_BYTES):
                lines += block.count("\n")
                refuse_over(lines * max(self.columns, _VALUES_A_ROW), max_values, "values", self.path.name)

    def pieces(self, rows: int) -> Iterator[pd.DataFrame]:
        """The table as text, that many lines at a time; always at least one piece."""
        with self.from_header() as file:
            reader = csv.reader(
                first_lines(file, None, self.path.name), delimiter=self.separator, skipinitialspace=True
            )
            header, line = next(reader), self.lines_above_header + 1
            for piece in chain([list(islice(reader, rows))], batched(reader, rows, strict=False)):
                yield _table([header, *piece], self.path.name, line)
                line += rows

    def batches(
        self, header: Sequence[str], texts: Sequence[str], numbers: Sequence[str], decimal: str
    ) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """A table of any width, in pieces: some columns as text, and others as [rows, numbers]."""
        missing = {spell(word) for word in MISSING_WORDS for spell in (str, str.upper, str.title)} | {"NaN"}
        block = int(np.clip(1200 * len(header), _BLOCK_BYTES, 3 * _BLOCK_BYTES))  # each column has a cost in each block
        read = arrow_csv.ReadOptions(
            column_names=header, skip_rows=self.lines_above_header + 1, encoding=self.encoding, block_size=block
        )
        parse = arrow_csv.ParseOptions(
            delimiter=self.separator,
            invalid_row_handler=lambda row: "error" if row.text.strip(f" {self.separator}") else "skip",
        )
        convert = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(texts, pa.string()) | dict.fromkeys(numbers, pa.float32()),
            include_columns=[*texts, *numbers],
            null_values=missing,
            decimal_point=decimal,
        )
        with reading(self.path), _open(self.path, "rb") as file:
            try:
                for batch in filter(len, arrow_csv.open_csv(file, read, parse, convert)):
                    own = [
                        pc.if_else(pc.equal(column, ""), None, column)
                        for column in batch.select(range(len(texts))).columns
                    ]
                    values = batch.select(range(len(texts), batch.num_columns))
                    matrix = (
                        values.to_tensor(True, row_major=False).to_numpy() if numbers else np.empty((len(batch), 0))
                    )
                    yield pa.table(own, list(texts)), matrix
            except pa.ArrowInvalid as error:
                named = re.sub(r"CSV column #(\d+)", lambda found: f"the column '{header[int(found[1])]}'", str(error))
                raise pa.ArrowInvalid(named[:400]) from error

    def plain_copy(self, target: Path) -> Delimited:
        """The same table in the one form that the store reads."""
        with self.from_header() as source, target.open("w", encoding="utf-8", newline="\n") as copy:
            copy.writelines(self._padded(filterfalse(str.isspace, source)))
        return Delimited(target, self.separator, self.columns)

    def _padded(self, lines: Iterable[str]) -> Iterator[str]:
        """Some programs leave out a row's last fields if they are empty. A last line with no end may be cut off."""
        is_in_quotes = False
        for line in lines:
            lacking, has_quotes = self.columns - 1 - line.count(self.separator), '"' in line
            was_in_quotes, is_in_quotes = is_in_quotes, is_in_quotes ^ (has_quotes and line.count('"') % 2 == 1)
            if lacking > 0 and line.endswith("\n") and not (was_in_quotes or is_in_quotes):
                line = f"{line[:-1]}{self.separator * lacking}\n"
            yield line


def _evenness(lines: list[str], separator: str) -> tuple[int, int]:
    """How many rows share one width above 1 under this separator, and that width."""
    rows = [row for row in csv.reader(lines, delimiter=separator) if len(row) > 1]
    width, count = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(0, 0))
    return count, width


def _read_sheet(path: Path, sheet: str | None, max_values: int) -> pd.DataFrame:
    check_workbook(path)
    workbook = CalamineWorkbook.from_path(path)
    if sheet is not None and sheet not in workbook.sheet_names:
        raise InputError(f"'{path.name}' has no sheet '{sheet}'. It has {some(workbook.sheet_names)}.")
    sheets = {
        name: workbook.get_sheet_by_name(name, load_merged_cells=False)
        for name in ([sheet] if sheet else workbook.sheet_names)
    }
    tables = [name for name, cells in sheets.items() if cells.height > 1 and cells.width > 1]
    if not tables:
        raise InputError(f"'{path.name}' holds no table.")
    if len(tables) > 1:
        question = f"'{path.name}' has tables on the sheets {some(tables)}. Which is wanted?"
        raise Ambiguous(question, setting="sheet", choices=tables, option="--sheet NAME")
    refuse_over(sheets[tables[0]].width, MAX_COLUMNS, "columns", path.name)
    refuse_over(sheets[tables[0]].height * sheets[tables[0]].width, max_values, "values", path.name)
    rows = sheets[tables[0]].to_python()
    header = _header_row(rows)
    return _table(rows[header:], path.name, header + 1)


def check_parquet(path: Path, max_values: int = MAX_WHOLE_VALUES) -> None:
    layout = parquet.read_metadata(path)
    refuse_over(layout.num_columns, MAX_COLUMNS, "columns", path.name)
    refuse_over(layout.num_rows * layout.num_columns, max_values, "values", path.name)


def read_table(
    path: Path,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    max_values: int = MAX_WHOLE_VALUES,
    dtype: str = "object",
) -> pd.DataFrame:
    """A whole file as text. Ids stay as they were written. A large text file fits in memory as Arrow's strings."""
    with reading(path):
        if path.suffix.lower() in SPREADSHEETS:
            return _read_sheet(path, sheet, max_values)
        if path.suffix.lower() in PARQUET:
            check_parquet(path, max_values)
            return as_text(parquet.read_table(path).to_pandas(ignore_metadata=True))
        (text := TextFile.inspect(path, encoding)).refuse_over(max_values)
        pieces = text.pieces(_VALUES_A_PIECE // text.columns)
        return pd.concat((piece.astype(dtype) for piece in pieces), ignore_index=True)


def spreadsheet_safe(texts: pd.Series) -> pd.Series:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    risky = {text for text in texts.dropna().unique() if isinstance(text, str) and _FORMULA.match(text)}
    return texts.map(lambda text: f"'{text}" if text in risky else text) if risky else texts


def write_csv(pieces: Iterable[pd.DataFrame], file: IO[str]) -> None:
    """One table from its pieces, with no text that a spreadsheet would run as a formula."""
    for number, piece in enumerate(pieces):
        safe = piece.set_axis(range(piece.shape[1]), axis=1)
        for column in safe.select_dtypes(exclude=["number", "bool"]):
            safe[column] = spreadsheet_safe(safe[column].astype(object))
        header = False if number else list(spreadsheet_safe(piece.columns.to_series().astype(str)))
        safe.to_csv(file, index=False, header=header, lineterminator="\n")
