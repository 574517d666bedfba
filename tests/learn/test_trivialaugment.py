from collections import Counter

import pytest
import torch
from scipy.stats import chisquare
from torchvision.transforms import v2

from skindeep.learn.methods import trivialaugment
from skindeep.learn.methods.trivialaugment import CHANGES, trivially_augmented
from skindeep.transforms.base import Draws

THEIRS = v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR)


def draws(count):
    return Draws(count, torch.device("cpu"), torch.Generator().manual_seed(0))


@pytest.mark.parametrize("shape", [(3, 36, 41), (1, 9, 8), (4, 2, 5)])
@pytest.mark.parametrize("name", THEIRS._AUGMENTATION_SPACE)
def test_each_change_is_torchvisions_at_each_strength(name, shape):
    levels, is_signed = THEIRS._AUGMENTATION_SPACE[name]
    magnitudes = torch.zeros(31) if (listed := levels(31, *shape[1:])) is None else listed
    images = 0.1 + 0.8 * draws(31).uniform(*shape)
    images[0] = 0.5
    for sign in (1, -1):
        found = CHANGES[name](images, sign * torch.arange(31).view(-1, 1, 1, 1) / 30)
        for image, magnitude, changed in zip(images, magnitudes.tolist(), found, strict=True):
            expected = THEIRS._apply_image_or_video_transform(
                image if len(image) == 3 else image[:, None],
                name,
                round(magnitude, 5) * (sign if is_signed else 1),  # its 16 pixels are 15.999999, and so 15
                THEIRS.interpolation,
                THEIRS._fill,
            )
            torch.testing.assert_close(changed, expected.view_as(image), atol=2e-4, rtol=0)


def test_changes_and_strengths_are_drawn_evenly_and_apart(monkeypatch):
    assert list(CHANGES) == list(THEIRS._AUGMENTATION_SPACE)
    telling = {
        name: lambda images, strengths, index=index: images + 100 * index + (30 * strengths).round()
        for index, name in enumerate(CHANGES)
    }
    monkeypatch.setattr(trivialaugment, "CHANGES", telling)
    counts = Counter(trivially_augmented(torch.zeros(50_000, 1, 1, 1), draws(50_000)).flatten().tolist())
    # Zero comes up with either sign.
    shares = {100 * index + level: 1 + (level == 0) for index in range(14) for level in range(-30, 31)}
    assert counts.keys() == shares.keys()
    assert chisquare([counts[key] for key in shares], [50_000 * n / 14 / 62 for n in shares.values()]).pvalue > 0.01


def test_the_route_for_a_gpu_gives_the_same_images_and_neither_changes_its_input(monkeypatch):
    images = draws(100).uniform(3, 12, 10)
    on_cpu = trivially_augmented(images, draws(100))
    monkeypatch.setattr(trivialaugment, "on_eager_cpu", lambda _: False)
    torch.testing.assert_close(trivially_augmented(images, draws(100)), on_cpu)
    assert torch.equal(images, draws(100).uniform(3, 12, 10)) and not torch.equal(images, on_cpu)
