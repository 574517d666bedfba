"""torchvision's TrivialAugment (Müller and Hutter, 2021): one random change of random strength for each image."""

from dataclasses import dataclass

import torch
from torch import Tensor

from skindeep.cues.changes import POINTWISE_CUES
from skindeep.learn.methods.base import PixelMethod
from skindeep.transforms.base import Draws


@dataclass
class TrivialAugment(PixelMethod):
    suits_graph = False

    def perturbs(self) -> frozenset[str]:
        return POINTWISE_CUES | {"low-pass"}  # it changes saturation and sharpness

    def repaint(self, images: Tensor, draws: Draws) -> Tensor:
        return trivially_augmented(images, draws)


def trivially_augmented(images: Tensor, draws: Draws) -> Tensor:
    from torchvision.transforms import v2

    change, changed = v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR), []
    # It draws from the global generator, so each image lends that a seed.
    with torch.random.fork_rng([]):
        for image, seed in zip(images.clamp(0, 1), draws.integers(1 << 24).tolist(), strict=True):
            torch.default_generator.manual_seed(seed)
            changed.append(change(image if len(image) == 3 else image[:, None]).view_as(image))
    return torch.stack(changed)
