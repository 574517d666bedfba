"""Images are turned only where the model shows that turning keeps the class."""

import pytest
import torch
from torch import nn

from skindeep.core.options import ModelOptions
from skindeep.data.imageset import open_data
from skindeep.learn.orientation import has_no_upright
from skindeep.models.load import load_model

CPU = torch.device("cpu")


class Reads(nn.Module):
    def __init__(self, scores):
        super().__init__()
        self.scores = scores

    def forward(self, images):
        return self.scores(images)


def pictures(classes):
    """The class is the level of gray. In every other image of a class, the upper half is a little brighter."""
    labels, is_up = torch.arange(120) % classes, torch.arange(120) // classes % 2
    slopes = (2 * is_up - 1).view(-1, 1, 1, 1) * torch.tensor([1, 1, -1, -1]).view(4, 1)
    pixels = (20 + 20 * labels.view(-1, 1, 1, 1) + 3 * slopes).expand(-1, 3, 4, 4).byte()
    return list(zip(pixels, labels.tolist(), strict=True))


def level(images):
    return -(255 * images.mean((1, 2, 3))[:, None] - 20 - 20 * torch.arange(12)).abs()


def is_up(images):
    return images[:, 0, 0, 0] > images[:, 0, -1, 0]


def level_and_direction(images):
    return torch.where(is_up(images)[:, None], level(images), level(images).roll(1, 1))


def level_but_for_one(images):
    """Nine images in ten keep their answer. The darkest fall into two classes that a flip exchanges."""
    scores = level(images)
    return torch.cat([scores, (scores[:, 0] + is_up(images) - 0.5)[:, None]], 1)


def level_and_shadow_of_one(images):
    """The darkest class is known for sure in a fifth of its images, and in the rest only if they are upright."""
    is_sure = images[:, 0].std((1, 2)) > 4 / 255
    return torch.cat([level(images), (level(images)[:, 0] + (~is_up(images) & ~is_sure) - 0.5)[:, None]], 1)


def test_a_class_that_keeps_a_few_answers_does_not_prevent_turning():
    upright = [(pixels, label) for pixels, label in pictures(10) if pixels[0, 0, 0] > pixels[0, -1, 0]]
    sure = [(pixels + torch.tensor([3, 3, 0, 0]).byte().view(4, 1), label) for pixels, label in upright]
    images = open_data(upright * 3 + sure[:40])
    model = load_model(Reads(level_and_shadow_of_one), ModelOptions(), CPU, images.first_shape)
    assert has_no_upright(model, images, 0)


@pytest.mark.parametrize(
    ("scores", "classes", "expected"),
    [
        (level, 10, True),
        (level, 2, False),  # as with cats and dogs, which keep their answers upside down
        (level, 4, False),
        (level_and_direction, 10, False),
        (level_but_for_one, 10, False),
        (lambda images: level(images).clamp(min=-30) * (torch.arange(12) > 0), 10, False),  # nearly one answer
    ],
)
def test_only_a_choice_among_many_classes_that_survives_turning_shows_no_upright(scores, classes, expected):
    images = open_data(pictures(classes))
    assert has_no_upright(load_model(Reads(scores), ModelOptions(), CPU, images.first_shape), images, 0) == expected
