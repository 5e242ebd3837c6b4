"""Crops of H&E to features, which are cached in the workspace."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from stratascope.histology.encoders import load_encoder
from stratascope.histology.slides import Slide
from stratascope.histology.stains import StainNormaliser
from stratascope.store.files import write_whole

_STAIN_SPOTS = 100
_STAIN_PIXELS = 96


def _view(crops: np.ndarray, number: int) -> np.ndarray:
    """The first four are quarter turns, and the next four are those mirrored."""
    return np.ascontiguousarray(np.rot90(crops[:, ::-1] if number > 3 else crops, number, axes=(1, 2)))


@dataclass(frozen=True)
class Crops:
    """Some of one image's spots, at one width in its pixels. The image's name is its hash."""

    image: Path
    xy: np.ndarray
    width: float
    encoder: str
    cache_folder: Path
    section_xy: np.ndarray | None = None  # all of its spots, if their stain is to be normalised
    views: int = 1
    plain: bool = False

    @property
    def path(self) -> Path:
        files = Path(self.encoder).glob("*") if Path(self.encoder).is_absolute() else ()
        version = max((file.stat().st_mtime_ns for file in files), default=0)
        key = hashlib.sha256(repr((self.encoder, version, round(self.width, 3), self.views, self.plain)).encode())
        key.update(self.xy.tobytes() + (b"" if self.section_xy is None else self.section_xy.tobytes()))
        return self.cache_folder / self.image.stem / f"{key.hexdigest()[:24]}.safetensors"

    def encoded(self) -> np.ndarray:
        """[spots, features], averaged over the views."""
        if not (path := self.path).exists():
            features = self._encode().astype(np.float32)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, save({"features": features}))
        return load_file(path)["features"]

    def _encode(self) -> np.ndarray:
        encoder, slide, normaliser = load_encoder(self.encoder, plain=self.plain), Slide(self.image), None

        def cut(centres: np.ndarray, pixels: int) -> np.ndarray:
            return np.stack([slide.crop(centre, self.width, pixels) for centre in centres])

        if self.section_xy is not None:
            sample = self.section_xy[:: -(-len(self.section_xy) // _STAIN_SPOTS)]
            normaliser = StainNormaliser.fit(cut(sample, _STAIN_PIXELS))
        parts = []
        for centres in np.split(self.xy, range(encoder.batch, len(self.xy), encoder.batch)):
            crops = cut(centres, encoder.pixels)
            crops = normaliser.transform(crops) if normaliser else crops
            parts.append(np.mean([encoder.encode(_view(crops, number)) for number in range(self.views)], axis=0))
        return np.concatenate(parts)
