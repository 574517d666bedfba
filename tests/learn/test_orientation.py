"""Images are turned only where the model shows that turning keeps the class."""

import pytest
import torch
from torch import nn

from skindeep.core.options import ModelOptions
from skindeep.data.imageset import open_data
from skindeep.learn.orientation import has_no_upright
from skindeep.models.load import load_model
from tests.learn.tiny import CPU, pictures


class Reads(nn.Module):
    def __init__(self, scores):
        super().__init__()
        self.scores = scores

    def forward(self, images):
        return self.scores(images)


def color(images):
    return images.mean((2, 3))


def brighter_half(images):
    return torch.stack([half.mean((1, 2, 3)) for half in images.chunk(2, 2)], 1)


def color_but_for_red(images):
    """Two thirds of the images keep their answer, and the red ones fall into two classes that a flip exchanges."""
    scores = color(images)
    upper = brighter_half(images).argmax(1)
    return torch.cat([scores, (scores[:, 0] + upper - 0.5)[:, None]], 1)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [(color, True), (brighter_half, False), (color_but_for_red, False), (lambda images: color(images) * 0, False)],
)
def test_only_a_model_whose_answers_survive_turning_has_no_upright(scores, expected):
    images = open_data(pictures(60))
    assert has_no_upright(load_model(Reads(scores), ModelOptions(), CPU, images.first_shape), images, 0) == expected
