import json
import shutil

import numpy as np
import pytest
import torch
from torch import nn

import skindeep
from skindeep.core.options import ModelOptions
from skindeep.learn import store
from skindeep.models.load import load_model
from tests.data.pictures import CLASSES, SIZE, accuracy, audit, encode, ink_finder, pictures, write_folder
from tests.data.test_sources import write_parquet
from tests.models.hub_folders import timm_folder, transformers_folder

NEW = pictures(classes=["left", "middle"])
QUICK = {"steps": 2, "batch_size": 4, "device": "cpu", "precision": "fp32"}
MODEL_FILE = """
from torch import nn
from blocks.stem import stem

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(12, 5)  # defined first, run last
        self.stem = stem()

    def forward(self, images):
        return self.head(self.stem(images))
"""
STEM_FILE = """
from torch import nn

def stem():
    return nn.Sequential(nn.Conv2d(1, 4, 1), nn.BatchNorm2d(4), nn.AvgPool2d((8, 4)), nn.Flatten())
"""


def model_file(folder):
    (folder / "blocks").mkdir()
    (folder / "blocks/stem.py").write_text(STEM_FILE)
    (folder / "net.py").write_text(MODEL_FILE)
    return f"{folder}/net.py:Net"


def earlier_run(folder):
    return skindeep.train("preact-resnet11", pictures(), out=folder / "run", **QUICK).out


TINY_DEIT = {"embed_dim": 6, "depth": 1, "img_size": 32}
MODELS = {
    "built-in": (lambda _: "digits", {}),
    "timm": (timm_folder, {}),
    "timm backbone": (lambda folder: timm_folder(folder, classes=[]), {}),
    "timm with two heads": (lambda folder: timm_folder(folder, "deit_tiny_distilled_patch16_224", **TINY_DEIT), {}),
    "timm from scratch": (lambda _: "timm:test_resnet", {"from_scratch": True, "size": 32}),
    "torchvision": (lambda _: "torchvision:squeezenet1_1", {"from_scratch": True, "size": 32}),
    "transformers": (transformers_folder, {}),
    "transformers backbone": (lambda folder: transformers_folder(folder, head=False), {}),
    "file with one channel": (model_file, {}),
    "run": (earlier_run, {}),
}


def assert_opens_as_trained(result):
    opened = load_model(result.out, ModelOptions(), torch.device("cpu"), tuple)
    assert (opened.classes, opened.preprocess) == (["left", "middle"], result.model.preprocess)
    images = torch.rand(2, *opened.preprocess.shape)
    torch.testing.assert_close(opened(images), result.model(images))
    assert audit(result.out, NEW)["model"]["classes"] == 2


@pytest.mark.parametrize("form", MODELS)
def test_any_model_takes_new_classes_and_its_run_stands_alone(tmp_path, form):
    build, options = MODELS[form]
    (source := tmp_path / "source").mkdir()
    result = skindeep.train(build(source), NEW, out=tmp_path / "run", **QUICK, **options)
    shutil.rmtree(source)
    assert_opens_as_trained(result)


@pytest.mark.hub
def test_a_backbone_from_the_hub(tmp_path, monkeypatch):
    with pytest.raises(skindeep.InputError, match="no trained classification head"):
        audit("hf:facebook/dinov2-small", NEW)
    result = skindeep.train("hf:facebook/dinov2-small", NEW, out=tmp_path, method="erm", size=28, **QUICK)
    monkeypatch.setattr("socket.socket.send", lambda *_: pytest.fail("The run needs the network."))
    monkeypatch.setattr("ssl.SSLSocket.send", lambda *_: pytest.fail("The run needs the network."))
    assert_opens_as_trained(result)


def test_deep_one_channel_data_is_learned_from_the_command_line(tmp_path, cli):
    def scans(name, seed):
        folder = write_folder(tmp_path / name, pictures(8, seed=seed), lambda p: encode(p.astype(np.uint16) * 16))
        return f"{folder}#max=4080"

    flags = ["--method", "erm", "--steps", 40, "--lr", 0.05, "--precision", "fp32"]
    assert cli("train", model_file(tmp_path), scans("a", 0), "--out", tmp_path / "run", *flags).returncode == 0
    assert cli("audit", tmp_path / "run", scans("b", 1), "--out", tmp_path / "audit").returncode == 0
    result = json.loads((tmp_path / "audit/audit.json").read_text())
    assert (result["clean"]["accuracy"], result["model"]["preprocessing"]["channels"]) == (1, 1)


def test_a_head_is_kept_only_if_it_knows_every_label():
    frozen = QUICK | {"lr": 1e-9, "method": "erm"}
    base = skindeep.train(ink_finder(), pictures(), classes=CLASSES, **frozen).model
    kept = skindeep.train(base, pictures(classes=["Owl", "Cat"]), **frozen).model
    assert (kept.classes, accuracy(kept, pictures())) == (CLASSES, 1)
    renamed = skindeep.train(base, pictures(classes=["a", "b", "c"]), **frozen).model
    assert renamed.classes == ["a", "b", "c"]
    assert renamed.network[3].weight.abs().max() < 1 < base.network[3].weight.abs().max()


def test_a_listed_class_without_images_is_reported():
    (warning,) = skindeep.train(ink_finder(), pictures(), classes=["name", *CLASSES], **QUICK).to_dict()["warnings"]
    assert "no training image: name" in warning


def test_a_head_that_cannot_be_replaced_is_refused():
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.Flatten(), nn.AdaptiveAvgPool1d(7))
    with pytest.raises(skindeep.InputError, match="Build it with 2 outputs"):
        skindeep.train(model, NEW, **QUICK)


def test_images_in_both_training_and_validation_are_left_out(tmp_path):
    val = write_folder(tmp_path, pictures()[:5] + pictures(seed=1), lambda pixels: encode(pixels, "BMP"), ".bmp")
    (warning,) = skindeep.train(ink_finder(), pictures(), val=val, **QUICK).to_dict()["warnings"]
    assert warning.startswith("5 of the 17 images")


@pytest.mark.parametrize("form", ["folder", "parquet", "dataset"])
def test_data_larger_than_memory_gives_the_same_weights(tmp_path, monkeypatch, form):
    if form == "folder":
        data = write_folder(tmp_path)
        (data / "cat/004.png").write_bytes(encode(pictures()[4][0].astype(np.uint16) * 257))
        (data / "cat/empty.png").touch()
    else:
        data = f"{write_parquet(tmp_path / 'a.parquet')}#rows=2:" if form == "parquet" else pictures()
    options = QUICK | {"steps": 70, "size": SIZE, "val": pictures(seed=1)}
    held = skindeep.train(ink_finder(), data, **options).model
    reads, decode = [], store.decoded_groups
    monkeypatch.setattr(store, "HOLD_BYTES", 1000)
    monkeypatch.setattr(store, "decoded_groups", lambda *arguments: reads.append(1) or decode(*arguments))
    streamed = skindeep.train(ink_finder(), data, **options).model
    assert reads
    torch.testing.assert_close(streamed.state_dict(), held.state_dict(), rtol=0, atol=0)
