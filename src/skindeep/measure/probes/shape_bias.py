"""Shape bias (Geirhos et al., 2019). The audited data must be their cue-conflict images, named SHAPE1-TEXTURE2.png."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor, nn

from skindeep.core.errors import InputError, require
from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.core.imagenet import is_imagenet
from skindeep.core.rules import COUNT
from skindeep.display.blocks import Bar, Cell, Paragraph, Section, Table, figure_cell
from skindeep.display.wording import counted, percent
from skindeep.measure.metrics import Fact, Figure, Metric, Scope
from skindeep.measure.observations import CLEAN, Observations
from skindeep.measure.probes.base import Probe
from skindeep.measure.statistics import Share, ShareOfChosen
from skindeep.models.classifier import Classifier, Loaded, settled

# The ImageNet outputs of each category, as published with the stimuli.
CATEGORIES = {
    "airplane": [404],
    "bear": [294, 295, 296, 297],
    "bicycle": [444, 671],
    "bird": [8, *range(10, 17), 18, 19, 20, 22, 23, 24, *range(80, 84), *range(87, 97), 98, 99, 100]
    + [index for index in range(127, 146) if index != 134],
    "boat": [472, 554, 625, 814, 914],
    "bottle": [440, 720, 737, 898, 899, 901, 907],
    "car": [436, 511, 817],
    "cat": [*range(281, 287)],
    "chair": [423, 559, 765, 857],
    "clock": [409, 530, 892],
    "dog": [index for index in range(152, 269) if index not in (192, 204, 227, 242, 251, 258, 260, 264)],
    "elephant": [385, 386],
    "keyboard": [508, 878],
    "knife": [499],
    "oven": [766],
    "truck": [555, 569, 656, 675, 717, 734, 864, 867],
}


class _SixteenWay(nn.Module):
    averages: Tensor

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier
        self.register_buffer("averages", torch.zeros(1000, len(CATEGORIES)))
        for category, outputs in enumerate(CATEGORIES.values()):
            self.averages[outputs, category] = 1 / len(outputs)

    def forward(self, images: Tensor) -> Tensor:
        return (self.classifier(images).softmax(1)[..., None] * self.averages).sum(1).clamp(min=1e-38).log()


@dataclass(frozen=True)
class ShapeBias(Probe):
    resembles = frozenset({"texture"})
    takes_ordinary_data = False

    def adapt(self, classifier: Classifier) -> Classifier:
        require(
            classifier.outputs == 1000 and (classifier.classes is None or is_imagenet(classifier.classes)),
            f"shape-bias needs a model with ImageNet's 1,000 classes, and {classifier.name} has others.",
        )
        loaded = Loaded(_SixteenWay(classifier), classifier.architecture, None, list(CATEGORIES), classifier.history)
        wrapper = settled(classifier.name, loaded, classifier.preprocess.geometry_only(), classifier.mean.device)
        return wrapper.replacing(warnings=classifier.warnings)

    def figures(self, spec: str, scope: Scope) -> Iterator[Figure]:
        path, decisions = ("probes", spec), lru_cache(maxsize=2)(_decisions)

        def bias(label: str | None, seen: Observations) -> Share:
            rows = np.arange(len(seen)) if label is None else seen.classes[label]
            shape, texture = (series[rows] for series in decisions(seen))
            return ShareOfChosen.of(np.where(shape + texture == 1, shape, np.nan), rows)

        def share(cue: int, seen: Observations) -> Share:
            return Share.of(decisions(seen)[cue])

        metric, meaning = partial(Metric, direction=0), "shape answers, of those that name either cue"
        yield metric((*path, "shape_bias"), partial(bias, None), title=spec, meaning=meaning)
        yield Fact((*path, "images"), lambda seen: len(share(0, seen).rows), COUNT)
        for number, cue in enumerate(("shape", "texture")):
            title, meaning = f"{cue} answers", "of all cue-conflict images"
            yield metric((*path, f"{cue}_share"), partial(share, number), title=title, meaning=meaning)
        for label in scope.labels:
            yield metric((*path, "per_class", label), partial(bias, label))

    def sentences(self, spec: str, audit: Json) -> Iterator[str]:
        entry = audit["probes"][spec]
        if entry["shape_bias"] is not None:
            yield f"Between shape and texture, the model follows shape {percent(entry['shape_bias'])} of the time."
        yield f"{_shares(entry)} Clean accuracy here counts the shape as the right answer."

    def sections(self, spec: str, audit: Json) -> Iterator[Section]:
        entry = audit["probes"][spec]
        overall = Estimate(entry["shape_bias"], *(entry["interval"] or ()))
        shares = [("All classes", overall), *((name, Estimate(value)) for name, value in entry["per_class"].items())]
        rows: list[list[Cell | Bar]] = [[Cell(name), Bar(share), figure_cell(share)] for name, share in shares]
        text = Paragraph(f"{_shares(entry)} Shape bias is the shape's share of those two.")
        yield Section(
            "Shape bias", [text, Table("shape-bias", ["Shape", None, "Shape bias"], rows)], entry["trained_on"]
        )


def _shares(entry: Json) -> str:
    return (
        f"On {counted(entry['images'], 'image')} where the two conflict, the model named the shape for "
        f"{percent(entry['shape_share'])} and the texture for {percent(entry['texture_share'])}."
    )


def _decisions(seen: Observations) -> tuple[np.ndarray, np.ndarray]:
    """Whether each answer was the shape, and the texture; NaN where the two agree."""
    names = list(CATEGORIES)
    textures = np.full(len(seen), np.nan)
    for row, name in enumerate(seen.names):
        match = re.search(r"-([a-z]+)\d*\.\w+$", name)
        if match is None or match[1] not in names:
            raise InputError(
                f"shape-bias needs the cue-conflict images as DATA, named like cat7-elephant1.png; found {name}."
            )
        textures[row] = names.index(match[1])
    conflict = np.where(textures != seen.truth, 1.0, np.nan)
    return seen.correct() * conflict, (seen.spread(CLEAN, seen.under(CLEAN).outputs) == textures) * conflict
