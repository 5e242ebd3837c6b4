"""One DuckDB file: written under a temporary name, renamed when whole, and never changed."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import duckdb
import pandas as pd
import pyarrow as pa
from filelock import FileLock

from stratascope.errors import InputError
from stratascope.store.files import flush_to_disk, scratch_in

FORMAT_VERSION = 1
_OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_WRITING_MEMORY = "1500MB"  # past this DuckDB spills to disk
_BATCH_ROWS = 100_000


def literal(text: str) -> str:
    """Text as a SQL constant, for the few places that take no parameter."""
    return "'" + text.replace("'", "''") + "'"


class Writer:
    def __init__(self, folder: Path) -> None:
        self.scratch = folder
        self.file = folder / "new.duckdb"
        self.connection = duckdb.connect(self.file, config={**_OFFLINE, "memory_limit": _WRITING_MEMORY})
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
        self.meta["tables"] += [name] * is_new

    def put_wide(self, name: str, table: pd.DataFrame) -> None:
        """Store a table whose column names are the user's, which DuckDB would not tell apart by case."""
        self.meta.setdefault("columns", {})[name] = list(table.columns)
        self.put(name, table.set_axis([f"c{position}" for position in range(table.shape[1])], axis=1))


def place(draft: Path, path: Path, *, replace: bool = False) -> None:
    flush_to_disk(draft)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / ".lock"):
        if path.exists() and not replace:
            raise InputError(f"'{path.stem}' exists already. Choose another name, or delete it first.")
        draft.replace(path)


@contextmanager
def writing(path: Path, workspace: Path, *, replace: bool = False) -> Iterator[Writer]:
    with scratch_in(workspace) as scratch:
        try:
            with (writer := Writer(scratch)).connection as connection:
                yield writer
                writer.meta["created"] = datetime.now(UTC).isoformat()
                connection.execute("CREATE TABLE meta AS SELECT ? AS json", [json.dumps(writer.meta)])
                connection.execute("CHECKPOINT")  # closing would do this too, but hides a failure
        except (
            duckdb.IOException,
            duckdb.FatalException,
            duckdb.TransactionException,
            duckdb.OutOfMemoryException,
        ) as error:
            raise InputError(f"Cannot write to the workspace, and nothing was kept: {error}") from error
        place(writer.file, path, replace=replace)


@lru_cache(maxsize=256)
def _opened(kind: Any, path: Path, _version: tuple[int, int]) -> Any:
    return kind(path)


@dataclass(frozen=True)
class Database:
    """Each query opens its own connection: threads share none, and none outlives a replaced file."""

    path: Path

    @classmethod
    def open(cls, path: Path) -> Self:
        """The same object for as long as the file stays the same, so that what it has read is read once."""
        status = path.stat()
        return _opened(cls, path, (status.st_mtime_ns, status.st_size))  # type: ignore[arg-type]

    @contextmanager
    def connect(self, **others: Path) -> Iterator[duckdb.DuckDBPyConnection]:
        """Read this file, and others under the given names. Nothing else on the computer is within reach."""
        with duckdb.connect(config=_OFFLINE) as connection:
            for name, path in {"this": self.path, **others}.items():
                try:
                    connection.execute(f"ATTACH {literal(str(path))} AS {name} (READ_ONLY, TYPE duckdb)")
                except duckdb.Error as error:
                    raise InputError(f"'{path.name}' is damaged or missing: {error}") from error
            connection.execute("USE this; SET enable_progress_bar = false; SET enable_external_access = false")
            yield connection

    def query(self, sql: str, parameters: Sequence[Any] = (), **others: Path) -> pd.DataFrame:
        with self.connect(**others) as connection:
            try:
                return connection.execute(sql, parameters).df()
            except (duckdb.IOException, duckdb.CatalogException) as error:
                raise InputError(f"'{self.path.name}' is damaged: {error}") from error

    def stream(self, sql: str, **others: Path) -> Iterator[pd.DataFrame]:
        """A large result in pieces; always at least one, so that the columns are known."""
        with self.connect(**others) as connection:
            batches = connection.sql(sql).to_arrow_reader(_BATCH_ROWS)
            yield batches.schema.empty_table().to_pandas()
            for batch in batches:
                yield batch.to_pandas()

    @cached_property
    def meta(self) -> dict[str, Any]:
        meta = json.loads(self.query("SELECT json FROM meta").iat[0, 0])
        if meta["format"] > FORMAT_VERSION:
            raise InputError(f"'{self.path.name}' was written by a newer Stratascope. Upgrade to open it.")
        return meta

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
            table = self.query(f"FROM {name}")
            self._read[name] = table.set_axis(self.meta.get("columns", {}).get(name, table.columns), axis=1)
        return self._read[name].copy()
