"""Whole exports: which of a folder's files hold cells, and which files belong together."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from stratascope.errors import InputError
from stratascope.readers.annotated import from_anndata, from_h5ad, from_spatialdata
from stratascope.readers.options import ImportOptions
from stratascope.readers.platforms import CELLPROFILER, CODEX, PLAIN, recognise
from stratascope.readers.positions import names_a_position
from stratascope.readers.sources import Source, from_frame, from_table_file, stem
from stratascope.readers.tables import PARQUET, TEXT, read_table
from stratascope.readers.transcripts import PAIRS
from stratascope.readers.values import columns_like, match_column, need_column

ENDINGS = (*TEXT, *PARQUET, ".h5ad", ".h5")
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
        and (path.suffix.lower() != ".h5" or _counts_token(path))
    ]


def _counts_token(path: Path) -> str | None:
    is_matrix = path.suffix.lower() == ".h5" or "cell_feature_matrix" not in path.name.lower()
    return next((token for token in PAIRS if token in stem(path).lower() and is_matrix), None)


def _cells_of(counts: Path, token: str) -> Path | None:
    """The table beside a file of counts."""
    wanted = stem(counts).lower().replace(token, PAIRS[token][1])
    return next((path for path in _tables_in(counts.parent) if stem(path).lower() == wanted), None)


def _counts_in(folder: Path) -> dict[str, Path]:
    """Each file of counts, by the stem of its cells' table."""
    tokens = {path: _counts_token(path) for path in _tables_in(folder)}
    return {stem(cells): path for path, token in tokens.items() if token and (cells := _cells_of(path, token))}


def _has_cells(columns: Sequence[str], options: ImportOptions) -> bool:
    has_position = any(map(names_a_position, columns)) or match_column(options.x or "x", columns)
    return bool(has_position) or recognise(columns) is not PLAIN


def _is_table_of_cells(path: Path, options: ImportOptions) -> bool:
    with suppress(InputError):
        return path.suffix.lower() in (".h5ad", ".zarr") or _has_cells(
            list(from_table_file(path, options).head), options
        )
    return False


def _found_in(folder: Path, options: ImportOptions) -> list[Path]:
    """The tables of a folder that has cells; else those of the folders within it that have."""
    if own := next((folder / name for name in _TABLE_FOLDERS if (folder / name).is_dir()), None):
        return _tables_in(own)
    if counts := list(filter(_counts_token, here := _tables_in(folder))):
        return counts
    if any(_is_table_of_cells(path, options) for path in here):
        return here
    inner = (path for path in sorted(folder.iterdir()) if path.is_dir() and not path.is_symlink())
    return [file for path in inner if not _NOT_CELLS.search(path.name) for file in _found_in(path, options)]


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


def _export_name(counts: Path, token: str) -> str:
    """What the files' names start with, or else their folder's."""
    folder = counts.resolve().parent
    prefix = stem(counts)[: stem(counts).lower().index(token)].strip("_-. ")
    return prefix or (folder.parent if folder.name == "outs" else folder).name


def _open_pair(counts: Path, token: str, options: ImportOptions) -> Source:
    platform, cells_token, join = PAIRS[token]
    if (cells := _cells_of(counts, token)) is None:
        raise InputError(
            f"'{counts.name}' has {platform.name}'s counts. Their positions, in '{cells_token}', must lie beside it."
        )
    return replace(join(from_table_file(cells, options), counts, options), name=_export_name(counts, token))


def _beside(path: Path, pattern: str) -> Path | None:
    named = (own for own in sorted(path.parent.iterdir()) if re.fullmatch(f"(?i){pattern}", stem(own)))
    return next((own for own in named if own.suffix.lower() in TEXT and own != path), None)


def _with_cellprofilers_names(source: Source, path: Path) -> Source:
    """Images take their file's name. The IMC pipeline stacks its panel's `full` channels in order of mass."""
    if found := _beside(path, f"{re.escape(stem(path).rpartition('_')[0])}_?image"):
        images = read_table(found)
        number, files = match_column("ImageNumber", images), columns_like(["filename.*"], images)
        if number and (file := next((column for column in files if images[column].dropna().is_unique), None)):
            source = replace(source, image_names=images.set_index(number)[file].dropna().to_dict())
    if found := _beside(path, "panel"):
        panel, channels = read_table(found), columns_like([r"intensitymeanintensityfullstack\D*\d+"], source.head)
        if len(columns := columns_like(["metaltag", "target", "full"], panel)) == 3:
            metal, target, is_stacked = (panel[column] for column in columns)
            masses = pd.to_numeric(metal.str.extract(r"(\d+)")[0])[is_stacked == "1"].sort_values(kind="stable")
            names = target.where(target.notna() & ~target.duplicated(keep=False), metal)[masses.index]
            channels.sort(key=lambda column: int(re.findall(r"\d+", column)[-1]))
            if len(names) == len(channels):
                source = replace(source, renames=dict(zip(channels, names, strict=True)))
    return source


def _with_codex_names(source: Source, path: Path) -> Source:
    """A list of clusters' numbers and names, with or without a header."""
    if (found := _beside(path, ".*(phenotypes|cluster_?ids?to_?names?)")) and (names := read_table(found)).shape[
        1
    ] == 2:
        return replace(source, type_names=dict([names.columns, *names.dropna().to_numpy()]))
    return source


def _open(path: Path, options: ImportOptions) -> Source:
    if token := _counts_token(path):
        return _open_pair(path, token, options)
    if path.suffix.lower() in (".zarr", ".h5ad"):
        return (from_spatialdata if path.suffix.lower() == ".zarr" else from_h5ad)(path, options)
    source = from_table_file(path, options)
    if (platform := recognise(list(source.head))) is CELLPROFILER:
        return _with_cellprofilers_names(source, path)
    return _with_codex_names(source, path) if platform is CODEX else source


def _join_steinbock(intensities: Path, regionprops: Path, options: ImportOptions) -> Source:
    values, places = (
        table.rename(columns={need_column("Object", table, f"'{path.name}'"): "Object"})
        for path in (intensities, regionprops)
        for table in [read_table(path, encoding=options.encoding)]
    )
    if sorted(values["Object"].fillna("")) != sorted(places["Object"].fillna("")):
        raise InputError(f"The intensities and regionprops of '{intensities.name}' do not list the same objects.")
    joined = from_frame(values.merge(places, on="Object"), stem(intensities), options, is_text=True)
    return replace(joined, markers=list(values.columns.drop("Object")))


def _telling_folders(paths: list[Path]) -> list[str]:
    """For files of one name, as few of their last folders as tell them apart; in one folder, their endings."""
    folders = [path.absolute().parent.parts for path in paths]
    for depth in range(1, max(map(len, folders)) + 1):
        if len(set(names := ["/".join(parts[-depth:]) for parts in folders])) == len(paths):
            return names
    return [f"{number} {path.suffix[1:]}" for number, path in enumerate(paths, 1)]


def _of_one_name(opened: dict[Path, Source], options: ImportOptions) -> Iterator[tuple[Path, Source]]:
    """steinbock's twins are joined, and any others told apart."""
    has_centroid = {path: match_column("centroid-0", source.head) is not None for path, source in opened.items()}
    twins = {path: path.parents[1] / "regionprops" / path.name for path in opened if path.parent.name == "intensities"}
    if sorted(has_centroid.values()) == [False, True]:
        twins = {min(opened, key=has_centroid.__getitem__): max(opened, key=has_centroid.__getitem__)}
    twins = {path: twin for path, twin in twins.items() if twin.exists()}
    opened = {path: source for path, source in opened.items() if path not in twins.values()}
    opened |= {path: _join_steinbock(path, twin, options) for path, twin in twins.items()}
    for (path, source), folder in zip(opened.items(), _telling_folders(list(opened)), strict=True):
        yield path, replace(source, name=f"{folder}/{source.name}", folder=folder) if len(opened) > 1 else source


def _files(paths: Sequence[Path], clinical: Path | None, options: ImportOptions) -> tuple[list[Path], set[Path]]:
    """Every file, and those that were found in folders."""
    files, in_folder = dict[Path, Path](), set[Path]()
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file or folder '{path}'.")
        found = [path]
        if path.is_dir() and path.suffix.lower() != ".zarr":
            found = _found_in(path, options) or _tables_in(path)
            found = [file for file in found if not (clinical and file.resolve() == clinical.resolve())]
            if not found:
                raise InputError(f"The folder '{path}' holds no table of cells.")
            in_folder.update(found)
        for file in found:
            if file.resolve() in files:
                raise InputError(f"The file '{file}' is given twice. Give it once.")
            files[file.resolve()] = file
    counts = {folder: _counts_in(folder) for folder in {file.parent for file in files.values()}}
    return list(dict.fromkeys(counts[file.parent].get(stem(file), file) for file in files.values())), in_folder


def open_sources(
    inputs: Sequence[Any], options: ImportOptions, clinical: Path | None = None
) -> tuple[list[Source], dict[str, str]]:
    """Each input is a path, a DataFrame or an AnnData. Also gives why any file was passed over, by its name."""
    sources = [
        (from_frame if isinstance(item, pd.DataFrame) else from_anndata)(item, f"table {number}", options)
        for number, item in enumerate(inputs, 1)
        if not isinstance(item, str | Path)
    ]
    files, in_folder = _files([Path(item) for item in inputs if isinstance(item, str | Path)], clinical, options)
    kept, by_name = _without_repeats(files, in_folder), dict[str, dict[Path, Source]]()
    passed = {path.name: "another file has the same cells" for path in sorted(set(files).difference(kept))}
    for path in kept:
        source = _open(path, options)
        by_name.setdefault(source.name, {})[path] = source
    opened = dict(pair for alike in by_name.values() for pair in _of_one_name(alike, options))
    has_platform = any(recognise(list(source.head)) is not PLAIN for source in opened.values())
    for path, source in opened.items():
        # Beside a platform's tables lie lists of its images, channels and settings.
        if has_platform and not (source.markers or _has_cells(list(source.head), options)):
            passed[path.name] = "no table of cells"
        else:
            sources.append(source)
    return sources, passed
