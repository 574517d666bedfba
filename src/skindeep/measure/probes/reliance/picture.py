"""The map of pull and the patch's box, drawn over an image."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from skindeep.measure.sample import Sample
from skindeep.transforms.color import luminance
from skindeep.transforms.regions import Box

_SIDE = 224
_HEAT, _LINE, _WHITE = (0.84, 0.37, 0.0), (0.0, 0.45, 0.7), (1.0, 1.0, 1.0)
# The deepest shade stands for at least this pull, so that noise stays pale.
LEAST_FULL_SCALE = 0.25


def clearest(sample: Sample, box: Box) -> Tensor:
    """The image with the most contrast within the box, which is likely to show a mark that some lack."""
    contrasts = [float(pixels[:, *box.slices].float().std(correction=0)) for pixels in sample.pixels]
    return sample.images(np.argmax(contrasts, keepdims=True))[0].cpu()


def with_map(image: Tensor, pulls: np.ndarray) -> Tensor:
    shades = torch.from_numpy(pulls.clip(0) / max(LEAST_FULL_SCALE, pulls.max())).float()
    shades = F.interpolate(shades[None, None], image.shape[1:], mode="bilinear")[0]
    pale = 0.45 + 0.55 * luminance(image[None])[0].expand(3, -1, -1)
    return pale.lerp(torch.tensor(_HEAT).view(3, 1, 1), 0.85 * shades)


def boxed(image: Tensor, box: Box) -> Tensor:
    """At one size whatever the image's, so that the outline is thin."""
    scale = _SIDE / max(image.shape[1:])
    height, width = (max(1, round(side * scale)) for side in image.shape[1:])
    colored = image[None] if len(image) == 3 else luminance(image[None]).expand(-1, 3, -1, -1)
    picture = F.interpolate(colored, (height, width), mode="nearest-exact" if scale > 1 else "area")[0]
    outer = Box(*(round(edge * scale) for edge in box))
    inside = outer.grown(-4, height, width).mask(height, width)
    for color, inset in ((_WHITE, 0), (_LINE, 1), (_WHITE, 3)):
        line = outer.grown(-inset, height, width).mask(height, width) & ~inside
        picture = torch.where(line, torch.tensor(color).view(3, 1, 1), picture)
    return picture
