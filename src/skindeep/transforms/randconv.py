"""RandConv (Xu et al., ICLR 2021)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from skindeep.transforms.base import Draws, require_flags
from skindeep.transforms.convolution import convolve_sized
from skindeep.transforms.image_transform import ImageTransform

MAX_KERNEL = 63


class RandConv(ImageTransform):
    """Convolve with fresh random weights: shapes stay, color and local texture change. Apply it after normalizing.

    Args:
        kernel_sizes: odd sizes, one of which is drawn for each kernel.
        mix: blend with the input, in a proportion drawn from U(0, 1).
        keep: with `mix=False`, the probability of returning the input unchanged.
        per_image: draw a kernel for each image, not one for the batch.
        dims: 2 for images, 3 for volumes.
        p: the share of images that it changes.
        generator: the source of randomness; torch's global one by default.

    Example:
        >>> import skindeep, torch
        >>> skindeep.RandConv(p=0.5)(torch.rand(8, 3, 32, 32)).shape
        torch.Size([8, 3, 32, 32])
    """

    takes_volumes = True

    def __init__(
        self,
        kernel_sizes: Sequence[int] = (1, 3, 5, 7),
        mix: bool = True,
        *,
        keep: float = 0.0,
        per_image: bool = True,
        dims: int = 2,
        p: float = 1.0,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(p, generator, dims)
        require_flags(mix=mix, per_image=per_image)
        sizes = (kernel_sizes,) if isinstance(kernel_sizes, int) else tuple(kernel_sizes)
        if not sizes or any(size is True or size not in range(1, MAX_KERNEL + 1, 2) for size in sizes):
            raise ValueError(f"Kernel sizes must be odd numbers from 1 to {MAX_KERNEL}, found {sizes}.")
        if not 0 <= keep <= 1 or (keep and mix):
            raise ValueError(f"keep is a probability, and needs mix=false; found keep={keep}, mix={mix}.")
        self.kernel_sizes, self.mix, self.keep, self.per_image = sizes, mix, keep, per_image

    def draw(self, channels: int, draws: Draws) -> tuple[Tensor, Tensor]:
        """Kernels, zero-padded to the largest size and with the mix folded in, and the size of each."""
        draws = draws if self.per_image else draws.shared()
        largest, axes = max(self.kernel_sizes), [1] * (self.dims + 2)
        choice = draws.integers(len(self.kernel_sizes), *axes)
        # Picked by arithmetic: an indexed table would be a copy from the host, which a CUDA graph cannot hold.
        sizes = torch.full_like(choice, self.kernel_sizes[0])
        for index, size in enumerate(self.kernel_sizes[1:], 1):
            sizes = sizes.masked_fill(choice == index, size)

        offsets = (torch.arange(largest, device=draws.device) - largest // 2).abs()
        ring = torch.maximum(offsets[:, None], offsets)
        ring = ring if self.dims == 2 else torch.maximum(ring[..., None], offsets)
        kernels = draws.normal(channels, channels, *ring.shape) * (2 * ring < sizes)
        kernels = kernels * (channels * sizes.float() ** self.dims).rsqrt()

        identity = torch.eye(channels, device=draws.device).view(channels, channels, *axes[2:]) * (ring == 0)
        share = draws.uniform(*axes)
        return torch.lerp(kernels, identity, share if self.mix else (share < self.keep).float()), sizes.flatten()

    def on_batch(self, batch: Tensor, draws: Draws) -> Tensor:
        return convolve_sized(batch, *self.draw(batch.shape[1], draws))
