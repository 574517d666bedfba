import pytest
import torch

import skindeep
from skindeep.transforms import color, geometry
from skindeep.transforms.base import Draws

pytestmark = pytest.mark.gpu

TRANSFORMS = {
    "randconv": lambda g: skindeep.RandConv(generator=g),
    "randconv-batch": lambda g: skindeep.RandConv(mix=False, per_image=False, generator=g),
    "randconv-1x1": lambda g: skindeep.RandConv((1,), generator=g),
    "randconv-3d": lambda g: skindeep.RandConv(dims=3, generator=g),
    "gin": lambda g: skindeep.GIN(generator=g),
    "gin-3d": lambda g: skindeep.GIN(dims=3, generator=g),
    "pro-randconv": lambda g: skindeep.ProRandConv(repeats=3, generator=g),
    "resurface": lambda g: skindeep.Resurface(generator=g),
    "radial": lambda g: skindeep.RadialFilter(5),
    "random": lambda g: skindeep.RandomMask(seed=0),
}


def seeded():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_agree_with_the_cpu(gpu, name):
    make = TRANSFORMS[name]
    images = torch.rand(6, 3, *[7] * (make(None).dims - 2), 21, 30, generator=seeded())
    found = make(seeded())(images.to(gpu))
    assert found.device == gpu
    torch.testing.assert_close(found.cpu(), make(seeded())(images), atol=2e-3, rtol=0)
    with torch.autocast("cuda", torch.float16):
        half = make(None)(images.to(gpu).half())
    assert half.dtype == torch.float16 and half.isfinite().all()


@pytest.mark.parametrize(("change", "amount"), [(color.jitter, 0.5), (geometry.shift, 3), (geometry.resized_crop, 0.5)])
def test_common_augmentations_agree_with_the_cpu(gpu, change, amount):
    images = torch.rand(6, 3, 21, 30, generator=seeded())
    on_cpu, on_gpu = (change(x, amount, Draws(6, x.device, seeded())) for x in (images, images.to(gpu)))
    torch.testing.assert_close(on_gpu.cpu(), on_cpu, atol=1e-4, rtol=0)
