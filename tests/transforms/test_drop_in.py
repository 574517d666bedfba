"""What every public transform promises."""

import pickle

import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

import skindeep
from skindeep.transforms.base import ImageTransform

PUBLIC = [
    name for name in skindeep.__all__ if name[0].isupper() and issubclass(getattr(skindeep, name), ImageTransform)
]
FIXED = {"RadialFilter": {"radius": 2}, "RandomMask": {"seed": 0}}
RANDOM = [name for name in PUBLIC if name not in FIXED]
every = pytest.mark.parametrize("name", PUBLIC)


def make(name, **options):
    return getattr(skindeep, name)(**FIXED.get(name, options))


def applied(name, images):
    torch.manual_seed(0)
    return make(name)(images)


@every
@pytest.mark.parametrize("shape", [(3, 9, 14), (4, 1, 8, 8), (2, 5, 7, 6), (2, 3, 1, 1), (0, 3, 8, 8)])
def test_shape_and_dtype_stay_and_the_input_is_left_alone(name, shape):
    for dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16):
        images = torch.rand(shape).to(dtype)
        before, found = images.clone(), applied(name, images)
        assert (found.shape, found.dtype) == (images.shape, dtype) and found.isfinite().all()
        assert torch.equal(images, before)


@every
def test_autocast_and_memory_format_do_not_change_the_result(name):
    images = torch.rand(4, 3, 9, 14, generator=torch.Generator().manual_seed(0))
    expected = applied(name, images)
    assert not torch.allclose(expected, images, atol=1e-3)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(applied(name, images), expected)
    found = applied(name, images.contiguous(memory_format=torch.channels_last))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


@every
def test_gradients_pass_through(name):
    images = torch.rand(2, 3, 8, 8, requires_grad=True)
    applied(name, images).square().sum().backward()
    assert images.grad.isfinite().all() and images.grad.any()


@every
def test_it_fits_in_a_compose_that_a_worker_can_unpickle(name):
    steps = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), make(name), v2.CenterCrop(6)])
    image, label = pickle.loads(pickle.dumps(steps))(Image.new("RGB", (10, 8), "teal"), 7)
    assert (image.shape, label) == ((3, 6, 6), 7)


@pytest.mark.parametrize("name", RANDOM)
def test_randomness_comes_from_the_given_generator_or_else_the_global_one(name):
    images, state = torch.rand(4, 3, 8, 8), torch.get_rng_state()
    first, second = (make(name, generator=torch.Generator().manual_seed(0)) for _ in range(2))
    assert torch.equal(once := first(images), second(images)) and not torch.equal(first(images), once)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(once := applied(name, images), applied(name, images))
    assert not torch.equal(make(name)(images), once)


@every
def test_integers_and_odd_shapes_are_refused_with_what_was_found(name):
    with pytest.raises(TypeError, match="found torch.uint8"):
        make(name)(torch.zeros(3, 8, 8, dtype=torch.uint8))
    with pytest.raises(ValueError, match=r"found \(8, 8\)"):
        make(name)(torch.zeros(8, 8))


@pytest.mark.parametrize(("start", "persistent"), [("fork", False), ("fork", True), ("spawn", True)])
def test_loader_workers_draw_apart_in_every_epoch_and_repeat_with_the_loaders_seed(start, persistent):
    workers = 2 if start == "fork" else 1  # a spawned one takes seconds to import torch

    def drawn(start):
        shared = torch.Generator().manual_seed(0)
        steps = torch.nn.Sequential(skindeep.RandConv(generator=shared), skindeep.GIN(generator=shared))
        loader = torch.utils.data.DataLoader(
            [torch.ones(3, 8, 8)] * 4,
            batch_size=None,
            collate_fn=steps,
            num_workers=workers,
            multiprocessing_context=start,
            persistent_workers=persistent,
            generator=torch.Generator().manual_seed(1),
        )
        return torch.stack([image for _ in range(3) for image in loader])

    found = drawn(start)
    assert len(found.unique(dim=0)) == 12 and torch.equal(found, drawn("fork"))


@pytest.mark.parametrize(("name", "options"), [("RandConv", {"mix": "false"}), ("Resurface", {"warp": "no"})])
def test_text_is_no_flag(name, options):
    with pytest.raises(TypeError, match="True or False"):
        make(name, **options)
