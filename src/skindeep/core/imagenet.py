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
