"""How many bits a set's images really use, since cameras put 10, 12 or 14 of them into files of 16."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

from skindeep.core.preprocess import Levels, Storage
from skindeep.data.files import Unreadable, may_be_deep, read_image
from skindeep.data.formats.dicom import Scan
from skindeep.data.levels import CLIPPED_SHARE, ROUNDING_SLACK, Reach, states_no_range
from skindeep.data.sampling import spread
from skindeep.data.sources.base import Raw, Source


class Depth(NamedTuple):
    stored: Storage
    levels: Levels | None = None  # where the type of the pixels does not settle them


_known = WeakKeyDictionary[Source, Depth]()


def depth_of(source: Source) -> Depth:
    """From a sample of the whole source, so that every choice of its rows gets the same scale."""
    if source not in _known:
        rows = spread(source.count)
        # A file's header is cheap to read, while a Dataset runs the user's code for each row.
        first = rows if source.locator else np.arange(min(source.count, 8 if source.cheap_to_read else 1))
        raws = [item.raw for item in source.stream(first) if may_be_deep(item.raw)]
        is_open = raws and (source.cheap_to_read or _measured(raws).levels)
        _known[source] = _measured((item.raw for item in source.stream(rows)) if is_open else raws)
    return _known[source]


def _deep_images(raws: Iterable[Raw]) -> Iterator[np.ndarray | Scan]:
    for raw in filter(may_be_deep, raws):
        with suppress(Unreadable):  # the reader skips it, and says so
            image = read_image(raw, str(raw) if isinstance(raw, Path) else "An image")
            if isinstance(image, np.ndarray) and image.shape[2] in (2, 4) and isinstance(raw, bytes | Path):
                image = image[..., :-1]  # alpha fills its bits, whatever the colors do
            if not isinstance(image, Image.Image):
                yield image


def _measured(raws: Iterable[Raw]) -> Depth:
    stored, reaches = set[Storage](), []
    for image in _deep_images(raws):
        values = image.values if isinstance(image, Scan) else image
        if not values.size:
            continue
        stored.add(_storage(values))
        if isinstance(image, Scan):
            if not states_no_range(image):
                break  # and the others of its set will not differ
            reaches.append(Reach(float(values.min()), float(values.max()), image.lowest, image.highest))
        elif values.dtype.kind in "iu" and values.dtype != np.uint8:
            reaches.append(_reach(values))
    kind: Storage = "deep" if "deep" in stored else "fractions" if "fractions" in stored else "8-bit"
    if not reaches:
        return Depth(kind)
    reach = reduce(Reach.widened, reaches)
    black = max(reach.black, -_step_above(-reach.low - 1)) if reach.low < 0 else max(reach.black, 0)
    return Depth(kind, Levels(black, min(reach.white, _step_above(reach.high) - 1), "data", kind))


def _storage(values: np.ndarray) -> Storage:
    if values.dtype.kind == "f":
        return "fractions" if values.min() >= -ROUNDING_SLACK and values.max() <= 1 + ROUNDING_SLACK else "deep"
    # NumPy's default integers often hold bytes.
    holds_bytes = values.itemsize > 2 and values.min() >= 0 and values.max() <= 255
    return "8-bit" if values.itemsize == 1 or holds_bytes else "deep"


def _reach(values: np.ndarray) -> Reach:
    low, is_full = float(values.min()), values == 65535
    # A few pixels at the very top are dead, or burned-in text. They stay white on any scale.
    high = float(np.where(is_full, 0, values).max() if is_full.mean() <= CLIPPED_SHARE else values.max())
    half = 128 if values.itemsize == 1 else 32768
    return Reach(low, high, -half, half - 1) if low < 0 else Reach(low, high, 0, 65535)


def _step_above(value: float) -> int:
    """2^8, 2^10, 2^12 and so on. Coarse steps give two sets of one camera the same scale."""
    return 4 ** max(4, (int(max(value, 0)).bit_length() + 1) // 2)
