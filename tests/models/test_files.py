import argparse
import json
import sys

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from skindeep import InputError
from skindeep.models.class_names import read_classes
from skindeep.models.user_code import from_file
from skindeep.models.weights import load_weights
from tests.data.pictures import CLASSES, SIZE, accuracy, audit, ink_finder, pictures, write_folder

DATA = pictures()


def blank():
    model = ink_finder()
    nn.init.zeros_(model[3].weight)
    return model


@pytest.mark.parametrize("wrapper", [None, "state_dict", "model", "safetensors"])
@pytest.mark.parametrize("prefix", ["", "module.", "model.", "_orig_mod.", "module._orig_mod."])
def test_weights_under_any_wrapper_and_prefix(tmp_path, wrapper, prefix):
    weights = {prefix + key: value for key, value in ink_finder().state_dict().items()}
    path = tmp_path / ("w.safetensors" if wrapper == "safetensors" else "w.pt")
    if wrapper == "safetensors":
        save_file(weights, path)
    else:
        torch.save({wrapper: weights, "epoch": 3, "args": argparse.Namespace(lr=1)} if wrapper else weights, path)
    model = blank()
    assert accuracy(model, DATA, weights=path, classes=CLASSES) == 1
    assert not model[3].weight.any()


@pytest.mark.parametrize("wrapped", ["file", "model"])
def test_a_wrapper_around_one_part_of_the_network(tmp_path, wrapped):
    models = {"file": ink_finder(), "model": blank()}
    models[wrapped][0] = nn.DataParallel(models[wrapped][0])
    assert "0.module.weight" in models[wrapped].state_dict()
    torch.save(models["file"].state_dict(), tmp_path / "w.pt")
    load_weights(models["model"], tmp_path / "w.pt")
    torch.testing.assert_close(list(models["model"].parameters()), list(ink_finder().parameters()))


def test_layers_that_differ_only_in_the_word_module_stay_apart(tmp_path):
    def build():
        layer = nn.Linear(2, 2)
        layer.module, layer.submodule = nn.Linear(2, 2), nn.Linear(2, 2)
        return layer

    saved, model = build(), build()
    torch.save(nn.DataParallel(saved).cpu().state_dict(), tmp_path / "w.pt")
    load_weights(model, tmp_path / "w.pt")
    torch.testing.assert_close(model.state_dict(), saved.state_dict())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: {"0.weight": weights["0.weight"]}, r"2 missing \(3.weight, 3.bias\)"),
        (lambda weights: weights | {"spare": torch.ones(1)}, r"1 unexpected \(spare\)"),
        (lambda weights: weights | {"0.weight": torch.ones(1, 3, 2, 2)}, "shapes"),
        (lambda weights: list(weights.values()), "no state dict"),
    ],
)
def test_weights_load_strictly(tmp_path, change, cause):
    torch.save(change(ink_finder().state_dict()), tmp_path / "w.pt")
    with pytest.raises(InputError, match=cause):
        audit(blank(), DATA, weights=tmp_path / "w.pt", classes=CLASSES)


def test_the_head_takes_the_width_of_the_weights(tmp_path):
    torch.save(ink_finder().state_dict(), tmp_path / "w.pt")
    model = blank()
    model[3] = nn.Linear(3, 1000)
    assert accuracy(model, DATA, weights=tmp_path / "w.pt", classes=CLASSES) == 1


def test_a_pickled_model_is_refused_with_the_way_out(tmp_path, cli):
    torch.save(ink_finder(), tmp_path / "whole.pt")
    done = cli(
        "audit", "digits", write_folder(tmp_path / "d"), "--weights", tmp_path / "whole.pt", "--out", tmp_path / "a"
    )
    assert done.returncode == 2
    assert "torch.save(model.state_dict()" in done.stderr


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeffowl \r\n\r\ncat\r\ndog"),
        ("a.csv", '\ufeff"owl"\r\n""\r\ncat,\r\n"dog",\r\n'),
        ("a.txt", "0 owl\n1 cat\n2 dog\n"),
        ("a.txt", " 0: owl\n 1: cat\n 2: dog"),
        ("a.txt", "1. owl\n2. cat\n3. dog"),
        ("a.txt", "0\towl\r\n1\tcat\r\n2\tdog"),
        ("a.txt", "00 - owl\n01 - cat\n02 - dog"),
        ("a.csv", '0,owl\n1,"cat"\n2,dog'),
        ("a.json", json.dumps(CLASSES)),
        ("a.json", json.dumps({"2": "dog", "0": "owl", "1": "cat"})),
        ("a.json", json.dumps({"cat": 1, "dog": 2, "owl": 0})),
        ("a.json", json.dumps({"id2label": {"1": "cat", "0": "owl", "2": "dog"}, "model_type": "vit"})),
    ],
)
def test_class_files(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_classes(tmp_path / name) == CLASSES


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "owl,12\ncat,30\n", "several columns"),
        ("a.csv", '"owl\ncat\ndog\n', "as CSV"),
        ("a.json", '["owl", null, "dog"]', "no name for output 1"),
        ("a.json", '{"0": "owl", "1": " "}', "no name for output 1"),
        ("a.txt", "owl, cat, dog", "one per line"),
    ],
)
def test_doubtful_class_files_are_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_classes(tmp_path / name)


@pytest.mark.parametrize(
    "names", [["20 km/h", "30 km/h"], ["1 star", "2 stars", "3 stars"], ["0.5 mm", "1.5 cm"], ["1 cat", "0 owl"]]
)
def test_a_number_that_is_no_index_stays_in_the_name(tmp_path, names):
    (tmp_path / "a.txt").write_text("\n".join(names))
    assert read_classes(tmp_path / "a.txt") == names


def test_classes_from_python():
    assert read_classes({"cat": 1, "dog": 2, "owl": 0}) == read_classes({2: "dog", 0: "owl", 1: "cat"}) == CLASSES
    faults = [(set(CLASSES), "a set"), ({1: "a", 2: "b"}, "count from 0"), (["name", *CLASSES], "lists 4 names")]
    for classes, cause in faults:
        with pytest.raises(InputError, match=cause):
            audit(ink_finder(), DATA, classes=classes)


def test_two_models_may_have_neighbors_of_the_same_name(tmp_path, monkeypatch):
    for width in (1, 2):
        (folder := tmp_path / str(width) / "parts_of_mine").mkdir(parents=True)
        (folder / "sizes.py").write_text(f"WIDTH = {width}")
        (folder.parent / "m.py").write_text(
            "import torch\nfrom parts_of_mine import sizes\nbuild = lambda: torch.nn.Linear(1, sizes.WIDTH)"
        )
    monkeypatch.syspath_prepend(tmp_path / "1")
    callers_own = __import__("parts_of_mine.sizes")
    for width in (2, 1):
        loaded = from_file(tmp_path / str(width) / "m.py", "build")
        assert (loaded.network.out_features, set(loaded.code)) == (width, {"m.py", "parts_of_mine/sizes.py"})
    assert sys.modules["parts_of_mine"] is callers_own


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("m.py", "m.py:FACTORY"),
        ("m.py:biuld", "'build'"),
        ("m.py:build", "ZeroDivisionError"),
        ("m.py:number", "must return an nn.Module"),
        ("w.pt", "--weights w.pt"),
        ("w.onnx", "as an ONNX model"),
        ("w.pt2", "torch.export.save"),
        ("digit", "'digits'"),
        ("preact-resnet21", "9n+2"),
        ("timm:resnet_18", "'resnet18'"),
        ("torchvision:resnet_18", "'resnet18'"),
        ("data", "no run.json"),
    ],
)
def test_a_wrong_model_names_the_way_out(tmp_path, monkeypatch, cli, model, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.py").write_text("build = lambda: 1 / 0\nnumber = lambda: 1")
    for name in ("w.pt", "w.onnx", "w.pt2"):
        (tmp_path / name).write_text("nothing")
    done = cli("audit", model, write_folder(tmp_path / "data"), "--out", "out")
    assert (done.returncode, done.stdout, (tmp_path / "out").exists()) == (2, "", False)
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


class ChannelsLast(nn.Module):
    def forward(self, images):
        return images.permute(0, 3, 1, 2)


@pytest.mark.parametrize("suffix", [".onnx", ".pt2"])
@pytest.mark.parametrize("form", ["batch of 1", "batch of 5", "one channel", "channels last", "batch up to 4"])
def test_exports_from_elsewhere(tmp_path, form, suffix):
    shape = {"batch of 1": (1, 3, *SIZE), "batch of 5": (5, 3, *SIZE), "one channel": (5, 1, *SIZE)}
    shape |= {"channels last": (5, *SIZE, 3), "batch up to 4": (2, 3, *SIZE)}
    model = ink_finder(1 if form == "one channel" else 3)
    model[1] = nn.AvgPool2d((8, 4))
    model = nn.Sequential(ChannelsLast(), model) if form == "channels last" else model
    bounds = ({0: torch.export.Dim("batch", max=4)},) if form == "batch up to 4" else None
    program = torch.export.export(model.eval(), (torch.rand(shape[form]),), dynamic_shapes=bounds)
    path = tmp_path / f"model{suffix}"
    if suffix == ".pt2":
        torch.export.save(program, path)
    else:
        torch.onnx.export(program, f=path, verbose=False)
    larger = [(pixels.repeat(2, 0), name) for pixels, name in DATA]
    result = audit(path, larger, classes=CLASSES, batch_size=11)
    assert (result["clean"]["accuracy"], result["warnings"]) == (1, [])


class FeaturesFirst(nn.Module):
    def forward(self, scores):
        return {"features": -scores, "logits": scores}


def test_an_export_with_several_outputs_is_read_by_its_logits(tmp_path):
    program = torch.export.export(nn.Sequential(ink_finder(), FeaturesFirst()), (torch.rand(2, 3, *SIZE),))
    torch.export.save(program, tmp_path / "model.pt2")
    assert accuracy(tmp_path / "model.pt2", DATA, classes=CLASSES) == 1
