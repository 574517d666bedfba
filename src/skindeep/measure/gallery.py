"""The few images that a report shows: samples of each probe, and images whose prediction it changed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from skindeep.core.folders import Json, atomic
from skindeep.display.blocks import Block, Card, Cards, Paragraph, Picture
from skindeep.measure.metrics import Shape
from skindeep.measure.observations import CLEAN, Observations
from skindeep.measure.sample import Sample, Trial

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
        self.entries: Json = {}  # `samples` in audit.json

    @staticmethod
    def candidates(shape: Shape) -> int:
        """How many images to hold, in which to look for changed predictions."""
        return min(2000, max(2 * _FLIPS, 128 * 224**2 // (shape[1] * shape[2])))

    def add(
        self, trial: Trial, sample: Sample, rows: np.ndarray, seen: Observations, mask: Tensor | None = None
    ) -> None:
        rows = rows[trial.positions]
        before = seen.under(CLEAN).outputs[rows]
        after = seen.spread(trial.condition, seen.under(trial.condition).outputs)[rows].astype(np.int64)
        lost = np.flatnonzero((before == seen.truth[rows]) & (after != before))
        if trial.donors is not None:  # those that took the donor's class tell the most
            lost = lost[np.argsort(after[lost] != sample.truth[trial.donors[lost]], kind="stable")]

        def example(index: int) -> Json:
            at = slice(index, index + 1)
            entry = {"path": seen.names[rows[index]], "label": seen.labels[rows[index]]}
            entry |= {
                "original": self.save(sample.images(trial.positions[at])[0]),
                "altered": self.save(trial.render(at)[0]),
            }
            if trial.donors is not None:
                entry |= {"donor": self.save(sample.images(trial.donors[at])[0])}
            return entry | {"prediction": seen.output_names[after[index]]}

        self.entries[trial.condition] = {
            "mask": None if mask is None else self.save(mask),
            "examples": [example(index) for index in range(min(_SAMPLES, len(rows)) if trial.donors is None else 0)],
            "flipped": [example(index) for index in lost[:_FLIPS].tolist()],
        }

    def save(self, image: Tensor) -> str:
        """Returns the picture's file within the audit's folder."""
        name = f"samples/{len(self._pictures)}.png"
        self._pictures[name] = to_picture(image)
        self._pictures[name].thumbnail((_SIDE, _SIDE))
        return name

    def write(self, folder: Path) -> None:
        (folder / "samples").mkdir(exist_ok=True)
        for name, picture in self._pictures.items():
            with atomic(folder / name) as scratch:
                picture.save(scratch, "PNG", compress_level=3)


def flipped_cards(entry: Json, pictures: Sequence[str]) -> Block:
    cards = [
        Card([Picture(example[key], key) for key in pictures], example["label"], example["prediction"], example["path"])
        for example in entry["flipped"]
    ]
    return Cards(cards) if cards else Paragraph("None among the sampled images.", is_note=True)
