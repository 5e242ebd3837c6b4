"""Which of the given files, and of those in the given folders, hold cells."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stratascope.errors import InputError
from stratascope.readers.options import ImportOptions
from stratascope.readers.platforms import PLAIN, recognise
from stratascope.readers.positions import names_a_position
from stratascope.readers.sources import from_table_file, stem
from stratascope.readers.tables import PARQUET, TEXT
from stratascope.readers.transcripts import PAIRS
from stratascope.readers.values import match_column

ENDINGS = (*TEXT, *PARQUET, ".h5ad", ".h5")
NO_CELLS = "no table of cells"
_NOT_CELLS = re.compile(
    r"(?i)^(panel|images|markers|clinical|readme|licen[cs]e|log)\.|_summary\.|_(score|tissue_seg)_data|^[.~]|^__MACOSX"
)
_TABLE_FOLDERS = ("intensities", "quantification")  # steinbock's and MCMICRO's
_MERGED = re.compile(r"(?i)merge.*cell_seg_data|consolidated_data")  # inForm's and phenoptr's, of the files beside them
# Several tables may measure the same cells. The best kind comes first.
_KINDS = (
    "cells",
    "cell",
    "cellring",
    "compensated",
    "nuclei",
    "nucleiring",
    "cytoplasm",
    "cyto",
    "cytoring",
    "uncompensated",
)
_SEGMENTERS = "unmicst|ilastik|mesmer|cellpose|cypository|stardist"  # MCMICRO's
_KIND = re.compile(
    rf"(?i)(?P<image>.*?)(?P<segmenter>--(?:{_SEGMENTERS}).*?)?(?:^|_)(?P<kind>{'|'.join(_KINDS)})(?:mask)?"
)


def _tables_in(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in (*ENDINGS, ".zarr")
        and not _NOT_CELLS.search(path.name)
        and (path.suffix.lower() != ".h5" or counts_token(path))
    ]


def counts_token(path: Path) -> str | None:
    is_matrix = path.suffix.lower() == ".h5" or "cell_feature_matrix" not in path.name.lower()
    return next((token for token in PAIRS if token in stem(path).lower() and is_matrix), None)


def cells_of(counts: Path, token: str) -> Path | None:
    """The table beside a file of counts."""
    wanted = stem(counts).lower().replace(token, PAIRS[token][1])
    return next((path for path in _tables_in(counts.parent) if stem(path).lower() == wanted), None)


def _counts_in(folder: Path) -> dict[str, Path]:
    """Each file of counts, by the stem of its cells' table."""
    tokens = {path: counts_token(path) for path in _tables_in(folder)}
    return {stem(cells): path for path, token in tokens.items() if token and (cells := cells_of(path, token))}


def has_cells(columns: Sequence[str], options: ImportOptions) -> bool:
    has_position = any(map(names_a_position, columns)) or match_column(options.x or "x", columns)
    return bool(has_position) or recognise(columns) is not PLAIN


def is_table_of_cells(path: Path, options: ImportOptions) -> bool:
    if path.suffix.lower() in (".h5ad", ".zarr"):
        return True
    with suppress(InputError):
        return has_cells(list(from_table_file(path, options).head), options)
    return False


def _found_in(folder: Path, options: ImportOptions) -> dict[Path, bool]:
    """Tables, and whether each lies among cells. Inner folders count only where this one has no cells."""
    if own := next((folder / name for name in _TABLE_FOLDERS if (folder / name).is_dir()), None):
        return dict.fromkeys(_tables_in(own), True)
    here = _tables_in(folder)
    if (counts := list(filter(counts_token, here))) or any(is_table_of_cells(path, options) for path in here):
        return dict.fromkeys(counts or here, True)
    found = dict.fromkeys(here, False)
    for inner in sorted(folder.iterdir()):
        if inner.is_dir() and not inner.is_symlink() and not _NOT_CELLS.search(inner.name):
            found |= _found_in(inner, options)
    return found


def _without_repeats(files: list[Path], in_folder: set[Path]) -> list[Path]:
    """One table for each image's cells."""
    merged = {path.parent for path in in_folder if _MERGED.search(path.name)}
    files = [path for path in files if _MERGED.search(path.name) or path not in in_folder or path.parent not in merged]
    kinds = {path: found for path in files if (found := _KIND.fullmatch(stem(path)))}
    ranks = {path: (_KINDS.index(found["kind"].lower()), found["segmenter"] or "") for path, found in kinds.items()}
    images = {
        path: (path.parent.parent if "compensated" in path.parent.name else path.parent, found["image"])
        for path, found in kinds.items()
    }
    best = {images[path]: ranks[path] for path in sorted(ranks, key=ranks.__getitem__, reverse=True)}
    return [path for path in files if path not in kinds or ranks[path] == best[images[path]]]


def cell_files(
    paths: Sequence[Path], clinical: Path | None, options: ImportOptions
) -> tuple[list[Path], dict[str, str]]:
    """The files to open, with counts standing for their pair; and why any other was passed over, by its name."""
    files, in_folder, passed = dict[Path, Path](), set[Path](), dict[str, str]()
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file or folder '{path}'.")
        found = [path]
        if path.is_dir() and path.suffix.lower() != ".zarr":
            tables = _found_in(path, options)
            tables = {file: own for file, own in tables.items() if not (clinical and file.samefile(clinical))}
            # Where none looks like cells, opening them tells why.
            if not (found := [file for file in tables if tables[file]] or list(tables)):
                raise InputError(f"The folder '{path}' holds no table of cells.")
            passed |= {str(file.relative_to(path)): NO_CELLS for file in sorted(tables.keys() - found)}
            in_folder.update(found)
        for file in found:
            if file.resolve() in files:
                raise InputError(f"The file '{file}' is given twice. Give it once.")
            files[file.resolve()] = file
    counts = {folder: _counts_in(folder) for folder in {file.parent for file in files.values()}}
    paired = list(dict.fromkeys(counts[file.parent].get(stem(file), file) for file in files.values()))
    kept = _without_repeats(paired, in_folder)
    return kept, passed | {
        path.name: "another file has the same cells" for path in sorted(set(paired).difference(kept))
    }
