"""Each image with a donor of its own class and one of another, and the trials that swap a cue between them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from skindeep.measure.bench import Bench
from skindeep.measure.observations import Observations, rows_by_value
from skindeep.measure.sample import Sample, Trial
from skindeep.measure.statistics import Paired

Swap = Callable[[Tensor, Tensor], Tensor]
Render = Callable[[np.ndarray, np.ndarray], Tensor]  # from the positions of some images, and those of their donors
BY_CLASS = "by-class"
_INSPECTED = 32
_SURE = 0.95


def choose_donors(truth: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions that have both kinds of donor, and for each a donor of its own class and one of another."""
    groups = rows_by_value(truth)
    order = np.concatenate(groups)
    random, start, columns = np.random.default_rng(seed), 0, [np.empty((3, 0), np.int64)]
    for group in groups:
        if 1 < len(group) < len(truth):
            # Drawn from `order` with this class's stretch left out.
            others = random.integers(len(truth) - len(group), size=len(group))
            columns.append(np.stack([group, np.roll(group, 1), order[others + len(group) * (others >= start)]]))
        start += len(group)
    table = np.concatenate(columns, 1)
    positions, same, other = table[:, np.argsort(table[0])]
    return positions, same, other


@dataclass(frozen=True)
class Pairs:
    """In the sample's random order."""

    sample: Sample
    positions: np.ndarray
    same: np.ndarray
    other: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> "Pairs":
        return cls(sample, *choose_donors(sample.truth, sample.seed))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, part: slice) -> "Pairs":
        return Pairs(self.sample, self.positions[part], self.same[part], self.other[part])

    @property
    def size(self) -> tuple[int, int]:
        return self.sample.pixels.shape[2], self.sample.pixels.shape[3]

    def trials(self, condition: str, swap: Swap, shown: bool = True) -> tuple[Trial, Trial]:
        images = self.sample.images
        return self.rendered(condition, lambda own, donors: swap(images(own), images(donors)).clamp(0, 1), shown)

    def rendered(self, condition: str, render: Render, shown: bool = True) -> tuple[Trial, Trial]:
        """With the donors of the same class, and with those of another."""

        def trial(kind: str, donors: np.ndarray, is_shown: bool) -> Trial:
            own = self.positions
            return Trial(f"{condition}/{kind}", own, lambda part: render(own[part], donors[part]), donors, is_shown)

        return trial("same", self.same, False), trial("other", self.other, shown)


def pull_of(seen: Observations, condition: str, label: str | None = None) -> Paired:
    rows = np.arange(len(seen)) if label is None else seen.classes[label]

    def differences(end: str) -> np.ndarray:
        return seen.correct(f"{condition}/same{end}", rows) - seen.correct(f"{condition}/other{end}", rows)

    pull = Paired.of(differences("") if label is None else np.fmax(differences(""), differences(f"/{BY_CLASS}")), rows)
    return pull.stopped() if (condition, None if label is None else seen.truth[rows[0]]) in seen.stopped else pull


def soft_pulls(bench: Bench, pairs: Pairs, swap: Swap) -> np.ndarray:
    """Each image's pull on the label's probability, which tells more from few images. Nothing is recorded."""
    same, other = pairs.trials("", swap)
    scores, pulls = bench.ask(other).label_score, np.zeros(len(pairs))
    assert scores is not None
    # Where the model stays sure with another class's part, its own class's has nothing to add.
    unsure = np.flatnonzero(scores < _SURE)
    pulls[unsure] = bench.ask(same.of(unsure)).label_score - scores[unsure]
    return pulls


def turns_nearly_all(bench: Bench, pairs: Pairs, swap: Swap) -> bool:
    truth = pairs.sample.truth[pairs.positions]
    same, other = (bench.ask(trial).outputs == truth for trial in pairs.trials("", swap))
    return bool(same.mean() - other.mean() > 0.9)


def share_changed(sample: Sample, trial: Trial, blur: int) -> float | None:
    """The share of images that the trial moves by a gray level in 255, after averaging over squares of side `blur`."""
    if not len(positions := trial.positions[:_INSPECTED]):
        return None
    changed = []
    for start in range(0, len(positions), 8):
        part = slice(start, start + 8)
        change = F.avg_pool2d(trial.render(part) - sample.images(positions[part]), blur, ceil_mode=True)
        changed += (change.square().mean((1, 2, 3)) > 255**-2).tolist()
    return float(np.mean(changed))
