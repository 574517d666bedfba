"""Checking `--unlabelled` and `--teacher`."""

from skindeep.core.errors import require
from skindeep.data.imageset import ImageSet
from skindeep.learn.methods import parse_method
from skindeep.learn.settings import Settings
from skindeep.models.classifier import Classifier
from skindeep.models.load import Model
from skindeep.models.teacher import load_teacher

_FEWEST_UNLABELLED = 20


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
    return None if teacher is None else load_teacher(teacher, student.device, data.first_shape, settings.teacher_size)
