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
from skindeep.learn.head import features_and_logits
from skindeep.learn.ranks import Ranks
from skindeep.learn.sampling import batch_indices
from skindeep.learn.settings import Settings
from skindeep.learn.store import Fetched, Store
from skindeep.learn.voting import Voter, centered, vote
from skindeep.measure.inference import Predictor
from skindeep.measure.observations import rows_by_value
from skindeep.models.classifier import Classifier

MAX_UNLABELLED = 20_000  # more are sampled, since each is compared with every other
_FOR_A_HEAD, _OF_EACH_CLASS = 3000, 10  # images
_TEMPERATURE = 0.2


class Guidance(nn.Module):
    """A batch holds labelled images, then unlabelled ones, whose rows count on from the labelled."""

    guesses: Tensor  # the pseudo-labels; checkpoints hold them under this name
    teacher: Classifier | None
    one_in = 4  # of the images of a batch is unlabelled
    moves_norms = False

    def __init__(
        self,
        store: Store,
        unlabelled: Store | None,
        teacher: Classifier | None,
        outputs: int,
        steps: int,
        precision: str,
    ) -> None:
        super().__init__()
        self.store, self.unlabelled, self.precision = store, unlabelled, precision
        vars(self)["teacher"] = teacher  # not as a submodule, which would be trained and saved
        self.register_buffer("guesses", torch.zeros(len(unlabelled or ()), outputs, device=store.device))
        self.distills = unlabelled is None  # with unlabelled images, a teacher does more through pseudo-labels alone
        self._teacher_features: Tensor | None = None  # a resumed run computes them again
        self._first = steps // 3  # pseudo-labels are worth learning only once the model has had some training

    def mixed(self, batches: Iterator[Fetched], first: int, settings: Settings, ranks: Ranks) -> Iterator[Fetched]:
        """This process's batches from the step `first` on, with unlabelled images in the last places."""
        if (unlabelled := self.unlabelled) is None:
            yield from batches
            return
        start, seed = max(first, self._first), derive_seed(settings.seed, "unlabelled")
        yield from islice(batches, start - first)
        own = max(1, settings.batch_size // ranks.world // self.one_in)
        drawn = (self.drawn(seed, step, own * ranks.world) for step in count(start))
        others = unlabelled.fetch(rows[ranks.rank :: ranks.world] for rows in drawn)
        for (pixels, labels, indices), (more, _, rows) in zip(batches, others, strict=False):
            images = torch.cat([to_float(pixels[:-own]), to_float(more)])
            yield images, labels[:-own], torch.cat([indices[:-own], rows + len(self.store)])

    def drawn(self, seed: int, step: int, size: int) -> np.ndarray:
        return batch_indices(seed, step, size, len(self.guesses))

    def consult_teacher(self, needed: np.ndarray) -> None:
        """`needed` are the rows that the run draws."""
        if (teacher := self.teacher) is not None and self._teacher_features is None:
            features = centered(self._seen_by(teacher, _read_anew(self.store, needed, teacher)))
            self._teacher_features = features.new_zeros(len(self.store), features.shape[1])
            self._teacher_features[needed] = features

    def is_due(self, step: int) -> bool:
        return self.unlabelled is not None and step == self._first

    def run_round(self, step: int, classifier: Classifier, batches: object) -> None:
        """Make the pseudo-labels."""
        store, unlabelled, teacher = self.store, self.unlabelled, self.teacher
        assert unlabelled is not None
        rows = _rows_for_a_head(store.truth.cpu().numpy())
        sets = (store, rows), (unlabelled, np.arange(len(unlabelled)))
        seen = {"model": [self._seen_by(classifier, _fetched(*part)).cpu() for part in sets]}
        if teacher is not None:
            seen["teacher"] = [self._seen_by(teacher, _read_anew(held, own, teacher)).cpu() for held, own in sets]
        voters = {name: Voter.as_it_is(*both) for name, both in seen.items()}
        voters |= {f"{name}, centered": Voter.centered(*both) for name, both in seen.items()}
        classes, places = store.truth[rows].unique(return_inverse=True)
        known = one_hot(places.cpu()).float()
        self.guesses[:, classes] = vote(voters, known, known[:0]).probabilities.to(store.device)

    def targets(self, labels: Tensor, rows: Tensor) -> Tensor:
        """`labels` are those of the labelled images alone."""
        pseudo = self.guesses[rows[len(labels) :] - len(self.store)]
        return torch.cat([one_hot(labels, self.guesses.shape[1]).float(), pseudo])

    def distillation_loss(self, features: Tensor, rows: Tensor) -> Tensor:
        """How far the model is from finding the same images of the batch alike as the teacher does."""
        assert self._teacher_features is not None
        wanted = self._teacher_features[rows].repeat(len(features) // len(rows), 1)
        return kl_div(_similarities(centered(features)), _similarities(wanted), reduction="batchmean", log_target=True)

    @torch.no_grad()
    def _seen_by(self, model: Classifier, batches: Iterable[Tensor]) -> Tensor:
        """The features that enter its head."""
        predictor = Predictor(model)
        parts = (part for pixels in batches for part in predictor.prepare(pixels).split(predictor.batch_size))
        with autocast(self.store.device, self.precision), seeded(0, self.store.device):
            features = torch.cat([features_and_logits(model, model.normalize(part))[0] for part in parts]).float()
        if not features.isfinite().all():
            raise RunError(f"{model.name} gives non-finite features. Lower --lr, or try --precision fp32.")
        return features


def _rows_for_a_head(truth: np.ndarray) -> np.ndarray:
    """As many of each class, so that a rare one gets pseudo-labels too."""
    classes, random = rows_by_value(truth), np.random.default_rng(0)
    each = max(_OF_EACH_CLASS, _FOR_A_HEAD // len(classes))
    return np.sort(np.concatenate([random.permutation(rows)[:each] for rows in classes]))


def _similarities(directions: Tensor) -> Tensor:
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
