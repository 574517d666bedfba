from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import prune

import skindeep
from skindeep.measure import inference
from skindeep.models.winograd import Winograd


@pytest.fixture(autouse=True)
def on_any_cpu(monkeypatch):
    monkeypatch.setattr(inference, "pays_on", lambda device: True)
    torch.manual_seed(0)


def features(*shape):
    return torch.randn(*shape).contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize(("height", "width", "bias"), [(7, 7, False), (8, 13, True), (14, 9, True)])
@torch.no_grad()
def test_it_is_the_convolution_in_float64_up_to_rounding(height, width, bias):
    layer, batch = nn.Conv2d(128, 136, 3, padding=1, bias=bias), features(6, 128, height, width)
    plain = layer(batch)
    with Winograd(layer).in_use():
        found = layer(batch)
    assert not torch.equal(found, plain) and torch.equal(layer(batch), plain)
    torch.testing.assert_close(found.double(), layer.double()(batch.double()), atol=5e-5, rtol=0)


def test_other_convolutions_are_left_alone():
    changes = ({"stride": 2}, {"padding": 0}, {"dilation": 2}, {"groups": 2}, {"padding_mode": "reflect"})
    layers = [nn.Conv2d(128, 128, 3, **{"padding": 1} | change) for change in changes]
    layers += [type("Own", (nn.Conv2d,), {})(128, 128, 3, padding=1), nn.Conv2d(64, 128, 3, padding=1)]
    layers += [prune.identity(nn.Conv2d(128, 128, 3, padding=1), "weight"), nn.Conv2d(128, 128, 3, padding=1)]
    assert Winograd(nn.Sequential(*layers)).layers == layers[-1:]


def test_a_failing_model_gets_its_layers_back():
    layer = nn.Conv2d(128, 128, 3, padding=1)
    with pytest.raises(RuntimeError), Winograd(layer).in_use():
        layer(features(6, 5, 8, 8))
    assert "_conv_forward" not in vars(layer)


@pytest.mark.parametrize("threshold", [None, 0.52])
@torch.no_grad()
def test_an_audit_keeps_its_clean_scores_and_every_prediction_though_rounding_is_far_worse(monkeypatch, threshold):
    images = torch.rand(300, 3, 8, 8)
    model = nn.Sequential(nn.Conv2d(3, 128, 1), nn.Conv2d(128, 128, 3, padding=1), nn.Flatten(), nn.Linear(8192, 2))
    model[-1].bias -= model(images).mean(0)
    in_use = Winograd.in_use

    @contextmanager
    def rounding_badly(self):
        with in_use(self), model.register_forward_hook(lambda *call: call[-1] + torch.tensor([9e-4, 0])):
            yield

    def answers():
        data, probes = [(image, row % 2) for row, image in enumerate(images)], ["radial", "reliance"]
        return skindeep.audit(model, data, probes=probes, threshold=threshold)._sets[""].conditions

    monkeypatch.setattr(Winograd, "in_use", rounding_badly)
    quick = answers()
    monkeypatch.setattr(inference, "pays_on", lambda device: False)
    plain = answers()
    assert all(np.array_equal(quick[name].outputs, plain[name].outputs) for name in plain)
    assert np.array_equal(quick["clean"].score, plain["clean"].score)
    for name in ("radial", "reliance/color/other"):
        assert not np.allclose(quick[name].score, plain[name].score, atol=1e-5)
