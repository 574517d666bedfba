"""Remembering costly results for the images that came up last."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from torch import Tensor

T = TypeVar("T")


class ImageMemory(Generic[T]):
    def __init__(self) -> None:
        self._recent: dict[bytes, T] = {}

    def results(self, images: Tensor, compute: Callable[[Tensor], Iterable[T]], most: int) -> list[T]:
        """One for each image. `compute` gets each new image once, and the `most` latest results are kept."""
        keys = [hashlib.sha1(image.numpy().tobytes(), usedforsecurity=False).digest() for image in images.cpu()]
        found = {key: self._recent.pop(key) for key in keys if key in self._recent}
        if new := {key: row for row, key in enumerate(keys) if key not in found}:
            found |= zip(new, compute(images[[*new.values()]]), strict=True)
        self._recent = dict([*self._recent.items(), *found.items()][-most:])
        return [found[key] for key in keys]
