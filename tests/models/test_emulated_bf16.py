import pytest
import torch
from torch import nn

from benchmarks.research.emulated_bf16 import EmulatedBf16


@pytest.mark.parametrize("kind", [nn.Conv2d, lambda *_: nn.Linear(14, 32)])
def test_emulated_bf16_is_far_closer_to_torchs_own_than_float32_is(kind):
    torch.manual_seed(0)
    layer, images = kind(8, 4, 5), torch.randn(16, 8, 14, 14, requires_grad=True)

    def values_and_gradients(in_bf16):
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bf16):
            values = layer(images).float()
        if kind is nn.Conv2d:  # without the hardware, torch sums its gradients in bf16
            return [values.detach()]
        return values.detach(), *torch.autograd.grad(values.square().sum(), [images, layer.weight])

    with EmulatedBf16():
        emulated = values_and_gradients(True)
    for found, own, exact in zip(emulated, values_and_gradients(True), values_and_gradients(False), strict=True):
        assert (found - own).norm() < 0.2 * (exact - own).norm()
