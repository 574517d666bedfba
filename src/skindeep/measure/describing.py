"""Putting a group of images into words, with an image-text model."""

import os
import tomllib
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from scipy.special import softmax
from scipy.stats import mannwhitneyu
from torch import Tensor
from torch.nn.functional import interpolate

from skindeep.core.errors import require
from skindeep.core.folders import PathLike
from skindeep.core.hardware import to_device
from skindeep.core.specs import read_text
from skindeep.data.reader import to_float
from skindeep.models.runtime import quick_precision, running
from skindeep.models.zero_shot import ImageText
from skindeep.transforms.gray import with_channels

DESCRIBER = "google/siglip-base-patch16-224"
SHOWN = 24  # images of a group
MOST_PHRASES, _LONGEST = 2000, 200
_OWN = "the user's own"
_FITS_FROM = 0.2  # the mean share among its rivals
_HOLDS_FROM, _BY_CHANCE = 0.75, 0.01  # the AUROC on other images, and its test

Phrases = PathLike | Sequence[str]


def read_phrases(source: Phrases) -> list[str]:
    is_file = isinstance(source, str | os.PathLike)
    lines = read_text(Path(source).expanduser(), 1 << 20).splitlines() if is_file else list(source)  # type: ignore[arg-type]
    where = source if is_file else "phrases"
    require(all(isinstance(line, str) for line in lines), "phrases takes a file, or a list of texts.")
    phrases = list(dict.fromkeys(filter(None, (" ".join(line.split()) for line in lines))))
    require(phrases, f"{where} holds no phrase. Give one on each line, such as: a surgical drape")
    require(len(phrases) <= MOST_PHRASES, f"{where} has {len(phrases):,} phrases, and the limit is {MOST_PHRASES:,}.")
    require(
        max(map(len, phrases)) <= _LONGEST, f"{where} has a line of over {_LONGEST} characters. Give short phrases."
    )
    return phrases


class Describer:
    def __init__(self, own: Sequence[str], device: torch.device) -> None:
        families = tomllib.loads(files(__package__).joinpath("phrases.toml").read_text("utf-8")) | {_OWN: own}
        self._phrases: list[str] = [phrase for phrases in families.values() for phrase in phrases]
        self._families = np.array([name for name, phrases in families.items() for _ in phrases])
        self._model, self._device = ImageText(DESCRIBER, device), device
        self._precision = quick_precision("auto", device)

    def embed(self, batches: Iterable[Tensor]) -> np.ndarray:
        def embedded(pixels: Tensor) -> Tensor:
            images = with_channels(to_float(to_device(pixels, self._device)), 3)
            images = interpolate(images, self._model.size, mode="bilinear", antialias=True)
            with running(self._device, self._precision):
                return self._model.images(images)

        return torch.cat([embedded(part) for pixels in batches for part in pixels.split(16)]).cpu().numpy()

    @cached_property
    def _texts(self) -> np.ndarray:
        with running(self._device, self._precision):
            return self._model.texts(self._phrases).cpu().numpy()

    def describe(self, group: np.ndarray, others: np.ndarray, families: Collection[str] | None = None) -> str | None:
        """What sets one group of embedded images apart from another. The user's phrases always take part.

        A phrase is scored by the geometric mean of its share among its rivals, and its share among all phrases. The
        first alone forces a choice in a family that does not apply, and the second favors whatever suggests the class.
        """
        logits, names = np.vstack([group, others]) @ self._texts.T, self._families
        among_rivals = np.zeros_like(logits)
        for rivals in [[name] for name in np.unique(names)] if families is None else [[*families, _OWN]]:
            among_rivals[:, np.isin(names, rivals)] = softmax(logits[:, np.isin(names, rivals)], 1)
        fitting = np.flatnonzero(among_rivals[: len(group) : 2].mean(0) >= _FITS_FROM)
        shares = np.sqrt(among_rivals * softmax(logits, 1))[:, fitting]
        place = holding_phrase(shares[: len(group)], shares[len(group) :])
        return None if place is None else self._phrases[fitting[place]]


def holding_phrase(group: np.ndarray, others: np.ndarray) -> int | None:
    """From each image's share for each phrase. Half of the images choose the phrase, and it must hold on the rest."""
    if min(len(group), len(others)) < 4 or not group.shape[1]:
        return None
    areas = mannwhitneyu(group[::2], others[::2], method="asymptotic")[0] / (len(group[::2]) * len(others[::2]))
    best = int(((group[::2].mean(0) - others[::2].mean(0)) * (2 * areas - 1).clip(0) ** 2).argmax())
    own, rest = group[1::2, best], others[1::2, best]
    wins, chance = mannwhitneyu(own, rest, alternative="greater")
    return best if wins / (len(own) * len(rest)) >= _HOLDS_FROM and chance < _BY_CHANCE else None
