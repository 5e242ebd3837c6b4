"""A zipped export. It has a pack's limits, and no name in it can lead out of the folder that it is unpacked to."""

import shutil
import zipfile
from pathlib import Path, PurePosixPath, PureWindowsPath

from stratascope.errors import InputError
from stratascope.readers.export_files import ENDINGS
from stratascope.readers.limits import MAX_ZIPPED_FILES, check_room, refuse_over
from stratascope.readers.tables import reading

_TRANSCRIPTS = ("transcripts", "tx_file", "boundaries", "polygons")  # most of an export's size, and of no use here


def is_zip(path: object) -> bool:
    return isinstance(path, str | Path) and Path(path).suffix.lower() == ".zip"


def safe_parts(name: str) -> tuple[str, ...]:
    """The folders and the file of a path that a stranger wrote."""
    parts = PurePosixPath(name.replace("\\", "/")).parts
    if PureWindowsPath(name).anchor or ".." in parts or not parts:
        raise InputError(f"The name '{name}' leads out of its folder, so nothing was read.")
    return parts


def _is_needed(parts: tuple[str, ...]) -> bool:
    name = parts[-1].lower()
    is_table = name.endswith(ENDINGS) and not any(word in name for word in _TRANSCRIPTS)
    return is_table or any(part.lower().endswith(".zarr") for part in parts[:-1])


def unpacked(path: Path, scratch: Path) -> Path:
    """A new folder in `scratch`, named as the zip is, with the files that may hold cells."""
    folder = scratch / safe_parts(path.stem)[-1]
    with reading(path), zipfile.ZipFile(path) as archive:
        refuse_over(len(archive.infolist()), MAX_ZIPPED_FILES, "files", path.name)
        members = {member: safe_parts(member.filename) for member in archive.infolist() if not member.is_dir()}
        members = {member: parts for member, parts in members.items() if _is_needed((folder.name, *parts))}
        if not members:
            raise InputError(f"'{path.name}' holds no table of cells.")
        folder.mkdir(parents=True)
        check_room(sum(member.file_size for member in members), folder)  # zipfile gives no more than is declared
        for member, parts in members.items():
            (target := folder.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
            try:
                with archive.open(member) as source, target.open("xb") as copy:
                    shutil.copyfileobj(source, copy)
            except RuntimeError as error:  # a password, or a way of compressing that Python lacks
                raise InputError(f"Cannot read '{path.name}': {error}. Unzip it, and give the folder.") from error
    return folder
