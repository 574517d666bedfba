"""Progressive random convolutions (Choi et al., CVPR 2023)."""

import torch
from torch import Tensor

from skindeep.transforms.base import Draws, standardize
from skindeep.transforms.fourier import frequencies
from skindeep.transforms.geometry import pixel_centers, resample
from skindeep.transforms.image_transform import ImageTransform

_EPSILON = 0.01
_FIELD_EXPONENT = 10


class ProRandConv(ImageTransform):
    """Apply one random, deformable 3×3 block between 1 and `repeats` times. The output lies in (-1, 1).

    One block serves the whole batch, as in the paper. Apply it after normalizing.

    Args:
        repeats: the most times that the block is applied.
        offset: the widest spread of the deformation, in pixels. The paper has 0.2 for digits and 0.5 otherwise.
        p: the share of images that it changes.
        generator: the source of randomness; torch's global one by default.

    Example:
        >>> import skindeep, torch
        >>> bool(skindeep.ProRandConv()(torch.randn(8, 3, 32, 32)).abs().max() <= 1)
        True
    """

    def __init__(
        self, *, repeats: int = 10, offset: float = 0.5, p: float = 1.0, generator: torch.Generator | None = None
    ) -> None:
        super().__init__(p, generator)
        if not 1 <= repeats <= 100 or not offset >= 0:
            raise ValueError(
                f"repeats must lie between 1 and 100, and offset be at least 0; found {repeats}, {offset}."
            )
        self.repeats, self.offset = repeats, offset

    def draw(self, channels: int, height: int, width: int, draws: Draws) -> tuple[Tensor, ...]:
        """Weights (C, C, 9), each tap's (y, x) in pixels (2, 9, H, W), gain, bias, and the number of repeats."""
        draws = draws.shared()
        taps = torch.arange(9, device=draws.device)
        taps = torch.stack([taps // 3 - 1, taps % 3 - 1])
        window = torch.exp(-taps.square().sum(0) / (2 * draws.uniform(low=_EPSILON) ** 2))
        weights = draws.normal(channels, channels, 9)[0] * window / (9 * channels) ** 0.5

        # A Gaussian random field, so that neighboring pixels move together.
        cycles = torch.hypot(*frequencies(height, width, draws.device)) * max(height, width)
        spectrum = torch.fft.rfft2(draws.normal(2, 9, height, width)[0]) * cycles.clamp(min=1) ** (-_FIELD_EXPONENT / 2)
        field = standardize(torch.fft.irfft2(spectrum, s=(height, width)), (2, 3))
        offsets = taps[..., None, None] + field * draws.uniform(low=_EPSILON) * self.offset
        gain, bias = 0.5 * draws.normal(2, channels, 1, 1)[0]
        return weights, offsets, gain, bias, draws.integers(self.repeats) + 1

    def on_batch(self, batch: Tensor, draws: Draws) -> Tensor:
        count, channels, height, width = batch.shape
        weights, offsets, gain, bias, repeats = self.draw(channels, height, width, draws)
        y, x = pixel_centers(batch)
        y, x = ((c + 2 * o / s).flatten(0, 1)[None] for c, o, s in ((y, offsets[0], height), (x, offsets[1], width)))
        weights = weights.flatten(1).to(batch.dtype)
        # Reading the count on the host would stall a GPU, so there the spare rounds run and are discarded.
        for index in range(int(repeats) if batch.device.type == "cpu" else self.repeats):
            taps = resample(batch, y.expand(count, -1, -1), x.expand(count, -1, -1), "zeros")
            mixed = (weights @ taps.reshape(count, channels * 9, -1)).view(batch.shape)
            batch = torch.where(index < repeats, torch.tanh(standardize(mixed, (2, 3)) * gain + bias), batch)
        return batch
