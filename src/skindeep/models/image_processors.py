"""The steps of a transformers image processor as our own, checked against the processor on a test picture."""

from typing import Any

import numpy as np
from PIL import Image

from skindeep.core.errors import require
from skindeep.core.preprocess import Preprocess


def preprocess_of(processor: Any, name: str) -> Preprocess:
    size, resize = _geometry(processor)
    mean, std = _normalization(processor)
    channels = 1 if processor.to_dict().get("do_normalize") and len(mean) == 1 else 3
    interpolation: Any = Image.Resampling(int(processor.resample)).name.lower()
    bgr = bool(getattr(processor, "do_flip_channel_order", False))
    preprocess = Preprocess(size, channels, mean, std, resize, interpolation, "down", bgr=bgr)
    require(
        _agrees(preprocess, processor),
        f"The image processor of hf:{name} does more than resize, crop, rescale, normalize and reverse channels. "
        "Wrap the model and those steps in a FILE.py:FACTORY.",
    )
    return preprocess


def _geometry(processor: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    settings, given = processor.to_dict(), dict(processor.size)
    resize = tuple(given[side] for side in (("shortest_edge",) if given.get("shortest_edge") else ("height", "width")))
    size = (resize * 2)[:2]
    if settings.get("crop_pct"):
        return size, (int(size[0] / settings["crop_pct"]),) if size[0] < 384 else ()
    if type(processor).__name__.startswith("Levit") and len(resize) == 1:
        resize = (int(256 / 224 * resize[0]),)
    if settings.get("do_center_crop"):
        size = (dict(processor.crop_size)["height"], dict(processor.crop_size)["width"])
    return size, resize


def _normalization(processor: Any) -> tuple[tuple[float, ...], tuple[float, ...]]:
    settings = processor.to_dict()
    unit = 255 * (settings["rescale_factor"] if settings.get("do_rescale") else 1)
    mean, std = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize") else (0, 1)
    # EfficientNet's may subtract 1 after rescaling, and divide by the std a second time.
    mean = np.atleast_1d(mean) + bool(settings.get("do_rescale") and settings.get("rescale_offset"))
    std = np.atleast_1d(std) * (settings["image_std"] if settings.get("include_top") else 1)
    return tuple(round(float(value) / unit, 12) for value in mean), tuple(
        round(float(value) / unit, 12) for value in std
    )


def _agrees(preprocess: Preprocess, processor: Any) -> bool:
    rows, columns = np.mgrid[: preprocess.size[0] * 2, : preprocess.size[1] * 3]
    waves = np.stack([np.sin(rows / 17), np.sin(columns / 23), np.sin((rows + columns) / 31)], 2)
    picture = Image.fromarray((127 + 120 * waves).astype(np.uint8)).convert("RGB" if preprocess.channels == 3 else "L")
    theirs = processor(picture, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).numpy()
    theirs = theirs[..., ::-1] if preprocess.bgr else theirs
    ours = np.atleast_3d(np.asarray(preprocess.fit(picture))) / 255
    return bool(theirs.shape == ours.shape and np.abs(theirs * preprocess.std + preprocess.mean - ours).mean() < 0.01)
