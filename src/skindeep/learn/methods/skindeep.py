"""This project's own recipe: resurfaced views that must agree, and an average of the weights."""

from dataclasses import dataclass
from functools import partial

from torch import Tensor

from skindeep.learn.methods.base import FILTER_CUES, Context, Defaults, Method, Views
from skindeep.learn.methods.trivialaugment import trivially_augmented
from skindeep.models.classifier import Classifier
from skindeep.transforms import scene
from skindeep.transforms.base import Draws, by_chance
from skindeep.transforms.resurface import Resurface


@dataclass
class Skindeep(Method):
    warp: bool = True

    has_own_optimizer = True
    careful_if_pretrained = True

    def perturbs(self) -> frozenset[str]:
        return FILTER_CUES | {"waves"}

    def views(self) -> Views:
        return Views(3, 3.0, supervise_all=True)

    def defaults(self) -> Defaults:
        return {"average": 0.05}

    def careful(self) -> Method:
        return _CarefulSkindeep(self.warp)

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        return Resurface(warp=self.warp).transform(inputs, context.draws)


class _CarefulSkindeep(Skindeep):
    """One view, which half of the time stays a photograph, since that is what the pretrained features know."""

    suits_graph = False

    def views(self) -> Views:
        return Views()

    def defaults(self) -> Defaults:
        return {"crop": 0.5} if self.warp else {}

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        images, draws = context.classifier.denormalize(inputs), context.draws
        photos = trivially_augmented(images, draws) if self.warp else scene.relit(images, draws).clamp(0, 1)
        return context.classifier.normalize(by_chance(0.5, partial(resurfaced, context.classifier), photos, draws))


def resurfaced(classifier: Classifier, images: Tensor, draws: Draws) -> Tensor:
    """For pixels in [0, 1], at any size."""

    def change(small: Tensor) -> Tensor:
        return classifier.denormalize(Resurface(warp=False).transform(classifier.normalize(small), draws))

    return scene.gray_as(images, scene.at_reference_size(change, images, draws))
