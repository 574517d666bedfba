import pytest
import torch
from torch import nn

from skindeep.core.hardware import has_native_bf16
from skindeep.core.options import ModelOptions
from skindeep.models import runtime
from skindeep.models.layers import batch_norms
from skindeep.models.load import load_model

CPU = torch.device("cpu")
IMAGES = torch.rand(4, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def classifier(*more):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), *more, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)
    return load_model(nn.Sequential(*layers), ModelOptions(), CPU, lambda: (3, 64, 64))


@pytest.mark.parametrize(
    ("asked", "native", "exact", "expected"),
    [("auto", True, False, "bf16"), ("auto", True, True, "fp32"), ("auto", False, False, "fp32")],
)
def test_auto_takes_a_folded_copy_and_leaves_the_model_alone(monkeypatch, asked, native, exact, expected):
    monkeypatch.setattr(runtime, "has_native_bf16", lambda _: native)
    before = (model := classifier())(IMAGES)
    route = runtime.quickest(model, asked, IMAGES, exact)
    assert route.precision == expected and not batch_norms(route.classifier) and torch.equal(model(IMAGES), before)
    torch.testing.assert_close(route.logits(IMAGES), before, rtol=0, atol=0.02 if expected == "bf16" else 1e-5)


@pytest.mark.parametrize("asked", ["fp32", "bf16"])
def test_a_named_precision_is_obeyed(asked):
    assert runtime.quickest(model := classifier(), asked, IMAGES) == (model, asked)


class Touchy(nn.Module):
    def forward(self, maps):
        return (maps + 1e4 - 1e4) * 100  # bf16 loses all of it


def test_a_copy_that_answers_otherwise_is_not_used(monkeypatch):
    monkeypatch.setattr(runtime, "has_native_bf16", lambda _: True)
    assert runtime.quickest(model := classifier(Touchy()), "auto", IMAGES) == (model, "fp32")


@pytest.mark.parametrize("bias", [True, False])
def test_float32_products_keep_float32s_digits(bias):
    layer, inputs = nn.Linear(256, 300, bias), torch.randn(256, 40, 8).permute(2, 1, 0)
    with runtime.running(CPU, "auto"):
        found = layer(inputs)
    torch.testing.assert_close(found, layer.double()(inputs.double()).float(), rtol=0, atol=1e-5)


def test_bf16_is_not_native_where_onednn_may_not_use_it(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "avx2")
    assert not has_native_bf16(CPU)
