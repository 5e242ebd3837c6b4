"""Files and folders that appear whole or not at all."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from stratascope.errors import InputError

FORMAT_VERSION = 2  # of workspaces and packs. A change needs a migration, and tests/stored must still open
_SCRATCH_PREFIX = ".writing-"
_IN_USE = ".in-use"
_own_scratch: set[Path] = set()


def clear_abandoned(folder: Path) -> None:
    """Remove the scratch folders whose process has died, which is when its lock falls."""
    for lock in folder.glob(f"{_SCRATCH_PREFIX}*/{_IN_USE}"):
        with suppress(OSError), FileLock(lock, blocking=False):
            shutil.rmtree(lock.parent)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A temporary folder on the same disk, so that what is made in it can be renamed into place."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        clear_abandoned(folder)
        scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=folder))
    except OSError as error:
        raise InputError(f"Cannot write in the folder {folder}: {error.strerror}.") from error
    _own_scratch.add(scratch)
    try:
        with FileLock(scratch / "claim"):
            (scratch / "claim").rename(scratch / _IN_USE)  # only once it is locked may others find it
            yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        _own_scratch.discard(scratch)


def clear_own_scratch() -> None:
    """For a process that is about to end without unwinding."""
    for scratch in list(_own_scratch):
        shutil.rmtree(scratch, ignore_errors=True)


def flush_to_disk(path: Path) -> None:
    """Without this, a power cut can leave a renamed file empty."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def write_whole(path: Path, content: bytes | str) -> None:
    """Readers see the old content or the new, never a part."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as draft:
        try:
            draft.write(content.encode() if isinstance(content, str) else content)
            draft.flush()
            Path(draft.name).chmod(path.parent.stat().st_mode & 0o666)
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def write_record(path: Path, content: dict[str, Any]) -> None:
    write_whole(path, json.dumps(content | {"format": FORMAT_VERSION}))


def checked_format(record: dict[str, Any], name: str) -> dict[str, Any]:
    if record["format"] > FORMAT_VERSION:
        raise InputError(f"'{name}' was written by a newer Stratascope. Upgrade to open it.")
    return record


def read_record(path: Path) -> dict[str, Any]:
    try:
        return checked_format(json.loads(path.read_text("utf-8")), str(path))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"'{path}' is damaged: {error}.") from error


@contextmanager
def new_file(target: str | Path, *endings: str) -> Iterator[Path]:
    """A draft that becomes the user's file `target`, which must not exist."""
    target = Path(target)
    if target.exists() or not target.parent.is_dir() or (endings and target.suffix.lower() not in endings):
        kind = f"{' or '.join(endings)} file".strip()
        raise InputError(f"Cannot write '{target}': it must be a new {kind}, in a folder that exists.")
    with scratch_in(target.parent) as scratch:
        yield (draft := scratch / f"draft{target.suffix}")
        draft.replace(target)
