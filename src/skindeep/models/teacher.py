"""The teacher: a frozen pretrained network whose features show what is in an image."""

import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from skindeep.core.errors import InputError, RunError, blame_input, require
from skindeep.core.hardware import has_native_bf16, to_device
from skindeep.core.memory import ImageMemory
from skindeep.core.messages import warn
from skindeep.core.options import ModelOptions, Size
from skindeep.models.classifier import Classifier
from skindeep.models.load import Model, load_model
from skindeep.models.preprocessing import DataShape
from skindeep.transforms.gray import with_channels

_REPOSITORY = "timm/vit_small_patch14_reg4_dinov2.lvd142m"
DEFAULT_TEACHER = _REPOSITORY.replace("/", ":")
LEAST_SIDE = 64  # of the images. Smaller ones are too blurred once enlarged.
_SIDE, _LARGEST_SIDE = 168, 256  # a teacher that asks for more than the largest runs at the first
_REMEMBERED = 1000  # images whose patches are kept


class Features(NamedTuple):
    """Of some images. Only a vision transformer with a class token has the last two."""

    embeddings: Tensor  # (N, D)
    patches: Tensor | None  # (N, rows, columns, D)
    attention: Tensor | None  # (N, rows, columns): that of the class token in the last layer


class _Watch(TorchFunctionMode):
    """Sees the last attention and the last normalized tokens, whichever library built the transformer."""

    keys: Tensor | None = None
    query: Tensor | None = None
    tokens: Tensor | None = None

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is F.scaled_dot_product_attention and len(args) > 1 and args[0].ndim == 4:
            self.query, self.keys = args[0][:, :, :1], args[1]
        elif func is F.layer_norm and result.ndim == 3 and result.shape[1] > 1:
            self.tokens = result
        return result

    def patches(self) -> tuple[Tensor, Tensor] | tuple[None, None]:
        if self.tokens is None or self.query is None or self.keys is None:
            return None, None
        count = self.tokens.shape[1]
        side = math.isqrt(count)
        if self.keys.shape[2] != count or len(self.keys) != len(self.tokens) or not 0 < count - side**2 <= side:
            return None, None
        attention = (self.query.float() @ self.keys.float().mT / self.keys.shape[3] ** 0.5).softmax(3).mean((1, 2))
        patches, attention = (x[:, -(side**2) :].unflatten(1, (side, side)) for x in (self.tokens, attention))
        return patches, attention


class Teacher:
    """It remembers what it has seen, so that a command shows it each image once."""

    def __init__(self, classifier: Classifier, may_quicken: bool = True) -> None:
        self.classifier, self.name = classifier, classifier.name
        is_quick = may_quicken and has_native_bf16(classifier.device)
        self._running = deepcopy(classifier).bfloat16() if is_quick else classifier
        self._memory = ImageMemory[Features]()
        self.sees_patches = self.look(torch.zeros(1, 3, 8, 8)).patches is not None

    @torch.no_grad()
    def look(self, pixels: Tensor) -> Features:
        """At images of any size and number of channels, as bytes or as floats in [0, 1]. The result is on the CPU."""
        pixels = pixels if pixels.dtype == torch.uint8 else (255 * pixels.clamp(0, 1)).round().byte()
        columns = zip(*self._memory.results(pixels.cpu().contiguous(), self._each, _REMEMBERED), strict=True)
        return Features._make(None if column[0] is None else torch.stack(column) for column in columns)

    def _each(self, pixels: Tensor) -> Iterator[Features]:
        for part in pixels.split(16 if self.classifier.device.type == "cpu" else 128):
            seen = self._run(part)
            for row in range(len(part)):
                yield Features._make(None if x is None else x[row].to("cpu", torch.half) for x in seen)

    def _run(self, pixels: Tensor) -> Features:
        model, (channels, *size) = self._running, self.classifier.preprocess.shape
        images = F.interpolate(to_device(pixels, model.device) / 255, size, mode="bilinear", antialias=True)
        with _Watch() as watch:
            entering = model.features(with_channels(images, channels).to(model.mean.dtype))[0]
        if not entering.isfinite().all():
            raise RunError(f"The teacher {self.name} gives non-finite features. Try --precision fp32.")
        return Features(model.pooled(entering), *watch.patches())


class NoTeacher(NamedTuple):
    reason: str  # as a clause


TURNED_OFF = NoTeacher("the teacher is turned off")
NO_PATCHES = NoTeacher("the teacher is no vision transformer")


def seeing_patches(teacher: Teacher | NoTeacher) -> Teacher | NoTeacher:
    """The teacher, if it can find objects and marks."""
    return teacher if isinstance(teacher, NoTeacher) or teacher.sees_patches else NO_PATCHES


def named_teacher(given: Model | None) -> Model | None:
    """None if it is turned off."""
    given = os.environ.get("SKINDEEP_TEACHER") or DEFAULT_TEACHER if given is None else given
    return None if isinstance(given, str) and given.strip().lower() == "none" else given


def open_teacher(
    given: Model | None, size: Sequence[int], device: torch.device, may_quicken: bool = True, side: int | None = None
) -> Teacher | NoTeacher:
    """For images of that height and width. Only the default may be absent: a teacher that was asked for must load."""
    if (name := named_teacher(given)) is None:
        return TURNED_OFF
    too_small = min(size) < LEAST_SIDE and NoTeacher(f"the teacher needs images of at least {LEAST_SIDE} pixels")
    if too_small and given is None:
        return too_small
    try:
        classifier = load_teacher(name, device, lambda: (3, *size), side)
    except InputError as error:
        if given is not None or name != DEFAULT_TEACHER:
            raise
        warn(f"{error}. Going on without a teacher. For a copy on this machine, give --teacher FOLDER.")
        return NoTeacher("the teacher could not be loaded")
    return too_small or Teacher(classifier, may_quicken)


def load_teacher(name: Model, device: torch.device, data_shape: DataShape, side: int | None = None) -> Classifier:
    """`data_shape` serves a module that states no size."""
    require(
        not str(name).lower().endswith((".onnx", ".pt2")),
        f"--teacher needs a model's features, which the export {name} hides. Pass the model that it came from.",
    )
    model = _in_folder(_downloaded() if name == DEFAULT_TEACHER else name)

    def load(size: Size | None) -> Classifier:
        return load_model(model, ModelOptions(size=size), device, data_shape, to_train=True)

    loaded = load(side or (_SIDE if name == DEFAULT_TEACHER else None))
    if loaded.preprocess.native:  # or it would refuse images of any other size
        loaded = load(loaded.preprocess.size)
    elif side is None and max(loaded.preprocess.size) > _LARGEST_SIDE:
        loaded = load(_SIDE)
    require(loaded.trained, f"--teacher needs a pretrained model, and {loaded.name} is untrained.")
    require(
        loaded.behavior.heads, f"--teacher needs a model that ends in a linear layer, and {loaded.name} shows none."
    )
    return loaded.replacing(name=DEFAULT_TEACHER) if name == DEFAULT_TEACHER else loaded


def _downloaded() -> Path:
    """The default teacher's folder in Hugging Face's cache. Once it is there, the network is not asked again."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    files = "config.json", "model.safetensors"
    is_cached = all(isinstance(try_to_load_from_cache(_REPOSITORY, file), str) for file in files)
    if not is_cached:
        message = f"Downloading the teacher, {_REPOSITORY} (88 MB), once. No image leaves this machine."
        print(message, "To do without it, give --teacher none.", file=sys.stderr)
    with blame_input(f"Cannot download the teacher {_REPOSITORY}"):
        paths = [hf_hub_download(_REPOSITORY, file, local_files_only=is_cached) for file in files]
    return Path(paths[0]).parent


def _in_folder(name: Model) -> Model:
    """A folder that timm or transformers saved needs no prefix."""
    if not isinstance(name, str | os.PathLike) or not (config := Path(name).expanduser() / "config.json").is_file():
        return name
    scheme = "timm:local-dir" if b'"pretrained_cfg"' in config.read_bytes() else "hf"
    return f"{scheme}:{config.parent.absolute()}"
