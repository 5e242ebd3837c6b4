"""A cohort and its runs in one file: a zip of Parquet tables, with a manifest of their checksums.

Unpacking builds new DuckDB files from the tables, so nothing in a pack is ever run, and no path in it is ever used.
"""

import hashlib
import json
import re
import secrets
import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from pyarrow import parquet

from stratascope.errors import InputError, counted
from stratascope.readers.limits import MAX_ZIPPED_FILES, check_room
from stratascope.results.findings import findings
from stratascope.results.screens import screen_findings
from stratascope.settings import ShareOptions
from stratascope.sharing.contents import write_contents
from stratascope.store import derived
from stratascope.store.cohort import Addition, Cohort
from stratascope.store.database import writing
from stratascope.store.derived import Screen
from stratascope.store.files import FORMAT_VERSION, new_file, scratch_in
from stratascope.store.preferences import preferences_of
from stratascope.store.run import Analysis, Run
from stratascope.store.sections import ExpressionRun, Sections
from stratascope.store.tables import Column, Specs
from stratascope.store.workspace import Workspace

_MAX_MANIFEST_BYTES = 50 * 10**6
_MANIFEST = "manifest.json"
_SIGNATURE = "stratascope-pack"
_KINDS: dict[str, type[Cohort | Sections]] = {"cells": Cohort, "sections": Sections}
_RUN_PART = re.compile(r"run-(\d{1,4})/(run|evidence|enrichment|subgroup-[0-9a-f]{16})")
_COHORT_PART = re.compile(r"cohort|addition-[1-9]\d{0,3}")
_DERIVED_PART = re.compile(r"(measurements|map)-[0-9a-f]{16}|screen-\d{6}|clusters-0")
_TABLE = re.compile(r"[a-z_]{1,30}")


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def pack(workspace: Workspace, name: str, target: str | Path, options: ShareOptions) -> list[str]:
    """Write the file, and return notes for the sender."""
    cohort, runs = workspace.any_cohort(name), workspace.all_runs(name)[::-1]
    with new_file(target) as draft, zipfile.ZipFile(draft, "w") as archive:
        screens = Screen.all_of(cohort) if isinstance(cohort, Cohort) else []
        contents, files = write_contents(cohort, runs, screens, options, draft.parent), {}
        for path in sorted(draft.parent.glob("**/*.parquet")):
            member = path.relative_to(draft.parent).as_posix()
            # A bare ZipInfo carries no date.
            with path.open("rb") as file, archive.open(zipfile.ZipInfo(member), "w", force_zip64=True) as copy:
                files[member] = hashlib.file_digest(file, "sha256").hexdigest()
                file.seek(0)
                shutil.copyfileobj(file, copy)
        kind = "cells" if isinstance(cohort, Cohort) else "sections"
        body = {"name": name, "kind": kind, "parts": contents.parts, "files": files}
        manifest = {"format": _SIGNATURE, "version": FORMAT_VERSION, "contents": body, "sha256": _checksum(body)}
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))
    return contents.notes


def _checked_manifest(archive: zipfile.ZipFile, workspace: Workspace) -> dict[str, Any]:
    members = archive.infolist()
    if _MANIFEST not in archive.namelist() or archive.getinfo(_MANIFEST).file_size > _MAX_MANIFEST_BYTES:
        raise ValueError("it has no manifest")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != _SIGNATURE:
        raise ValueError("its manifest is another program's")
    if manifest["version"] > FORMAT_VERSION:
        raise InputError("This pack was made by a newer Stratascope. Upgrade to open it.")
    if _checksum(body := manifest["contents"]) != manifest["sha256"]:
        raise ValueError("its manifest fails its checksum")
    tables = [(part, table) for part, meta in body["parts"].items() for table in meta["tables"]]
    if not all(
        any(kind.fullmatch(part) for kind in (_COHORT_PART, _DERIVED_PART, _RUN_PART)) and _TABLE.fullmatch(table)
        for part, table in tables
    ):
        raise ValueError("it names a part that no pack has")
    listed = sorted(f"{part}/{table}.parquet" for part, table in tables)
    if listed != sorted(body["files"]) or sorted([*listed, _MANIFEST]) != sorted(archive.namelist()):
        raise ValueError("its files are not those that its manifest lists")
    if len(members) > MAX_ZIPPED_FILES or any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError(f"it has over {MAX_ZIPPED_FILES:,} files, or was zipped again")
    size = 0
    for member in listed:
        with archive.open(member) as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != body["files"][member]:  # type: ignore[call-overload]
                raise ValueError(f"'{member}' fails its checksum")
            layout = parquet.read_metadata(file)
            groups = (layout.row_group(n).total_byte_size for n in range(layout.num_row_groups))
            size += max(sum(groups), 4 * layout.num_rows * layout.num_columns)
    check_room(size, workspace.folder)
    return body | {"version": manifest["version"]}


def build(
    parts: dict[str, Any],
    opened: Callable[[str], IO[bytes]],
    workspace: Workspace,
    path: Path,
    kind: type[Cohort | Sections],
    version: int = FORMAT_VERSION,
) -> None:
    """Write the parts as the cohort `path` of an empty workspace, with their runs. `version` is their format."""

    def write(part: str, target: Path, specs: Specs, **more: Any) -> None:
        with writing(target, workspace.folder, specs) as writer:
            for name in parts[part]["tables"]:
                with opened(f"{part}/{name}.parquet") as file:
                    table = parquet.ParquetFile(file)
                    if name in specs and Column.CLINICAL in specs[name].columns.values():
                        writer.put_wide(name, table.read().to_pandas(ignore_metadata=True))
                    else:
                        writer.put(name, pa.RecordBatchReader.from_batches(table.schema_arrow, table.iter_batches()))
            writer.meta = parts[part] | more | writer.meta | {"format": version}

    def notes(part: str) -> list[str]:
        return ["Unpacked from a pack.", *parts[part]["notes"]]

    write("cohort", path, kind.TABLES, secret=secrets.token_hex(), notes=notes("cohort"))
    cohort, runs = kind(path), dict[str, Path]()
    for number in range(1, 1 + sum(part.startswith("addition-") for part in parts)):
        write(part := f"addition-{number}", Cohort(path).addition_path(number), Addition.TABLES, notes=notes(part))
    for part in filter(_DERIVED_PART.fullmatch, parts):
        write(part, Cohort(path).beside(derived.FOLDER) / f"{part}.duckdb", derived.Derived.TABLES)
    for found in filter(None, map(_RUN_PART.fullmatch, parts)):
        if found[1] not in runs:
            runs[found[1]] = workspace.new_run_path(cohort, cohort.digest)
        specs = Analysis.TABLES if found[2] != "run" else Run.TABLES if kind is Cohort else ExpressionRun.TABLES
        write(found[0], runs[found[1]].with_stem(found[2]), specs, cohort=cohort.identity, cohort_sha256=cohort.digest)


def _read_through(workspace: Workspace, name: str) -> None:
    """Fail on what pages would fail on."""
    cohort = workspace.any_cohort(name)
    if isinstance(cohort, Cohort):
        cohort.samples.loc[:, ["sample_id", "cells"]].join(cohort.clinical[[]], on=cohort.samples["patient_id"])
        preferences_of(cohort)
        for info in cohort.outcomes.values():
            cohort.outcome(info, cohort.clinical.index)
        for screen in Screen.all_of(cohort):
            screen_findings(screen)
    for run in workspace.all_runs(name):
        findings(run)


def unpack(workspace: Workspace, source: str | Path, name: str | None) -> list[str]:
    """Check the whole pack, build it in a scratch workspace, and only then move it in."""
    with Path(source).open("rb") as file, scratch_in(workspace.folder) as scratch:
        draft = Workspace(scratch)
        try:
            with zipfile.ZipFile(file) as archive:
                body = _checked_manifest(archive, workspace)
                name, kind = name or body["name"], _KINDS[body["kind"]]
                workspace.new_cohort_path(name, kind)  # a name that is taken is refused before the work
                build(body["parts"], archive.open, draft, draft.new_cohort_path(name, kind), kind, body["version"])
                _read_through(draft, name)
        except InputError:
            raise
        except Exception as error:  # a stranger's file can fail in any way
            cause = error if isinstance(error, ValueError | zipfile.BadZipFile) else repr(error)
            raise InputError(f"'{Path(source).name}' is damaged or is not a Stratascope pack: {cause}.") from error
        runs = draft.all_runs(name)
        workspace.adopt(draft, name)
    return [f"Unpacked the cohort '{name}', with {counted(len(runs), 'run')}."]
