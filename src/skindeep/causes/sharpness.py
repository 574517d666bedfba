"""How contrast is shared between coarse and fine waves: blur, noise and compression."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from scipy.fft import dct
from scipy.ndimage import uniform_filter
from torch import Tensor

from skindeep.causes.trait import FITTED_ON, Change, Correction, Trait, changed

_MOST_GAIN, _BLOCK = 12, 8
_MUCH_SOFTER = 1  # the mean logarithm of home's power over the site's


def _cosines(side: int, like: Tensor) -> Tensor:
    """The cosine transform mirrors an image at its edges, so that they do not ring as under Fourier's."""
    return torch.tensor(dct(np.eye(side), norm="ortho", axis=0)).to(like)


def _power(images: Tensor) -> np.ndarray:
    """Of each wave, averaged over its neighbors and over the images."""
    images, (height, width) = images[:FITTED_ON], images.shape[2:]
    waves = _cosines(height, images) @ (images - images.mean((2, 3), keepdim=True)) @ _cosines(width, images).T
    return uniform_filter(waves.square().mean((0, 1)).double().cpu().numpy(), 1 + 2 * (1 + height // 64)) + 1e-9


def _lack(site: Tensor, home: Tensor) -> np.ndarray:
    """Home's power over the site's, but for their contrast as a whole, which is a matter of tone."""
    ratio = _power(home) / _power(site)
    return ratio / ratio[:3, :3].mean()


def _filter(power_gains: np.ndarray, like: Tensor) -> Change:
    down, across = (_cosines(side, like) for side in like.shape[2:])
    gains = torch.tensor(power_gains).to(like).sqrt().clamp(max=_MOST_GAIN)
    gains[0, 0] = 1
    return lambda images: (down.T @ (down @ images @ across.T * gains) @ across).clamp(0, 1)


def with_spectrum(change: Change, site: Tensor, home: Tensor) -> Change:
    """`change`, and then the filter that gives its results home's spectrum."""
    restored = _filter(_lack(changed(site[:FITTED_ON], [change]), home), site)
    return lambda images: restored(change(images))


def _median(images: Tensor) -> Tensor:
    """Of three along the rows, and then down the columns. It removes specks."""

    def middle(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        return torch.maximum(torch.minimum(a, b), torch.minimum(torch.maximum(a, b), c))

    padded = F.pad(images, [1] * 4, "replicate")
    rows = middle(padded[..., :-2], padded[..., 1:-1], padded[..., 2:])
    return middle(rows[..., :-2, :], rows[..., 1:-1, :], rows[..., 2:, :])


def _opponents(images: Tensor, back: bool = False) -> Tensor:
    """Lightness and differences of color in place of the channels."""
    mixing = _cosines(images.shape[1], images)
    return torch.einsum("kc,nchw->nkhw", mixing.T if back else mixing, images)


def _denoised(images: Tensor, thresholds: Tensor) -> Tensor:
    """Drops the weak waves of overlapping blocks (Yu and Sapiro, 2011). They lie across JPEG's, and smooth those."""
    height, width = images.shape[2:]
    scaled = F.pad(_opponents(images) / thresholds[:, None, None], [_BLOCK + 2, 2 * _BLOCK] * 2, "replicate")
    waves, total = torch.kron(_cosines(_BLOCK, images), _cosines(_BLOCK, images)), torch.zeros_like(images)
    for top, left in product((0, _BLOCK // 2), repeat=2):
        blocks = scaled[..., top:, left:].unfold(2, _BLOCK, _BLOCK).unfold(3, _BLOCK, _BLOCK)
        weights = blocks.flatten(4) @ waves.T
        kept = F.hardshrink(weights, 1)
        kept[..., 0] = weights[..., 0]
        joined = (kept @ waves).view(blocks.shape).transpose(3, 4).flatten(4).flatten(2, 3)
        total += joined[..., _BLOCK + 2 - top :, _BLOCK + 2 - left :][..., :height, :width]
    return _opponents(total * thresholds[:, None, None] / 4, back=True).clamp(0, 1)


def _with_grain(change: Change, site: Tensor, home: Tensor) -> Change:
    """`change`, and then one fixed pattern of noise in place of the fine detail that its results lack."""
    down, across = (_cosines(side, site) for side in site.shape[2:])
    missing = (_power(home) - _power(changed(site[:FITTED_ON], [change]))).clip(0)
    missing[: len(down) // 5, : len(across) // 5] = 0
    grain = down.T @ torch.tensor(np.random.default_rng(0).normal(0, np.sqrt(missing))).to(site) @ across
    return lambda images: (change(images) + grain).clamp(0, 1)


def _corrections(site: Tensor, home: Tensor) -> Iterator[Correction]:
    lack = _lack(site, home)
    softness = float(np.log(lack).mean())
    noise = _opponents(site[:FITTED_ON]).diff(dim=2).diff(dim=3).square().mean((0, 2, 3)).sqrt() / 2
    mild = partial(_denoised, thresholds=(1.5 * noise).clamp(min=0.12))
    strong = partial(_denoised, thresholds=(2.7 * noise).clamp(min=0.25))
    for change in (
        _filter(lack, site),
        # A strong blur takes contrast too.
        _filter(_power(home) / _power(site), site) if softness > _MUCH_SOFTER else _median,
        with_spectrum(mild, site, home),
        strong,
        with_spectrum(strong, site, home),
        _with_grain(mild, site, home),
    ):
        yield Correction(change, _describe(softness))


def _describe(softness: float) -> str:
    if softness > _MUCH_SOFTER:
        return "The site's images are blurrier than yours."
    if softness > 0.2:
        return "The site's images have less fine detail than yours, as after blur or compression."
    if softness < -0.2:
        return "The site's images are grainier than yours, as from noise or compression."
    return "The model does better with the fine detail of the site's images changed."


SHARPNESS = Trait("sharpness", "Filtering them", _corrections)
