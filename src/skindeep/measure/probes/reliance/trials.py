"""Swapping one cue between images, on as many of them as it takes to settle its status."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from skindeep.core.estimate import Estimate
from skindeep.cues.base import Replies, Swap
from skindeep.cues.finding import Effect, Finding, Status
from skindeep.data.sampling import sample_order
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
_TOGETHER, _REMEMBERED_VALUES = 24, 100 * 3 * 224**2  # images get both donors in turn, while their parts are at hand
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


def found_in(sample: Sample, swap: Swap, positions: np.ndarray) -> Tensor | None:
    """What the swap gets beside these images."""
    if swap.find:
        return swap.find(sample.images(positions))
    return objects.to(sample.device) if swap.needs and (objects := sample.objects(positions)) is not None else None


def swap_trial(
    sample: Sample,
    condition: str,
    swap: Swap,
    own: np.ndarray,
    donors: np.ndarray,
    found: Callable[[np.ndarray], Tensor | None],
) -> Trial:
    def render(part: slice | np.ndarray) -> Tensor:
        sides = own[part], donors[part]
        extras = (extra for extra in map(found, sides) if extra is not None)
        return swap.apply(*map(sample.images, sides), *extras).clamp(0, 1)

    return Trial(condition, own, render, donors)


def pull_of(seen: Observations, condition: str, label: str | None = None) -> Paired:
    rows = np.arange(len(seen)) if label is None else seen.classes[label]

    def differences(end: str) -> np.ndarray:
        return seen.correct(f"{condition}/same{end}", rows) - seen.correct(f"{condition}/other{end}", rows)

    pull = Paired.of(differences("") if label is None else np.fmax(differences(""), differences(_BY_CLASS)), rows)
    return replace(pull, z=_Z_AFTER_LOOKING) if _key(seen, condition, label) in seen.stopped else pull


def _key(seen: Observations, condition: str, label: str | None) -> tuple[str, int | None]:
    return condition, None if label is None else int(seen.truth[seen.classes[label][0]])


class Schedule(NamedTuple):
    """A cue ends before `usual` images only if it is clear, and goes past them only while undecided."""

    pairs: np.ndarray  # as from `choose_donors`, in the bench's random order
    first: int
    usual: int
    most: int | None = None  # for the overall effect


class CueTest:
    """One cue under test. It serves the cue as its `Tester`. `plan` is told whether a swap needs objects or marks."""

    def __init__(
        self,
        bench: Bench,
        blank: Finding,
        condition: str,
        plan: Callable[[bool], Schedule],
        swap: Swap,
        spared: Box | None,
    ) -> None:
        self.bench, self.condition, self.spared, self._blank, self._plan = bench, condition, spared, blank, plan
        self.pixels, self.truth = bench.sample.pixels, bench.sample.truth
        self.has_masks, self.sight = bench.sample.masks is not None, bench.sample.sight
        self.objects, self.save = bench.sample.objects, bench.gallery.save
        self.schedule, self._has_asked = plan(bool(swap.needs)), False
        self.searched = min(_SEARCHED, max(1, len(self.schedule.pairs) // 4))
        self._recorded: dict[str, list[np.ndarray]] = {"": [], _BY_CLASS: []}
        self._found: dict[tuple[object, int], Tensor] = {}

    def untested(self) -> Finding:
        return self._blank

    def covering(self, count: int, least: int, most: int) -> tuple[Tensor, np.ndarray, list[str]]:
        seen, count = self.bench.seen, min(count, len(self.truth))
        truth = seen.truth[self.bench.order]
        # Each class in turn gives its next image, until it has twice the least.
        fair = sample_order(np.arange(len(truth)), truth.tolist())[: np.bincount(truth).clip(max=2 * least).sum()]
        pixels, classes = [self.pixels[:count]], [truth[:count]]
        if len(more := fair[fair >= count][: most - count]):
            for bench, (positions,) in self.bench.holding(more[:, None]):
                pixels.append(bench.sample.pixels[positions])
                classes.append(bench.sample.truth[positions])
        sizes = np.bincount(np.concatenate(classes), minlength=truth.max() + 1)
        covered = {label for label, rows in seen.classes.items() if sizes[seen.truth[rows[0]]] >= least}
        unsearched = [label for label in self._blank.per_class if label not in covered]
        return torch.cat(pixels) if pixels[1:] else pixels[0], np.concatenate(classes), unsearched

    def measure(self, swap: Swap, briefly: bool = False) -> Finding:
        self._blank = self._blank.replacing(threshold=swap.threshold, class_threshold=swap.class_threshold)
        self.schedule = self._plan(bool(swap.needs))
        swap = swap if self.spared is None else _sparing(self.spared, swap)
        used = self.settle(swap, briefly)
        own, _, other = used[used.max(1) < len(self.truth)].T
        self.bench.show(trial := self._trial(self.bench, f"{self.condition}/other", swap, own, other))
        changed = _share_changed(self.bench.sample, trial, swap.blur) if swap.if_unchanged else None
        finding = self.finding(self.condition).replacing(changed=changed)
        return finding.unproven() if finding.changes_too_little else finding

    def settle(self, swap: Swap, briefly: bool = False) -> np.ndarray:
        """Returns the pairs of the overall effect. The searched ones serve only a class that has no others."""
        pairs, first, usual, most = self.schedule
        searched, fresh = np.split(pairs, [self.searched * self._has_asked])
        done = self._settle_overall(swap, fresh[: min(_GLANCED_AT, first) if briefly else most])
        if not briefly:
            self._settle_classes(swap, np.vstack([fresh[done:], searched]), min(usual, len(fresh)) - done)
        return fresh[:done]

    def _settle_overall(self, swap: Swap, pairs: np.ndarray) -> int:
        """Returns how many of the pairs it used."""
        (_, first, usual, _), done = self.schedule, 0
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
        is_flagged = self._effect(self.condition, None).status is Status.FLAGGED
        thresholds = self._blank.threshold, self._blank.class_threshold
        left = {label: np.flatnonzero(truth == seen.truth[rows[0]]) for label, rows in seen.classes.items()}
        while left := {label: rest for label, rest in left.items() if len(rest)}:
            more: list[int] = []
            for label, rest in left.items():
                effect = self._look(label, is_planned=(is_past := rest[0] >= usual))
                is_suspect = effect.size > self._blank.class_threshold and effect.images < _ENOUGH_OF_A_CLASS
                is_open = effect.images < _FEWEST_OF_A_CLASS or is_suspect or effect.is_in_doubt(*thresholds)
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
        threshold = self._blank.threshold if label is None else self._blank.class_threshold
        return Effect.of(pull.estimate(self.bench.seen.subjects), threshold, len(pull.rows))

    def finding(self, condition: str) -> Finding:
        seen, overall = self.bench.seen, self._effect(condition, None)
        return self._blank.replacing(
            pull=overall.pull,
            interval=overall.interval,
            images=overall.images,
            overall_status=overall.status,
            per_class=self._blank.per_class | {label: self._effect(condition, label) for label in seen.classes},
            same_class_accuracy=scores.accuracy(seen, condition=f"{condition}/same").value,
            other_class_accuracy=scores.accuracy(seen, condition=f"{condition}/other").value,
        )

    def _trial(self, bench: Bench, condition: str, swap: Swap, own: np.ndarray, donors: np.ndarray) -> Trial:
        def found(positions: np.ndarray) -> Tensor | None:
            """An image comes up with both donors, and as a donor. Its texture costs as much as a model's pass."""
            keys = [(swap.find or swap.needs, row) for row in bench.order[positions].tolist()]
            if new := {key: at for key, at in zip(keys, positions, strict=True) if key not in self._found}:
                if (parts := found_in(bench.sample, swap, np.array([*new.values()]))) is None:
                    return None
                self._found.update(zip(new, parts, strict=True))
            wanted = torch.stack([self._found[key] for key in keys])
            self._found = dict([*self._found.items()][-1 - _REMEMBERED_VALUES // wanted[0].numel() :])
            return wanted

        return swap_trial(bench.sample, condition, swap, own, donors, found)

    def _record(self, condition: str, swap: Swap, pairs: np.ndarray, end: str) -> None:
        if condition == self.condition:
            self._recorded[end].append(pairs)
        step = max(_TOGETHER, self.bench.predictor.batch_size)
        for bench, (own, *donors) in self.bench.holding(pairs):
            for part in (slice(start, start + step) for start in range(0, len(own), step)):
                for kind, given in zip(("same", "other"), donors, strict=True):
                    bench.extend(self._trial(bench, f"{condition}/{kind}{end}", swap, own[part], given[part]))

    def ask(self, swap: Swap, images: np.ndarray, same_class: bool = False) -> Replies:
        right, label_scores, self._has_asked = [np.empty(0, bool)], [np.empty(0)], True
        for bench, (own, same, other) in self.bench.holding(self.schedule.pairs[images]):
            answers = bench.ask(self._trial(bench, "", swap, own, same if same_class else other))
            assert answers.label_score is not None
            right.append(answers.outputs == bench.sample.truth[own])
            label_scores.append(answers.label_score)
        return Replies(np.concatenate(right), np.concatenate(label_scores))

    def measure_too(self, name: str, swap: Swap) -> Finding:
        for end, parts in self._recorded.items():
            for pairs in parts:
                self._record(f"{self.condition}/{name}", swap, pairs, end)
        return self.finding(f"{self.condition}/{name}")

    def drop_under(self, name: str, swap: Swap) -> Estimate:
        condition, seen = f"{self.condition}/{name}", self.bench.seen
        for bench, (own, _, other) in self.bench.holding(self.schedule.pairs[self.searched : self.schedule.usual]):
            bench.extend(self._trial(bench, condition, swap, own, other))
        return scores.drop(seen, condition=condition).estimate(seen.subjects)


def _sparing(box: Box, swap: Swap) -> Swap:
    def spared(images: Tensor, *others: Tensor) -> Tensor:
        return swap_region(swap.apply(images, *others), images, box.mask(*images.shape[2:]))

    return replace(swap, apply=spared)


def _share_changed(sample: Sample, trial: Trial, blur: int) -> float | None:
    """The share of images that the trial moves by a gray level in 255, after averaging over squares of side `blur`."""
    changed = []
    for start in range(0, min(_INSPECTED, len(trial.positions)), 8):
        part = slice(start, start + 8)
        change = F.avg_pool2d(trial.render(part) - sample.images(trial.positions[part]), blur, ceil_mode=True)
        changed += (change.square().mean((1, 2, 3)) > 255**-2).tolist()
    return float(np.mean(changed)) if changed else None
