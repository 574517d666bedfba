"""Global intensity non-linear augmentation (Ouyang et al., 2022)."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from skindeep.transforms.base import Draws
from skindeep.transforms.convolution import convolve
from skindeep.transforms.image_transform import ImageTransform

_LAYERS, _HIDDEN = 4, 2


class GIN(ImageTransform):
    """Pass each image through a small random network of its own, blend with the input, and restore its norm.

    Args:
        dims: 2 for images, 3 for volumes.
        p: the share of images that it changes.
        generator: the source of randomness; torch's global one by default.

    Example:
        >>> import skindeep, torch
        >>> skindeep.GIN(dims=3)(torch.rand(1, 16, 32, 32)).shape
        torch.Size([1, 16, 32, 32])
    """

    takes_volumes = True

    def __init__(self, *, dims: int = 2, p: float = 1.0, generator: torch.Generator | None = None) -> None:
        super().__init__(p, generator, dims)

    def draw(self, channels: int, draws: Draws) -> tuple[list[tuple[Tensor, Tensor]], Tensor]:
        """The kernels and biases of each layer, and the network's share of the blend."""
        space, ones = [3] * self.dims, [1] * self.dims
        center = (torch.arange(3**self.dims, device=draws.device) == 3**self.dims // 2).view(space)
        layers = []
        for inputs, outputs in pairwise([channels, *[_HIDDEN] * (_LAYERS - 1), channels]):
            wide = draws.uniform(1, 1, *ones) < 0.5
            layers.append((draws.normal(outputs, inputs, *space) * (wide | center), draws.normal(outputs, *ones)))
        return layers, draws.uniform(1, *ones)

    def on_batch(self, batch: Tensor, draws: Draws) -> Tensor:
        layers, share = self.draw(batch.shape[1], draws)
        hidden = batch
        for depth, (kernels, bias) in enumerate(layers):
            hidden = convolve(leaky_relu(hidden) if depth else hidden, kernels) + bias
        blend = torch.lerp(batch, hidden, share.to(batch.dtype))
        before, after = (x.flatten(1).norm(dim=1).view_as(share) for x in (batch, blend))
        return blend * before / (after + 1e-5)
