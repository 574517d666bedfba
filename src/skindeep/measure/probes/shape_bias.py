"""Shape bias (Geirhos et al., 2019). The audited data must be their cue-conflict images, named SHAPE1-TEXTURE2.png."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skindeep.core.errors import InputError, require
from skindeep.core.imagenet import is_imagenet
from skindeep.measure.observations import CLEAN, Predictions
from skindeep.measure.probes.base import Probe, Shape
from skindeep.measure.statistics import evaluated, proportion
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

    def adapt(self, classifier: Classifier) -> Classifier:
        require(
            classifier.outputs == 1000 and (classifier.classes is None or is_imagenet(classifier.classes)),
            f"shape-bias needs a model with ImageNet's 1,000 classes, and {classifier.name} has others.",
        )
        loaded = Loaded(_SixteenWay(classifier), classifier.architecture, None, list(CATEGORIES), classifier.history)
        plain = replace(classifier.preprocess, mean=(0.0,), std=(1.0,))
        return settled(classifier.name, loaded, plain, classifier.mean.device)

    def _decisions(self, predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
        """Whether each answer was the shape, and the texture; NaN where the two agree."""
        names = list(CATEGORIES)
        textures = np.full(len(predictions.truth), np.nan)
        for row, name in enumerate(predictions.names):
            match = re.search(r"-([a-z]+)\d*\.\w+$", name)
            if match is None or match[1] not in names:
                raise InputError(
                    f"shape-bias needs the cue-conflict images as DATA, named like cat7-elephant1.png; found {name}."
                )
            textures[row] = names.index(match[1])
        conflict = np.where(textures != predictions.truth, 1.0, np.nan)
        return predictions.correct() * conflict, (predictions.conditions[CLEAN].outputs == textures) * conflict

    def series(self, predictions: Predictions, spec: str) -> dict[tuple[str, ...], np.ndarray]:
        shape, texture = self._decisions(predictions)
        return {("probes", spec, "shape_share"): shape, ("probes", spec, "texture_share"): texture}

    def summarize(self, predictions: Predictions, spec: str, shape: Shape) -> dict[str, Any]:
        by_shape, by_texture = self._decisions(predictions)
        decided = np.where(by_shape + by_texture == 1, by_shape, np.nan)
        return proportion(decided).named("shape_bias") | {
            "images": evaluated(by_shape),
            "shape_share": proportion(by_shape).value,
            "texture_share": proportion(by_texture).value,
            "per_class": {label: proportion(decided[rows]).value for label, rows in predictions.classes()},
        }
