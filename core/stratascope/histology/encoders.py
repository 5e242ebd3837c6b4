"""Frozen image encoders, each with the preprocessing and the pooling of its own library."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from stratascope.errors import InputError, some
from stratascope.histology.stains import stain_statistics
from stratascope.models.layers.tensors import DEVICE
from stratascope.settings import COLOUR_ENCODER, ENCODER_PRESETS

type Prepare = Callable[[np.ndarray], Tensor]  # crops [crops, pixels, pixels, 3] to the network's input
type Forward = Callable[[Tensor], Tensor]  # and that to [crops, features]

_PLAIN_PIXELS = 224
_IMAGENET_MEAN, _IMAGENET_DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
_TIMM_OPTIONS = {ENCODER_PRESETS["uni"]: {"init_values": 1e-5, "dynamic_img_size": True}}  # from its card
_loading, _on_gpu = threading.Lock(), threading.Lock()


@dataclass(frozen=True)
class Encoder:
    encode: Callable[[np.ndarray], np.ndarray]  # [crops, pixels, pixels, 3] to [crops, features]
    pixels: int
    batch: int


def has_bfloat16() -> bool:
    """In hardware. Emulated, it is far slower than float32."""
    if DEVICE.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _as_imagenet(crops: np.ndarray) -> Tensor:
    return ((torch.from_numpy(crops) / 255 - _IMAGENET_MEAN) / _IMAGENET_DEVIATION).permute(0, 3, 1, 2)


def _from_timm(name: str, plain: bool) -> tuple[Prepare, Forward]:
    import timm

    source = f"local-dir:{name}" if Path(name).is_absolute() else f"hf-hub:{name}"
    options: dict[str, Any] = _TIMM_OPTIONS.get(name, {})
    model = timm.create_model(source, pretrained=True, num_classes=0, **options).eval().to(DEVICE)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    def prepare(crops: np.ndarray) -> Tensor:
        return torch.stack([transform(Image.fromarray(crop)) for crop in crops])

    return _as_imagenet if plain else prepare, model


def _from_transformers(name: str, plain: bool) -> tuple[Prepare, Forward]:
    import transformers

    model, loaded = transformers.AutoModel.from_pretrained(
        name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
    )
    model.eval().to(DEVICE)
    # transformers fills what a checkpoint lacks with random weights. Many a ViT's lacks the pooler.
    if missing := [key for key in loaded["missing_keys"] if not key.startswith("pooler.")]:
        raise InputError(f"The encoder '{name}' lacks the weights {some(sorted(missing), 3)}.")
    # CLIP and its like hold a text model too.
    of_images = getattr(model, "get_image_features", model)

    def pooled(pixels: Tensor) -> Tensor:
        output = of_images(pixel_values=pixels)
        if loaded["missing_keys"] or output.get("pooler_output") is None:
            return output.last_hidden_state[:, 0]
        return output.pooler_output.flatten(1)

    def tokens(pixels: Tensor) -> Tensor:
        hidden = of_images(pixel_values=pixels).last_hidden_state
        if hidden.ndim == 4:  # a convolutional network
            return hidden.mean(dim=(2, 3))
        both = hidden[:, 0], hidden[:, 1:].mean(dim=1)
        return both[0] if name == ENCODER_PRESETS["phikon"] else torch.cat(both, dim=1)

    if plain:
        return _as_imagenet, tokens
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except OSError as error:
        raise InputError(
            f"The encoder '{name}' does not say how to prepare images: it has no preprocessor_config.json. "
            "The setting 'plain_encoding' prepares them as for ImageNet."
        ) from error
    return (
        lambda crops: processor(torch.from_numpy(crops).permute(0, 3, 1, 2), return_tensors="pt").pixel_values,
        pooled,
    )


@cache
def _network(name: str, plain: bool) -> Encoder:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        is_timm = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).model_type == "timm_wrapper"
        prepare, forward = (_from_timm if is_timm else _from_transformers)(name, plain)
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot load the encoder '{name}': {str(error).splitlines()[0]} If it is gated, accept its terms on its "
            "Hugging Face page, then run `hf auth login`. Offline, name a folder that holds it."
        ) from error
    is_on_gpu = DEVICE.type == "cuda"

    @torch.inference_mode()
    def encode(crops: np.ndarray) -> np.ndarray:
        pixels = prepare(crops)
        # Threads prepare crops side by side, but only one batch at a time takes the GPU's memory.
        with _on_gpu if is_on_gpu else nullcontext(), torch.autocast(DEVICE.type, torch.bfloat16, has_bfloat16()):
            return forward(pixels.to(DEVICE)).cpu().float().numpy()

    pixels = prepare(np.zeros((1, _PLAIN_PIXELS, _PLAIN_PIXELS, 3), np.uint8)).shape[-1]
    return Encoder(encode, pixels, 64 if is_on_gpu else 4)  # four crops stay in a processor's cache


def load_encoder(name: str, *, plain: bool = False) -> Encoder:
    """`name` is from `encoder_id`. `plain` is the setting `plain_encoding`."""
    if name == COLOUR_ENCODER:
        return Encoder(stain_statistics, 24, 256)
    with _loading:
        return _network(name, plain)


def encoder_id(name: str) -> str:
    """A preset's Hugging Face id, or a folder's whole path."""
    return ENCODER_PRESETS.get(name.lower()) or (
        str(Path(name).resolve()) if Path(name).is_dir() and name != COLOUR_ENCODER else name
    )
