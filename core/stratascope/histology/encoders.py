"""Crops of H&E to features, by a frozen encoder. Features are cached in the workspace."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file, save

from stratascope.errors import InputError
from stratascope.histology.slides import Slide
from stratascope.models.layers.tensors import DEVICE
from stratascope.settings import COLOUR_ENCODER, ENCODER_PRESETS
from stratascope.store.files import write_whole

Encode = Callable[[np.ndarray], np.ndarray]  # [crops, pixels, pixels, 3] to [crops, features]
_BATCH = 64 if DEVICE.type == "cuda" else 4  # four crops stay in a processor's cache
_loading = threading.Lock()
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, which every preset's card gives
_TIMM_OPTIONS: dict[str, dict[str, Any]] = {
    ENCODER_PRESETS["uni"]: {"init_values": 1e-5, "dynamic_img_size": True},
    ENCODER_PRESETS["gigapath"]: {},
}


def _colour_statistics(crops: np.ndarray) -> np.ndarray:
    """Quantiles of stain and its texture: crude, but it needs no download."""
    density = -np.log((crops.astype(np.float32) + 1) / 256)
    density = np.concatenate([density, density - np.roll(density, 1, axis=3)], axis=3)
    quantiles = np.quantile(density, [0.1, 0.3, 0.5, 0.7, 0.9], axis=(1, 2))
    texture = [np.abs(np.diff(density, axis=axis)).mean(axis=(1, 2)) for axis in (1, 2)]
    return np.hstack([*quantiles, density.mean(axis=(1, 2)), density.std(axis=(1, 2)), sum(texture)])


def _from_timm(name: str) -> Callable[[torch.Tensor], torch.Tensor]:
    try:
        import timm
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"'{name}' needs the package timm, with a torchvision that matches torch. It is also gated: "
            "accept its terms on its Hugging Face page, then run `hf auth login`."
        ) from error
    return timm.create_model(f"hf-hub:{name}", pretrained=True, **_TIMM_OPTIONS[name]).eval().to(DEVICE)


def _from_transformers(name: str) -> Callable[[torch.Tensor], torch.Tensor]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(name, trust_remote_code=False).eval().to(DEVICE)

    def forward(pixels: torch.Tensor) -> torch.Tensor:
        hidden = model(pixel_values=pixels).last_hidden_state
        if hidden.ndim == 4:  # a convolutional network
            return hidden.mean(dim=(2, 3))
        return (
            hidden[:, 0]
            if name == ENCODER_PRESETS["phikon"]
            else torch.cat([hidden[:, 0], hidden[:, 1:].mean(dim=1)], dim=1)
        )

    return forward


@cache
def _load(name: str) -> tuple[Encode, int]:
    """The encoder, and the size of the crops that it takes."""
    if name == COLOUR_ENCODER:
        return _colour_statistics, 24
    try:
        forward = _from_timm(name) if name in _TIMM_OPTIONS else _from_transformers(name)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the encoder '{name}': {str(error).splitlines()[0]} If it is gated, accept its terms on its "
            "Hugging Face page, then run `hf auth login`. Offline, name a folder that holds it."
        ) from error
    has_bfloat16 = torch.cuda.is_bf16_supported() if DEVICE.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    mean, spread = (torch.tensor(values, device=DEVICE) for values in (_MEAN, _SPREAD))

    @torch.inference_mode()
    def encode(crops: np.ndarray) -> np.ndarray:
        pixels = (torch.from_numpy(crops).to(DEVICE) / 255 - mean) / spread
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=has_bfloat16):
            return forward(pixels.permute(0, 3, 1, 2)).float().cpu().numpy()

    return encode, 224


def encoder_id(name: str) -> str:
    """A preset's Hugging Face id, or a folder's whole path."""
    return ENCODER_PRESETS.get(name.lower()) or (
        str(Path(name).resolve()) if Path(name).is_dir() and name != COLOUR_ENCODER else name
    )


@dataclass(frozen=True)
class Crops:
    """Some of one image's spots, at one width in its pixels. The image's name is its hash."""

    image: Path
    xy: np.ndarray
    width: float
    encoder: str
    cache_folder: Path

    @property
    def path(self) -> Path:
        files = Path(self.encoder).glob("*") if Path(self.encoder).is_absolute() else ()
        version = max((file.stat().st_mtime_ns for file in files), default=0)
        key = hashlib.sha256(repr((self.encoder, version, round(self.width, 3))).encode() + self.xy.tobytes())
        return self.cache_folder / self.image.stem / f"{key.hexdigest()[:24]}.safetensors"

    def encoded(self) -> np.ndarray:
        """[spots, features]."""
        if not (path := self.path).exists():
            with _loading:
                encode, pixels = _load(self.encoder)
            slide, batches = Slide(self.image), np.split(self.xy, range(_BATCH, len(self.xy), _BATCH))
            parts = [encode(np.stack([slide.crop(centre, self.width, pixels) for centre in own])) for own in batches]
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, save({"features": np.concatenate(parts).astype(np.float32)}))
        return load_file(path)["features"]
