"""The teacher: a frozen pretrained network whose features show what is in an image."""

import os
import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torch import Tensor, nn

from skindeep.core.errors import InputError, RunError, blame_input, require
from skindeep.core.hardware import to_device, true_float32
from skindeep.core.memory import ImageMemory
from skindeep.core.messages import warn
from skindeep.core.options import ModelOptions, Size
from skindeep.core.version import __version__
from skindeep.models.classifier import Classifier
from skindeep.models.downloads import REVISIONS, hub_or_cache
from skindeep.models.feature_cache import FeatureCache, cache_folder
from skindeep.models.load import Model, load_model
from skindeep.models.preprocessing import DataShape
from skindeep.models.runtime import quickest, running
from skindeep.models.tokens import Features, features_of
from skindeep.transforms.gray import with_channels

_REPOSITORY = "timm/vit_small_patch14_reg4_dinov2.lvd142m"
DEFAULT_TEACHER = _REPOSITORY.replace("/", ":")
LEAST_SIDE = 64  # of the images. Smaller ones are too blurred once enlarged.
_SIDE, _LARGEST_SIDE = 168, 256  # a teacher that asks for more than the largest runs at the first
_REMEMBERED = 1000  # images whose patches are kept in memory
# A module's weights do not tell what its code does, so its features serve only that very object.
_identities = WeakKeyDictionary[nn.Module, str]()


class Teacher:
    """It sees an image once: it remembers the latest ones, and the cache holds those of earlier commands."""

    def __init__(self, classifier: Classifier, precision: str = "auto", identity: str | None = None) -> None:
        """`identity` stands for the code of a network that is known by its weights alone."""
        self.classifier, self.name = classifier, classifier.name
        trial = torch.rand(1, *classifier.preprocess.shape, generator=torch.Generator().manual_seed(0))
        self._running, self.precision = quickest(classifier, precision, trial.to(classifier.device))
        self.sees_patches = self._run((255 * trial).byte()).patches is not None
        self._memory, self._cache = ImageMemory[Features](), None
        if folder := cache_folder():
            own = (identity or token_hex()) if classifier.architecture["kind"] == "module" else ""
            route = classifier.device.type, self.precision, __version__, torch.__version__, version("timm")
            self._cache = FeatureCache(folder, repr((classifier.fingerprint(), own, route)))

    def look(self, pixels: Tensor) -> Features:
        """At images of any size and number of channels, as bytes or as floats in [0, 1]. The result is on the CPU."""
        columns = zip(*self._memory.results(_as_bytes(pixels), self._each, _REMEMBERED), strict=True)
        return Features._make(None if column[0] is None else torch.stack(column) for column in columns)

    def embed(self, pixels: Tensor) -> Tensor:
        """The embeddings alone, (N, D) in float32, for any number of images."""
        return torch.cat([self.look(part).embeddings for part in pixels.split(256)]).float()

    def _each(self, pixels: Tensor) -> Iterator[Features]:
        for part in pixels.split(8 if self.classifier.device.type == "cpu" else 128):
            views = self._at_own_size(part)
            found = [self._recall(view) for view in views]
            if new := [row for row, features in enumerate(found) if features is None]:
                seen = self._run(views[new])
                for place, row in enumerate(new):
                    found[row] = features = Features._make(None if x is None else x[place].clone() for x in seen)
                    self._keep(views[row], features)
            yield from filter(None, found)

    def _at_own_size(self, pixels: Tensor) -> Tensor:
        """By Pillow, as a `Reader` does it, so that a whole image is the same view whoever resized it."""
        channels, height, width = self.classifier.preprocess.shape
        if pixels.shape[2:] != (height, width):
            planes = map(Image.fromarray, pixels.flatten(0, 1).numpy())
            resized = np.array([plane.resize((width, height), Image.Resampling.BILINEAR) for plane in planes])
            pixels = torch.from_numpy(resized).unflatten(0, pixels.shape[:2])
        return pixels if pixels.shape[1] == channels else _as_bytes(with_channels(pixels / 255, channels))

    def _run(self, views: Tensor) -> Features:
        device = self.classifier.device
        with true_float32(), running(device, self.precision):
            seen = features_of(self._running, to_device(views, device) / 255)
        seen = Features._make(None if x is None else x.to("cpu", torch.half).contiguous() for x in seen)
        if not all(x is None or x.isfinite().all() for x in seen):
            raise RunError(f"The teacher {self.name} gives non-finite features. Try --precision fp32.")
        return seen

    def _recall(self, view: Tensor) -> Features | None:
        stored = self._cache.get(view.numpy().tobytes()) if self._cache else None
        return Features._make(map(safetensors.torch.load(stored).get, Features._fields)) if stored else None

    def _keep(self, view: Tensor, features: Features) -> None:
        if self._cache:
            tensors = {name: x for name, x in features._asdict().items() if x is not None}
            self._cache.put(view.numpy().tobytes(), safetensors.torch.save(tensors))


def _as_bytes(pixels: Tensor) -> Tensor:
    pixels = pixels if pixels.dtype == torch.uint8 else (255 * pixels.detach().clamp(0, 1)).round().byte()
    return pixels.cpu().contiguous()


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
    given: Model | None, size: Sequence[int], device: torch.device, precision: str = "auto", side: int | None = None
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
    identity = _identities.setdefault(name, token_hex()) if isinstance(name, nn.Module) else None
    return too_small or Teacher(classifier, precision, identity)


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

    files, revision = ("config.json", "model.safetensors"), REVISIONS[_REPOSITORY]
    paths = [try_to_load_from_cache(_REPOSITORY, file, revision=revision) for file in files]
    if not all(isinstance(path, str) for path in paths):
        message = f"Downloading the teacher, {_REPOSITORY} (88 MB), once. No image leaves this machine."
        print(message, "To do without it, give --teacher none.", file=sys.stderr)
        with hub_or_cache(), blame_input(f"Cannot download the teacher {_REPOSITORY}"):
            paths = [hf_hub_download(_REPOSITORY, file, revision=revision) for file in files]
    return Path(str(paths[0])).parent


def _in_folder(name: Model) -> Model:
    """A folder that timm or transformers saved needs no prefix."""
    if not isinstance(name, str | os.PathLike) or not (config := Path(name).expanduser() / "config.json").is_file():
        return name
    scheme = "timm:local-dir" if b'"pretrained_cfg"' in config.read_bytes() else "hf"
    return f"{scheme}:{config.parent.absolute()}"
