"""How large users' files may be. Each limit lies well above real use, and is checked before the file is read whole."""

import shutil
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO

from stratascope.errors import InputError

MAX_FILE_BYTES = 500 * 10**9
MAX_CELLS = 2 * 10**9
MAX_MARKERS = 20_000
MAX_COLUMNS = 25_000  # the markers, their controls and the rest
MAX_LINE_CHARACTERS = 2_000_000
MAX_CLINICAL_VALUES = 20_000_000
MAX_WHOLE_VALUES = 200_000_000  # of tables that are read whole: outputs, sheets and spots
MAX_COUNT_COLUMNS = 100_000  # a section's genes, which may be a whole genome's
MAX_COUNTS = 500_000_000
MAX_WORKBOOK_BYTES = 10**9
MAX_UNPACKED_BYTES = 500 * 10**9  # of a pack or a zip
MAX_ZIPPED_FILES = 20_000


def refuse_over(count: int, limit: int, what: str, file_name: str) -> None:
    if count > limit:
        raise InputError(f"'{file_name}' has more than {limit:,} {what}, which is the limit.")


def first_lines(file: IO[str], count: int | None, file_name: str) -> Iterator[str]:
    for line in islice(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), count):
        refuse_over(len(line), MAX_LINE_CHARACTERS, "characters in one line", file_name)
        yield line


def check_workbook(path: Path) -> None:
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    refuse_over(size, MAX_WORKBOOK_BYTES, "bytes, unpacked", path.name)


def check_room(size: int, folder: Path) -> None:
    if size > (room := min(MAX_UNPACKED_BYTES, shutil.disk_usage(folder).free)):
        raise InputError(f"Unpacked, this would take {size / 1e9:,.1f} GB, and the limit here is {room / 1e9:,.1f} GB.")
