"""Files from a viewer: uploaded, or picked from the one folder that the server's owner allows."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from stratascope.readers.tables import PARQUET, SPREADSHEETS, TEXT
from stratascope.store.workspace import IMPORT_FOLDER_VARIABLE
from stratascope.ui.access import may_change

_ENDINGS = (*TEXT, *PARQUET, *SPREADSHEETS, ".h5ad")
_MAX_LISTED = 5000


def _saved(upload: UploadedFile) -> Path:
    """A folder each, since files may share a name. They go when the session does."""
    if "uploads" not in st.session_state:
        st.session_state["uploads"] = TemporaryDirectory(prefix="stratascope-"), {}
    folder, numbers = st.session_state["uploads"]
    number = numbers.setdefault(upload.file_id, len(numbers) + 1)
    path = Path(folder.name, f"upload {number}", PureWindowsPath(upload.name).name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(upload.getbuffer())
    return path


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
    paths = [_saved(upload) for upload in (uploads if isinstance(uploads, list) else filter(None, [uploads]))]
    if may_change() and (top := allowed_folder()):
        names = _listed(top, folders, endings)
        picked = st.multiselect(
            "Or pick from the server's folder", names, key=f"pick-{key}", max_selections=None if many else 1
        )
        paths += [top / name for name in picked if name in names]
    return paths
