"""The targeted cure that `harden` builds from an audit's findings. Donors are other images of the batch."""

from dataclasses import dataclass

import torch
from torch import Tensor

from skindeep.core.errors import require
from skindeep.learn.methods.base import PixelMethod, Views
from skindeep.transforms.base import Draws, standardize
from skindeep.transforms.color import luminance
from skindeep.transforms.fourier import apply_mask
from skindeep.transforms.spectrum import log_uniform, radii, random_tilt
from skindeep.transforms.swap import swap_color

_FINE_DETAIL = frozenset({"texture", "spectrum", "low-pass", "waves"})


@dataclass
class Cure(PixelMethod):
    color: bool = True
    texture: bool = True
    gentle: bool = False

    def __post_init__(self) -> None:
        require(self.color or self.texture, "cure needs color=true or texture=true.")

    def perturbs(self) -> frozenset[str]:
        cues = _FINE_DETAIL if self.texture else frozenset()
        return cues | {"color"} if self.color else cues

    def views(self) -> Views:
        # An untouched view protects clean accuracy, but would keep teaching a strong shortcut.
        return Views(2, 3.0, with_original=True, supervise_all=True) if self.gentle else Views()

    def repaint(self, images: Tensor, draws: Draws) -> Tensor:
        if self.color:
            images = _recolored(images, images.roll(1, 0))
        if self.texture:
            images = _refocused(images, draws) if self.gentle else _retextured(images, draws)
        return images.clamp(0, 1)


def _recolored(images: Tensor, donors: Tensor) -> Tensor:
    """Hues differ in brightness, so the donor's brightness and contrast must come along with its chroma."""
    own = luminance(images)
    spread, mean = torch.std_mean(luminance(donors), (2, 3), correction=0, keepdim=True)
    return swap_color(images, donors) - own + standardize(own, (2, 3)) * spread + mean


def _fine_part(images: Tensor, corner: Tensor | float) -> Tensor:
    return apply_mask(images, (1 - 1 / (1 + (radii(images) / corner) ** 8)).view(-1, 1, *radii(images).shape))


def _retextured(images: Tensor, draws: Draws) -> Tensor:
    fine = _fine_part(images, 0.125)
    return images - fine + fine.roll(-1, 0) * draws.uniform(1, 1, 1, high=1.5)


def _refocused(images: Tensor, draws: Draws) -> Tensor:
    borrowed = _fine_part(images.roll(-1, 0) - images, log_uniform(0.25, 0.5, draws)) * draws.chance(0.5)
    return random_tilt(images + borrowed, 0.22, 1, draws)
