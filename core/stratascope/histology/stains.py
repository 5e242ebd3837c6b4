"""A section's stain: evened out between sections, and described in a few numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_GLASS = 245
_NUCLEAR_DENSITY = np.array([1.75, 1.95, 1.1])  # in red, green and blue, of a well-stained H&E
_MASKED = 8  # tissue is never this dark in all of red, green and blue


@dataclass(frozen=True)
class StainNormaliser:
    """Gives every section the same glass, and the same optical density in its darkest nuclei.

    Both are near the ends of the scale, so neither follows how much of the section is tumour.
    """

    levels: np.ndarray  # [256, 3]: what each value of each channel becomes

    @classmethod
    def fit(cls, crops: np.ndarray) -> Self:
        pixels = crops.reshape(-1, 3)
        pixels = pixels[pixels.max(axis=1) > _MASKED]
        if not len(pixels):
            return cls(np.full((256, 3), _GLASS, np.uint8))
        dark, glass = np.quantile(pixels, [0.03, 0.995], axis=0) + 1
        # The floor keeps a blank section's noise from being stretched into nuclei.
        gain = _NUCLEAR_DENSITY / np.maximum(np.log(glass / dark), _NUCLEAR_DENSITY / 3)
        return cls((_GLASS * (np.arange(1, 257)[:, None] / glass) ** gain).clip(0, 255).astype(np.uint8))

    def transform(self, crops: np.ndarray) -> np.ndarray:
        """A black mask becomes glass."""
        red, green, blue = channels = np.moveaxis(crops, -1, 0)
        normalised = np.stack([own.take(values) for own, values in zip(self.levels.T, channels, strict=True)], axis=-1)
        normalised[(red | green | blue) == 0] = _GLASS
        return normalised


def stain_statistics(crops: np.ndarray) -> np.ndarray:
    """Quantiles of optical density and its texture, for crops [crops, pixels, pixels, 3]."""
    density = -np.log((crops.astype(np.float32) + 1) / 256)
    density = np.concatenate([density, density - np.roll(density, 1, axis=3)], axis=3)
    quantiles = np.quantile(density, [0.1, 0.3, 0.5, 0.7, 0.9], axis=(1, 2))
    texture = [np.abs(np.diff(density, axis=axis)).mean(axis=(1, 2)) for axis in (1, 2)]
    return np.hstack([*quantiles, density.mean(axis=(1, 2)), density.std(axis=(1, 2)), sum(texture)])
