"""Each platform's table of cells, described once: how it is recognised, and which of its columns is what."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stratascope.readers.column_names import BATCH_NAMES, CELL_ID_NAMES, CELL_TYPE_NAMES
from stratascope.readers.values import columns_like, key, present, rough_numbers, to_numbers, words

# Channels and probes that measure no target, on any platform.
_CONTROL = re.compile(
    r"(blank|empty|autofluorescence)\b.*|(neg ?prb|negative|system ?control|false ?code) ?\d+|blank\d+"
    r"|(neg ?control ?(probe|codeword)|(unassigned|deprecated) ?codeword|intergenic|antisense) .*"
)
_GAP = r"[\s._:]+"
_PART = "(?P<part>Cell|Nucleus|Cytoplasm|Membrane)"


@dataclass(frozen=True, kw_only=True)
class Platform:
    """Roles are patterns of a column's `key`, the likeliest first."""

    name: str | None = None
    signs: Sequence[str] = ()  # each is in its table
    image: Sequence[str] = ()  # a cell's image is the first of these that it has; none: guess as for a plain table
    slide: Sequence[str] = ()  # what images lie on, where their names may repeat
    numbers_images: bool = False  # from 1 in each file
    numbers_cells_by_image: bool = False
    batch: Sequence[str] = BATCH_NAMES
    cell_id: Sequence[str] = CELL_ID_NAMES
    cell_type: Sequence[str] = CELL_TYPE_NAMES
    phenotypes: Callable[[pd.DataFrame], dict[str, str]] = lambda head: {}  # calls that make up a type: name to column
    row_kind: Sequence[str] = ()  # where not every row is a cell
    x: Sequence[str] = ()
    y: Sequence[str] = ()
    microns: Callable[[pd.DataFrame], float | None] = lambda head: None  # in a unit of the positions
    markers: Callable[[list[str]], dict[str, str]] = lambda columns: {}  # name to column; none: guess
    may_be_markers: Callable[[list[str]], list[str]] = list  # the columns to guess among
    counts_file: str | None = None  # where its markers are, if not in this table


def is_control(name: str) -> bool:
    return bool(_CONTROL.fullmatch(" ".join(words(name))))


def _one_mean_each(columns: Sequence[str], *patterns: str, whole: str = "cell") -> dict[str, str]:
    """Each marker's whole-cell mean; where there is none, its mean in each compartment."""
    found: dict[str, dict[str, str]] = {}
    for column in columns:
        if match := next(filter(None, (re.fullmatch(p, column, re.IGNORECASE) for p in patterns)), None):
            marker = re.sub(r"[.\s]+", " ", match["marker"]) if ".." in column else match["marker"]
            found.setdefault(marker.strip(), {}).setdefault(key(match.groupdict().get("part") or whole), column)
    markers = {}
    for marker, parts in found.items():
        if whole in parts or len(parts) == 1:
            markers[marker] = parts.get(whole) or next(iter(parts.values()))
        else:
            markers |= {f"{marker} {part}": column for part, column in parts.items()}
    return markers


def _qupath_markers(columns: list[str]) -> dict[str, str]:
    """Not the means over a cell's neighbours, or over a shape around it."""
    return _one_mean_each(
        [
            column
            for column in columns
            if not re.match(r"(?i)(smoothed|cluster|delaunay|circle|square)\b.*:.*:", column)
        ],
        rf"(?:ROI|{_PART}):[^:]*per.pixel:[\s_]*(?P<marker>.+):[\s_]*Mean",
        rf"(?P<marker>.+?):[\s_]*{_PART}:[\s_]*Mean",
        rf"{_PART}:[\s_]*(?P<marker>.+?):?[\s_]+mean",
        r"(?P<marker>[^:]+):[\s_]*Mean",
    )


def _halo_markers(columns: list[str]) -> dict[str, str]:
    intensities = _one_mean_each(columns, rf"(?P<marker>.+?){_GAP}{_PART}{_GAP}Intensity")
    return intensities or _one_mean_each(columns, rf"(?P<marker>.+?){_GAP}Positive(?:{_GAP}Classification)?")


def _halo_phenotypes(head: pd.DataFrame) -> dict[str, str]:
    """The user names them, so they are known only as the 0/1 columns that are none of HALO's own."""
    own = "positive|classifi|intensity|completeness|area|perimeter|roundness|^([xy]m(in|ax)|(object|spot)id)$"
    own += "|^(analysis|image|spot|tma|sample|patient)"
    numbers = rough_numbers(others := head[[column for column in head if not re.search(own, key(column))]])
    is_call = (np.isin(numbers, [0, 1]).sum(axis=0) == others.count()) & (others.count() > 0)
    return {re.sub(r"\.+", " ", column).strip(): column for column in sorted(others.columns[is_call])}


def _inform_phenotypes(head: pd.DataFrame) -> dict[str, str]:
    """One column for each schema, or for each marker once phenoptr has consolidated them."""
    return {column: column for column in sorted(columns_like(["phenotype.+"], head)) if "confidence" not in key(column)}


def _ark_channels(columns: list[str]) -> list[str]:
    """They lie between the size and the label."""
    keys = [key(column) for column in columns]
    if "cellsize" not in keys:
        return columns
    first, last = sorted(map(keys.index, ("cellsize", "label")))
    return columns[first + 1 : last] or columns


def _codex_markers(columns: list[str]) -> dict[str, str]:
    channel = r"cyc[ _]?\d+[ _]ch[ _]?\d+"
    patterns = rf"{channel}[:.](?P<marker>.+)", rf"(?P<marker>.+)[:.]{channel}"
    found = [(match["marker"], c) for c in columns for p in patterns if (match := re.fullmatch(f"(?i){p}", c))]
    names = [name for name, _ in found]  # the nuclear stain comes again in each cycle
    return {name if names.count(name) == 1 or is_control(name) else column: column for name, column in found}


def _cosmx_microns(head: pd.DataFrame) -> float | None:
    """The size of a pixel differs between instruments. Newer exports give it away, by an area in both units."""
    if len(columns := columns_like(["areaum2", "area"], head)) < 2:
        return None
    microns, pixels = (to_numbers(present(head[column]).str.replace(",", "."), ".").sum() for column in columns)
    return round((microns / pixels) ** 0.5, 5) if microns and pixels else None


def _in_microns(_head: pd.DataFrame) -> float:
    return 1


INFORM = Platform(
    name="inForm",
    signs=["cellxposition", "cellyposition"],
    image=["annotationid", "samplename"],  # a field of a whole-slide scan has an annotation, and the slide's name
    phenotypes=_inform_phenotypes,
    x=["cellxposition"],
    y=["cellyposition"],
    microns=lambda head: 1 if columns_like([".*squaremicrons"], head) else None,
    markers=lambda columns: _one_mean_each(
        columns,
        rf"(?P<part>Entire{_GAP}Cell|Nucleus|Cytoplasm|Membrane){_GAP}(?P<marker>.+?){_GAP}Mean(?:{_GAP}.*)?",
        whole="entirecell",
    ),
)
HALO = Platform(
    name="HALO", signs=["xmin", "xmax", "ymin", "ymax", "objectid"], phenotypes=_halo_phenotypes, markers=_halo_markers
)
QUPATH = Platform(
    name="QuPath",
    signs=["centroidx(m|um|px)", "parent|objecttype|objectid|tmacore"],
    image=["tmacore", "image", "sample(id)?"],
    slide=["image"],
    row_kind=["objecttype"],
    markers=_qupath_markers,
)
COSMX = Platform(
    name="CosMx",
    signs=["fov", "centerxglobalpx", "centeryglobalpx"],
    image=["fov"],
    slide=["sample(id|name)?", "runtissuename", "slide(id|name)?"],
    numbers_images=True,
    numbers_cells_by_image=True,
    cell_id=["cell", "cellid"],
    x=["centerxglobalpx"],
    y=["centeryglobalpx"],
    microns=_cosmx_microns,
    markers=lambda columns: _one_mean_each(columns, r"Mean[._ ](?P<marker>.+)"),
    counts_file="exprMat_file.csv",
)
MERSCOPE = Platform(
    name="MERSCOPE",
    signs=["fov", "volume", "centerx", "centery", "minx"],
    image=["sample(id|name)?"],  # positions are of the whole region, so a field is no image
    cell_id=["entityid", "cell(id)?", "unnamed\\d+|x"],
    x=["centerx"],
    y=["centery"],
    microns=_in_microns,
    may_be_markers=lambda columns: [],
    counts_file="cell_by_gene.csv",
)
XENIUM = Platform(
    name="Xenium",
    signs=["xcentroid", "ycentroid", "transcriptcounts", "controlprobecounts"],
    x=["xcentroid"],
    y=["ycentroid"],
    microns=_in_microns,
    may_be_markers=lambda columns: [],
    counts_file="cell_feature_matrix.h5",
)
CELLPROFILER = Platform(
    name="CellProfiler",
    signs=["imagenumber", "objectnumber", "(location|areashape)centerx"],
    image=["imagenumber"],
    numbers_images=True,
    cell_id=["objectnumber"],
    x=["locationcenterx", "areashapecenterx"],
    y=["locationcentery", "areashapecentery"],
    # ilastik's probabilities are measured as if they were a stack of channels.
    markers=lambda columns: _one_mean_each(columns, r"Intensity[ _]Mean ?Intensity[ _](?!Probab|Edge )(?P<marker>.+)"),
    may_be_markers=lambda columns: [],
)
CODEX = Platform(
    name="CODEX",
    signs=["xx", "yy"],
    # Where tiles were not stitched, positions are within the tile.
    image=["samplextileytile", "(filename){1,2}", "(region){1,2}"],
    numbers_images=True,
    cell_id=["(cellid){1,2}"],
    cell_type=[*CELL_TYPE_NAMES, "clustername|imagingphenotypeclusterid"],
    x=["xx"],
    y=["yy"],
    markers=_codex_markers,
    may_be_markers=lambda columns: [column for column in columns if key(column) != "zz"],
)
ARK = Platform(
    name="ark-analysis",
    signs=["label", "centroid0", "centroid1", "fov|sampleid|cellsize"],
    cell_id=["label"],
    row_kind=["masktype"],
    x=["centroid1"],
    y=["centroid0"],
    may_be_markers=_ark_channels,
)
STEINBOCK = Platform(
    name="steinbock",
    signs=["object|image|label", "centroid0", "centroid1"],
    cell_id=[*CELL_ID_NAMES, "label"],
    x=["centroid1"],
    y=["centroid0"],
)
MCMICRO = Platform(name="MCMICRO", signs=["cellid", "xcentroid", "ycentroid"], x=["xcentroid"], y=["ycentroid"])
PLAIN = Platform()
_PLATFORMS = (INFORM, HALO, QUPATH, COSMX, MERSCOPE, XENIUM, CELLPROFILER, CODEX, ARK, STEINBOCK, MCMICRO)


def recognise(columns: Sequence[str]) -> Platform:
    for platform in _PLATFORMS:
        if all(columns_like([sign], columns) for sign in platform.signs):
            return platform
    return QUPATH if _qupath_markers(list(columns)) else PLAIN  # a script may name QuPath's other columns anyhow
