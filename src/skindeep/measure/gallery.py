"""The few images that a report shows: samples of each probe, and images whose prediction it changed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from skindeep.core.folders import atomic
from skindeep.measure.observations import CLEAN, Predictions
from skindeep.measure.probes.base import Held, Shape, Trial

_SAMPLES, _FLIPS, _SIDE = 5, 8, 224


def to_picture(image: Tensor) -> Image.Image:
    """A float image (C, H, W) as 8-bit RGB."""
    image = image if len(image) == 3 else image.mean(0, keepdim=True).expand(3, -1, -1)
    return Image.fromarray((image.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).cpu().numpy())


def unfold_mask(gains: Tensor, width: int) -> Tensor:
    """A mask in `rfft2` layout as the whole spectrum, with the mean in the center."""
    mirrored = gains[..., 1 : (width + 1) // 2].flip(-2, -1).roll(1, -2)
    return torch.fft.fftshift(torch.cat([gains, mirrored], -1), dim=(-2, -1))


class Gallery:
    def __init__(self) -> None:
        self._pictures: dict[str, Image.Image] = {}
        self._entries: dict[str, dict[str, Any]] = {}

    @staticmethod
    def candidates(shape: Shape) -> int:
        """How many images to hold, in which to look for changed predictions."""
        return min(2000, max(2 * _FLIPS, 128 * 224**2 // (shape[1] * shape[2])))

    def add(
        self, trial: Trial, held: Held, rows: np.ndarray, predictions: Predictions, mask: Tensor | None = None
    ) -> None:
        rows, answers = rows[trial.positions], predictions.conditions[trial.condition]
        after = np.full(len(predictions.truth), -1)
        after[answers.rows] = answers.outputs
        before, after = predictions.conditions[CLEAN].outputs[rows], after[rows]
        lost = np.flatnonzero((before == predictions.truth[rows]) & (after != before))
        if trial.donors is not None:  # those that took the donor's class tell the most
            lost = lost[np.argsort(after[lost] != held.truth[trial.donors[lost]], kind="stable")]

        def example(index: int) -> dict[str, Any]:
            at = slice(index, index + 1)
            entry = {"path": predictions.names[rows[index]], "label": predictions.labels[rows[index]]}
            entry |= {
                "original": self._save(held.images(trial.positions[at])[0]),
                "altered": self._save(trial.render(at)[0]),
            }
            if trial.donors is not None:
                entry |= {"donor": self._save(held.images(trial.donors[at])[0])}
            return entry | {"prediction": int(after[index])}

        self._entries[trial.condition] = {
            "mask": None if mask is None else self._save(unfold_mask(mask, held.pixels.shape[3])),
            "examples": [example(index) for index in range(min(_SAMPLES, len(rows)) if trial.donors is None else 0)],
            "flipped": [example(index) for index in lost[:_FLIPS].tolist()],
        }

    def _save(self, image: Tensor) -> str:
        name = f"samples/{len(self._pictures)}.png"
        self._pictures[name] = to_picture(image)
        self._pictures[name].thumbnail((_SIDE, _SIDE))
        return name

    def write(self, folder: Path) -> None:
        (folder / "samples").mkdir(exist_ok=True)
        for name, picture in self._pictures.items():
            with atomic(folder / name) as scratch:
                picture.save(scratch, "PNG", compress_level=3)

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        def named(examples: list[dict[str, Any]]) -> list[dict[str, Any]]:
            return [example | {"prediction": classes[example["prediction"]]} for example in examples]

        return {
            condition: entry | {key: named(entry[key]) for key in ("examples", "flipped")}
            for condition, entry in self._entries.items()
        }
