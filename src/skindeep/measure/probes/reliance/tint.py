"""Among gray images a color swap changes nothing, though the model may have learned a tint. So one is added."""

import numpy as np
import torch
from torch import Tensor

from skindeep.measure.bench import Bench
from skindeep.measure.sample import Sample, Trial
from skindeep.transforms.color import luminance

LEVELS = 5  # in 255, for the channel that changes most
_HUES = {
    "red": (1, 0, 0),
    "yellow": (1, 1, 0),
    "green": (0, 1, 0),
    "cyan": (0, 1, 1),
    "blue": (0, 0, 1),
    "magenta": (1, 0, 1),
}


def tinted(images: Tensor, hue: str) -> Tensor:
    color = torch.tensor(_HUES[hue], dtype=images.dtype, device=images.device).view(1, 3, 1, 1)
    chroma = color - luminance(color)
    return (images + chroma * (LEVELS / 255 / chroma.abs().max())).clamp(0, 1)


def try_tints(bench: Bench, condition: str, searched: int, most: int) -> str:
    """Chooses the most harmful hue on the first images, records it on the next, and returns it."""
    positions = np.arange(len(bench.sample))

    def label_score(hue: str) -> float:
        scores = bench.ask(_trial(bench.sample, condition, hue, positions[:searched])).label_score
        assert scores is not None
        return float(scores.mean())

    hue = min(_HUES, key=label_score)
    bench.record(_trial(bench.sample, condition, hue, positions[searched:][:most]))
    return hue


def _trial(sample: Sample, condition: str, hue: str, positions: np.ndarray) -> Trial:
    return Trial(condition, positions, lambda part: tinted(sample.images(positions[part]), hue), shown=False)
