import argparse
import collections
import datetime
import enum
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from torch import nn

import skindeep
from skindeep import InputError
from skindeep.models.hubs import from_torchvision
from skindeep.models.weights import load_weights
from tests.data.pictures import pictures
from tests.models.loading import load, noise


def network(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))


RIGHT, WRONG = network(1).state_dict(), network(2).state_dict()


def under(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def loads_right(tmp_path, content, key="", **saving):
    torch.save(content, tmp_path / "w.pt", **saving)
    warnings = load_weights(model := network(0), f"{tmp_path}/w.pt{key}").warnings
    torch.testing.assert_close(model.state_dict(), RIGHT, rtol=0, atol=0)
    return " ".join(warnings)


@pytest.mark.parametrize(
    "content",
    [
        under("learner.backbone.", RIGHT),
        {"my_weights": RIGHT, "best": torch.tensor(0.9), "optimizer": {"state": {0: {"step": torch.ones(())}}}},
        {"state_dict": under("model.", RIGHT) | {"loss.weight": torch.ones(3)}},
        RIGHT | {"criterion.pos_weight": torch.ones(3)},
        {"ema": {"module": RIGHT}},
        torch.optim.swa_utils.AveragedModel(network(1)).state_dict(),
    ],
)
def test_the_only_set_of_weights_is_found(tmp_path, content):
    assert loads_right(tmp_path, content) == ""


@pytest.mark.parametrize(
    ("both", "plain", "averaged"),
    [
        (lambda a, b: {"state_dict_ema": b, "state_dict": a}, "state_dict", "state_dict_ema"),
        (lambda a, b: {"model": a, "model_ema": under("module.", b)}, "model", "model_ema"),
        (lambda a, b: {"state_dict": under("ema.", b) | under("resnet.", a)}, "state_dict.resnet", "ema"),
    ],
)
def test_plain_weights_win_over_averaged_ones_with_a_word(tmp_path, both, plain, averaged):
    word = loads_right(tmp_path, both(RIGHT, WRONG))
    assert f"{plain} was taken" in word and word.endswith(f"{averaged}'.")
    assert loads_right(tmp_path, both(WRONG, RIGHT), f"#key={averaged}") == ""


@pytest.mark.parametrize(
    ("content", "key", "cause"),
    [
        ({"teacher": RIGHT, "student": WRONG}, "", "teacher, student. Choose one.*#key="),
        ({"teacher": RIGHT, "student": WRONG}, "#key=teachr", "Did you mean 'teacher'"),
        (under("body.", RIGHT) | {"head.weight": torch.ones(2, 3)}, "", r"unexpected \(head.weight\)"),
        ({"model": network(1)}, "", "whole pickled model"),
        ({"a": {"x": torch.ones(1)}, "b": {"y": torch.ones(1)}}, "", "missing"),
    ],
)
def test_doubtful_checkpoints_are_refused(tmp_path, content, key, cause):
    with pytest.raises(InputError, match=cause):
        loads_right(tmp_path, content, key)


class Settings(dict):
    pass


class Stage(enum.Enum):
    FIT = 1


@pytest.mark.parametrize("archive", [True, False])
def test_notes_of_any_class_are_passed_over(tmp_path, archive):
    notes = {
        "best": np.float64(0.9),
        "curve": np.arange(3),
        "args": argparse.Namespace(folder=Path("runs"), size=range(3)),
        "when": datetime.date(2020, 1, 1),
        "history": collections.defaultdict(list, loss=[1.0]),
        "counts": collections.defaultdict(int, {Stage.FIT: 2}),
        "settings": Settings(a=1, b=collections.deque([1, 2])),
    } | ({"loss": nn.CrossEntropyLoss(), "activation": nn.ReLU} if archive else {})
    assert loads_right(tmp_path, notes | {"state_dict": RIGHT}, _use_new_zipfile_serialization=archive) == ""


@pytest.mark.parametrize("function", [shutil.rmtree, os.rmdir, Path.rmdir])
def test_a_note_never_runs(tmp_path, function):
    (folder := tmp_path / "kept").mkdir()

    class Note:
        def __reduce__(self):
            return function, (folder,)

    is_passed_over = function is shutil.rmtree
    with nullcontext() if is_passed_over else pytest.raises(InputError, match="could run code"):
        loads_right(tmp_path, {"state_dict": RIGHT, "note": Note()})
    assert folder.exists()


SCALED = """
from torch import nn

class Scaled(nn.Sequential):
    def __init__(self):
        super().__init__(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3))
        self.notes = {"scale": 1.0}

    def get_extra_state(self):
        return self.notes

    def set_extra_state(self, notes):
        self.notes = notes

    def forward(self, images):
        return super().forward(images) * self.notes["scale"]
"""


def test_extra_state_is_loaded_and_travels_in_a_run(tmp_path):
    (tmp_path / "net.py").write_text(SCALED)
    name, weights = f"{tmp_path}/net.py:Scaled", tmp_path / "w.pt"
    state = load(name).network.state_dict()
    torch.save(state | {"_extra_state": {"scale": -2.0}}, weights)
    result = skindeep.train(name, pictures(), out=tmp_path / "run", weights=weights, steps=2, mean="0,0,0")
    assert load(result.out).network.notes == {"scale": -2.0}
    torch.save(state | {"_extra_state": {"scale": Path("unread")}}, weights)
    with pytest.raises(InputError, match="_extra_state"):
        load(name, weights=weights)


@pytest.mark.parametrize(("name", "built"), [("test_vit", {"img_size": 32}), ("test_resnet", {"in_chans": 1})])
def test_weights_for_another_input(tmp_path, name, built):
    theirs = timm.create_model(name, num_classes=3, **built).eval()
    torch.save(theirs.state_dict(), tmp_path / "w.pt")
    options = {"weights": tmp_path / "w.pt", "size": 32, "mean": 0, "std": 1}
    ours = load(f"timm:{name}", **options)
    torch.testing.assert_close(ours(noise(ours)), theirs(noise(ours)))
    with pytest.raises(InputError, match="--classes lists 2 names"):
        load(f"timm:{name}", classes=["a", "b"], **options)
    result = skindeep.train(f"timm:{name}", pictures(), out=tmp_path / "run", steps=1, method="erm", **options)
    torch.testing.assert_close(load(result.out)(noise(ours)), result.model(noise(ours)))


def test_one_channel_without_its_mean_is_a_warning(tmp_path):
    torch.save(timm.create_model("test_resnet", in_chans=1).state_dict(), tmp_path / "w.pt")
    (warning,) = load("timm:test_resnet", weights=tmp_path / "w.pt", size=32).warnings
    assert "one channel" in warning and "--mean" in warning


@pytest.mark.parametrize(("in_file", "in_model"), [(True, True), (True, False), (False, True)])
def test_an_auxiliary_head_may_be_on_either_side(tmp_path, in_file, in_model):
    def build(classes, auxiliary):
        layers = {"body": nn.Linear(2, 4), "fc": nn.Linear(4, classes)}
        return nn.ModuleDict(layers | ({"AuxLogits": nn.Sequential(nn.Linear(4, classes))} if auxiliary else {}))

    saved, model = build(3, in_file), build(10, in_model)
    torch.save(saved.state_dict(), tmp_path / "w.pt")
    assert load_weights(model, tmp_path / "w.pt").resized_head
    torch.testing.assert_close(model.fc.state_dict(), saved.fc.state_dict())


@pytest.mark.parametrize(("sides", "side"), [((), 518), ((224, 224), 224)])
def test_vit_h_14_is_built_for_its_input(sides, side):
    with torch.device("meta"):
        loaded = from_torchvision("vit_h_14", False, sides)
    assert loaded.network.image_size == side
    assert loaded.preprocess.size[0] == torchvision.models.ViT_H_14_Weights.DEFAULT.meta["min_size"][0] == 518
