"""Running a classifier over pixels, in the batches that suit the device."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from skindeep.core.errors import require
from skindeep.core.hardware import to_device
from skindeep.data.reader import to_float
from skindeep.data.sources.base import MAX_ROWS
from skindeep.measure.observations import Answers
from skindeep.models.classifier import Classifier
from skindeep.models.runtime import Route, exact_precision, quickest

_NON_FINITE = -1
_TRIED = 8  # images


@dataclass(frozen=True)
class Predictor:
    classifier: Classifier
    precision: str = "fp32"  # as it was asked for, so perhaps "auto"
    asked_batch_size: int | None = None
    threshold: float | None = None
    route: Route | None = None
    routes: dict[bool, Route] = field(default_factory=dict)  # its copies share those that were chosen

    def __post_init__(self) -> None:
        size, threshold, outputs = self.asked_batch_size, self.threshold, self.classifier.outputs
        require(size is None or size >= 1, f"--batch-size must be at least 1, found {size}.")
        require(
            threshold is None or outputs == 2,
            f"--threshold needs two classes, and the model has {outputs}. For one of several findings, add --finding.",
        )
        require(threshold is None or 0 < threshold < 1, f"--threshold lies between 0 and 1, found {threshold}.")

    @property
    def device(self) -> torch.device:
        return self.classifier.device

    @property
    def batch_size(self) -> int:
        _, height, width = self.classifier.preprocess.shape
        # A CPU is fastest when a batch's activations fit its cache; a GPU, when it is full.
        pixels, most = (8 * 224**2, 128) if self.device.type == "cpu" else (128 * 224**2, 2048)
        return min(self.asked_batch_size or min(most, max(1, pixels // (height * width))), MAX_ROWS)

    def prepare(self, pixels: Tensor) -> Tensor:
        return to_float(to_device(pixels, self.device))

    def logits(self, images: Tensor) -> Tensor:
        route = self.route or Route(self.classifier, exact_precision(self.precision))
        return torch.cat([route.logits(part) for part in images.split(self.batch_size)])

    def quickened(self, images: Tensor, may_round: bool = False) -> "Predictor":
        """On the fastest route that answers these images as the model does. `may_round` allows bf16."""
        if may_round not in self.routes:
            self.routes[may_round] = quickest(self.classifier, self.precision, images[:_TRIED], exact=not may_round)
        return replace(self, route=self.routes[may_round])

    def choose(self, logits: Tensor) -> Tensor:
        chosen = logits.argmax(1) if self.threshold is None else (logits.softmax(1)[:, 1] >= self.threshold).long()
        return chosen.masked_fill(~logits.isfinite().all(1), _NON_FINITE)

    def __call__(self, images: Tensor) -> Tensor:
        """The chosen output for each image, left on the device so that the host need not wait."""
        return self.choose(self.logits(images))


def _log_odds(logits: Tensor) -> Tensor:
    """Each class against the rest. They order images as the probabilities do, but never round to a tie at 0 or 1."""
    top = logits.argmax(1, keepdim=True)
    of_top = logits.gather(1, top) - logits.scatter(1, top, -torch.inf).logsumexp(1, keepdim=True)
    log_probabilities = logits.log_softmax(1)
    return (log_probabilities - (-log_probabilities.exp()).log1p()).scatter(1, top, of_top)


class Recorder:
    """Collects the answers under one condition, and the log-odds of the outputs in `kept`."""

    def __init__(self, predictor: Predictor, count: int, kept: np.ndarray | None = None) -> None:
        self._predictor, self._kept, self._filled = predictor, kept, 0
        # In float32, confident answers would all tie at 1. Apple's GPUs have no float64.
        self._device = torch.device("cpu") if predictor.device.type == "mps" else predictor.device
        self._columns = torch.as_tensor([] if kept is None else kept, dtype=torch.int64, device=self._device)
        # Made once: a small tensor kept for each batch would fragment the heap, and memory would grow with the set.
        self._outputs = torch.empty(count, dtype=torch.int64, device=self._device)
        self._scores = torch.empty(count, 2 + len(self._columns), dtype=torch.float64, device=self._device)

    def add(self, images: Tensor, truth: np.ndarray | None) -> None:
        """`truth` may be unknown as yet, if it will be among the kept outputs."""
        logits = self._predictor.logits(images).to(self._device).double()
        part = slice(self._filled, self._filled + len(images))
        self._outputs[part] = chosen = self._predictor.choose(logits)
        chosen, probabilities = chosen.clamp(min=0), logits.softmax(1)
        label = chosen if truth is None else to_device(torch.from_numpy(truth), self._device)
        self._scores[part, :2] = probabilities.gather(1, torch.stack([chosen, label], 1))
        self._scores[part, 2:] = _log_odds(logits).index_select(1, self._columns)
        self._filled = part.stop

    def over(self, truth: np.ndarray, images: Callable[[slice], Tensor], advance: Callable[[int], object]) -> None:
        for start in range(0, len(truth), self._predictor.batch_size):
            part = slice(start, min(len(truth), start + self._predictor.batch_size))
            self.add(images(part), truth[part])
            advance(part.stop - start)

    def outputs(self) -> np.ndarray:
        outputs = self._outputs[: self._filled].cpu().numpy()
        require(
            (outputs != _NON_FINITE).all(),
            "The model gives non-finite outputs (NaN or infinity). Check its weights, --mean, --std and --precision.",
        )
        return outputs

    def answers(self, rows: np.ndarray, truth: np.ndarray, classes: np.ndarray) -> Answers:
        """`truth` is that of `rows`, and `classes` are the outputs that the whole set has images of."""
        scores = self._scores[: self._filled].cpu().numpy()
        if self._kept is None:
            return Answers(rows, self.outputs(), scores[:, 0], scores[:, 1])
        kept = scores[:, 2:]
        label_score = expit(kept[np.arange(len(rows)), np.searchsorted(self._kept, truth)])
        log_odds = kept if len(classes) == len(self._kept) else kept[:, np.searchsorted(self._kept, classes)]
        return Answers(rows, self.outputs(), scores[:, 0].copy(), label_score, log_odds)
