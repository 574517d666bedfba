import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from skindeep import RandConv
from skindeep.transforms.base import Draws


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def by_the_paper(images, sizes, mix, keep, per_image):
    """αI + (1 − α)(I ∗ Θ), with Θ from N(0, 1 / (C kᵈ)), on the random numbers of `seeded()`."""
    count, channels, *space = images.shape
    generator, rows, largest = seeded(), count if per_image else 1, max(sizes)
    choices = torch.rand(rows, generator=generator).numpy()
    normals = torch.randn(rows, channels, channels, *[largest] * len(space), generator=generator).double().numpy()
    uniforms = torch.rand(rows, generator=generator).numpy()
    result = []
    for index, image in enumerate(images.double().numpy()):
        row = index % rows
        size = sizes[int(choices[row] * len(sizes))]
        middle = [slice((largest - size) // 2, (largest + size) // 2)] * len(space)
        theta = normals[row][(..., *middle)] / np.sqrt(channels * size ** len(space))
        filtered = np.array(
            [sum(ndimage.correlate(image[c], kernel[c], mode="constant") for c in range(channels)) for kernel in theta]
        )
        alpha = uniforms[row] if mix else float(uniforms[row] < keep)
        result.append(alpha * image + (1 - alpha) * filtered)
    return np.array(result)


# Large images take another route through the code than small ones.
@pytest.mark.parametrize(
    "shape", [(9, 3, 8, 8), (9, 1, 7, 13), (9, 5, 2, 3), (4, 2, 97, 101), (6, 2, 5, 6, 7), (3, 1, 21, 22, 23)]
)
@pytest.mark.parametrize(("mix", "keep"), [(True, 0), (False, 0), (False, 0.5)])
@pytest.mark.parametrize("per_image", [True, False])
def test_it_follows_the_papers_formula(shape, mix, keep, per_image):
    images, sizes = torch.randn(shape, generator=seeded(1)), (1, 3, 5, 7)
    augment = RandConv(sizes, mix, keep=keep, per_image=per_image, dims=len(shape) - 2, generator=seeded())
    np.testing.assert_allclose(augment(images), by_the_paper(images, sizes, mix, keep, per_image), atol=2e-5)


def impulse_responses(augment, count=2000):
    impulses = torch.zeros(count, 3, 9, 9)
    impulses[:, 0, 4, 4] = 1
    return augment(impulses)


def test_sizes_are_equally_likely_and_weights_have_the_papers_variance():
    responses = impulse_responses(RandConv(mix=False, generator=seeded()))
    taps = (responses[:, 0].abs() > 1e-9).sum((1, 2))
    assert taps.unique().tolist() == [1, 9, 25, 49]
    assert stats.chisquare(taps.unique(return_counts=True)[1]).pvalue > 0.01
    for count in (1, 9, 25, 49):
        weights = responses[taps == count]
        assert stats.kstest(weights[weights.abs() > 1e-9] * (3 * count) ** 0.5, "norm").pvalue > 0.001


def test_keep_is_the_share_of_unchanged_images():
    images = torch.rand(2000, 3, 4, 4, generator=seeded())
    unchanged = (RandConv(mix=False, keep=0.3, generator=seeded())(images) - images).abs().amax((1, 2, 3)) < 1e-6
    assert unchanged.float().mean() == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize(("per_image", "distinct"), [(True, 5), (False, 1)])
def test_a_kernel_for_each_image_or_for_the_batch(per_image, distinct):
    responses = impulse_responses(RandConv(per_image=per_image, generator=seeded()), 5)
    assert len(responses.round(decimals=4).unique(dim=0)) == distinct


@pytest.mark.parametrize("per_image", [True, False])
def test_it_compiles_as_one_graph_that_gives_the_same_images(per_image):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    augment, images = RandConv(per_image=per_image), torch.rand(6, 3, 9, 12)
    compiled = torch.compile(augment, fullgraph=True, backend=backend)
    for seed in range(3):
        torch.manual_seed(seed)
        found = compiled(images)
        torch.manual_seed(seed)
        torch.testing.assert_close(found, augment(images))
    assert len(graphs) == 1


def test_a_batch_gets_the_same_kernels_however_it_is_split():
    images = torch.rand(6, 3, 8, 8)
    whole = RandConv().on_batch(images, Draws(6, images.device, seeded()))
    for rank in range(3):
        part = RandConv().on_batch(images[rank::3], Draws(2, images.device, seeded(), rank, world=3))
        torch.testing.assert_close(part, whole[rank::3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel_sizes": (2,)}, "odd"),
        ({"kernel_sizes": ()}, "odd"),
        ({"kernel_sizes": (65,)}, "1 to 63"),
        ({"keep": 0.5}, "mix=false"),
        ({"keep": 2, "mix": False}, "probability"),
        ({"dims": 1}, "2 or 3"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        RandConv(**options)
