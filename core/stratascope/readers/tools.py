"""The column conventions of segmentation tools. Each measures a marker in many ways; one mean is taken."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from stratascope.readers.values import key

_GAP = r"[\s._:]+"


@dataclass(frozen=True)
class Tool:
    name: str | None = None
    markers: dict[str, str] = field(default_factory=dict)  # name to column; empty: go by the general rules
    samples: Sequence[str] = ()  # patterns of the image column's key


def _one_mean_each(columns: Sequence[str], patterns: Sequence[str], whole: str) -> dict[str, str]:
    """Each marker's whole-cell mean; where there is none, its mean in each compartment."""
    found: dict[str, dict[str, str]] = {}
    for column in columns:
        if match := next(filter(None, (re.fullmatch(p, column, re.IGNORECASE) for p in patterns)), None):
            marker = re.sub(r"[.\s]+", " ", match["marker"]) if ".." in column else match["marker"]
            found.setdefault(marker.strip(), {})[key(match.groupdict().get("part") or whole)] = column
    markers = {}
    for marker, parts in found.items():
        if whole in parts or len(parts) == 1:
            markers[marker] = parts.get(whole) or next(iter(parts.values()))
        else:
            markers |= {f"{marker} {part}": column for part, column in parts.items()}
    return markers


def _qupath(columns: Sequence[str], keys: set[str]) -> Tool | None:
    part = "(?P<part>Cell|Nucleus|Cytoplasm|Membrane)"
    patterns = [
        rf"(?P<marker>.+?):[\s_]*{part}:[\s_]*Mean",
        rf"{part}:[\s_]*(?P<marker>.+?):?[\s_]+mean",
        r"(?P<marker>[^:]+):[\s_]*Mean",
    ]
    markers = _one_mean_each(columns, patterns, "cell")
    return Tool("QuPath", markers, ["image", "sample(id)?"]) if markers or {"centroidxm", "parent"} <= keys else None


def _halo(columns: Sequence[str], keys: set[str]) -> Tool | None:
    if not {"xmin", "xmax", "ymin", "ymax", "objectid"} <= keys:
        return None
    intensity = rf"(?P<marker>.+?){_GAP}(?P<part>Cell|Nucleus|Cytoplasm|Membrane){_GAP}Intensity"
    call = rf"(?P<marker>.+?){_GAP}Positive(?:{_GAP}Classification)?"
    return Tool("HALO", _one_mean_each(columns, [intensity], "cell") or _one_mean_each(columns, [call], "cell"))


def _inform(columns: Sequence[str], keys: set[str]) -> Tool | None:
    if not {"cellxposition", "cellyposition"} <= keys:
        return None
    mean = rf"(?P<part>Entire{_GAP}Cell|Nucleus|Cytoplasm|Membrane){_GAP}(?P<marker>.+?){_GAP}Mean(?:{_GAP}.*)?"
    # A field of a whole-slide scan has its own annotation; its sample name is the slide's.
    image = "annotationid" if "annotationid" in keys else "samplename"
    return Tool("inForm", _one_mean_each(columns, [mean], "entirecell"), [image] if image in keys else [])


def _by_positions(_columns: Sequence[str], keys: set[str]) -> Tool | None:
    if {"object", "centroid0", "centroid1"} <= keys:
        return Tool("steinbock")
    return Tool("MCMICRO") if {"cellid", "xcentroid", "ycentroid"} <= keys else None


_RECOGNISERS: list[Callable[[Sequence[str], set[str]], Tool | None]] = [_inform, _halo, _qupath, _by_positions]


def recognise_tool(columns: Sequence[str]) -> Tool:
    keys = set(map(key, columns))
    return next(filter(None, (recognise(columns, keys) for recognise in _RECOGNISERS)), Tool())
