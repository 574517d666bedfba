"""A change that the user writes as a function."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from skindeep.core.errors import blame_input, require
from skindeep.core.folders import Json
from skindeep.core.hardware import seed_globally
from skindeep.measure.metrics import Shape
from skindeep.measure.probes.alteration import Alter, Alteration
from skindeep.models.classifier import History
from skindeep.models.user_code import function_in

Function = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class UsersOwn(Alteration):
    name: str  # two audits' probes of one name are compared
    function: Function | None = None  # a stored audit is read without running the user's code
    source_digest: str | None = None
    meaning = "your own change"

    @classmethod
    def from_file(cls, path: Path, name: str) -> "UsersOwn":
        return cls(name, function_in(path, name), hashlib.sha256(path.read_bytes()).hexdigest()[:32])

    def settings(self, shape: Shape) -> Json:
        return {"name": self.name}

    def trained_on(self, history: History) -> bool | None:
        """Nothing says what the function resembles."""
        return False if history.complete and not history.perturbs else None

    def prepare(self, shape: Shape, device: torch.device) -> Alter:
        def changed(image: Tensor, key: int) -> Tensor:
            assert self.function is not None
            seed_globally(device, key)
            with torch.no_grad(), blame_input(f"The probe {self.name} failed"):
                result = torch.as_tensor(self.function(image.clone(memory_format=torch.contiguous_format)))
            require(
                result.is_floating_point() and result.shape == image.shape,
                f"The probe {self.name} must give floats of the shape that it got, {tuple(image.shape)}; "
                f"it gave {result.dtype} of shape {tuple(result.shape)}.",
            )
            return result.to(image)

        def alter(images: Tensor, keys: np.ndarray) -> Tensor:
            # Image by image, so that neither its random numbers nor its result depend on the batch.
            results = torch.cat(
                [changed(image, key) for image, key in zip(images.split(1), keys.tolist(), strict=True)]
            )
            require(results.isfinite().all(), f"The probe {self.name} gave pixels that are NaN or infinite.")
            return results

        return alter
