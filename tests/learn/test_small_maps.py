import pytest
import torch
from torch import nn

from skindeep.core.hardware import seeded
from skindeep.learn.small_maps import AsProducts, _Convolution


@pytest.mark.parametrize(
    ("shape", "stride"), [((1, 2, 3, 2), 1), ((3, 2, 4, 3), 1), ((2, 2, 5, 4), 2), ((1, 2, 1, 1), 2)]
)
def test_the_products_are_torchs_convolution_to_the_second_derivative(shape, stride):
    with seeded(0):
        inputs = [torch.randn(size, dtype=torch.float64, requires_grad=True) for size in (shape, (4, 2, 3, 3))]
        torch.testing.assert_close(_Convolution.apply(*inputs, stride), torch.conv2d(*inputs, None, stride, 1))
        assert torch.autograd.gradcheck(_Convolution.apply, (*inputs, stride))
        assert torch.autograd.gradgradcheck(_Convolution.apply, (*inputs, stride))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stride": 2},
        {"bias": True},
        {"groups": 2},
        {"dilation": 2},
        {"padding": "same"},
        {"padding_mode": "reflect"},
    ],
)
def test_only_a_plain_layer_takes_that_route_and_each_gives_its_own_result(options):
    with seeded(0):
        layer, maps = nn.Conv2d(128, 4, 3, **{"padding": 1, "bias": False} | options), torch.randn(2, 128, 4, 5)
    with torch.autocast("cpu", torch.bfloat16), AsProducts():
        found = layer(maps.bfloat16())
    assert ("_Convolution" in found.grad_fn.name()) == (options.keys() <= {"stride"})
    pairs = (
        (result.relu_(), *torch.autograd.grad(result.square().sum(), layer.weight)) for result in (found, layer(maps))
    )
    assert all((ours - theirs).norm() < 0.02 * theirs.norm() for ours, theirs in zip(*pairs, strict=True))
