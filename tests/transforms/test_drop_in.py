"""What every public transform promises."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from timm.data.loader import fast_collate
from timm.data.transforms_factory import create_transform
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2.functional import pil_to_tensor, to_pil_image

import skindeep
from skindeep.transforms.image_transform import ImageTransform

PUBLIC = [
    name for name in skindeep.__all__ if name[0].isupper() and issubclass(getattr(skindeep, name), ImageTransform)
]
FIXED = {"RadialFilter": {"radius": 2}, "RandomMask": {"drop": 0.1, "seed": 0}}
RANDOM = [name for name in PUBLIC if name not in FIXED]
every = pytest.mark.parametrize("name", PUBLIC)


def make(name, **options):
    return getattr(skindeep, name)(**FIXED.get(name, {}) | options)


def applied(name, *sample, **options):
    torch.manual_seed(0)
    return make(name, **options)(*sample)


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


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


@every
@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (torch.zeros(3, 8, 8, dtype=torch.int16), "found torch.int16"),
        (torch.zeros(8, 8), r"found \(8, 8\)"),
        (torch.zeros(8, 9, 3), "channels seem to come last"),
        (tv_tensors.Image(torch.zeros(2, 8, 9, 1)), "channels seem to come last"),
        (torch.zeros(1, 8, 9, 9), "dims=3"),
        (torch.zeros(4, 20, 9, 9), "dims=3"),
        (torch.zeros(2, 1, 8, 9, 9), "dims=3"),
        (np.zeros((8, 8, 3)), "no tensor or PIL image in ndarray"),
        (Image.new("P", (8, 8)), "found P"),
        ((Image.new("RGB", (8, 8)), Image.new("L", (8, 8))), "tv_tensors.Mask"),
        ((torch.zeros(3, 8, 8), Image.new("L", (8, 8))), "tv_tensors.Mask"),
    ],
)
def test_what_would_need_a_guess_is_refused(name, sample, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(name)(sample)


@every
def test_a_sample_keeps_its_form_and_its_images_change_alike(name):
    image, label = tv_tensors.Image(noise(1, 13, 8, 9)), torch.tensor([2])
    found = applied(name, {"label": label, "pair": (image, image.clone()), "id": "a"})
    assert found["label"] is label and found["id"] == "a" and type(found["pair"]) is tuple
    for part in found["pair"]:
        assert type(part) is tv_tensors.Image and torch.equal(part, applied(name, image))
    assert not torch.equal(part, image)


@every
def test_the_frames_of_a_video_change_alike(name):
    frames = noise(4, 3, 8, 9)
    found = applied(name, tv_tensors.Video(frames))
    assert type(found) is tv_tensors.Video and torch.equal(found[3], applied(name, frames[3]))


@every
def test_p_is_the_share_of_images_that_change_with_their_masks(name):
    images, masks = noise(400, 3, 8, 9), tv_tensors.Mask(noise(400, 8, 9))
    found, moved = applied(name, images, masks, p=0.25)
    changed, has_moved = (found != images).flatten(1).any(1), (moved != masks).flatten(1).any(1)
    assert 80 < changed.sum() < 120 and torch.equal(has_moved, changed & (name == "Resurface"))
    assert torch.equal(applied(name, images, p=0), images)
    with pytest.raises(ValueError, match="between 0 and 1"):
        make(name, p=2)


def test_p_alone_is_the_share_of_modes_that_a_random_mask_drops():
    images = noise(3, 8, 9)
    assert torch.equal(skindeep.RandomMask(p=0.4, seed=0)(images), skindeep.RandomMask(0.4, 0)(images))


@every
@pytest.mark.parametrize("channels", [1, 3])
def test_bytes_and_pil_images_go_through_minus_one_to_one(name, channels):
    pixels = (256 * noise(channels, 16, 20)).byte()
    floats = applied(name, pixels / 127.5 - 1).numpy()
    low, high = (-1, 1) if name in FIXED else (min(floats.min(), -1), max(floats.max(), 1))
    found, picture = applied(name, pixels), applied(name, to_pil_image(pixels))
    assert found.dtype == torch.uint8 and torch.equal(pil_to_tensor(picture), found)
    np.testing.assert_allclose(found, np.interp(floats, (low, high), (0, 255)), atol=0.501)


def test_it_fits_timms_prefetching_pipeline():
    steps = create_transform(16, is_training=True, use_prefetcher=True)
    steps.transforms.append(skindeep.RandConv())
    pictures = [to_pil_image(noise(3, 20, 20))] * 2
    images, _ = fast_collate([(steps(picture), 0) for picture in pictures])
    assert (images.dtype, images.shape) == (torch.uint8, (2, 3, 16, 16)) and images.float().std() > 10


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
