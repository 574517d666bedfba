"""The targets and the loss that come from unlabelled images and from a teacher."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div, one_hot

from skindeep.core.errors import RunError
from skindeep.core.hardware import autocast, derive_seed, seeded
from skindeep.data.reader import Reader, to_float
from skindeep.learn.guessing import centered, guess_classes
from skindeep.learn.guides import Guides
from skindeep.learn.head import features_and_logits
from skindeep.learn.ranks import Ranks
from skindeep.learn.sampling import batch_indices
from skindeep.learn.settings import Settings
from skindeep.learn.store import Store
from skindeep.measure.inference import Predictor
from skindeep.models.classifier import Classifier

_MOST_FOR_A_HEAD = 2000
_TEMPERATURE = 0.2
_UNLABELLED_ONE_IN = 4
Fetched = tuple[Tensor, Tensor, Tensor]  # pixels, labels and rows


class Guidance(nn.Module):
    """A batch holds labelled images, then unlabelled ones, whose rows count on from the labelled."""

    guesses: Tensor

    def __init__(self, guides: Guides, store: Store, outputs: int, steps: int, precision: str) -> None:
        super().__init__()
        self.guides, self.store, self.precision = guides, store, precision
        self.register_buffer("guesses", torch.zeros(len(guides.unlabelled or ()), outputs, device=store.device))
        self._taught: Tensor | None = None  # the teacher's features, which a resumed run asks for again
        self._needed = np.arange(0)
        # A model's own guesses are worth learning only once it has had some of the cure.
        self._rounds = [] if guides.unlabelled is None else [0] if guides.teacher else [steps // 3, 2 * steps // 3]

    def mixed(self, batches: Iterator[Fetched], first: int, settings: Settings, ranks: Ranks) -> Iterator[Fetched]:
        """This process's batches from the step `first` on, with unlabelled images in the last places."""
        if (unlabelled := self.guides.unlabelled) is None:
            yield from batches
            return
        start, seed = max(first, self._rounds[0]), derive_seed(settings.seed, "unlabelled")
        yield from islice(batches, start - first)
        own = max(1, settings.batch_size // ranks.world // _UNLABELLED_ONE_IN)
        drawn = (batch_indices(seed, step, own * ranks.world, len(unlabelled)) for step in count(start))
        others = unlabelled.fetch(rows[ranks.rank :: ranks.world] for rows in drawn)
        for (pixels, labels, indices), (more, _, rows) in zip(batches, others, strict=False):
            images = torch.cat([to_float(pixels[:-own]), to_float(more)])
            yield images, labels[:-own], torch.cat([indices[:-own], rows + len(self.store)])

    def consult_teacher(self, needed: np.ndarray) -> None:
        """`needed` are the labelled rows that the run draws."""
        if (teacher := self.guides.teacher) is None or self._taught is not None:
            return
        self._needed, unlabelled = needed, self.guides.unlabelled
        features = self._features(teacher, _read_anew(self.store, needed, teacher))
        self._taught = features.new_zeros(len(self.store) + len(self.guesses), features.shape[1])
        self._taught[needed] = features
        if unlabelled is not None:
            images = _read_anew(unlabelled, np.arange(len(unlabelled)), teacher)
            self._taught[len(self.store) :] = self._features(teacher, images)

    def is_due(self, step: int) -> bool:
        return step in self._rounds

    def guess(self, classifier: Classifier) -> None:
        """By the teacher's features, or else by those of `classifier`, which is in evaluation mode."""
        store, unlabelled = self.store, self.guides.unlabelled
        assert unlabelled is not None
        if self._taught is not None:
            rows = self._needed
            known, unknown = self._taught[rows], self._taught[len(store) :]
        else:
            rows = np.sort(np.random.default_rng(0).permutation(len(store))[:_MOST_FOR_A_HEAD])
            known = self._features(classifier, _fetched(store, rows))
            unknown = self._features(classifier, _fetched(unlabelled, np.arange(len(unlabelled))))
        self.guesses.copy_(guess_classes(known, store.truth[rows], unknown, self.guesses.shape[1]))

    def targets(self, labels: Tensor, rows: Tensor) -> Tensor:
        """`labels` are those of the labelled images alone."""
        guessed = self.guesses[rows[len(labels) :] - len(self.store)]
        return torch.cat([one_hot(labels, self.guesses.shape[1]).float(), guessed])

    def disagreement(self, features: Tensor, rows: Tensor) -> Tensor:
        """How far the model is from finding the same images of the batch alike as the teacher does."""
        assert self._taught is not None
        taught = self._taught[rows].repeat(len(features) // len(rows), 1)
        return kl_div(_likeness(centered(features)), _likeness(taught), reduction="batchmean", log_target=True)

    @torch.no_grad()
    def _features(self, model: Classifier, batches: Iterable[Tensor]) -> Tensor:
        predictor = Predictor(model)
        parts = (part for pixels in batches for part in predictor.prepare(pixels).split(predictor.batch_size))
        with autocast(self.store.device, self.precision), seeded(0, self.store.device):
            features = torch.cat([features_and_logits(model, model.normalize(part))[0] for part in parts])
        if not features.isfinite().all():
            raise RunError(f"{model.name} gives non-finite features. Lower --lr, or try --precision fp32.")
        return centered(features)


def _likeness(directions: Tensor) -> Tensor:
    itself = torch.eye(len(directions), dtype=torch.bool, device=directions.device)
    return (directions @ directions.T / _TEMPERATURE).masked_fill(itself, -1e4).log_softmax(1)


def _fetched(store: Store, rows: np.ndarray) -> Iterator[Tensor]:
    return (pixels for pixels, _, _ in store.fetch(np.array_split(rows, 1 + len(rows) // 64)))


def _read_anew(store: Store, rows: np.ndarray, teacher: Classifier) -> Iterator[Tensor]:
    """At the teacher's own size. `rows` ascend."""
    (first,) = store.readers
    reader = Reader(replace(first.images, rows=np.array(first.rows)[rows]), teacher.preprocess)
    for batch in reader.batches(64, "Asking the teacher"):
        yield batch.pixels
    if reader.skipped:
        raise RunError(f"{reader.skipped[0]['path']} became unreadable during the run. Restore it, and resume.")
