from unittest.mock import patch

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from skindeep.models.spectral_conv import SpectralConv2d


@given(st.integers(5, 16), st.integers(5, 16), st.integers(1, 5), st.integers(1, 3), st.booleans())
def test_values_and_gradients_are_those_of_a_direct_convolution(height, width, size, inputs, channels_last):
    torch.manual_seed(0)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    layer = SpectralConv2d(inputs, 4, size).to(memory_format=layout)
    images = torch.randn(16, inputs, height, width).contiguous(memory_format=layout).requires_grad_()
    expected = nn.functional.conv2d(images, layer.weight, layer.bias)
    with patch.object(nn.Conv2d, "forward", side_effect=AssertionError("took the direct route")):
        found = layer(images)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    upstream, leaves = torch.randn_like(found), [images, *layer.parameters()]
    gradients = (torch.autograd.grad(result, leaves, upstream) for result in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


def test_bf16_takes_the_direct_route():
    layer, images = SpectralConv2d(8, 4, 5), torch.randn(16, 8, 14, 14)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(layer(images), nn.Conv2d.forward(layer, images))


def test_float64_takes_the_direct_route():
    layer, images = SpectralConv2d(2, 3, 5).double(), torch.randn(16, 2, 8, 8).double()
    assert torch.equal(layer(images), nn.Conv2d.forward(layer, images))
