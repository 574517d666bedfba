import json

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image

from skindeep import InputError
from skindeep.data.decode import decode
from skindeep.data.reader import stack, to_float
from skindeep.data.sources.base import Item
from tests.data.pictures import CLASSES, audit, pictures
from tests.models.hub_folders import timm_folder, transformers_folder
from tests.models.loading import load

_NOISE = Image.fromarray(np.random.default_rng(0).integers(30, 226, (7, 9, 3), np.uint8))
PHOTOS = [_NOISE.resize(size, Image.Resampling.BICUBIC) for size in ((333, 250), (241, 377), (50, 50))]
SIDES = {"height": 16, "width": 16}


def assert_same_pipeline(classifier, transform, network, levels=0.01):
    pixels = to_float(stack([decode(Item("", photo, 0), classifier.preprocess, None).pixels for photo in PHOTOS]))
    theirs = torch.stack([transform(photo) for photo in PHOTOS])
    inputs = theirs.flip(1) if classifier.preprocess.bgr else theirs
    torch.testing.assert_close(classifier.denormalize(inputs), pixels, atol=levels / 255, rtol=0)
    with torch.no_grad():
        torch.testing.assert_close(classifier.logits(inputs), network(theirs), atol=1e-3, rtol=1e-3)


def assert_same_as_timm(name):
    network = timm.create_model(name.removeprefix("timm:"), pretrained=True).eval()
    assert_same_pipeline(
        load(name), timm.data.create_transform(**timm.data.resolve_model_data_config(network)), network
    )


@pytest.mark.parametrize("card", [{"crop_pct": 0.9}, {"crop_mode": "squash", "interpolation": "bilinear"}])
def test_timm(tmp_path, card):
    name = timm_folder(tmp_path, card=card)
    assert_same_as_timm(name)
    assert load(name).classes == CLASSES


def test_a_gray_timm_model_whose_card_keeps_three_means(tmp_path):
    name, config = timm_folder(tmp_path, in_chans=1), tmp_path / "config.json"
    stored = json.loads(config.read_text())
    stored["pretrained_cfg"] |= {"input_size": [1, 32, 32], "mean": [0.25, 0.5, 0.75], "std": [0.5] * 3}
    config.write_text(json.dumps(stored))
    classifier = load(name)
    assert (classifier.preprocess.channels, classifier.preprocess.mean, len(classifier.warnings)) == (1, (0.5,), 1)


def test_timm_names_as_a_map_with_a_gap(tmp_path):
    name, config = timm_folder(tmp_path), tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"label_names": {"2": "dog", "0": "owl"}}))
    assert load(name).classes == ["owl", "output 1", "dog"]


@pytest.mark.hub
def test_timm_from_the_hub():
    assert_same_as_timm("timm:resnet18.a1_in1k")
    assert load("timm:resnet18.a1_in1k").classes[1].startswith("goldfish")


def test_torchvision_with_its_download_replaced(monkeypatch):
    network, weights = torchvision.models.squeezenet1_1().eval(), torchvision.models.SqueezeNet1_1_Weights.DEFAULT
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: network.state_dict())
    classifier = load("torchvision:squeezenet1_1")
    assert_same_pipeline(classifier, weights.transforms(), network)
    assert classifier.classes == weights.meta["categories"]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ViT", {"size": SIDES, "image_mean": [0.1, 0.2, 0.3], "image_std": [0.3, 0.4, 0.5]}),
        ("ViT", {"size": SIDES, "do_normalize": False}),
        ("ViT", {"size": SIDES, "do_rescale": False, "image_mean": [120.0] * 3, "image_std": [60.0] * 3}),
        ("Bit", {"size": {"shortest_edge": 19}, "crop_size": SIDES}),
        ("DeiT", {"size": {"height": 21, "width": 21}, "crop_size": SIDES}),
        ("ConvNext", {"size": {"shortest_edge": 16}, "crop_pct": 0.8}),
        ("Levit", {"size": {"shortest_edge": 16}, "crop_size": SIDES}),
        ("MobileViT", {"size": {"shortest_edge": 18}, "crop_size": SIDES}),
        ("EfficientNet", {"size": SIDES, "image_std": [0.47, 0.4, 0.3], "resample": 0}),
        ("EfficientNet", {"size": SIDES, "rescale_offset": True, "rescale_factor": 1 / 127.5, "include_top": False}),
    ],
)
def test_an_image_processor_applies_once(tmp_path, kind, settings):
    processor = getattr(transformers, f"{kind}ImageProcessor")(**settings)
    classifier = load(transformers_folder(tmp_path, processor))
    network = transformers.AutoModelForImageClassification.from_pretrained(tmp_path)
    assert classifier.classes == CLASSES
    assert_same_pipeline(
        classifier,
        lambda photo: processor(photo, return_tensors="pt")["pixel_values"][0].float(),
        lambda inputs: network(inputs).logits,
        levels=2.01,  # transformers resizes with torch, which rounds otherwise than Pillow
    )


def test_a_processor_with_other_steps_is_refused(tmp_path):
    pads = transformers.ViTImageProcessor(size={"height": 12, "width": 12}, do_pad=True, pad_size=SIDES)
    with pytest.raises(InputError, match="does more than resize"):
        load(transformers_folder(tmp_path, pads))


def test_an_audit_refuses_a_backbone(tmp_path):
    for name in (transformers_folder(tmp_path / "hf", head=False), timm_folder(tmp_path / "timm", classes=[])):
        with pytest.raises(InputError, match="no trained classification head"):
            audit(name, pictures())


@pytest.mark.parametrize(
    ("name", "width", "headless"),
    [
        ("vit_base_patch32_clip_224.openai", 512, True),
        ("vit_base_patch32_clip_224.openai", 10, False),
        ("vit_base_patch32_clip_224.openai_ft_in1k", 1000, False),
        ("vit_base_patch32_224.augreg_in1k", 512, False),
    ],
)
def test_a_clip_towers_projection_is_no_head(tmp_path, name, width, headless):
    arguments = {"depth": 1, "embed_dim": 8, "num_heads": 1, "num_classes": width}
    network = timm.create_model(name, **arguments)
    timm.models._hub.save_for_hf(network, tmp_path, model_args=arguments, safe_serialization=True)
    assert load(f"timm:local-dir:{tmp_path}").headless == headless
