"""Graphs as other exporters write them. Each output is built from the mean of each input channel."""

import json

import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper

from skindeep import InputError
from skindeep.core.hardware import seeded
from skindeep.core.options import ModelOptions
from skindeep.models.load import load_model, require_single_label
from tests.models.loading import load, noise

NAMES = ["ruby", "moss", "sky"]
_STEPS = {
    "same": lambda out: helper.make_node("Identity", ["means"], [out]),
    "negated": lambda out: helper.make_node("Neg", ["means"], [out]),
    "softmax": lambda out: helper.make_node("Softmax", ["means"], [out]),
    "sigmoid": lambda out: helper.make_node("Sigmoid", ["means"], [out]),
    "wide": lambda out: helper.make_node("Concat", ["means"] * 4, [out], axis=1),
    "label": lambda out: helper.make_node("ArgMax", ["means"], [out], axis=1, keepdims=0),
}


@pytest.fixture
def graph(tmp_path):
    def save(metadata=None, outputs=None, pixels=TensorProto.FLOAT, side=8):
        outputs = outputs or {"y": "same"}
        nodes = [
            helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
            helper.make_node("ReduceMean", ["floats"], ["means"], axes=[2, 3], keepdims=0),
            *(_STEPS[step](name) for name, step in outputs.items()),
        ]
        kinds = {name: TensorProto.INT64 if step == "label" else TensorProto.FLOAT for name, step in outputs.items()}
        results = [helper.make_tensor_value_info(name, kind, None) for name, kind in kinds.items()]
        source = helper.make_tensor_value_info("x", pixels, ["n", 3, side, side])
        model = helper.make_model(
            helper.make_graph(nodes, "net", [source], results),
            opset_imports=[helper.make_opsetid("", 13)],
            ir_version=8,
        )
        helper.set_model_props(model, metadata or {})
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


def assert_gives(classifier, expected):
    images = noise(classifier)
    torch.testing.assert_close(classifier(images), expected(images).mean((2, 3)), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("metadata", "options", "fed"),
    [
        ({"Image.BitmapPixelFormat": "Bgr8"}, {}, lambda x: x.flip(1)),
        ({"image.bitmappixelformat": "BGR8"}, {"bgr": False}, lambda x: x),
        ({"Image.BitmapPixelFormat": "Rgb8", "Image.NominalPixelRange": "NominalRange_0_255"}, {}, lambda x: x * 255),
        ({"Image.NominalPixelRange": "Normalized_1_1"}, {}, lambda x: 2 * x - 1),
        ({"Image.NominalPixelRange": "NominalRange_16_235"}, {}, lambda x: 16 + 219 * x),
        ({"Image.NominalPixelRange": "NominalRange_0_255"}, {"std": 0.5}, lambda x: 2 * x),
        ({}, {"bgr": True, "mean": "1,0,0"}, lambda x: torch.stack([x[:, 2], x[:, 1], x[:, 0] - 1], 1)),
    ],
)
def test_channel_order_and_range(graph, metadata, options, fed):
    assert_gives(load(graph(metadata), **options), fed)


def test_bytes(graph):
    path = graph({"Image.NominalPixelRange": "NominalRange_0_255"}, pixels=TensorProto.UINT8)
    assert_gives(load(path), lambda x: (x * 255).round())
    with pytest.raises(InputError, match="Drop --mean"):
        load(path, mean=0.5)


@pytest.mark.parametrize(
    ("metadata", "side", "options", "resize"),
    [
        ({"task": "classify"}, 8, {}, (8,)),
        ({"task": "classify", "imgsz": "[8, 8]"}, "any", {}, (8,)),
        ({"CustomVision.Preprocess.CropMethod": "FullImageShorterSide"}, 8, {}, (8,)),
        ({"task": "classify"}, 8, {"resize": 10}, (10,)),
        ({}, "any", {"resize": 10, "size": 8}, (10,)),
        ({}, 8, {}, ()),
    ],
)
def test_crops(graph, metadata, side, options, resize):
    preprocess = load(graph(metadata, side=side), **options).preprocess
    assert (preprocess.size, preprocess.resize) == ((8, 8), resize)


@pytest.mark.parametrize(
    "metadata",
    [{"names": str(dict(enumerate(NAMES)))}, {"labels": json.dumps(NAMES)}, {"classes": "ruby, moss, sky"}],
)
def test_class_names(graph, metadata):
    assert load(graph(metadata)).classes == NAMES


def test_statistics_that_may_be_inside_the_graph_are_left_to_the_user(graph):
    path = graph({"mean": "[0.4, 0.5, 0.6]", "CustomVision.Preprocess.NormalizeStd": "[1.0, 1.0, 1.0]"})
    with pytest.raises(InputError, match=r"mean = \[0.4, 0.5, 0.6\], but.*--mean 0 --std 1"):
        load(path)
    assert_gives(load(path, mean=0, std=1), lambda x: x)
    assert_gives(load(path, mean=0.5), lambda x: x - 0.5)


@pytest.mark.parametrize(
    ("outputs", "options"),
    [
        ({"a": "wide", "b": "same"}, {"classes": NAMES}),
        ({"embedding": "negated", "out": "same"}, {}),
        ({"a": "label", "b": "same"}, {}),
        ({"a": "negated", "scores": "same"}, {}),
        ({"a": "same", "b": "softmax"}, {}),
        ({"logits": "negated", "b": "same"}, {"output": "b"}),
    ],
)
def test_the_output_with_the_scores(graph, outputs, options):
    classifier = load(graph(outputs=outputs), **options)
    assert_gives(classifier, lambda x: x)
    assert classifier.warnings == ()


def test_outputs_in_doubt_name_the_flag(graph):
    path = graph(outputs={"a": "negated", "b": "same"})
    assert "'a' was taken; choose with --output" in load(path).warnings[0]
    assert load(path).fingerprint() != load(path, output="b").fingerprint()
    with pytest.raises(InputError, match="Choose from: a, b"):
        load(path, output="c")


@pytest.mark.parametrize("step", ["same", "sigmoid"])
def test_a_finding(graph, step, caplog):
    classifier = load(graph(outputs={"y": step}), classes=NAMES)
    images = noise(classifier)
    torch.testing.assert_close(
        classifier.for_finding("moss")(images).softmax(1)[:, 1], images[:, 1].mean((1, 2)).sigmoid()
    )
    require_single_label(classifier)
    assert ("--finding" in caplog.text) == (step == "sigmoid")


def test_precision_is_the_files_own(graph):
    classifier = load(graph())
    classifier.require_precision("fp32")
    with pytest.raises(InputError, match="Drop --precision bf16"):
        classifier.require_precision("bf16")


@pytest.mark.parametrize("installed", ["CPUExecutionProvider", "CUDAExecutionProvider"])
def test_a_session_that_falls_back_to_the_cpu_is_loaded_there(graph, monkeypatch, installed):
    asked, session = [], onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [installed])
    monkeypatch.setattr(
        onnxruntime,
        "InferenceSession",
        lambda path, _, providers: asked.extend(providers) or session(path, providers=["CPUExecutionProvider"]),
    )
    monkeypatch.setattr("skindeep.models.load.seeded", lambda seed, _: seeded(seed))
    classifier = load_model(graph(), ModelOptions(), torch.device("cuda", 1), tuple)
    assert classifier.device.type == "cpu" and "onnxruntime-gpu" in classifier.warnings[0]
    assert_gives(classifier, lambda x: x)
    assert (("CUDAExecutionProvider", {"device_id": 1, "use_tf32": 0}) in asked) == installed.startswith("CUDA")
