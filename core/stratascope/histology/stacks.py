"""Images of any depth, layout and number of channels, made into the 8-bit RGB pyramids that a `Slide` reads."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import openslide
import tifffile
from PIL import Image

from stratascope.errors import Ambiguous, InputError, some
from stratascope.histology.slides import MAX_UNTILED_PIXELS, THUMBNAIL_PIXELS, TIFFS, Slide, too_large_untiled

MAX_CHANNELS = 3
MAX_PIXELS = 10**11
_TILE = 512
_SHRINK = 4  # from one level to the next
_MAX_LOSSLESS_PIXELS = 200_000_000
_SAMPLED_BANDS = 6


@dataclass(frozen=True)
class _Stack:
    pixels: Any  # an array, which may be read only as it is sliced
    axes: str  # tifffile's letters
    names: Sequence[str] = ()
    is_colour: bool = False
    microns_per_pixel: float | None = None
    rows_a_chunk: int = 1

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[self.axes.index("X")], self.pixels.shape[self.axes.index("Y")]

    @property
    def channel_axis(self) -> str | None:
        return next((axis for axis in ("S" if self.is_colour else "CSIQ") if axis in self.axes), None)

    @property
    def channels(self) -> int:
        return self.pixels.shape[self.axes.index(axis)] if (axis := self.channel_axis) else 1

    def band(self, channels: Sequence[int], top: int, rows: int) -> np.ndarray:
        """[rows, width, channels], of the first plane and time."""
        where: dict[str | None, Any] = {"Y": slice(top, top + rows), "X": slice(None)}
        if self.axes[-1] == self.channel_axis:  # they lie together, so one read has them all
            where[self.channel_axis] = slice(None)
            return self.pixels[tuple(where.get(axis, 0) for axis in self.axes)][..., list(channels)]
        planes = (where | {self.channel_axis: channel} for channel in channels)
        return np.stack([self.pixels[tuple(own.get(axis, 0) for axis in self.axes)] for own in planes], axis=-1)


def _channel_names(file: tifffile.TiffFile) -> list[str]:
    if file.is_ome:
        channels = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image[1]/{*}Pixels/{*}Channel")
        return [channel.get("Name", "") for channel in channels]
    if file.is_qpi:
        pages = (ElementTree.fromstring(page.aspage().description) for page in file.series[0].pages if page)
        return [page.findtext("Biomarker") or page.findtext("Name") or "" for page in pages]
    return (file.imagej_metadata or {}).get("Labels", [])


@contextmanager
def _opened(path: Path) -> Iterator[_Stack]:
    import zarr

    if path.suffix.lower() not in TIFFS:
        with Image.open(path) as image:
            yield _Stack(np.asarray(image), "YX")
        return
    with tifffile.TiffFile(path) as file, file.series[0].aszarr(level=0) as store:
        series, pixels = file.series[0], zarr.open_array(store, mode="r")
        if np.prod(pixels.chunks) > MAX_CHANNELS * MAX_UNTILED_PIXELS:
            raise too_large_untiled(path)
        is_colour = series.keyframe.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
        microns = series.mpp and series.mpp[0]
        rows = pixels.chunks[series.axes.index("Y")]
        yield _Stack(pixels, series.axes, _channel_names(file), is_colour, microns, rows)


def _chosen(stack: _Stack, wanted: Sequence[str], file_name: str) -> list[int]:
    """By name, or by number from 1."""
    if stack.is_colour or stack.channels == 1:
        return list(range(min(stack.channels, MAX_CHANNELS)))
    numbers = [str(number + 1) for number in range(stack.channels)]
    names = list(stack.names) if len(stack.names) == stack.channels and all(stack.names) else numbers
    if not wanted and stack.channels <= MAX_CHANNELS:
        return list(range(stack.channels))
    known = {
        re.sub(r"\W", "", name.casefold()): n for own in (numbers, names) for n, name in reversed([*enumerate(own)])
    }
    found = [known.get(re.sub(r"\W", "", name.casefold())) for name in wanted]
    if not 0 < len(wanted) <= MAX_CHANNELS or None in found:
        raise Ambiguous(
            f"'{file_name}' has the channels {some(names, 60)}. Which, up to three, are to be red, green and blue?",
            setting="channels",
            choices=names,
            option="--channels A,B,C",
        )
    return [number for number in found if number is not None]


def _range(stack: _Stack, channels: list[int]) -> tuple[np.ndarray | float, np.ndarray | float]:
    """What becomes 0 and 255. Colours keep their balance; other channels are stretched, as they seldom fill a range."""
    is_colour = stack.is_colour or (stack.channels == MAX_CHANNELS and stack.pixels.dtype == np.uint8)
    if is_colour and stack.pixels.dtype == np.uint8:
        return 0, 255
    tops = np.linspace(0, stack.size[1], _SAMPLED_BANDS, endpoint=False).astype(int)
    rows = min(-(-stack.size[1] // _SAMPLED_BANDS), _TILE)
    step = stack.size[0] // 2000 + 1
    sample = np.concatenate([stack.band(channels, top, rows)[::step, ::step] for top in tops.tolist()]).astype(float)
    sample = np.nan_to_num(sample, posinf=0, neginf=0).reshape(-1, len(channels))
    if is_colour:
        return 0, next((top for top in (1, 255, 4095, 65535) if sample.max() <= 1.01 * top), sample.max())
    low, high = np.quantile(sample, [0.005, 0.995], axis=0)
    return low, np.where(high > low, high, np.maximum(sample.max(axis=0), low + 1))


def _full_tiles(stack: _Stack, channels: list[int]) -> Iterator[np.ndarray]:
    (width, height), (low, high) = stack.size, _range(stack, channels)
    rows = -(-stack.rows_a_chunk // _TILE) * _TILE
    for band in (stack.band(channels, top, rows) for top in range(0, height, rows)):
        for top, left in np.ndindex(-(-len(band) // _TILE), -(-width // _TILE)):
            tile = band[top * _TILE : (top + 1) * _TILE, left * _TILE : (left + 1) * _TILE]
            if tile.dtype != np.uint8 or np.ndim(high):
                tile = (np.nan_to_num((tile.astype(np.float32) - low) / (high - low)).clip(0, 1) * 255).round()
            missing = MAX_CHANNELS - tile.shape[2]
            tile = tile.repeat(MAX_CHANNELS, axis=2) if missing == 2 else np.pad(tile, ((0, 0), (0, 0), (0, missing)))
            yield np.pad(tile.astype(np.uint8), [(0, _TILE - side) for side in tile.shape[:2]] + [(0, 0)], "edge")


class _Shrunk:
    """The next level of a pyramid, which waits in a file while this one is written."""

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self.path, (self.columns, self.rows) = path, (-(-side // _TILE) for side in size)
        self.size = -(-size[0] // _SHRINK), -(-size[1] // _SHRINK)

    def keeping(self, tiles: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        with self.path.open("wb", buffering=0) as file:
            for tile in tiles:
                file.write(Image.fromarray(tile).reduce(_SHRINK).tobytes())
                yield tile

    def tiles(self) -> Iterator[np.ndarray]:
        side = _TILE // _SHRINK
        row_bytes = self.columns * side * side * MAX_CHANNELS
        for first in range(0, self.rows, _SHRINK):
            small = np.fromfile(
                self.path, np.uint8, min(_SHRINK, self.rows - first) * row_bytes, offset=first * row_bytes
            )
            band = small.reshape(-1, self.columns, side, side, MAX_CHANNELS).swapaxes(1, 2)
            band = band.reshape(-1, self.columns * side, MAX_CHANNELS)
            band = np.pad(band, ((0, _TILE - len(band)), (0, -band.shape[1] % _TILE), (0, 0)), "edge")
            yield from map(np.ascontiguousarray, np.hsplit(band, band.shape[1] // _TILE))


def _write_pyramid(tiles: Iterator[np.ndarray], size: tuple[int, int], microns: float | None, target: Path) -> None:
    is_small = size[0] * size[1] <= _MAX_LOSSLESS_PIXELS
    layout: dict[str, Any] = {"dtype": np.uint8, "tile": (_TILE, _TILE), "photometric": "rgb", "metadata": None}
    layout |= {"compression": "zlib" if is_small else "jpeg", "compressionargs": {"level": 1 if is_small else 92}}
    scale: dict[str, Any] = {"resolution": (1e4 / microns,) * 2, "resolutionunit": "CENTIMETER"} if microns else {}
    with tifffile.TiffWriter(target, bigtiff=True) as writer:
        for level in range(64):
            shrunk = _Shrunk(target.with_suffix(f".{level}"), size)
            shape, kind = (size[1], size[0], MAX_CHANNELS), int(level > 0)
            writer.write(shrunk.keeping(tiles), shape=shape, subfiletype=kind, buffersize=2**24, **layout, **scale)
            if max(size) <= 2 * THUMBNAIL_PIXELS:
                return
            tiles, size, scale = shrunk.tiles(), shrunk.size, {}


def _is_ready(path: Path) -> bool:
    """Whether it is 8-bit colour that a `Slide` reads as it is, at every scale."""
    if path.suffix.lower() not in TIFFS:
        if openslide.OpenSlide.detect_format(path):
            return True
        with Image.open(path) as image:
            return not image.mode.startswith(("I", "F"))
    if (vendor := openslide.OpenSlide.detect_format(path)) not in (None, "generic-tiff"):
        return True
    with tifffile.TiffFile(path) as file:
        page = file.series[0].keyframe
        is_plain = file.series[0].axes == "YXS" and page.dtype == np.uint8 and not (file.is_ome or file.is_qpi)
        return page.photometric == tifffile.PHOTOMETRIC.PALETTE or bool(is_plain and vendor and Slide(path).has_levels)


def as_slide(path: Path, channels: Sequence[str], target: Path) -> Slide:
    """The image itself where it can be read as it is, and else a copy at `target`, with the suffix .tif."""
    try:
        if _is_ready(path):
            return Slide(path)
        with _opened(path) as stack:
            if stack.size[0] * stack.size[1] > MAX_PIXELS:
                raise InputError(f"'{path.name}' has more than {MAX_PIXELS:,} pixels, which is the limit.")
            tiles = _full_tiles(stack, _chosen(stack, channels, path.name))
            _write_pyramid(tiles, stack.size, stack.microns_per_pixel, target := target.with_suffix(".tif"))
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large_untiled(path) from error
    except (OSError, ValueError, LookupError, RuntimeError, ElementTree.ParseError) as error:
        raise InputError(f"Cannot read the image '{path.name}': {error}.") from error
    return Slide(target)
