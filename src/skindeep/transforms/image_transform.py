"""The base of the public transforms. It is apart from `base`, since importing torchvision takes over a second."""

import os
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field
from multiprocessing.context import get_spawning_popen
from typing import Any, Self

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import get_worker_info
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2.functional import pil_to_tensor, to_pil_image

from skindeep.transforms import samples
from skindeep.transforms.base import Draws, on_eager_cpu
from skindeep.transforms.samples import is_image, shape_of
from skindeep.transforms.workers import for_spawning, reseed

Keys = Hashable | Sequence[Hashable]


@dataclass(frozen=True)
class _SampleDraws(Draws):
    """Those of one part of a sample. The nth draw is the same for every part that asks for the same shape."""

    of_sample: dict[object, Tensor] = field(default_factory=dict)
    asked: list[tuple[int, ...]] = field(default_factory=list)

    def _draw(self, sample: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        self.asked.append(shape)
        if (key := (len(self.asked), self.count, shape)) not in self.of_sample:
            self.of_sample[key] = super()._draw(sample, shape)
        return self.of_sample[key].to(self.device)


class ImageTransform(v2.Transform):
    """Changes the images of any sample that torchvision's v2 knows, all alike, and keeps their type, shape and dtype.

    A subclass gives `on_batch`, and `on_masks` if it moves pixels.
    """

    takes_volumes = False
    keeps_levels = False  # so bytes that leave their range are clipped, and not squeezed back into it
    warp = False

    def __init__(self, p: float = 1.0, generator: torch.Generator | None = None, dims: int = 2) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"p must lie between 0 and 1, found {p}.")
        if dims not in (2, 3):
            raise ValueError(f"dims must be 2 or 3, found {dims}.")
        self.p, self.generator, self.dims = p, generator, dims
        self._drawing_process = os.getpid()

    def on_batch(self, batch: Tensor, draws: Draws) -> Tensor:
        """Change every image of a batch of floats. Training calls this, with draws of its own."""
        raise NotImplementedError

    def on_masks(self, masks: Tensor, draws: Draws) -> Tensor:
        """Move masks (N, ..., H, W) as `on_batch` moves their images under the same draws."""
        raise NotImplementedError

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        name, taken = type(self).__name__, self._needs_transform_list(flat_inputs)
        images = [part for part, is_taken in zip(flat_inputs, taken, strict=True) if is_taken and is_image(part)]
        if not images:
            raise TypeError(
                f"{name} found no tensor or PIL image in {', '.join(type(part).__name__ for part in flat_inputs)}. "
                "Convert a NumPy array with torchvision's v2.ToImage()."
            )
        samples.check_lone_bands(name, flat_inputs)
        for part in flat_inputs:
            if any(part is image for image in images):
                samples.check_image(name, part, self.dims)
            elif self.warp:
                samples.check_movable(part, shape_of(images[0]))

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        if self.generator is not None and (worker := get_worker_info()) and self._drawing_process != os.getpid():
            self._drawing_process = os.getpid()
            reseed(self.generator, worker.seed)
        first = next(filter(is_image, flat_inputs))
        return {"drawn": {}, "is_batch": len(shape_of(first)) == self.dims + 2}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if isinstance(inpt, Image.Image):
            return to_pil_image(self.transform(pil_to_tensor(inpt), params))
        if not (is_image(inpt) or (self.warp and isinstance(inpt, tv_tensors.Mask))) or inpt.numel() == 0:
            return inpt
        if not isinstance(inpt, tv_tensors.TVTensor):
            return self._by_chance(self._on_pixels, inpt, inpt.ndim == self.dims + 2, params)
        plain = inpt.as_subclass(Tensor)
        if isinstance(inpt, tv_tensors.Mask):
            changed = self._by_chance(self.on_masks, plain, params["is_batch"], params)
        elif isinstance(inpt, tv_tensors.Video):
            changed = torch.stack([self.transform(frame, params) for frame in plain.unbind(-4)], -4)
        else:
            changed = self.transform(plain, params)
        return tv_tensors.wrap(changed, like=inpt)

    def for_albumentations(self) -> Any:
        """This transform for Albumentations' `Compose`, whose seed it follows."""
        from skindeep.transforms.for_albumentations import AlbumentationsAdapter

        return AlbumentationsAdapter(self)

    def for_monai(self, keys: Keys, mask_keys: Keys = (), allow_missing_keys: bool = False) -> Any:
        """This transform as a MONAI dictionary transform, which follows MONAI's seed.

        Args:
            keys: of the images, each (C, H, W) or (C, D, H, W). They are changed alike.
            mask_keys: of the masks that a warp must move too.
            allow_missing_keys: whether a sample may lack some of them.
        """
        from skindeep.transforms.for_monai import MonaiAdapter

        return MonaiAdapter(self, keys, mask_keys, allow_missing_keys)

    def seeded(self, seed: int) -> Self:
        """A copy that changes every image, for a library that draws the chance and the seed itself."""
        one = copy(self)
        one.p, one.generator, one._drawing_process = 1.0, torch.Generator().manual_seed(seed), os.getpid()
        return one

    def _by_chance(
        self, change: Callable[[Tensor, Draws], Tensor], given: Tensor, is_batch: bool, params: dict[str, Any]
    ) -> Tensor:
        batch = given if is_batch else given[None]
        draws = _SampleDraws(len(batch), batch.device, self.generator, of_sample=params["drawn"])
        if self.p == 1:
            changed = change(batch, draws)
        else:
            chosen = draws.chance(self.p).view(-1, *[1] * (batch.ndim - 1))
            if on_eager_cpu(batch) and not chosen.any():
                return given
            changed = torch.where(chosen, change(batch, draws), batch)
        return changed if is_batch else changed[0]

    def _on_pixels(self, batch: Tensor, draws: Draws) -> Tensor:
        with torch.autocast(batch.device.type, enabled=False):
            changed = self.on_batch(samples.to_floats(batch), draws)
        return (
            samples.to_bytes(changed, not self.keeps_levels) if batch.dtype == torch.uint8 else changed.to(batch.dtype)
        )

    def __getstate__(self) -> dict[str, object]:
        state: dict[str, object] = super().__getstate__()
        if self.generator is not None and get_spawning_popen() is not None:
            state["generator"] = for_spawning(self.generator)
        return state
