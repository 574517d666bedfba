"""ImageNet's thousand classes."""

from collections.abc import Sequence
from functools import cache


@cache
def synsets() -> dict[str, str]:
    """Each WordNet id with its comma-separated names, in the usual order of outputs."""
    from timm.data import ImageNetInfo

    info = ImageNetInfo("imagenet-1k")
    return {name: info.label_name_to_description(name) for name in info.label_names()}


def is_imagenet(classes: Sequence[str]) -> bool:
    landmarks = ((0, "n01440764", "tench"), (1, "n01443537", "goldfish"), (999, "n15075141", "toilet"))
    return len(classes) == 1000 and all(classes[index].lower().startswith(tuple(names)) for index, *names in landmarks)


def imagenet_offset(classes: Sequence[str]) -> int | None:
    """The output at which ImageNet's classes start, if they do. TensorFlow's models put a background class first."""
    offsets = (0, 1) if len(classes) == 1001 else (0,) if len(classes) == 1000 else ()
    return next((offset for offset in offsets if is_imagenet(classes[offset : offset + 1000])), None)
