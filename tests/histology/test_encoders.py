"""Features beside those of each library's own call, and the stain's normalisation."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from stratascope.api import InputError
from stratascope.histology import encoders, features
from stratascope.histology.features import Crops
from stratascope.histology.stains import StainNormaliser
from stratascope.simulate.sections import simulate_sections

TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr(encoders, "has_bfloat16", lambda: False)


@pytest.fixture
def image(tmp_path):
    return simulate_sections(tmp_path / "files", measured=0, unmeasured=1, side=6)[0].with_name("S0-01.jpg")


def corner(image, side=224):
    return Image.open(image).crop((0, 10, side, side + 10))


def ours(image, encoder, side=224, **options):
    centre = np.array([[side / 2, side / 2 + 10]])
    return Crops(image, centre, side, str(encoder), image.with_name("cache"), **options).encoded()[0]


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "microsoft/resnet-50"])
def test_a_transformers_model_equals_its_pipeline(image, name):
    expected = transformers.pipeline("image-feature-extraction", name, pool=True)(corner(image))
    assert ours(image, name) == pytest.approx(np.ravel(expected), abs=1e-3)


def test_a_timm_model_equals_its_own_transform_and_call(image):
    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model.pretrained_cfg))
    expected = model(transform(corner(image))[None])[0].detach().numpy()
    assert ours(image, "timm/resnet18.a1_in1k") == pytest.approx(expected, abs=1e-3)


def test_a_timm_model_from_a_folder(image, tmp_path):
    model = timm.create_model("test_vit", num_classes=0).eval()  # it takes 160 pixels, about a mean of 0.5
    timm.models._hub.save_for_hf(model, tmp_path / "tiny", safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model.pretrained_cfg))
    expected = model(transform(corner(image, 160))[None])[0].detach().numpy()
    assert ours(image, tmp_path / "tiny", 160) == pytest.approx(expected, abs=1e-4)


def test_clip_gives_its_projected_image_features(image, tmp_path):
    vision = TINY | {"image_size": 64, "patch_size": 16}
    model = transformers.CLIPModel(transformers.CLIPConfig(text_config=TINY, vision_config=vision, projection_dim=5))
    processor = transformers.CLIPImageProcessor(size={"shortest_edge": 64}, crop_size=64)
    for part in (model, processor):
        part.save_pretrained(tmp_path / "tiny")
    expected = model.eval().get_image_features(**processor(corner(image, 64), return_tensors="pt")).pooler_output
    assert ours(image, tmp_path / "tiny", 64) == pytest.approx(expected[0].detach().numpy(), abs=1e-4)


def test_a_vit_that_was_saved_without_its_pooler_gives_the_class_token(image, tmp_path):
    model = transformers.ViTModel(transformers.ViTConfig(**TINY), add_pooling_layer=False).eval()
    for part in (model, transformers.ViTImageProcessor()):
        part.save_pretrained(tmp_path / "tiny")
    pixels = torch.tensor(np.asarray(corner(image)) / 127.5 - 1).float().permute(2, 0, 1)
    expected = model(pixels[None]).last_hidden_state[0, 0].detach().numpy()
    assert ours(image, tmp_path / "tiny") == pytest.approx(expected, abs=1e-4)


@pytest.fixture
def bare(tmp_path):
    """A model in the folder 'tiny', with nothing on how to prepare its images."""
    model = transformers.Dinov2Model(transformers.Dinov2Config(**TINY, patch_size=56)).eval()
    model.save_pretrained(tmp_path / "tiny")
    return model


def test_plain_encoding_gives_class_and_mean_tokens_and_is_cached(image, bare, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="does not say how to prepare images"):
        ours(image, tmp_path / "tiny")
    pixels = (np.asarray(corner(image)) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    tokens = bare(torch.tensor(pixels).float().permute(2, 0, 1)[None]).last_hidden_state[0].detach().numpy()
    expected = np.r_[tokens[0], tokens[1:].mean(axis=0)]
    assert ours(image, tmp_path / "tiny", plain=True) == pytest.approx(expected, abs=1e-4)
    monkeypatch.delattr(features, "Slide")
    assert ours(image, tmp_path / "tiny", plain=True) == pytest.approx(expected, abs=1e-4)


def test_all_eight_views_make_the_features_blind_to_a_mirror(image, bare, tmp_path):
    corner(image).save(upright := tmp_path / "upright.png")
    corner(image).transpose(Image.Transpose.TRANSPOSE).save(mirrored := tmp_path / "mirrored.png")
    for views in (1, 8):
        crops = partial(Crops, xy=np.full((1, 2), 112.0), width=224, encoder=str(tmp_path / "tiny"), plain=True)
        first, second = (crops(own, cache_folder=tmp_path, views=views).encoded() for own in (upright, mirrored))
        assert np.allclose(first, second, atol=1e-4) == (views == 8)


def test_only_one_batch_at_a_time_is_on_a_gpu(monkeypatch, bare, tmp_path):
    running, most = [], []

    def forward(pixels):
        running.append(pixels)
        time.sleep(0.02)
        most.append(len(running))
        return running.pop()

    class AsIfGpu(str):
        type = "cuda"

    monkeypatch.setattr(encoders, "DEVICE", AsIfGpu("cpu"))
    monkeypatch.setattr(encoders, "_from_transformers", lambda *_: (torch.from_numpy, forward))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(encoders.load_encoder(str(tmp_path / "tiny")).encode, np.zeros((8, 1))))
    assert most == [1] * 8


def test_a_gpu_that_only_emulates_bfloat16_does_not_use_it(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(encoders, "DEVICE", SimpleNamespace(type="cuda"))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation)
    assert not encoders.has_bfloat16()


def test_a_gated_encoder_says_how_to_obtain_it(image, monkeypatch):
    def gated(*_, **__):
        raise OSError("You are trying to access a gated repo.")

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", gated)
    with pytest.raises(InputError, match="accept its terms"):
        ours(image, "lab/gated")


def test_a_paler_stain_under_a_tinted_lamp_is_normalised_to_the_same_picture(image):
    pixels = np.asarray(Image.open(image))[None]
    faded = (np.array([250, 225, 240]) * (pixels / 255) ** np.array([0.7, 0.8, 0.9])).round().astype(np.uint8)
    first, second = (StainNormaliser.fit(own).transform(own).astype(float) for own in (pixels, faded))
    assert np.abs(pixels - faded.astype(float)).mean() > 8
    assert np.abs(first - second).mean() < 3


def test_a_black_mask_is_glass_and_a_blank_section_stays_blank(image):
    masked = np.asarray(Image.open(image))[None].copy()
    masked[:, :100] = 0
    assert StainNormaliser.fit(masked).transform(masked)[:, :100].min() > 240
    blank = np.random.default_rng(0).integers(236, 242, (1, 50, 50, 3), np.uint8)
    assert StainNormaliser.fit(blank).transform(blank).min() > 220
