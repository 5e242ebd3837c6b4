"""Many cells as one picture. Every cell is painted; where several share a pixel, numbers are averaged."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from PIL import Image
from plotly.colors import get_colorscale, hex_to_rgb
from scipy.spatial import KDTree

from stratascope.figures import theme
from stratascope.histology.slides import Slide
from stratascope.store.underlays import Underlay

_SHADES = 250
_BLANK, _MISSING, _OUTLINE, _FIRST_COLOUR = range(4)
_FIXED_COLOURS = ["#FFFFFF", theme.FAINT, "#222222"]
_SPACING_SAMPLE = 800


@dataclass(frozen=True)
class Window:
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, xy: np.ndarray) -> Self:
        return cls(xy[:, 0].min(), xy[:, 1].min(), xy[:, 0].max(), xy[:, 1].max())

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """From its four sides with commas between them."""
        sides = pd.to_numeric(text.split(","), "coerce").astype(float)
        is_sound = len(sides) == 4 and (np.abs(sides) < 1e15).all() and (sides[2:] - sides[:2] > 1e-9).all()
        return cls(*sides) if is_sound else None

    @property
    def corner(self) -> np.ndarray:
        return np.array([self.left, self.top])

    @property
    def size(self) -> np.ndarray:
        return np.array([self.right, self.bottom]) - self.corner

    def grown(self, margin: float) -> Self:
        return type(self)(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def squared(self) -> Self:
        x, y = (self.size.max() - self.size) / 2
        return type(self)(self.left - x, self.top - y, self.right + x, self.bottom + y)

    def holds(self, xy: np.ndarray) -> np.ndarray:
        x, y = xy.T
        return (x >= self.left) & (x <= self.right) & (y >= self.top) & (y <= self.bottom)


def spacing_of(xy: np.ndarray) -> float:
    """The usual distance between neighbours, from a sample of the cells."""
    some = xy[np.random.default_rng(0).choice(len(xy), min(len(xy), _SPACING_SAMPLE), replace=False)]
    distance = KDTree(some).query(some, [min(4, len(some))])[0]
    return float(np.median(distance) * np.sqrt(len(some) / len(xy))) or 1


def region_window(region: Any, spacing: float) -> Window:
    """A square around a row of a run's regions, with some of its surroundings."""
    return Window(region.left, region.top, region.right, region.bottom).grown(4 * spacing).squared()


def data_address(image: Image.Image, kind: str = "png") -> str:
    image.save(file := io.BytesIO(), kind, compress_level=1, quality=88)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _shades(scale: Any) -> np.ndarray:
    places, colours = zip(*(get_colorscale(scale) if isinstance(scale, str) else scale), strict=True)
    channels = np.array([hex_to_rgb(colour) for colour in colours]).T
    return np.array([np.interp(np.linspace(0, 1, _SHADES), places, channel) for channel in channels]).T


@dataclass(frozen=True)
class Canvas:
    xy: np.ndarray  # all inside the window
    window: Window
    spacing: float
    longest_side: int  # in pixels

    @cached_property
    def _scale(self) -> float:
        return self.longest_side / self.window.size.max()

    @cached_property
    def _sides(self) -> tuple[int, int]:
        width, height = np.maximum(1, np.round(self.window.size * self._scale)).astype(int).tolist()
        return width, height

    def _discs(self, rows: np.ndarray | slice, radius: float) -> np.ndarray:
        """[cells, pixels of a disc]: positions in the flattened picture."""
        reach = min(radius * self._scale, self.longest_side / 12)
        down, across = np.mgrid[-int(reach) : int(reach) + 1, -int(reach) : int(reach) + 1].astype(np.int32)
        inside, flat = np.hypot(down, across) <= reach, []
        for axis, offset in enumerate((across[inside], down[inside])):
            centre = ((self.xy[rows, axis] - self.window.corner[axis]) * self._scale).astype(np.int32)
            flat.append((centre[:, None] + offset).clip(0, self._sides[axis] - 1))
        return flat[0] + flat[1] * self._sides[0]

    @cached_property
    def _cells(self) -> np.ndarray:
        return self._discs(slice(None), 0.44 * self.spacing)

    def outline(self, chosen: np.ndarray) -> np.ndarray:
        """The pixels on the border of the area that the chosen cells cover."""
        area = np.zeros(self._sides[::-1], bool)
        if self.spacing * self._scale >= 3:  # any smaller, and borders would cover the cells
            area.ravel()[self._discs(chosen, 1.2 * self.spacing)] = True
        around = np.pad(area, 2)
        return np.flatnonzero(area & ~(around[4:, 2:-2] & around[:-4, 2:-2] & around[2:-2, 4:] & around[2:-2, :-4]))

    def paint(
        self, values: pd.Series, scale: dict[str, Any] | None, outline: np.ndarray | None, palette: Sequence[str]
    ) -> Image.Image:
        """`values` are groups with a palette, or numbers with a colour scale."""
        known, pixels = values.notna().to_numpy(), np.zeros(np.prod(self._sides), np.uint8)
        pixels[self._cells[~known]] = _MISSING
        discs = self._cells if known.all() else self._cells[known]
        if scale is None:
            distinct, shade_of = np.unique(theme.extended(palette, len(values.cat.categories)), return_inverse=True)
            colours = np.array([hex_to_rgb(colour) for colour in distinct[:_SHADES]])
            pixels[discs] = _FIRST_COLOUR + shade_of[values.cat.codes.to_numpy(int)[known, None]] % _SHADES
        else:
            colours, low, span = _shades(scale["colorscale"]), scale["cmin"], scale["cmax"] - scale["cmin"] or 1
            shade = ((values.to_numpy(np.float32, na_value=np.nan)[known] - low) / span).clip(0, 1) * (_SHADES - 1)
            count = np.bincount(discs.ravel(), minlength=len(pixels))
            total = np.bincount(discs.ravel(), shade.repeat(discs.shape[1]), len(pixels))
            np.copyto(pixels, _FIRST_COLOUR + 0.5 + total / np.maximum(count, 1), "unsafe", count > 0)
        if outline is not None:
            pixels[outline] = _OUTLINE
        image = Image.frombytes("P", self._sides, pixels.tobytes())
        image.putpalette(np.r_[[hex_to_rgb(colour) for colour in _FIXED_COLOURS], colours].astype(np.uint8).tobytes())
        image.info["transparency"] = _BLANK
        return image

    def photograph(self, underlay: Underlay) -> Image.Image:
        corner, size = self.window.corner / underlay.scale, self.window.size / underlay.scale
        return Slide(underlay.path).window(corner, size, self._sides)
