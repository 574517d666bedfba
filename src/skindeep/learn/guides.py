"""Checking `--unlabelled` and `--teacher`."""

from skindeep.core.errors import require
from skindeep.core.options import ModelOptions
from skindeep.data.imageset import ImageSet
from skindeep.learn.methods import parse_method
from skindeep.learn.settings import Settings
from skindeep.models.classifier import Classifier
from skindeep.models.load import Model, load_model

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
