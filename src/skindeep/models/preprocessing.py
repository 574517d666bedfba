"""A model's own preprocessing, completed or overridden by the flags."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import fmean

from skindeep.core.errors import require
from skindeep.core.options import ModelOptions, Numbers, Size
from skindeep.core.preprocess import MAX_SIDE, Preprocess
from skindeep.core.specs import convert, numbers
from skindeep.models.classifier import Loaded
from skindeep.models.layers import input_channels

DataShape = Callable[[], tuple[int, ...]]


def parse_size(size: Size) -> tuple[int, ...]:
    sides = convert(re.split("[xX×]", size) if isinstance(size, str) else size, tuple[int, ...], "--size (N or HxW)")
    return Preprocess(tuple(sides * 2 if len(sides) == 1 else sides or (0,))).size


def preprocessings(loaded: Loaded, options: ModelOptions, data_shape: DataShape) -> Iterator[Preprocess]:
    """The likeliest first, since only a trial settles how many channels a network takes."""
    own = _sized(loaded.preprocess or Preprocess(), options, data_shape)
    mean, std = _numbers(options.mean, "--mean"), _numbers(options.std, "--std")
    bgr = own.bgr if options.bgr is None else convert(options.bgr, bool, "--bgr")
    stated, first = max(len(mean), len(std)), input_channels(loaded.network)
    if loaded.preprocess is not None:
        # Weights from elsewhere may have changed the first layer.
        counts = [own.channels, first] if first in (1, 3) and stated <= first and not bgr else [own.channels]
    else:
        counts = [stated] if stated > 1 else [3] if bgr else [first or data_shape()[0], 3, 1]
    for channels in dict.fromkeys(counts):
        own_mean, own_std = (v if len(v) in (1, channels) else (fmean(v),) for v in (own.mean, own.std))
        yield replace(own, channels=channels, mean=mean or own_mean, std=std or own_std, bgr=bgr)


def _numbers(values: Numbers | None, flag: str) -> tuple[float, ...]:
    return () if values is None else numbers(values, flag)


def _sized(own: Preprocess, options: ModelOptions, data_shape: DataShape) -> Preprocess:
    if options.size is not None:
        own = replace(own, size=parse_size(options.size), resize=(), interpolation="bilinear", native=False)
    if options.resize is not None:
        resize = convert(options.resize, int, "--resize")
        require(own.size, "--resize crops to the model's size, which this model does not state. Give --size too.")
        require(
            max(own.size) <= resize <= 2 * MAX_SIDE,
            f"--resize must lie between the size of the crop, {max(own.size)}, and {2 * MAX_SIDE}; found {resize}.",
        )
        return replace(own, resize=(resize,), native=False)
    if own.size:
        return own
    height, width = data_shape()[1:]
    require(
        max(height, width) <= MAX_SIDE,
        f"The model states no size, and the images have {height}x{width} pixels, over the limit of {MAX_SIDE} a side. "
        "Give --size, the size that the model was trained at.",
    )
    return replace(own, size=(height, width), native=True)
