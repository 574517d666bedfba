"""This project's own recipe: resurfaced views that must agree, and an average of the weights."""

from dataclasses import dataclass
from functools import partial

from torch import Tensor

from skindeep.cues.changes import FILTER_CUES
from skindeep.learn.methods.base import Context, Defaults, Method, Views
from skindeep.learn.methods.trivialaugment import trivially_augmented
from skindeep.models.classifier import Classifier
from skindeep.transforms import scene
from skindeep.transforms.base import Draws, by_chance
from skindeep.transforms.poster import posterized
from skindeep.transforms.resurface import Resurface


@dataclass
class Skindeep(Method):
    warp: bool = True

    views = Views(3, 3.0, supervise_all=True)
    defaults = Defaults(average=0.05, optimizer="adamw")

    def perturbs(self) -> frozenset[str]:
        return FILTER_CUES | {"waves"}

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        return Resurface(warp=self.warp).on_batch(inputs, context.draws)


class CarefulSkindeep(Skindeep):
    """One view, which a third of the time stays a photograph, since that is what the pretrained features know."""

    views = Views()

    def __init__(self, warp: bool) -> None:
        self.warp, self.defaults = warp, {"crop": 0.5} if warp else {}

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        images, draws = context.classifier.denormalize(inputs), context.draws
        photos = trivially_augmented(images, draws) if self.warp else scene.relit(images, draws).clamp(0, 1)
        return context.classifier.normalize(restyled(context.classifier, 0.64, images, photos, draws))


def restyled(classifier: Classifier, share: float, images: Tensor, photos: Tensor, draws: Draws) -> Tensor:
    """Half of that share are drawings of `images`, and half resurfaced `photos`. For pixels in [0, 1], at any size."""

    def resurfaced(small: Tensor, draws: Draws) -> Tensor:
        return classifier.denormalize(Resurface(warp=False).on_batch(classifier.normalize(small), draws))

    surfaces = by_chance(share / (2 - share), partial(scene.at_reference_size, resurfaced), photos, draws)
    changed = by_chance(share / 2, partial(scene.at_reference_size, posterized), images, draws, surfaces)
    return scene.gray_as(images, changed)
