"""What other exporters write into an ONNX file about its input and its classes.

The keys are ONNX's own for images (`Image.*`), Ultralytics' (`task`, `imgsz`, `names`) and Azure Custom Vision's.
"""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from skindeep.core.errors import InputError, some
from skindeep.models.class_names import read_classes
from skindeep.models.classifier import Loaded

# The mean and std that take [0, 1] to each range.
_RANGES = {
    "nominalrange_0_255": (0.0, 1 / 255),
    "normalized_0_1": (0.0, 1.0),
    "normalized_1_1": (0.5, 0.5),
    "nominalrange_16_235": (-16 / 219, 1 / 219),
}
_NAME_KEYS = ("names", "class_names", "classes", "labels", "id2label")
_STATISTICS = re.compile(r"(^|[\W_]|normalize)(mean|std|mean_values|scale_values)$")


def with_metadata(loaded: Loaded, metadata: Mapping[str, str]) -> Loaded:
    stated = {key.lower(): value.strip() for key, value in metadata.items()}

    def word(key: str) -> str:
        return stated.get(key, "").lower()

    preprocess = loaded.preprocess
    assert preprocess is not None
    size = preprocess.size or (tuple(map(int, re.findall(r"\d+", word("imgsz")))) * 2)[:2]
    crops = word("task") == "classify" or word("customvision.preprocess.cropmethod") == "fullimageshorterside"
    preprocess = replace(
        preprocess,
        size=size,
        resize=size[:1] if crops and len(set(size)) == 1 else (),
        bgr=word("image.bitmappixelformat").startswith("bgr") and preprocess.channels == 3,
    )
    if not loaded.architecture.get("takes_bytes"):
        unread = [key for key, value in stated.items() if _STATISTICS.search(key) and not _is_neutral(value)]
        if pixel_range := _RANGES.get(word("image.nominalpixelrange")):
            preprocess = replace(preprocess, mean=pixel_range[:1], std=pixel_range[1:])
        elif word("image.nominalpixelrange"):
            unread.append("image.nominalpixelrange")
        if unread:
            loaded.unknown_normalization = (
                f"The model's metadata gives {some(f'{key} = {stated[key][:60]}' for key in unread)}, but not whether "
                "the graph applies that itself. If it does, give --mean 0 --std 1; if not, give its --mean and --std."
            )
    return replace(
        loaded,
        preprocess=preprocess,
        classes=next(filter(None, (_class_names(stated[key]) for key in _NAME_KEYS if key in stated)), None),
        task="multi-label" if word("customvision.postprocess.method") == "classificationmultilabel" else None,
    )


def _is_neutral(numbers: str) -> bool:
    return {float(number) for number in re.findall(r"\d+\.?\d*", numbers)} in ({0.0}, {1.0})


def _class_names(text: str) -> list[str] | None:
    """A list or a map, as JSON or as Python prints it, or else names on lines or between commas."""
    with suppress(InputError, ValueError, SyntaxError, TypeError, RecursionError):
        if text.startswith(("[", "{")):
            return read_classes(json.loads(text) if re.match(r'.\s*"', text) else ast.literal_eval(text))
        return read_classes(text.splitlines() if "\n" in text else text.split(","))
    return None
