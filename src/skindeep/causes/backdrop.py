"""What lies behind the object."""

import colorsys
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from skindeep.causes.trait import FITTED_ON, Change, Correction, Trait, blurred, thinned
from skindeep.transforms.regions import depth, widened

_BINS = 12
_TIGHT, _WIDE = 0.03, 0.12  # how far from the rim's color a pixel of the backdrop may be
_PLAIN = 0.04  # how far a plain backdrop typically strays from its surface
_HUES = {15: "red", 45: "orange", 70: "yellow", 165: "green", 200: "cyan", 260: "blue", 300: "purple", 340: "pink"}
_IN_THE_IMAGE = np.pad(ndimage.generate_binary_structure(2, 1)[None, None], [(1, 1), (1, 1), (0, 0), (0, 0)])


def _rim(images: Tensor) -> Tensor:
    """(N, C, pixels)."""
    return torch.cat([images[..., 0, :], images[..., -1, :], images[..., 0], images[..., -1]], 2)


def rim_color(images: Tensor) -> Tensor:
    return _rim(images).median(2).values[..., None, None]


def _surface(images: Tensor) -> Tensor:
    """Each image's backdrop as a quadratic surface, which follows shading. The fit gives ever less to what strays."""

    def powers(height: int, width: int) -> Tensor:
        y, x = torch.meshgrid(*((2 * torch.arange(n).to(images) + 1) / n - 1 for n in (height, width)), indexing="ij")
        return torch.stack([torch.ones_like(x), x, y, x * y, x * x, y * y], 2)

    color, some = rim_color(images), thinned(images)
    outer = depth(*some.shape[2:], device=images.device) < 1 / 4
    terms, offsets = powers(*some.shape[2:])[outer], (some - color)[:, :, outer].mT
    fit, towards_flat = offsets.new_zeros(len(images), 6, images.shape[1]), 0.1 * torch.eye(6).to(images)
    for reach in (0.12, 0.12, 0.08, 0.05):
        weighted = terms * (-((offsets - terms @ fit) / reach).square().sum(2, keepdim=True)).clamp(min=-30).exp()
        fit = torch.linalg.solve(weighted.mT @ terms + towards_flat, weighted.mT @ offsets)
    return (color + torch.einsum("hwk,nkc->nchw", powers(*images.shape[2:]), fit)).clamp(0, 1)


def _straying(images: Tensor, backdrop: Tensor) -> Tensor:
    return _rim(images - backdrop).abs().amax(1).median(1).values.view(-1, 1, 1, 1)


def is_plain(images: Tensor) -> bool:
    some = thinned(images)
    return bool(_straying(some, _surface(some)).median() < _PLAIN)


def _parts(masks: Tensor) -> Tensor:
    """A number from 1 for each connected part of the masks."""
    return torch.from_numpy(ndimage.label(masks.cpu().numpy(), _IN_THE_IMAGE)[0]).to(masks.device)


def _behind(images: Tensor, backdrop: Tensor, tolerance: float, is_joined: bool = True) -> Tensor:
    """What is near the backdrop's color. If `is_joined`, a part must reach the rim, or have just that color."""
    distance = (images - backdrop).abs().amax(1, keepdim=True)
    behind = distance < tolerance + 3 * _straying(images, backdrop).clamp(max=0.06)
    if is_joined:
        parts = _parts(behind)
        sizes = parts.flatten().bincount()
        is_kept = (parts.flatten().bincount(distance.flatten()) < 0.01 * sizes) & (sizes > 2)
        is_kept[_rim(parts)] = True
        behind &= is_kept[parts]
    objects = _parts(~behind)  # noise and compression leave specks
    return behind | (objects.flatten().bincount() < behind[0].numel() / 500)[objects]


def inpainted(images: Tensor, holes: Tensor) -> Tensor:
    """The holes take the colors around them, from ever smaller copies of the image."""

    def filled(colors: Tensor, known: Tensor) -> Tensor:
        if max(colors.shape[2:]) == 1:
            return colors
        sums, shares = (F.avg_pool2d(part, 2, ceil_mode=True) for part in (colors * known, known))
        coarse = filled(sums / shares.clamp(min=1e-6), (2 * shares).clamp(max=1))
        return torch.lerp(F.interpolate(coarse, colors.shape[2:], mode="bilinear"), colors, known)

    return filled(images, (~holes).to(images))


def _outlined(behind: Tensor) -> Tensor:
    return widened(behind, 1 + min(behind.shape[2:]) // 100)


def _painted_over(images: Tensor, paint: Tensor) -> Tensor:
    """The object keeps its outline as it is, which may pass for a shadow."""
    behind = _behind(images, rim_color(images), _WIDE, is_joined=False).to(images)
    return torch.lerp(images, paint, (behind + blurred(behind, 1)) / 2)


def _carried_outwards(images: Tensor) -> Tensor:
    return inpainted(images, _outlined(_behind(images, rim_color(images), _TIGHT)))


def _repainted(images: Tensor, paint: Tensor, tolerance: float, is_joined: bool = True) -> Tensor:
    """A wide tolerance also allows for shading."""
    color = _surface(images) if tolerance == _WIDE else rim_color(images)
    behind = _behind(images, color, tolerance, is_joined)
    # Along the outline a pixel is a blend of the backdrop and of the object, which is purest a little further in.
    distance = (images - color).abs().amax(1, keepdim=True)
    purest = F.max_pool2d(distance, 5, 1, 2)
    share = (1 - distance / purest.clamp(min=1e-3)) * _outlined(behind)
    return torch.where(behind, paint, images + share * (paint - color)).clamp(0, 1)


def _bins(images: Tensor) -> Tensor:
    steps = (images[:, :3] * _BINS).int().clamp(0, _BINS - 1).split(1, 1)
    return reduce(lambda bins, step: bins * _BINS + step, steps)


def _palette(images: Tensor, where: Tensor) -> Tensor:
    bins = _bins(thinned(images)).masked_select(thinned(where))
    return torch.bincount(bins, minlength=_BINS**3) / max(1, len(bins))


def _by_palette(site: Tensor, home: Tensor, paint: Tensor) -> Change:
    """For a patterned backdrop. By Bayes' rule, from the colors of the site's rims, and where home has its objects."""
    rim = depth(*site.shape[2:], device=site.device)[None, None] < 1 / 16
    objects = ~_behind(home, _surface(home), _TIGHT)
    evidence = (_palette(site, rim) / (_palette(home, objects) + 1e-4)).log().clamp(-8, 4)
    prior, reach = -objects.float().mean(0).logit(0.02), 1 + min(site.shape[2:]) // 100

    def repainted(images: Tensor) -> Tensor:
        odds = evidence[_bins(images)] + prior
        odds = odds + blurred(odds, reach)
        return torch.lerp(images, paint, odds.sigmoid())

    return repainted


def backdrops_of(images: Tensor) -> tuple[Tensor, Tensor]:
    """The usual one, which is smooth, and a real one near it, with its grain."""
    surfaces = _surface(images[:FITTED_ON])
    usual = surfaces.median(0).values
    at = [int((surfaces - usual).abs().sum((1, 2, 3)).argmin())]
    objects = widened(~_behind(images[at], surfaces[at], _TIGHT), 1 + min(images.shape[2:]) // 32)
    return usual, torch.where(objects, surfaces[at], images[at])


def _corrections(site: Tensor, home: Tensor) -> Iterator[Correction]:
    site, home = site[:FITTED_ON], home[:FITTED_ON]
    (usual, scenery), theirs, ours = backdrops_of(home), _name(site), _name(home)
    words = f"The site's backdrop is {theirs}, and yours is {ours}."
    if theirs == ours:
        words = "The model does better with the site's backdrop changed."
    for change in (
        partial(_repainted, paint=usual, tolerance=_WIDE, is_joined=False),
        partial(_painted_over, paint=usual),
        partial(_repainted, paint=scenery, tolerance=_TIGHT),
        partial(_repainted, paint=scenery, tolerance=_WIDE),
        _carried_outwards,
        _by_palette(site, home, scenery),
    ):
        yield Correction(change, words)


def _name(images: Tensor) -> str:
    colors = _surface(thinned(images)).mean((2, 3))
    color = colors.median(0).values
    if not is_plain(images):
        return "busy"
    if (colors - color).abs().amax(1).median() > 0.2:
        return "varied"
    rgb = color.tolist() if len(color) == 3 else [float(color.mean())] * 3
    hue, lightness, _ = colorsys.rgb_to_hls(*rgb)
    shade = "dark " if lightness < 0.35 else "light " if lightness > 0.65 else ""
    if max(rgb) - min(rgb) < 0.1:
        return "black" if lightness < 0.1 else "white" if lightness > 0.92 else f"{shade}gray"
    return shade + next((name for end, name in _HUES.items() if 360 * hue < end), "red")


BACKDROP = Trait("backdrop", "Repainting it", _corrections, recolors=True)
