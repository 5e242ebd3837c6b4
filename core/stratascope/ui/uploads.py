"""Files from a viewer: uploaded, or picked from the one folder that the server's owner allows."""

import os
from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from stratascope.readers.archives import is_zip, safe_parts, unpacked
from stratascope.readers.export_files import ENDINGS
from stratascope.readers.tables import PARQUET, SPREADSHEETS, TEXT
from stratascope.store.workspace import IMPORT_FOLDER_VARIABLE
from stratascope.ui.access import may_change

_ENDINGS = (*TEXT, *PARQUET, *SPREADSHEETS, ".h5ad")
_MAX_LISTED = 5000


def _scratch(key: str, contents: Hashable) -> Path:
    """A folder that lasts for as long as the control `key` has these contents."""
    folders = st.session_state.setdefault("uploads", {})
    if folders.get(key, (None,))[0] != contents:
        folders[key] = contents, TemporaryDirectory(prefix="stratascope-")
    return Path(folders[key][1].name)


def _saved(uploads: list[UploadedFile], key: str) -> list[Path]:
    """Side by side, as an export's files lay. Files that share a name get a folder each."""
    folder, seen, paths = _scratch(key, tuple(upload.file_id for upload in uploads)), Counter[object](), []
    for upload in uploads:
        seen[parts := safe_parts(upload.name)] += 1
        paths.append(path := folder.joinpath(f"upload {seen[parts]}", *parts))
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(upload.getbuffer())
    return paths


def pick_cells(help: str) -> list[Path]:
    """Files and folders of cells. A zip becomes a folder."""
    if st.toggle("Upload a whole folder", key="whole-folder"):
        uploads = st.file_uploader(
            "Cells", list(ENDINGS), accept_multiple_files="directory", key="upload-folder", help=help
        )
        saved = zip(_saved(uploads, "folder"), uploads, strict=True)
        return sorted({path.parents[max(len(safe_parts(upload.name)) - 2, 0)] for path, upload in saved})
    paths = pick_files("Cells", "cells", many=True, folders=True, endings=(*_ENDINGS, ".h5", ".zip"), help=help)
    return [_unzipped(path, number) if is_zip(path) else path for number, path in enumerate(paths)]


def _unzipped(path: Path, number: int) -> Path:
    folder = _scratch(f"zip {number}", (path, path.stat().st_mtime_ns))
    if not (whole := folder / "whole").exists():
        with TemporaryDirectory(dir=folder) as draft, st.spinner("Unzipping"):
            unpacked(path, Path(draft, "new")).parent.rename(whole)
    return next(whole.iterdir())


@st.cache_data(ttl=5, show_spinner=False)
def _listed(top: Path, folders: bool, endings: tuple[str, ...]) -> list[str]:
    def walk() -> Iterator[Path]:
        for folder, inner, files in os.walk(top):
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            yield from (Path(folder, name) for name in inner * folders)
            yield from (Path(folder, name) for name in sorted(files) if name.lower().endswith(endings))
            inner[:] = [name for name in inner if not name.lower().endswith(".zarr")]

    return [str(path.relative_to(top)) for path in islice(walk(), _MAX_LISTED) if path.resolve().is_relative_to(top)]


def allowed_folder() -> Path | None:
    return Path(folder).resolve() if (folder := os.environ.get(IMPORT_FOLDER_VARIABLE)) else None


def pick_files(
    label: str,
    key: str,
    *,
    many: bool,
    folders: bool = False,
    endings: tuple[str, ...] = _ENDINGS,
    help: str | None = None,
) -> list[Path]:
    """Paths on the server: of uploads, and of any files picked from the allowed folder."""
    uploads = st.file_uploader(label, list(endings), accept_multiple_files=many, key=f"upload-{key}", help=help)
    paths = _saved(uploads if isinstance(uploads, list) else list(filter(None, [uploads])), key)
    if may_change() and (top := allowed_folder()):
        names = _listed(top, folders, endings)
        picked = st.multiselect(
            "Or pick from the server's folder", names, key=f"pick-{key}", max_selections=None if many else 1
        )
        paths += [top / name for name in picked if name in names]
    return paths
