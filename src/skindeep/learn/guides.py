"""What a run learns from beside its labels: `--unlabelled` and `--teacher`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from skindeep.core.errors import require
from skindeep.core.messages import warn
from skindeep.core.options import ModelOptions
from skindeep.data.imageset import ImageSet
from skindeep.learn.methods import parse_method
from skindeep.learn.settings import Settings
from skindeep.learn.store import Store
from skindeep.models.classifier import Classifier
from skindeep.models.load import Model, load_model

MAX_UNLABELLED = 20_000  # more are sampled, since each is compared with every other
_FEWEST_UNLABELLED = 20


@dataclass(frozen=True)
class Guides:
    unlabelled: Store | None = None
    teacher: Classifier | None = None

    def __bool__(self) -> bool:
        return self.unlabelled is not None or self.teacher is not None

    @property
    def digests(self) -> Sequence[int]:
        return self.unlabelled.digests if self.unlabelled else ()


def check_guides(
    unlabelled: ImageSet | None, teacher: Model | None, student: Classifier, data: ImageSet, settings: Settings
) -> Classifier | None:
    """Refuse what cannot work, before any image is read. Returns the teacher."""
    if unlabelled is None and teacher is None:
        return None
    recipe = parse_method(settings.method)
    require(
        not (settings.filters or recipe.needs_groups or recipe.first_round or recipe.head_only),
        "--unlabelled and --teacher do not go with filters, gud, m-ada, group-dro or head.",
    )
    require(
        student.behavior.heads, f"--unlabelled and --teacher need a last linear layer, and {student.name} shows none."
    )
    if unlabelled is not None:
        require(
            len(unlabelled) >= _FEWEST_UNLABELLED,
            f"--unlabelled needs at least {_FEWEST_UNLABELLED} images, and {unlabelled.name} has {len(unlabelled)}.",
        )
    if teacher is None:
        return None
    require(
        not str(teacher).lower().endswith((".onnx", ".pt2")),
        f"--teacher needs a model's features, which the export {teacher} hides. Pass the model that it came from.",
    )
    options = ModelOptions(size=settings.teacher_size)
    loaded = load_model(teacher, options, student.mean.device, data.first_shape, to_train=True)
    require(loaded.trained, f"--teacher needs a pretrained model, and {loaded.name} is untrained.")
    require(
        loaded.behavior.heads, f"--teacher needs a model that ends in a linear layer, and {loaded.name} shows none."
    )
    return loaded


def open_guides(
    unlabelled: ImageSet | None, teacher: Model | None, student: Classifier, data: ImageSet, settings: Settings
) -> Guides:
    loaded = check_guides(unlabelled, teacher, student, data, settings)
    if unlabelled is None:
        return Guides(None, loaded)
    sample = unlabelled.limited(MAX_UNLABELLED, settings.seed)
    return Guides(Store([sample], student.preprocess, student.mean.device), loaded)


def count_shared(unlabelled: Sequence[int], tested: Iterable[int]) -> int:
    return int(np.isin(np.fromiter(tested, np.int64), np.array(unlabelled, np.int64)).sum())


def unlabelled_warning(unlabelled: Sequence[int], tested: Iterable[int], name: str) -> list[str]:
    count = count_shared(unlabelled, tested)
    message = f"{count:,} image(s) of {name} are also in --unlabelled, so its figures are not held out."
    return [warn(message)] if count else []
