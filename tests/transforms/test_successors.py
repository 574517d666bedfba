"""GIN and Pro-RandConv, each against its paper's steps in NumPy, on the weights that it drew."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from skindeep import GIN, ProRandConv
from skindeep.transforms.base import Draws


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def draws(count, seed=0):
    return Draws(count, torch.device("cpu"), seeded(seed))


@pytest.mark.parametrize("shape", [(4, 3, 9, 14), (3, 1, 7, 7), (2, 3, 96, 97), (3, 2, 4, 5, 7)])
def test_gin_follows_its_paper(shape):
    images, augment = torch.randn(shape, generator=seeded(1)), GIN(dims=len(shape) - 2, generator=seeded())
    layers, shares = augment.draw(shape[1], draws(shape[0]))
    assert [kernels.shape[1] for kernels, _ in layers] == [2, 2, 2, shape[1]]
    for row, (image, found) in enumerate(zip(images.double().numpy(), augment(images), strict=True)):
        hidden = image
        for depth, (kernels, biases) in enumerate(layers):
            outputs = [
                sum(ndimage.correlate(plane, k, mode="constant") for plane, k in zip(hidden, kernel, strict=True))
                for kernel in kernels[row].numpy()
            ]
            hidden = np.array(outputs) + biases[row].numpy()
            hidden = np.maximum(hidden, 0.01 * hidden) if depth < 3 else hidden
        blend = shares[row].item() * hidden + (1 - shares[row].item()) * image
        np.testing.assert_allclose(found, blend * np.linalg.norm(image) / np.linalg.norm(blend), atol=1e-4)


def test_gins_kernels_are_standard_normal_and_of_size_1_or_3():
    kernels = GIN().draw(3, draws(2000))[0][0][0]
    taps = (kernels[:, 0, 0] != 0).sum((1, 2))
    assert taps.unique().tolist() == [1, 9]
    assert (taps == 9).float().mean() == pytest.approx(0.5, abs=0.04)
    assert kernels[kernels != 0].std() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("shape", "seed"), [((2, 3, 9, 14), 0), ((2, 1, 7, 7), 1), ((1, 4, 12, 5), 2)])
def test_pro_randconv_follows_its_paper(shape, seed):
    images, augment = torch.randn(shape, generator=seeded(9)), ProRandConv(repeats=4, generator=seeded(seed))
    weights, offsets, gain, bias, repeats = (part.numpy() for part in augment.draw(*shape[1:], draws(shape[0], seed)))
    places = offsets + np.mgrid[: shape[2], : shape[3]][:, None]
    for image, found in zip(images.double().numpy(), augment(images), strict=True):
        for _ in range(repeats.item()):
            taps = np.array([ndimage.map_coordinates(plane, places, order=1, mode="grid-constant") for plane in image])
            mixed = np.einsum("oct,cthw->ohw", weights, taps)
            mixed = (mixed - mixed.mean((1, 2), keepdims=True)) / mixed.std((1, 2), keepdims=True)
            image = np.tanh(gain * mixed + bias)
        np.testing.assert_allclose(found, image, atol=2e-3)


def test_pro_randconv_draws_from_its_papers_distributions():
    source = draws(1)
    blocks = [ProRandConv(offset=0.2).draw(3, 8, 8, source) for _ in range(300)]
    weights, offsets, gains, biases, repeats = (torch.stack(part) for part in zip(*blocks, strict=True))
    assert repeats.unique().tolist() == list(range(1, 11))
    assert weights[..., 4].std() == pytest.approx(27**-0.5, rel=0.05)
    assert weights[..., 0].std() < weights[..., 1].std() < weights[..., 4].std()
    assert [gains.std(), biases.std()] == pytest.approx([0.5, 0.5], rel=0.1)
    grid = torch.from_numpy(np.mgrid[-1:2, -1:2].reshape(2, 9)).float()
    torch.testing.assert_close(offsets.mean((3, 4)), grid.expand(300, 2, 9), atol=1e-4, rtol=0)
    assert 0.19 < offsets.std((3, 4), correction=0).max() <= 0.2001
