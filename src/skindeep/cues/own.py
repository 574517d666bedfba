"""The user's say in the cues: those of their own, and those that are real evidence."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from skindeep.core.errors import blame_input, require, unknown
from skindeep.core.specs import convert
from skindeep.cues import CUES
from skindeep.cues.base import Cue, Scan, Seen, Swap
from skindeep.cues.features import Quantity
from skindeep.cues.finding import CLASS_THRESHOLD, THRESHOLD
from skindeep.cues.views import ImageViews, in_chunks

Swapper = Callable[[Tensor, Tensor], Tensor]
Measurer = Callable[[Tensor], Tensor | ArrayLike]
_MOST_FEATURES = 100


def cue(
    name: str,
    *,
    swap: Swapper | None = None,
    features: Measurer | None = None,
    title: str | None = None,
    threshold: float = THRESHOLD,
) -> Cue:
    """A cue of your own, for the `cues` of `audit` and `scan`. Images are (N, C, H, W) floats in 0 to 1.

    Args:
        name: Its key in the results and in rules, as in "reliance.NAME.flagged<=0".
        swap: From images and as many donors, to the images with their donors' cue. An audit tests the model with it.
        features: From 64×64 RGB thumbnails to a number, or a row of numbers, for each. A scan tests the data with it.
        title: The report's words for it, as in "The model leans on the top row."
        threshold: The effect past which an audit flags it. For a single class it is 0.15 higher.

    Example:
        >>> import torch, skindeep
        >>> images = torch.rand(60, 3, 16, 16, generator=torch.Generator().manual_seed(0))
        >>> images[::2, :, 0] = 1
        >>> top_row = skindeep.cue("top_row", features=lambda images: images[:, :, 0].mean((1, 2)))
        >>> result = skindeep.scan(list(zip(images, "ab" * 30)), cues=[top_row])
        >>> result.to_dict()["cues"]["top_row"]["status"]
        'flagged'
    """
    is_word = isinstance(name, str) and re.fullmatch(r"[A-Za-z][\w-]*", name)
    require(is_word, f"A cue's name is one word of letters, digits, _ and -; found {name!r}.")
    require(name not in CUES, f"The cue {name} is built in. Give yours another name.")
    given = [part for part in (swap, features) if part is not None]
    require(given and all(map(callable, given)), f"The cue {name} needs a function as swap, as features, or as both.")
    threshold = convert(threshold, float, f"the threshold of the cue {name}")
    require(0 <= threshold <= 0.5, f"The threshold of the cue {name} must lie from 0 to 0.5, found {threshold}.")
    title, for_a_class = title or name.replace("_", " "), round(threshold + CLASS_THRESHOLD - THRESHOLD, 9)
    scan = None if features is None else Scan(partial(_see, name, features))
    test = None if swap is None else Swap(partial(_swapped, name, swap), threshold, for_a_class, blur=1)
    return Cue(name, title, scan, test)


def _swapped(name: str, swap: Swapper, images: Tensor, donors: Tensor) -> Tensor:
    with torch.no_grad(), blame_input(f"The swap of the cue {name} failed"):
        result = torch.as_tensor(swap(images.clone(memory_format=torch.contiguous_format), donors.contiguous()))
    require(
        result.is_floating_point() and result.shape == images.shape,
        f"The swap of the cue {name} must give floats of the shape that it got, {tuple(images.shape)}; "
        f"it gave {result.dtype} of shape {tuple(result.shape)}.",
    )
    require(result.isfinite().all(), f"The swap of the cue {name} gave pixels that are NaN or infinite.")
    return result.to(images)


def _see(name: str, features: Measurer, views: ImageViews, known: ImageViews) -> Seen:
    def measured(thumbnails: np.ndarray) -> np.ndarray:
        with torch.no_grad(), blame_input(f"The features of the cue {name} failed"):
            images = torch.tensor(thumbnails).permute(0, 3, 1, 2).contiguous() / 255
            values = torch.as_tensor(features(images)).double().cpu().numpy()
        require(
            values.shape[:1] == (len(images),) and 1 <= values[0].size <= _MOST_FEATURES,
            f"The features of the cue {name} must be 1 to {_MOST_FEATURES} numbers for each of {len(images)} images; "
            f"their shape is {values.shape}.",
        )
        require(np.isfinite(values).all(), f"The features of the cue {name} hold NaN or infinity.")
        return values.reshape(len(images), -1)

    columns = np.concatenate([*map(measured, in_chunks(views.thumbnails))]).T
    names = [f"{name} {number}" for number in range(len(columns))] if len(columns) > 1 else [name]
    return Seen([Quantity(x, f"has a {{side}} {own} ({{bound}})") for x, own in zip(columns, names, strict=True)])


def chosen_cues(own: Cue | Iterable[Cue] | None = None, keep: str | Iterable[str] | None = None) -> dict[str, Cue]:
    """The built-in cues and the user's own. One that is kept takes its parts along."""
    cues = dict(CUES)
    for one in own if isinstance(own, Iterable) else () if own is None else [own]:
        require(isinstance(one, Cue), "cues takes what skindeep.cue makes, as in [skindeep.cue('glare', swap=swap)].")
        require(one.name not in cues, f"Two cues are called {one.name!r}. Rename one.")
        cues[one.name] = one
    kept = {name.strip() for text in ([keep] if isinstance(keep, str) else keep or ()) for name in str(text).split(",")}
    if wrong := sorted(kept - cues.keys()):
        raise unknown("cue for --keep:", wrong[0], cues)
    return {name: replace(one, kept=True) if kept & {name, one.part_of} else one for name, one in cues.items()}


def request_of(cues: Mapping[str, Cue]) -> dict[str, list[str]]:
    """What an output folder remembers of them."""
    return {"cues": [name for name in cues if name not in CUES], "keep": [name for name in cues if cues[name].kept]}
