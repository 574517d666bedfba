"""What lies behind the object."""

import colorsys
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from skindeep.causes.trait import Change, Correction, Trait, thinned
from skindeep.transforms.regions import depth, widened

_BINS = 12
_TIGHT, _WIDE = 0.03, 0.12  # how far from the rim's color a pixel of the backdrop may be
_PLAIN = 0.06  # how far a plain backdrop typically strays from its color
_HUES = {15: "red", 45: "orange", 70: "yellow", 165: "green", 200: "cyan", 260: "blue", 300: "purple", 340: "pink"}
_IN_THE_IMAGE = np.pad(ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])


def _rim(images: Tensor) -> Tensor:
    """(N, C, pixels)."""
    return torch.cat([images[..., 0, :], images[..., -1, :], images[..., 0], images[..., -1]], 2)


def rim_color(images: Tensor) -> Tensor:
    return _rim(images).median(2).values[..., None, None]


def _straying(images: Tensor) -> Tensor:
    return _rim(images - rim_color(images)).abs().amax(1).median(1).values.view(-1, 1, 1, 1)


def is_plain(images: Tensor) -> bool:
    return bool(_straying(images).median() < _PLAIN)


def _reaching_the_rim(masks: Tensor) -> Tensor:
    parts, count = ndimage.label(masks[:, 0].cpu().numpy(), _IN_THE_IMAGE)
    reaches = np.zeros(count + 1, bool)
    reaches[_rim(torch.from_numpy(parts)[:, None]).numpy()] = True
    return torch.from_numpy(reaches[parts])[:, None].to(masks.device) & masks


def _behind(images: Tensor, tolerance: float, is_joined: bool = True) -> Tensor:
    """Whatever is near the color of the image's own rim."""
    near = (images - rim_color(images)).abs().amax(1, keepdim=True) < tolerance + 3 * _straying(images).clamp(
        max=_PLAIN
    )
    return _reaching_the_rim(near) if is_joined else near


def inpainted(images: Tensor, holes: Tensor) -> Tensor:
    """The holes take the colors around them, from ever smaller copies of the image."""

    def filled(colors: Tensor, known: Tensor) -> Tensor:
        if max(colors.shape[2:]) == 1:
            return colors
        sums, shares = (F.avg_pool2d(part, 2, ceil_mode=True) for part in (colors * known, known))
        coarse = filled(sums / shares.clamp(min=1e-6), (2 * shares).clamp(max=1))
        return torch.lerp(F.interpolate(coarse, colors.shape[2:], mode="bilinear"), colors, known)

    return filled(images, (~holes).to(images))


def _repainted(images: Tensor, paint: Tensor | None, tolerance: float, is_joined: bool = True) -> Tensor:
    """Without `paint`, each image is carried on outwards."""
    color, behind = rim_color(images), _behind(images, tolerance, is_joined)
    outline = widened(behind, 1 + min(images.shape[2:]) // 100)
    if paint is None:
        return inpainted(images, outline)
    # Along the outline a pixel is a blend of the backdrop and of the object, which is purest a little further in.
    distance = (images - color).abs().amax(1, keepdim=True)
    padded, (height, width) = F.pad(distance, [2] * 4), images.shape[2:]
    rows = reduce(torch.maximum, (padded.narrow(2, start, height) for start in range(5)))
    purest = reduce(torch.maximum, (rows.narrow(3, start, width) for start in range(5)))
    share = (1 - distance / purest.clamp(min=1e-3)) * outline
    return torch.where(behind, paint, images + share * (paint - color)).clamp(0, 1)


def _bins(images: Tensor) -> Tensor:
    steps = (images[:, :3] * _BINS).int().clamp(0, _BINS - 1).split(1, 1)
    return reduce(lambda bins, step: bins * _BINS + step, steps)


def _palette(images: Tensor, where: Tensor) -> Tensor:
    bins = _bins(thinned(images)).masked_select(thinned(where))
    return torch.bincount(bins, minlength=_BINS**3) / max(1, len(bins)) + 1e-5


def _by_palette(site: Tensor, home: Tensor, paint: Tensor) -> Change:
    """For a patterned backdrop. By Bayes' rule, from the colors of the site's rims, and where home has its objects."""
    rim, objects = depth(*site.shape[2:], device=site.device)[None, None] < 1 / 16, ~_behind(home, _TIGHT)
    evidence = (_palette(site, rim) / _palette(home, objects)).log().clamp(-4, 4)
    prior, reach = -objects.float().mean(0).logit(0.02), 1 + min(site.shape[2:]) // 100

    def repainted(images: Tensor) -> Tensor:
        odds = evidence[_bins(images)] + prior
        odds = odds + F.avg_pool2d(odds, 2 * reach + 1, 1, reach, count_include_pad=False)
        return torch.lerp(images, paint, odds.sigmoid())

    return repainted


def _corrections(site: Tensor, home: Tensor) -> Iterator[Correction]:
    colors = rim_color(home)
    color = colors.median(0).values
    typical = home[[int((colors - color).abs().sum(1).argmin())]]
    scenery = inpainted(typical, widened(~_behind(typical, _TIGHT), 1))  # with its grain and shading
    words = f"The site's backdrop is {_name(site)}, and yours is {_name(home)}."
    for change in (
        partial(_repainted, paint=color, tolerance=_WIDE, is_joined=False),
        partial(_repainted, paint=color, tolerance=_TIGHT),
        partial(_repainted, paint=scenery, tolerance=_TIGHT),
        partial(_repainted, paint=scenery, tolerance=_WIDE),
        partial(_repainted, paint=None, tolerance=_TIGHT),
        _by_palette(site, home, scenery),
    ):
        yield Correction(change, words)


def _name(images: Tensor) -> str:
    colors = rim_color(images).flatten(1)
    color = colors.median(0).values
    if not is_plain(images):
        return "busy"
    if (colors - color).abs().amax(1).median() > 0.2:
        return "of many shades"
    rgb = color.tolist() if len(color) == 3 else [float(color.mean())] * 3
    hue, lightness, _ = colorsys.rgb_to_hls(*rgb)
    shade = "dark " if lightness < 0.35 else "light " if lightness > 0.65 else ""
    if max(rgb) - min(rgb) < 0.1:
        return "black" if lightness < 0.1 else "white" if lightness > 0.92 else f"{shade}gray"
    return shade + next((name for end, name in _HUES.items() if 360 * hue < end), "red")


BACKDROP = Trait("backdrop", "Repainting it", _corrections, recolors=True)
