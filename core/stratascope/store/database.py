"""One DuckDB file: written under a temporary name, renamed when whole, and never changed."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

import duckdb
import pandas as pd
import pyarrow as pa
from filelock import FileLock

from stratascope.data.cautions import Caution
from stratascope.errors import InputError
from stratascope.store import format_1
from stratascope.store.files import FORMAT_VERSION, checked_format, flush_to_disk, scratch_in
from stratascope.store.tables import Specs, check_table

_OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_WRITING_MEMORY = "1500MB"
_READING_MEMORY = "400MB"
_DAMAGE = (
    duckdb.IOException,
    duckdb.CatalogException,
    duckdb.SerializationException,
    duckdb.InternalException,
    duckdb.FatalException,
)
_BATCH_ROWS = 100_000


def literal(text: str) -> str:
    """Text as a SQL constant, for the few places that take no parameter."""
    return "'" + text.replace("'", "''") + "'"


def batches_of(connection: duckdb.DuckDBPyConnection, sql: str, rows: int) -> Iterator[pa.RecordBatch]:
    """The first is empty, so that the columns are always known."""
    batches = connection.sql(sql).to_arrow_reader(rows)
    yield pa.RecordBatch.from_pylist([], batches.schema)
    yield from batches


class Writer:
    def __init__(self, folder: Path, memory: str) -> None:
        self.scratch = folder
        self.file = folder / "new.duckdb"
        self.connection = duckdb.connect(self.file, config={**_OFFLINE, "memory_limit": memory})
        self.connection.execute("SET enable_progress_bar = false")
        self.meta: dict[str, Any] = {"format": FORMAT_VERSION, "tables": []}

    def put(self, name: str, table: pd.DataFrame | pa.RecordBatchReader) -> None:
        """Store a table whose column names are ours, or add rows to it. NaN becomes NULL."""
        rows = pa.Table.from_pandas(table, preserve_index=False) if isinstance(table, pd.DataFrame) else table
        self.connection.register("incoming", rows)
        is_new = name not in self.meta["tables"]
        self.connection.execute(
            f"CREATE TABLE {name} AS FROM incoming" if is_new else f"INSERT INTO {name} FROM incoming"
        )
        self.connection.unregister("incoming")
        if is_new:
            self.meta["tables"].append(name)

    def check(self, specs: Specs) -> None:
        for name in self.meta["tables"]:
            described = self.connection.execute(f"DESCRIBE {name}").fetchall()
            (counts,) = self.connection.execute(f"SELECT count(COLUMNS(*)) FROM (FROM {name} LIMIT 1)").fetchall()
            columns = self.meta.get("columns", {}).get(name, [row[0] for row in described])
            types = [row[1] if count else None for row, count in zip(described, counts, strict=True)]
            check_table(specs, name, dict(zip(columns, types, strict=True)))

    def put_wide(self, name: str, table: pd.DataFrame) -> None:
        """Store a table whose column names are the user's, which DuckDB would not tell apart by case."""
        self.meta.setdefault("columns", {})[name] = list(table.columns)
        self.put(name, table.set_axis([f"c{position}" for position in range(table.shape[1])], axis=1))


def place(draft: Path, path: Path, *, replace: bool = False) -> None:
    """Rename a finished file into place, in one step that no other process can come between."""
    flush_to_disk(draft)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / ".lock"):
        if path.exists() and not replace:
            raise InputError(f"'{path.stem}' exists already. Choose another name, or delete it first.")
        draft.replace(path)


@contextmanager
def writer_in(folder: Path, memory: str = _WRITING_MEMORY) -> Iterator[Writer]:
    """Past `memory`, DuckDB spills to the folder."""
    try:
        with (writer := Writer(folder, memory)).connection:
            yield writer
    except duckdb.OutOfMemoryException as error:
        raise InputError(f"There is too little memory for this, so nothing was kept: {error}") from error
    except (duckdb.OperationalError, duckdb.FatalException) as error:
        raise InputError(f"Cannot write in the folder {folder.parent}, so nothing was kept: {error}") from error


@contextmanager
def writing(
    path: Path, workspace: Path, specs: Specs, *, replace: bool = False, memory: str = _WRITING_MEMORY
) -> Iterator[Writer]:
    """A new file, which appears at `path` when the block ends, if its tables are as `specs` has them."""
    with scratch_in(workspace) as scratch:
        with writer_in(scratch, memory) as writer:
            yield writer
            if writer.meta["format"] == FORMAT_VERSION:  # an older pack is stored as it came
                writer.check(specs)
            writer.meta["created"] = datetime.now(UTC).isoformat()
            writer.connection.execute("CREATE TABLE meta AS SELECT ? AS json", [json.dumps(writer.meta)])
            writer.connection.execute("CHECKPOINT")  # closing would do this too, but hides a failure
        place(writer.file, path, replace=replace)


@lru_cache(maxsize=256)
def _opened(kind: Any, path: Path, _version: tuple[int, int], **more: Any) -> Any:
    return kind(path, **more)


@lru_cache(maxsize=6)
def _kept_open(database: Database, _version: tuple[int, int]) -> duckdb.DuckDBPyConnection:
    """Connecting takes longer than most queries."""
    return database.connect({"memory_limit": _READING_MEMORY})


def _version_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


@dataclass(frozen=True)
class Database:
    """Each query has a cursor of its own, since threads cannot share one."""

    FOLDER: ClassVar[str]
    TABLES: ClassVar[Specs]
    path: Path

    @classmethod
    def open(cls, path: Path, **more: Any) -> Self:
        """The same object for as long as the file stays the same, so that what it has read is read once."""
        return _opened(cls, path, _version_of(path), **more)  # type: ignore[arg-type]

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise InputError(
                f"The file {self.path} is damaged or missing. Restore it, or delete it. {error}"
            ) from error

    def connect(self, config: dict[str, Any], **others: Path) -> duckdb.DuckDBPyConnection:
        """To this file, and others under the given names. Nothing else on the computer is within reach."""
        connection = duckdb.connect(config=_OFFLINE | config)
        for name, path in {"this": self.path, **others}.items():
            connection.execute(f"ATTACH {literal(str(path))} AS {name} (READ_ONLY, TYPE duckdb)")
        connection.execute("USE this; SET enable_progress_bar = false; SET enable_external_access = false")
        return connection

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> pd.DataFrame:
        with self._naming_damage(), _kept_open(self, _version_of(self.path)).cursor() as cursor:
            return cursor.execute(f"USE this; SET enable_progress_bar = false; {sql}", parameters).df()

    def scan(self, sql: str, rows: int, **others: Path) -> Iterator[pa.RecordBatch]:
        """A plain scan of a table too large to keep in memory. The first batch is empty."""
        with self._naming_damage(), self.connect({"memory_limit": _READING_MEMORY}, **others) as connection:
            yield from batches_of(connection, sql, rows)

    def stream(self, sql: str, **others: Path) -> Iterator[pd.DataFrame]:
        """A large result in pieces; always at least one, so that the columns are known."""
        with self._naming_damage(), self.connect({}, **others) as connection:
            yield from (batch.to_pandas() for batch in batches_of(connection, sql, _BATCH_ROWS))

    @cached_property
    def own_meta(self) -> dict[str, Any]:
        stored = checked_format(json.loads(self.query("SELECT json FROM meta").iat[0, 0]), str(self.path))
        return format_1.migrated_meta(stored) if stored["format"] == 1 else stored

    @property
    def meta(self) -> dict[str, Any]:
        """The file's description."""
        return self.own_meta

    @property
    def cautions(self) -> list[Caution]:
        return [Caution.from_json(stored) for stored in self.meta.get("warnings", [])]

    @property
    def identity(self) -> str:
        """What tells this file from a later one of its name."""
        return hashlib.sha256(self.own_meta["created"].encode()).hexdigest()[:12]

    @cached_property
    def _read(self) -> dict[str, pd.DataFrame]:
        return {}

    @cached_property
    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def has(self, name: str) -> bool:
        return name in self.meta["tables"]

    def table(self, name: str) -> pd.DataFrame:
        """A small table, whole. It is read once."""
        if name not in self._read:
            is_old = self.own_meta["format"] == 1
            self._read[name] = format_1.migrated_table(name, self._stored) if is_old else self._stored(name)
        return self._read[name].copy()

    def _stored(self, name: str) -> pd.DataFrame:
        table = self.query(f"FROM {name}")
        return table.set_axis(self.own_meta.get("columns", {}).get(name, table.columns), axis=1)
