"""Users' cell tables, streamed into a scratch table and from there into a cohort, in bounded memory."""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa

from stratascope.data.tissue import in_chunks
from stratascope.errors import InputError
from stratascope.store.database import Writer, literal
from stratascope.store.sparse import LISTS

MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "[not available]", "[not applicable]", "[unknown]")
TRUE_WORDS = ("true", "yes", "pos", "positive")
FALSE_WORDS = ("false", "no", "neg", "negative")
TOTAL_WORDS = ("Total", "TOTAL", "total", "Grand Total")
_CELLS_SORTED_AT_ONCE = 1_000_000
_WIDE_CELLS_SORTED_AT_ONCE = 50_000
MISSING_SQL = ", ".join(map(literal, MISSING_WORDS))


@dataclass(frozen=True)
class Delimited:
    """UTF-8 text with one header line."""

    path: Path
    separator: str
    columns: int


type Rows = Delimited | pa.Table | pa.RecordBatchReader


@dataclass(frozen=True)
class Field:
    """A column of a source, by position. With none it is `constant`.

    Of several, numbers are averaged, and the first text that is not blank is taken.
    """

    name: str
    positions: tuple[int, ...] = ()
    constant: str | None = None
    is_call: bool = False
    went_through_floats: bool = False  # so its ids end in ".0"
    joiner: str | None = None  # the texts are joined by this instead
    phenotypes: tuple[str, ...] = ()  # the columns are calls of these names, and the text lists the positive ones
    renames: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Fields:
    patient: Field
    folder: Field  # what tells images of one name apart: a slide, a file or its folder
    plane: Field
    samples: Sequence[Field]  # every column that may name the image
    batch: Field
    cell_id: Field
    cell_type: Field
    x: Field
    y: Field
    markers: Sequence[Field]
    row_kind: Field  # where given, only rows that name a cell or detection are cells
    lists: tuple[int, ...] = ()  # of a wide panel, which has no `markers`: the positions of `sparse.LISTS`

    @property
    def texts(self) -> list[Field]:
        return [self.patient, self.folder, self.plane, *self.samples, self.batch, self.cell_id, self.cell_type]


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


def _column_as_text(position: int, types: list[str]) -> str:
    """A whole number that was stored as a float loses its ".0"."""
    if types[position] in ("FLOAT", "DOUBLE"):
        return f"nullif(regexp_replace(c{position}::VARCHAR, '\\.0$', ''), 'nan')"
    return f"nullif(nullif(trim(c{position}::VARCHAR, ' \t\u00a0'), ''), '#N/A')"


def without_point(text: str) -> str:
    """SQL for an id without the '.0' that a column of floats gave it."""
    return f"regexp_replace({text}, '[.,]0$', '')"


def _positives(names: Iterable[str]) -> str:
    """A cell's type, from SQL that gives each name where the cell is positive for it."""
    return f"coalesce(nullif(concat_ws(' ', {', '.join(names)}), ''), 'Negative')"


def _phenotype(text: str, name: str) -> str:
    yes, no = _listed((*TRUE_WORDS, "1")), _listed((*FALSE_WORDS, *MISSING_WORDS, "0", "other", "others"))
    word = f"regexp_replace(lower({text}), '[.,]0*$', '')"
    is_named = f"{word} NOT IN ({no}) AND {text} NOT LIKE '%-'"
    return f"CASE WHEN {word} IN ({yes}) THEN {literal(name)} WHEN {is_named} THEN {text} END"


def text_sql(field: Field, types: list[str]) -> str:
    """A field as text, NULL where blank."""
    if not (texts := [_column_as_text(position, types) for position in field.positions]):
        return "NULL::VARCHAR" if field.constant is None else literal(field.constant)
    if field.went_through_floats:
        texts = [*map(without_point, texts)]
    if field.phenotypes:
        return _positives(map(_phenotype, texts, field.phenotypes, strict=True))
    text = f" || {literal(field.joiner)} || ".join(texts) if field.joiner else f"coalesce({', '.join(texts)})"
    if field.renames:
        return (
            f"coalesce([{_listed(field.renames.values())}][list_position([{_listed(field.renames)}], {text})], {text})"
        )
    return text


def _number(field: Field, types: list[str], decimal: str, kind: str) -> str:
    def parse(position: int) -> str:
        column = f"c{position}"
        if types[position] != "VARCHAR" and not field.is_call:
            # Widening by way of text keeps 0.1 from becoming 0.10000000149.
            return (
                f"{column}::VARCHAR::{kind}" if types[position] == "FLOAT" != kind else f"try_cast({column} AS {kind})"
            )
        word = f"lower(trim({column}::VARCHAR))"
        tidy = f"replace(regexp_replace({word}, '[\\s\u00a0\u202f'']', '', 'g'), '\u2212', '-')"
        if field.is_call:
            yes, no = _listed((*TRUE_WORDS, "1")), _listed((*FALSE_WORDS, "0"))
            value = (
                f"CASE WHEN {tidy} LIKE '%+' OR {word} IN ({yes}) THEN 1 WHEN {tidy} LIKE '%-' OR {word} "
                f"IN ({no}) THEN 0 END"
            )
        else:
            group = re.escape("." if decimal == "," else ",")
            well_formed = (
                f"regexp_matches({tidy}, '^[+-]?(\\d{{1,3}}({group}\\d{{3}})+([^\\d{group}]|$)|[^{group}]*$)')"
            )
            plain = f"replace(regexp_replace({tidy}, '{group}', '', 'g'), ',', '.')"
            value = f"CASE WHEN {well_formed} THEN try_cast({plain} AS {kind}) END"
            if decimal == ".":
                value = f"try_cast({column} AS {kind}), {value}"
        wanted = "a + or - call" if field.is_call else "a number"
        before, after = literal(f"the column '{field.name}' holds '"), literal(f"', which is not {wanted}")
        return (
            f"coalesce({value}, CASE WHEN {word} NOT IN ({MISSING_SQL}) "
            f"THEN error({before} || {column} || {after}) END)"
        )

    if not field.positions:
        return f"NULL::{kind}"
    total = " + ".join(f"{parse(position)}::{kind}" for position in field.positions)
    return f"({total})" if len(field.positions) == 1 else f"({total}) / {len(field.positions)}"


def _pieces(spans: pd.DataFrame, cells: int) -> list[pd.DataFrame]:
    """Where samples came roughly in order, a few at a time sort in memory. Else all sort at once, on disk."""
    pieces = [spans.iloc[rows] for rows in in_chunks(spans["cells"].to_numpy(), cells)]
    read = sum(piece["last_row"].max() - piece["first_row"].min() for piece in pieces)
    return pieces if read <= 3 * spans["cells"].sum() else [spans]


def open_rows(writer: Writer, rows: Rows, known: Mapping[int, str] = {}) -> tuple[str, list[str]]:
    """SQL for the rows, with the columns c0, c1..., and their types. Those of a file are text unless `known`."""
    if isinstance(rows, Delimited):
        types = [known.get(n, "VARCHAR") for n in range(rows.columns)]
        columns = ", ".join(f"'c{n}': '{kind}'" for n, kind in enumerate(types))
        return (
            f"read_csv({literal(glob.escape(str(rows.path)))}, auto_detect = false, header = true, quote = '\"', "
            f"escape = '\"', delim = {literal(rows.separator)}, columns = {{{columns}}}, hive_partitioning = false)"
        ), types
    writer.connection.register("source", rows)
    described = writer.connection.execute("DESCRIBE source").fetchall()
    return f"source AS renamed({', '.join(f'c{n}' for n in range(len(described)))})", [row[1] for row in described]


@contextmanager
def naming_the_file(file_name: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
        cause = re.split(r"Possible (?:fixes|Solution)", str(error))[0].removeprefix("Invalid Input Error: ")
        raise InputError(f"Cannot read '{file_name}': {' '.join(cause.split())[:400]}.") from error


def number_types(writer: Writer, source: str, max_types: int) -> list[str]:
    """The names in the `type_name` of `source`, in order. The table `types` then has the code of each spelling.

    Spellings that differ only in case are one type, under the commonest.
    """
    sql = f"SELECT type_name FROM {source} WHERE type_name IS NOT NULL GROUP BY ALL ORDER BY count(*), type_name"
    spellings = [name for (name,) in writer.connection.execute(f"{sql} LIMIT {10 * max_types}").fetchall()]
    commonest = {name.casefold(): name for name in spellings}
    types = sorted(commonest.values(), key=lambda name: (len(name) * name.isdigit(), name))
    if len(types) > max_types or len(spellings) == 10 * max_types:
        raise InputError(f"There are over {max_types} cell types. Name the right column with --cell-type.")
    numbers = [types.index(commonest[name.casefold()]) for name in spellings]
    codes = pa.table({"type_name": pa.array(spellings, "string"), "code": pa.array(numbers, "int16")})
    writer.connection.register("types", codes)
    return types


class Staging:
    def __init__(self, writer: Writer, sample_columns: int, markers: int, *, is_wide: bool) -> None:
        self.writer, self.markers, self.lists = writer, range(0 if is_wide else markers), LISTS if is_wide else {}
        self.keys = ["patient", "folder", "plane", *(f"sample_{n}" for n in range(sample_columns))]
        self.run = writer.connection.execute
        columns = dict.fromkeys([*self.keys, "batch", "cell_id", "cell_type"], "VARCHAR")
        columns |= {"x": "DOUBLE", "y": "DOUBLE"} | {f"m{n}": "FLOAT" for n in self.markers} | self.lists
        self.run(f"ATTACH {literal(str(writer.scratch / 'staged.duckdb'))} AS scratch")
        self.run(f"CREATE TABLE scratch.cells ({', '.join(map(' '.join, columns.items()))})")

    def add_if_clean(self, rows: Delimited, fields: Fields) -> bool:
        """Most files hold plain numbers, which DuckDB parses twice as fast. Any other file adds nothing here."""
        texts = *fields.texts, fields.row_kind
        types = {position: "FLOAT" for field in fields.markers if not field.is_call for position in field.positions}
        types |= {position: "DOUBLE" for field in (fields.x, fields.y) for position in field.positions}
        types |= {position: "VARCHAR" for field in texts for position in field.positions}
        try:
            self.add(rows, fields, ".", "", types)
        except InputError:
            return False
        return True

    def add(self, rows: Rows, fields: Fields, decimal: str, file_name: str, known: Mapping[int, str] = {}) -> None:
        """Parse rows into the scratch table. `known` has the types of a text file's columns, by position."""
        with naming_the_file(file_name):
            source, types = open_rows(self.writer, rows, known)
            # Left on, this would run the slow parsing of odd numbers on every value, not only on those that need it.
            self.run(f"SET disabled_optimizers = '{'' if known else 'common_subexpressions'}'")
            texts, lists = fields.texts, [f"c{position}" for position in fields.lists]
            numbers = [_number(field, types, decimal, "DOUBLE") for field in (fields.x, fields.y)]
            numbers += [_number(field, types, decimal, "FLOAT") for field in fields.markers]
            parsed = [f"{text_sql(field, types)} AS t{n}" for n, field in enumerate(texts)]
            parsed += [f"{number} AS v{n}" for n, number in enumerate(numbers)]
            kept = [f"t{n}" for n in range(len(texts))] + [
                f"if(isfinite(v{n}), v{n}, NULL)" for n in range(len(numbers))
            ]
            is_cell = f"regexp_matches(coalesce({text_sql(fields.row_kind, types)}, 'cell'), '(?i)cell|detection')"
            for own in (fields.patient, fields.folder, *fields.samples, fields.cell_id):  # a spreadsheet's last row
                if own.positions:
                    is_cell += f" AND (c{own.positions[0]}::VARCHAR IN ({_listed(TOTAL_WORDS)})) IS NOT true"
            used = {position for field in (*texts, fields.x, fields.y) for position in field.positions}
            is_filled = " OR ".join(f"c{position} IS NOT NULL" for position in used)
            self.run(
                f"INSERT INTO scratch.cells SELECT {', '.join(kept + lists)} "
                f"FROM (SELECT {', '.join(parsed + lists)} FROM {source} WHERE {is_cell} AND ({is_filled}))"
            )

    def groups(self) -> pd.DataFrame:
        """A row for each patient and image: its keys, batch, counts, and each marker's low, high, count and kind."""
        markers = "".join(
            f", min(m{n}) AS low{n}, max(m{n}) AS high{n}, count(m{n}) FILTER (placed) AS n{n}"
            f", bool_and(m{n} IN (0, 1)) AS call{n}"
            for n in self.markers
        )
        return self.run(
            f"SELECT {', '.join(self.keys)}, min(batch) AS batch, count(*) FILTER (placed) AS cells, "
            "min(rowid) FILTER (placed) AS first_row, max(rowid) AS last_row, "
            f"count(*) FILTER (NOT placed) AS unplaced {markers} "
            "FROM (SELECT *, rowid, x IS NOT NULL AND y IS NOT NULL AS placed FROM scratch.cells) GROUP BY ALL "
            "ORDER BY ALL"
        ).df()

    def write_cells(
        self, groups: pd.DataFrame, markers: Sequence[int], call_names: Sequence[str], max_types: int
    ) -> list[str]:
        """Write the cells of `groups` (keys and `sample`), in order, and return the names of their types.

        With `call_names`, a cell's type is the list of its positive calls.
        """
        spans = groups.groupby("sample").agg({"first_row": "min", "last_row": "max", "cells": "sum"}).astype(int)
        kept = groups[[*self.keys, "sample"]].join(spans["first_row"], on="sample")
        self.writer.connection.register("kept", kept.astype(dict.fromkeys(self.keys, "string")))
        matches = " AND ".join(f"c.{key} IS NOT DISTINCT FROM k.{key}" for key in self.keys)
        calls = [f"if(m{n} = 1, {literal(name)}, NULL)" for n, name in zip(markers, call_names, strict=False)]
        type_name = _positives(calls) if calls else "cell_type"
        self.run(
            f"CREATE TEMP VIEW chosen AS SELECT c.*, c.rowid AS row, first_row, k.sample::INTEGER AS sample, "
            f"if(lower({type_name}) IN ({MISSING_SQL}), NULL, {type_name}) AS type_name "
            f"FROM scratch.cells c JOIN kept k ON {matches} WHERE x IS NOT NULL AND y IS NOT NULL"
        )
        types = number_types(self.writer, "chosen", max_types)
        renumbered = "".join(f", m{old} AS m{new}" for new, old in enumerate(markers))
        renumbered += "".join(f", {name}" for name in self.lists)
        at_once = _WIDE_CELLS_SORTED_AT_ONCE if self.lists else _CELLS_SORTED_AT_ONCE
        for number, rows in enumerate(_pieces(spans, at_once)):
            self.run(
                f"{'INSERT INTO cells' if number else 'CREATE TABLE cells AS'} SELECT sample, row::INTEGER AS cell, "
                "coalesce(cell_id, (row + 1 - first_row)::VARCHAR) AS cell_id, x, y, "
                f"coalesce(code, -1)::SMALLINT AS cell_type {renumbered} FROM chosen LEFT JOIN types USING (type_name) "
                f"WHERE sample BETWEEN {rows.index[0]} AND {rows.index[-1]} "
                f"AND row BETWEEN {rows['first_row'].min()} AND {rows['last_row'].max()} ORDER BY sample, cell"
            )
        self.writer.meta["tables"].append("cells")
        return types

    def repeated_cell_id(self) -> tuple[int, str] | None:
        """A sample, and a cell id that it has twice."""
        return self.run(
            "SELECT sample, cell_id FROM cells GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL LIMIT 1"
        ).fetchone()

    def doubled_sample(self) -> int | None:
        """A sample whose cells all come at least twice, in place and in every value."""
        found = self.run(
            "SELECT sample FROM (SELECT sample, hash(*COLUMNS(* EXCLUDE (cell, cell_id))) AS content FROM cells) "
            "GROUP BY sample HAVING count(*) >= 2 * count(DISTINCT content) ORDER BY sample LIMIT 1"
        ).fetchone()
        return found[0] if found else None
