"""Swapping one cue between images, on as many of them as it takes to settle its status."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from skindeep.core.estimate import Estimate
from skindeep.cues.base import Cue, Replies, Swap
from skindeep.cues.finding import Effect, Finding, Status, status_of
from skindeep.measure import scores
from skindeep.measure.bench import Bench
from skindeep.measure.observations import Observations, rows_by_value
from skindeep.measure.sample import Sample, Trial
from skindeep.measure.statistics import Paired
from skindeep.transforms.regions import Box, swap_region

_BY_CLASS = "/by-class"  # a class's further images have conditions of their own, or they would sway the overall effect
_GROWTH = 1.5  # of the images, from one look to the next
_Z_AFTER_LOOKING = 3.1  # where the answers chose the number of images, it takes a 99.8% interval to cover 95%
_FEWEST_OF_A_CLASS, _ENOUGH_OF_A_CLASS = 3, 20
_TOGETHER = 24  # images get both donors in turn, so that a cue may remember what it made of them
_SEARCHED, _INSPECTED, _GLANCED_AT = 32, 32, 100


def choose_donors(truth: np.ndarray, seed: int) -> np.ndarray:
    """A row for each image that has both kinds of donor: its position, a donor of its class, and one of another."""
    groups = rows_by_value(truth)
    order = np.concatenate(groups)
    random, start, rows = np.random.default_rng(seed), 0, [np.empty((0, 3), np.int64)]
    for group in groups:
        if 1 < len(group) < len(truth):
            # Drawn from `order` with this class's stretch left out.
            others = random.integers(len(truth) - len(group), size=len(group))
            rows.append(np.stack([group, np.roll(group, 1), order[others + len(group) * (others >= start)]], 1))
        start += len(group)
    pairs = np.concatenate(rows)
    return pairs[np.argsort(pairs[:, 0])]


def swap_trial(sample: Sample, condition: str, swap: Swap, own: np.ndarray, donors: np.ndarray, cue: Cue) -> Trial:
    def images(positions: np.ndarray) -> Tensor:
        pixels, masks = sample.images(positions), sample.objects(positions) if cue.needs_masks else None
        return pixels if masks is None else torch.cat([pixels, masks.to(pixels)], 1)

    return Trial(condition, own, lambda part: swap(images(own[part]), images(donors[part])).clamp(0, 1), donors)


def pull_of(seen: Observations, condition: str, label: str | None = None) -> Paired:
    rows = np.arange(len(seen)) if label is None else seen.classes[label]

    def differences(end: str) -> np.ndarray:
        return seen.correct(f"{condition}/same{end}", rows) - seen.correct(f"{condition}/other{end}", rows)

    pull = Paired.of(differences("") if label is None else np.fmax(differences(""), differences(_BY_CLASS)), rows)
    return replace(pull, z=_Z_AFTER_LOOKING) if _key(seen, condition, label) in seen.stopped else pull


def _key(seen: Observations, condition: str, label: str | None) -> tuple[str, int | None]:
    return condition, None if label is None else int(seen.truth[seen.classes[label][0]])


class Schedule(NamedTuple):
    """Counts of images. A cue ends before `usual` only if it is clear, and goes past it only while undecided."""

    first: int
    usual: int
    most: int | None = None  # for the overall effect


@dataclass
class CueTest:
    """One cue under test. It serves the cue as its `Tester`."""

    bench: Bench
    cue: Cue
    condition: str
    pairs: np.ndarray  # as from `choose_donors`, in the bench's random order
    schedule: Schedule
    searched: int = 0
    _recorded: dict[str, list[np.ndarray]] = field(default_factory=lambda: {"": [], _BY_CLASS: []})

    def __post_init__(self) -> None:
        self.pixels, self.truth = self.bench.sample.pixels, self.bench.sample.truth
        self.has_masks, self.sight = self.bench.sample.masks is not None, self.bench.sample.sight
        self.searched = min(_SEARCHED, max(1, len(self.pairs) // 4))

    def run(self, spared: Box | None) -> Finding:
        if (cue := self.cue.fitted(self).search(self, spared)) is None:
            return Finding(self.cue.name, self.cue.margin, class_margin=self.cue.class_margin)
        self.cue = cue
        swap = cue.swap if spared is None or cue.carries_object else _sparing(spared, cue.swap)
        searched, fresh = np.split(self.pairs, [self.searched * cue.is_searched])
        finding, used = self.settle(swap, fresh, searched)
        own, _, other = used[used.max(1) < len(self.truth)].T
        self.bench.show(trial := swap_trial(self.bench.sample, f"{self.condition}/other", swap, own, other, cue))
        changed = _share_changed(self.bench.sample, trial, cue.blur) if cue.if_unchanged else None
        return cue.review(replace(finding, changed=changed), self)

    def settle(self, swap: Swap, fresh: np.ndarray, searched: np.ndarray) -> tuple[Finding, np.ndarray]:
        """Also returns the pairs of the overall effect. The searched ones serve only a class that has no others."""
        if self.cue.is_suspect:
            done = self._settle_overall(swap, fresh[: self.schedule.most])
            self._settle_classes(swap, np.vstack([fresh[done:], searched]), min(self.schedule.usual, len(fresh)) - done)
        else:
            done = self._settle_overall(swap, fresh[: min(_GLANCED_AT, self.schedule.first)])
        return self._finding(self.condition), fresh[:done]

    def _settle_overall(self, swap: Swap, pairs: np.ndarray) -> int:
        """Returns how many of the pairs it used."""
        (first, usual, _), done = self.schedule, 0
        while done < len(pairs):
            goal = max(first, math.ceil(_GROWTH * done))
            more = pairs[done : min(goal, usual) if done < usual else goal]
            self._record(self.condition, swap, more, "")
            done += len(more)
            status = self._look(None, is_planned=done in (usual, len(pairs))).status
            if status is Status.CLEAR or (status is Status.FLAGGED and done >= usual):
                break
        return done

    def _settle_classes(self, swap: Swap, pairs: np.ndarray, usual: int) -> None:
        """A class gets its images among the first `usual` unless it is clear, and more while it leaves the cue open."""
        seen, truth = self.bench.seen, self.bench.seen.truth[self.bench.order[pairs[:, 0]]]
        cue, is_flagged = self.cue, self._effect(self.condition, None).status is Status.FLAGGED
        left = {label: np.flatnonzero(truth == seen.truth[rows[0]]) for label, rows in seen.classes.items()}
        while left := {label: rest for label, rest in left.items() if len(rest)}:
            more: list[int] = []
            for label, rest in left.items():
                effect = self._look(label, is_planned=(is_past := rest[0] >= usual))
                is_suspect = effect.size > cue.class_margin and effect.images < _ENOUGH_OF_A_CLASS
                is_open = (
                    effect.images < _FEWEST_OF_A_CLASS or is_suspect or effect.is_open(cue.margin, cue.class_margin)
                )
                if (is_open and not is_flagged) if is_past else effect.status is not Status.CLEAR:
                    step = max(_FEWEST_OF_A_CLASS - effect.images, math.ceil((_GROWTH - 1) * effect.images))
                    more, left[label] = more + rest[:step].tolist(), rest[step:]
                    seen.stopped.discard(_key(seen, self.condition, label))
                else:
                    left[label] = rest[:0]
            self._record(self.condition, swap, pairs[more], _BY_CLASS)

    def _look(self, label: str | None, is_planned: bool) -> Effect:
        seen = self.bench.seen
        (seen.stopped.discard if is_planned else seen.stopped.add)(_key(seen, self.condition, label))
        return self._effect(self.condition, label)

    def _effect(self, condition: str, label: str | None) -> Effect:
        pull = pull_of(self.bench.seen, condition, label)
        estimate = pull.estimate(self.bench.seen.subjects)
        margin = self.cue.margin if label is None else self.cue.class_margin
        return Effect(estimate, len(pull.rows), status_of(estimate, margin))

    def _finding(self, condition: str) -> Finding:
        classes = {label: self._effect(condition, label) for label in self.bench.seen.classes}
        absent = {stratum.label: Effect() for stratum in self.bench.seen.absent_in()}
        cue, overall = self.cue, self._effect(condition, None)
        return Finding(cue.name, cue.margin, overall, classes | absent, class_margin=cue.class_margin)

    def _record(self, condition: str, swap: Swap, pairs: np.ndarray, end: str) -> None:
        if condition == self.condition:
            self._recorded[end].append(pairs)
        step = max(_TOGETHER, self.bench.predictor.batch_size)
        for bench, (own, *donors) in self.bench.holding(pairs):
            for part in (slice(start, start + step) for start in range(0, len(own), step)):
                for kind, given in zip(("same", "other"), donors, strict=True):
                    name = f"{condition}/{kind}{end}"
                    bench.extend(swap_trial(bench.sample, name, swap, own[part], given[part], self.cue))

    def ask(self, swap: Swap, images: np.ndarray, same_class: bool = False) -> Replies:
        right, label_scores = [np.empty(0, bool)], [np.empty(0)]
        for bench, (own, same, other) in self.bench.holding(self.pairs[images]):
            answers = bench.ask(swap_trial(bench.sample, "", swap, own, same if same_class else other, self.cue))
            assert answers.label_score is not None
            right.append(answers.outputs == bench.sample.truth[own])
            label_scores.append(answers.label_score)
        return Replies(np.concatenate(right), np.concatenate(label_scores))

    def measure_too(self, name: str, swap: Swap) -> Finding:
        for end, parts in self._recorded.items():
            for pairs in parts:
                self._record(f"{self.condition}/{name}", swap, pairs, end)
        return self._finding(f"{self.condition}/{name}")

    def drop_under(self, name: str, swap: Swap) -> Estimate:
        condition, seen = f"{self.condition}/{name}", self.bench.seen
        for bench, (own, _, other) in self.bench.holding(self.pairs[self.searched : self.schedule.usual]):
            bench.extend(swap_trial(bench.sample, condition, swap, own, other, self.cue))
        return scores.drop(seen, condition=condition).estimate(seen.subjects)

    def objects(self, images: np.ndarray) -> Tensor | None:
        return self.bench.sample.objects(images)

    def save(self, picture: Tensor) -> str:
        return self.bench.gallery.save(picture)


def _sparing(box: Box, swap: Swap) -> Swap:
    def spared(images: Tensor, donors: Tensor) -> Tensor:
        swapped = swap(images, donors)
        return swap_region(swapped, images[:, : swapped.shape[1]], box.mask(*images.shape[2:]))

    return spared


def _share_changed(sample: Sample, trial: Trial, blur: int) -> float | None:
    """The share of images that the trial moves by a gray level in 255, after averaging over squares of side `blur`."""
    changed = []
    for start in range(0, min(_INSPECTED, len(trial.positions)), 8):
        part = slice(start, start + 8)
        change = F.avg_pool2d(trial.render(part) - sample.images(trial.positions[part]), blur, ceil_mode=True)
        changed += (change.square().mean((1, 2, 3)) > 255**-2).tolist()
    return float(np.mean(changed)) if changed else None
