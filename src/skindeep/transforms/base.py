"""What all transforms share: the source of random numbers, and ways to spare a CPU work."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

# On a CPU, work on about this many values at a time: few enough for the cache, and enough planes to keep cores even.
CHUNK_VALUES = 4 * 3 * 224**2


@dataclass(frozen=True)
class Draws:
    """Random numbers, one row per image.

    Each of `world` processes draws for the whole batch and keeps its own rows, so a batch gets the same numbers
    however it is split.
    """

    count: int
    device: torch.device
    generator: torch.Generator | None = None
    rank: int = 0
    world: int = 1
    per_image: bool = True
    rows: Tensor | None = None  # of its own, the only ones that are wanted

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        values = self._draw(torch.rand, shape)
        return values if (low, high) == (0.0, 1.0) else values * (high - low) + low

    def normal(self, *shape: int) -> Tensor:
        return self._draw(torch.randn, shape)

    def integers(self, below: int, *shape: int) -> Tensor:
        return (self.uniform(*shape) * below).long().clamp(max=below - 1)

    def chance(self, probability: float) -> Tensor:
        """A flag for each image, shaped to broadcast over it."""
        return self.uniform(1, 1, 1) < probability

    def shared(self) -> "Draws":
        """Draws of a single row, for the whole batch."""
        return replace(self, rank=0, world=1, per_image=False, rows=None)

    def _draw(self, sample: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        rows = self.count * self.world if self.per_image else 1
        if self.generator is None:
            values = sample((rows, *shape), device=self.device)
        else:
            values = sample((rows, *shape), device=self.generator.device, generator=self.generator).to(self.device)
        own = values[self.rank :: self.world]
        return own if self.rows is None else own[self.rows]


def require_flags(**flags: object) -> None:
    for name, value in flags.items():
        if value not in (True, False, None):
            raise TypeError(f"{name} must be True or False, found {value!r}.")


def on_eager_cpu(batch: Tensor) -> bool:
    """Whether Python loops pay. On a GPU or under the compiler, a few large operations are faster."""
    return batch.device.type == "cpu" and not torch.compiler.is_compiling()


def by_chance(
    probability: float,
    change: Callable[[Tensor, Draws], Tensor],
    batch: Tensor,
    draws: Draws,
    otherwise: Tensor | None = None,
) -> Tensor:
    """Change some images, each by itself. The others stay, or come from `otherwise`. A CPU spares the work on those."""
    chosen, otherwise = draws.chance(probability), batch if otherwise is None else otherwise
    if not on_eager_cpu(batch):
        return torch.where(chosen, change(batch, draws), otherwise)
    rows = chosen.flatten().nonzero()[:, 0]
    asked = rows if len(rows) else rows.new_zeros(1)  # the first stands in, so that as many numbers are drawn
    return otherwise.index_copy(0, rows, change(batch[asked], replace(draws, rows=asked))[: len(rows)])


def large_empty_like(batch: Tensor) -> Tensor:
    """For a CPU. NumPy asks for huge pages, which makes the first write several times faster than with torch's."""
    memory = torch.from_numpy(np.empty(batch.nbytes, np.uint8)).untyped_storage()
    return batch.new_empty(0).set_(memory, 0, batch.shape, torch.empty_like(batch, device="meta").stride())


def in_chunks(function: Callable[..., Tensor], batch: Tensor, *per_image: Tensor) -> Tensor:
    """Apply a shape-keeping function to cache-sized parts of a batch. An argument with one row serves all parts."""
    step = max(1, CHUNK_VALUES // batch.shape[1:].numel())
    if not on_eager_cpu(batch) or len(batch) <= step:
        return function(batch, *per_image)
    result = large_empty_like(batch)
    for start in range(0, len(batch), step):
        part = slice(start, start + step)
        result[part] = function(batch[part], *(rows if len(rows) == 1 else rows[part] for rows in per_image))
    return result


def standardize(batch: Tensor, axes: tuple[int, ...]) -> Tensor:
    centered = batch - batch.mean(axes, keepdim=True)
    return centered * (centered.square().mean(axes, keepdim=True) + 1e-8).rsqrt()
