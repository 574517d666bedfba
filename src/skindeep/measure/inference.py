"""Running a classifier over pixels, in the batches that suit the device."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from skindeep.core.errors import require
from skindeep.core.hardware import autocast, to_device
from skindeep.data.reader import to_float
from skindeep.models.classifier import Classifier

_NON_FINITE = -1


class Predictor:
    def __init__(self, classifier: Classifier, precision: str = "fp32", batch_size: int | None = None) -> None:
        require(batch_size is None or batch_size >= 1, f"--batch-size must be at least 1, found {batch_size}.")
        self.classifier, self.precision, self.device = classifier, precision, classifier.mean.device
        _, height, width = classifier.preprocess.shape
        # A CPU is fastest when a batch's activations fit its cache; a GPU, when it is full.
        pixels, most = (8 * 224**2, 128) if self.device.type == "cpu" else (128 * 224**2, 2048)
        self.batch_size = batch_size or min(most, max(1, pixels // (height * width)))

    def prepare(self, pixels: Tensor) -> Tensor:
        return to_float(to_device(pixels, self.device))

    def __call__(self, images: Tensor) -> Tensor:
        """The chosen output for each image, left on the device so that the host need not wait."""
        with torch.no_grad(), autocast(self.device, self.precision):
            logits = torch.cat([self.classifier(part) for part in images.split(self.batch_size)])
        return logits.argmax(1).masked_fill(~logits.isfinite().all(1), _NON_FINITE)

    def over(self, count: int, images: Callable[[slice], Tensor], advance: Callable[[int], object]) -> np.ndarray:
        answers = torch.empty(count, dtype=torch.int64, device=self.device)
        for start in range(0, count, self.batch_size):
            part = slice(start, min(count, start + self.batch_size))
            answers[part] = self(images(part))
            advance(part.stop - start)
        return collect(answers)


def collect(answers: Tensor) -> np.ndarray:
    outputs = answers.cpu().numpy()
    require(
        (outputs != _NON_FINITE).all(),
        "The model gives non-finite outputs (NaN or infinity). Check its weights, --mean, --std and --precision.",
    )
    return outputs
