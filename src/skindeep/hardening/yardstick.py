"""The images by which remedies are chosen. No shift is among them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skindeep.data.reader import to_float
from skindeep.hardening.features import content_order, images_of, sample_of
from skindeep.hardening.prepare import Case
from skindeep.hardening.treatment import Risk
from skindeep.learn.methods.base import Method
from skindeep.learn.methods.cure import Cure
from skindeep.learn.site import SiteImages
from skindeep.measure.observations import MAIN
from skindeep.models.classifier import Classifier
from skindeep.models.runtime import quickest
from skindeep.results.comparison import NamedAudit

IMAGES, _OF_EACH_CLASS, _BATCH = 192, 2, 32
HOME, SITE = 4.0, 2.0  # how much these kinds of image count
_FLOOR = 0.01  # of the way from chance to 100%


class Images(NamedTuple):
    pixels: Tensor  # half-precision floats, on the CPU
    truth: Tensor
    cells: Tensor  # each counts the same: the classes or, where there are groups, their pairs with a group


class Score(NamedTuple):
    value: float  # from chance at 0 to 1
    accuracies: dict[str, float]  # balanced, on each kind of image


@dataclass(frozen=True)
class Yardstick:
    kinds: dict[str, tuple[float, Sequence[Images]]]  # each with its weight. Of several versions, the worst counts
    classes: int
    precision: str

    def __call__(self, model: Classifier) -> Score:
        """A weighted geometric mean, so that no gain on one kind of image pays for a collapse on another."""
        first = self.kinds["home"][1][0].pixels[:8].to(model.device).float()
        route = quickest(model.eval(), self.precision, first)

        def accuracy(images: Images) -> float:
            answers = [route.logits(part.to(model.device).float()).argmax(1) for part in images.pixels.split(_BATCH)]
            right, cells = torch.cat(answers).cpu() == images.truth, images.cells.unique(return_inverse=True)[1]
            return float((cells.bincount(right.double()) / cells.bincount()).mean())

        found = {name: min(map(accuracy, versions)) for name, (_, versions) in self.kinds.items()}
        above_chance = [max(_FLOOR, (self.classes * share - 1) / (self.classes - 1)) for share in found.values()]
        weights = [weight for weight, _ in self.kinds.values()]
        return Score(float(np.exp(np.average(np.log(above_chance), weights=weights))), found)

    def without(self, names: Collection[str]) -> "Yardstick":
        return replace(self, kinds={name: kind for name, kind in self.kinds.items() if name not in names})

    def with_site(self, site: SiteImages | None, rows: np.ndarray, weight: float) -> "Yardstick":
        """Pseudo-labels stand in for the labels that are missing."""
        if site is None or not len(rows):
            return self
        pixels = torch.cat([to_float(pixels).half().cpu() for pixels, _, _ in site.store.fetch([rows])])
        truth = site.targets.argmax(1).cpu()[rows]
        return replace(self, kinds=self.kinds | {"site": (weight, [Images(pixels, truth, truth)])})


def yardstick(case: Case, before: NamedAudit, shortcuts: Cure, risks: Iterable[Risk]) -> Yardstick:
    """From a sample of the clean audited images.

    An answer that rests on what `shortcuts` cures earns nothing, even at home. The changes of the `risks` come on top.
    """
    exam, seen = case.exam, before.sets[MAIN]
    store = sample_of(exam.selections[MAIN].sampled, max(IMAGES, _OF_EACH_CLASS * case.classes), case)
    order, truth = content_order(store), store.truth.cpu()
    in_slice = np.isin(store.digests, [seen.digests[row] for one in seen.slices.values() for row in one.rows])
    columns = [truth.numpy(), in_slice, *map(store.readers[0].column, exam.columns.groups)]
    cells = np.unique(np.stack([np.asarray(column, str) for column in columns], 1), axis=0, return_inverse=True)[1]
    counts = np.isin(store.digests, seen.digests)[order]  # what the audit left out is no evidence here either
    counts |= not counts.any()

    def changed(*changes: Method) -> Images:
        pixels = torch.cat([part.half().cpu() for part in images_of(store, case, *changes)])
        return Images(pixels[counts], truth[order[counts]], torch.from_numpy(cells.ravel()[order[counts]]))

    kinds = {"home": (HOME, [changed(), *([changed(shortcuts)] if shortcuts.cues else [])])}
    kinds |= {risk.name: (risk.weight, [changed(shortcuts, risk.change)]) for risk in risks}
    return Yardstick(dict(kinds), case.classes, exam.precision)
