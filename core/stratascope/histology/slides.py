"""8-bit colour images. Whole slides are read by tile, and others are held whole. `stacks` makes one of any image."""

import re
from pathlib import Path

import numpy as np
import openslide
from PIL import Image
from scipy.ndimage import uniform_filter

from stratascope.errors import InputError

TIFFS = (".tif", ".tiff", ".qptiff", ".btf", ".tf8")
IMAGES = (*TIFFS, ".svs", ".ndpi", ".png", ".jpg", ".jpeg")
MAX_UNTILED_PIXELS = 1_000_000_000
THUMBNAIL_PIXELS = 1400
_MIN_SATURATION = 18  # of 255: glass is grey, and so is a black mask
Image.MAX_IMAGE_PIXELS = MAX_UNTILED_PIXELS // 2  # Pillow refuses at twice this


def too_large_untiled(path: Path) -> InputError:
    return InputError(f"'{path.name}' has over {MAX_UNTILED_PIXELS:,} pixels. Save it as a tiled TIFF.")


def image_name(name: str) -> str:
    """A file's name without its endings."""
    return re.sub(r"(?i)\.ome$", "", name.rpartition(".")[0] if name.casefold().endswith(IMAGES) else name)


class Slide:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.slide = openslide.open_slide(path)
        except Image.DecompressionBombError as error:
            raise too_large_untiled(path) from error
        except (OSError, openslide.OpenSlideError) as error:
            raise InputError(f"Cannot read the image '{path.name}': {error}.") from error

    @property
    def size(self) -> tuple[int, int]:
        return self.slide.dimensions

    @property
    def is_tiled(self) -> bool:
        return not isinstance(self.slide, openslide.ImageSlide)

    @property
    def has_levels(self) -> bool:
        return self.slide.level_count > 1

    @property
    def microns_per_pixel(self) -> float | None:
        """As the scanner recorded it. Plain TIFFs often hold a printing resolution, which is far coarser."""
        recorded = float(self.slide.properties.get(openslide.PROPERTY_NAME_MPP_X, 0))
        return recorded if 0 < recorded < 20 else None

    def thumbnail(self, side: int = THUMBNAIL_PIXELS) -> Image.Image:
        if self.is_tiled:
            return self.slide.get_thumbnail((side, side)).convert("RGB")
        try:
            with Image.open(self.path) as image:  # Pillow shrinks a JPEG as it decodes it
                image.thumbnail((side, side))
                return image.convert("RGB")
        except OSError as error:
            raise InputError(f"Cannot read the image '{self.path.name}': {error}.") from error

    def window(self, corner: np.ndarray, size: np.ndarray, pixels: tuple[int, int]) -> Image.Image:
        """A rectangle of the image, resized. Beyond the edge it is white."""
        level = self.slide.get_best_level_for_downsample(max(1, size[0] / pixels[0]))
        sides = np.maximum(1, np.round(size / self.slide.level_downsamples[level])).astype(int).tolist()
        region = self.slide.read_region(np.round(corner).astype(int).tolist(), level, sides)
        opaque = Image.new("RGB", region.size, "white")
        opaque.paste(region, mask=region)
        return opaque.resize(pixels, Image.Resampling.BICUBIC)

    def crop(self, centre: np.ndarray, width: float, pixels: int) -> np.ndarray:
        """A square `width` pixels wide, as [pixels, pixels, 3]."""
        return np.asarray(self.window(centre - width / 2, np.full(2, width), (pixels, pixels)))


def tissue_grid(thumbnail: Image.Image, size: tuple[int, int], step: float) -> np.ndarray:
    """Points `step` pixels apart, wherever at least half the square around them is stained."""
    colours, scale = np.asarray(thumbnail).astype(int), thumbnail.width / size[0]
    stained = uniform_filter((np.ptp(colours, axis=2) > _MIN_SATURATION).astype(float), max(1, round(step * scale)))
    xy = np.stack(np.meshgrid(*(np.arange(step / 2, side, step) for side in size)), axis=-1).reshape(-1, 2)
    column, row = np.minimum((xy * scale).astype(int), np.array(thumbnail.size) - 1).T
    return xy[stained[row, column] >= 0.5]
