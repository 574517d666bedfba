"""The targeted cure that `harden` builds from an audit's findings. Donors are other images of the batch."""

from dataclasses import dataclass

import torch
from torch import Tensor

from skindeep.core.errors import require
from skindeep.learn.methods.base import FILTER_CUES, Context, PixelMethod, Views
from skindeep.learn.methods.skindeep import restyled
from skindeep.transforms import scene
from skindeep.transforms.base import Draws, standardize
from skindeep.transforms.color import luminance
from skindeep.transforms.fourier import apply_mask
from skindeep.transforms.geometry import pixel_centers
from skindeep.transforms.grain import swap_grain
from skindeep.transforms.regions import swap_background
from skindeep.transforms.spectrum import log_uniform, radii, random_tilt
from skindeep.transforms.swap import swap_color

_FINE_DETAIL = frozenset({"texture", "spectrum", "low-pass", "waves"})
_RESTYLED = 0.4  # the share of images


@dataclass
class Cure(PixelMethod):
    color: bool = True
    texture: bool = True
    gentle: bool = False
    patch: tuple[float, ...] = ()  # top, left, bottom and right, as fractions
    border: bool = False
    background: bool = False
    grain: bool = False
    cast: bool = False
    # Changes that need no donor:
    light: bool = False
    tint: bool = False
    focus: bool = False
    resurface: bool = False
    spare: bool = False  # every fourth image stays as it is, but for any patch

    def __post_init__(self) -> None:
        require(self.perturbs() or self.light, "cure needs color=true or texture=true, or another change.")
        box = self.patch or (0, 0, 1, 1)
        require(
            len(box) == 4 and 0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1,
            f"patch takes top-left-bottom-right as fractions, as in 0-0-0.2-0.2; found {self.patch}.",
        )

    def perturbs(self) -> frozenset[str]:
        changes = [
            (self.color or self.cast or self.tint, {"color"}),
            (self.texture or self.grain or self.focus, _FINE_DETAIL),
            (self.resurface, FILTER_CUES | {"waves"}),
            (self.patch, {"patch"}),
            (self.border or self.background, {"border", "background"}),
        ]
        return frozenset().union(*(cues for is_on, cues in changes if is_on))

    def needs_masks(self) -> bool:
        return self.background

    def views(self) -> Views:
        # An untouched view protects clean accuracy, but would keep teaching a strong shortcut.
        return Views(2, 3.0, with_original=True, supervise_all=True) if self.gentle else Views()

    def sparing(self, original: Tensor, changed: Tensor, draws: Draws) -> Tensor:
        if not self.spare:
            return changed
        # By their places in the whole batch, so that the same ones are spared before the crop and after it.
        places = draws.rank + draws.world * torch.arange(draws.count, device=draws.device)
        return torch.where(places.view(-1, 1, 1, 1) % 4 == 3, original, changed)

    def restage(self, inputs: Tensor, context: Context) -> Tensor:
        visits = bool(context.unlabelled) and self.tint
        if not (self.grain or self.border or self.background or self.patch or visits):
            return inputs
        images = original = context.classifier.denormalize(inputs)
        donors, draws = images.roll(1, 0), context.draws
        if self.grain:
            images = swap_grain(images, images.roll(-1, 0))
        if self.border:
            scenes = _unlabelled_donors(original, context) if context.unlabelled else donors
            fill = torch.where(draws.chance(0.4), scenes, scene.clutter(scenes, draws))
            images = torch.where(scene.surround_of(images, scenes, draws), fill, images)
        if self.background and (objects := context.objects) is not None:
            images = swap_background(images, donors, objects, objects.roll(1, 0))
        if visits:
            images = torch.where(
                draws.chance(0.5), scene.swap_cast(images, _unlabelled_donors(original, context)), images
            )
        if context.unlabelled:  # these show the new place as it is
            images = torch.cat([images[: -context.unlabelled], original[-context.unlabelled :]])
        images = self.sparing(original, images, draws)
        if self.patch:
            top, left, bottom, right = (2 * edge - 1 for edge in self.patch)
            y, x = pixel_centers(images)
            images = torch.where((top < y) & (y < bottom) & (left < x) & (x < right), donors, images)
        return context.classifier.normalize(images.clamp(0, 1))

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        classifier, draws = context.classifier, context.draws
        original = classifier.denormalize(inputs)
        images = self.repaint(original, draws)
        if self.resurface:
            images = restyled(classifier, _RESTYLED, original, images, draws)
        return classifier.normalize(self.sparing(original, images, draws))

    def repaint(self, images: Tensor, draws: Draws) -> Tensor:
        if self.color:
            images = _recolored(images, images.roll(1, 0))
        if self.texture:
            images = _refocused(images, draws) if self.gentle else _retextured(images, draws)
        if self.cast:
            images = scene.swap_cast(images, images.roll(2, 0))
        for is_on, change in ((self.tint, scene.tinted), (self.light, scene.relit), (self.focus, scene.refocused)):
            images = change(images, draws) if is_on else images
        return images.clamp(0, 1)


def _unlabelled_donors(images: Tensor, context: Context) -> Tensor:
    return images[-1 - torch.arange(len(images), device=images.device) % context.unlabelled]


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
