"""The Fourier filters of Jo and Bengio (2017), as transforms."""

import torch
from torch import Tensor

from skindeep.transforms.base import Draws
from skindeep.transforms.fourier import apply_mask, radial_mask, random_masks, trimmed
from skindeep.transforms.image_transform import ImageTransform


class _FixedMask(ImageTransform):
    keeps_levels = True
    _cached: tuple[object, Tensor] | None = None

    def mask(self, channels: int, height: int, width: int) -> Tensor:
        raise NotImplementedError

    def on_batch(self, batch: Tensor, draws: Draws) -> Tensor:
        key, cached = (batch.shape[1:], batch.device, self.extra_repr()), self._cached
        if cached is None or cached[0] != key:
            # A mask first made under inference mode could not serve a later backward pass.
            with torch.inference_mode(False):
                cached = self._cached = key, trimmed(self.mask(*batch.shape[1:])).to(batch.device)
        return apply_mask(batch, cached[1])


class RadialFilter(_FixedMask):
    """Keep the low Fourier modes. Floats are not clipped.

    Args:
        radius: the modes within so many bins stay.
        frequency: or those within so many cycles per pixel.
        p: the share of images that it changes.
        generator: chooses those images; torch's global one by default.

    Example:
        >>> import skindeep, torch
        >>> skindeep.RadialFilter(radius=0)(torch.eye(2)[None]).tolist()
        [[[0.5, 0.5], [0.5, 0.5]]]
    """

    def __init__(
        self,
        radius: float | None = None,
        *,
        frequency: float | None = None,
        p: float = 1.0,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(p, generator)
        given = [value for value in (radius, frequency) if value is not None]
        if len(given) != 1 or not given[0] >= 0:
            raise ValueError(f"Give either radius or frequency, at least 0; found {radius=}, {frequency=}.")
        self.radius, self.frequency = radius, frequency

    def mask(self, channels: int, height: int, width: int) -> Tensor:
        return radial_mask(height, width, self.radius, self.frequency)


class RandomMask(_FixedMask):
    """Drop some Fourier modes of each channel. One mask serves all images of a size.

    Args:
        drop: the probability that a mode is dropped; 0.1 by default.
        seed: of the mask; by default drawn from torch's global generator when the transform is made.
        p: beside `drop`, the share of images that it changes. Alone it stands for `drop`, as in the paper and in the
            probe `random:p=0.1`.
        generator: chooses those images; torch's global one by default.

    Example:
        >>> import skindeep, torch
        >>> skindeep.RandomMask(drop=0.1, p=0.5)(torch.rand(8, 3, 32, 32)).shape
        torch.Size([8, 3, 32, 32])
    """

    def __init__(
        self,
        drop: float | None = None,
        seed: int | None = None,
        *,
        p: float | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        if drop is None:
            drop, p = 0.1 if p is None else p, None
        super().__init__(1.0 if p is None else p, generator)
        if not 0 <= drop <= 1:
            raise ValueError(f"The probability of dropping a mode must lie between 0 and 1, found {drop}.")
        self.drop, self.seed = drop, int(torch.randint(1 << 31, ())) if seed is None else seed

    def mask(self, channels: int, height: int, width: int) -> Tensor:
        return next(random_masks((channels, height, width), self.drop, self.seed))
