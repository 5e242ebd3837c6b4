"""Whole exports, opened: the files that belong together become one source."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from stratascope.errors import InputError
from stratascope.readers.annotated import from_anndata, from_h5ad, from_spatialdata
from stratascope.readers.export_files import NO_CELLS, cell_files, cells_of, counts_token, has_cells, is_table_of_cells
from stratascope.readers.options import ImportOptions
from stratascope.readers.platforms import CELLPROFILER, CODEX, PLAIN, recognise
from stratascope.readers.sources import Source, from_frame, from_table_file, stem
from stratascope.readers.tables import TEXT, read_table
from stratascope.readers.transcripts import PAIRS
from stratascope.readers.values import columns_like, match_column, need_column


def _export_name(counts: Path, token: str) -> str:
    """What the files' names start with, or else their folder's."""
    folder = counts.resolve().parent
    prefix = stem(counts)[: stem(counts).lower().index(token)].strip("_-. ")
    return prefix or (folder.parent if folder.name == "outs" else folder).name


def _open_pair(counts: Path, token: str, options: ImportOptions) -> Source:
    platform, cells_token, join = PAIRS[token]
    if (cells := cells_of(counts, token)) is None:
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
    found = _beside(path, ".*(phenotypes|cluster_?ids?to_?names?)")
    if found is None or (names := read_table(found)).shape[1] != 2:
        return source
    return replace(source, type_names=dict([names.columns, *names.dropna().to_numpy()]))


def _open(path: Path, options: ImportOptions) -> Source:
    if (token := counts_token(path)) and (cells_of(path, token) or not is_table_of_cells(path, options)):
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
        name = f"{folder.removesuffix(f'/{source.name}')}/{source.name}"
        yield path, replace(source, name=name, folder=folder) if len(opened) > 1 else source


def open_sources(
    inputs: Sequence[Any], options: ImportOptions, clinical: Path | None = None
) -> tuple[list[Source], dict[str, str]]:
    """Each input is a path, a DataFrame or an AnnData. Also gives why any file was passed over, by its name."""
    sources = [
        (from_frame if isinstance(item, pd.DataFrame) else from_anndata)(item, f"table {number}", options)
        for number, item in enumerate(inputs, 1)
        if not isinstance(item, str | Path)
    ]
    files, passed = cell_files([Path(item) for item in inputs if isinstance(item, str | Path)], clinical, options)
    by_name = dict[str, dict[Path, Source]]()
    for path in files:
        source = _open(path, options)
        by_name.setdefault(source.name, {})[path] = source
    opened = dict(pair for alike in by_name.values() for pair in _of_one_name(alike, options))
    has_platform = any(recognise(list(source.head)) is not PLAIN for source in opened.values())
    for path, source in opened.items():
        # Beside a platform's tables lie lists of its images, channels and settings.
        if has_platform and not (source.markers or has_cells(list(source.head), options)):
            passed[path.name] = NO_CELLS
        else:
            sources.append(source)
    return sources, passed
