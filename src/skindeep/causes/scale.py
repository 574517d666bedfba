"""How large things are in the picture."""

from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from skindeep.causes.backdrop import backdrops_of, inpainted, is_plain
from skindeep.causes.sharpness import with_spectrum
from skindeep.causes.trait import FITTED_ON, Correction, Trait
from skindeep.transforms.regions import depth

_FACTORS = (1.7, 1.3, 2.2)


def _margins(images: Tensor, factor: float) -> list[int]:
    """Around the middle that is smaller by that factor: left, right, top and bottom."""
    top, left = (int(side * (1 - 1 / factor) / 2 + 0.4) for side in images.shape[2:])
    return [left, left, top, top]


def _enlarged(images: Tensor, factor: float) -> Tensor:
    middle = F.pad(images, [-margin for margin in _margins(images, factor)])
    return F.interpolate(middle, images.shape[2:], mode="bicubic").clamp(0, 1)


def _shrunk(images: Tensor, factor: float, padding: str = "reflect") -> Tensor:
    (height, width), margins = images.shape[2:], _margins(images, factor)
    size = height - 2 * margins[2], width - 2 * margins[0]
    return F.pad(F.interpolate(images, size, mode="bicubic", antialias=True).clamp(0, 1), margins, padding)


def _shrunk_into_haze(images: Tensor, factor: float) -> Tensor:
    is_known = _shrunk(torch.ones_like(images[:1, :1]), factor, "constant") > 0.5
    return inpainted(_shrunk(images, factor), ~is_known)


def _shrunk_onto(images: Tensor, factor: float, backdrop: Tensor) -> Tensor:
    """It fades into the backdrop, since a hard edge would be a thing of its own."""
    inside = depth(*images.shape[2:], device=images.device) / ((1 - 1 / factor) / 2)
    return torch.lerp(backdrop, _shrunk(images, factor, "replicate"), (2 * inside - 1).clamp(0, 1))


def _corrections(site: Tensor, home: Tensor) -> Iterator[Correction]:
    """No statistic tells the scale of any picture, so some factors are tried."""
    home, shrinkings = home[:FITTED_ON], [_shrunk, _shrunk_into_haze]
    if is_plain(home):
        shrinkings = [partial(_shrunk_onto, backdrop=backdrops_of(home)[1])]
    for factor in _FACTORS:
        words = f"The model does better on the site's images {{}} {factor} times, as if things were {{}} there."
        # Enlarging blurs. The filter is fitted on home alone, so that it undoes no blur of the site's.
        enlarged = with_spectrum(partial(_enlarged, factor=factor), _shrunk(home, factor), home)
        yield Correction(enlarged, words.format("enlarged", "smaller"))
        for shrink in shrinkings:
            yield Correction(partial(shrink, factor=factor), words.format("shrunk", "larger"))


SCALE = Trait("scale", "Zooming", _corrections)
