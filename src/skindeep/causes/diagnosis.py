"""Corrections are fitted and chosen on some of the site's images, and what they win back is measured on others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from skindeep.causes.explanation import Cause, Explanation
from skindeep.causes.samples import Labelled
from skindeep.causes.search import Candidate, Choice, Search
from skindeep.causes.trait import Change, changed
from skindeep.core.estimate import Estimate
from skindeep.measure.statistics import mean_of_independent

BUDGET = 2700  # images through the model
_SEARCHED, _SCORED, _SHOWN = 96, 500, 6
_PIXELS_HELD = 96 * 512**2  # of larger images, fewer are searched on


@dataclass(frozen=True)
class Diagnosis:
    found: Explanation = field(default_factory=Explanation)
    changes: Sequence[Change] = ()
    shown: dict[str, Tensor] = field(default_factory=dict)

    def correct(self, images: Tensor) -> Tensor:
        """Images of the site, with all the causes undone."""
        return changed(images, self.changes)

    def explanation(self, save: Callable[[Tensor], str]) -> Explanation:
        """`save` keeps a picture, and gives its file."""
        shown = self.shown | ({"corrected": self.correct(self.shown["site"])} if self.changes else {})
        return self.found.replacing(pictures={row: [*map(save, images)] for row, images in shown.items()})


def diagnose(
    logits: Callable[[Tensor], Tensor],
    home: Labelled,
    site: Labelled,
    choose: Callable[[Tensor], Tensor] = lambda logits: logits.argmax(1),
) -> Diagnosis:
    """Why the model does worse at the site, on the classes that both sets have. `logits` takes floats in [0, 1]."""
    classes = np.intersect1d(home.truth, site.truth)
    if not len(rows := np.flatnonzero(np.isin(site.truth, classes))):
        return Diagnosis()
    some = site.in_turns(rows)[:_SHOWN]
    shown = {"clean": home.images(home.matching(site.truth[some])), "site": site.images(some)}
    fall, held = _fall(home, site, classes), max(24, _PIXELS_HELD // shown["site"][0, 0].numel())
    if len(classes) < 2 or fall.sign <= 0:  # with one class, whatever pushes all answers towards it would win
        return Diagnosis(shown=shown)

    spent = 0

    def counted(images: Tensor) -> Tensor:
        nonlocal spent
        spent += len(images)
        return logits(images)

    searched, others = site.split(rows, min(_SEARCHED, held))
    truth = site.truth[searched]
    search = Search(counted, home.images(home.matching(truth)), truth)
    if (choice := search.choose(site.images(searched), fall.value or 0)) is None:
        return Diagnosis(Explanation(fall=fall), shown=shown)

    first, *later = (one.correction.change for one in choice if one)
    trials = [[first], [first, later[0]], [later[1]]] if later else [[first]]
    scored = site.typical(others, min(_SCORED, (BUDGET - spent) // len(trials)))
    answers = [
        [choose(logits(changed(images, changes))).cpu() for changes in trials]
        for images in map(site.images, np.array_split(scored, math.ceil(len(scored) / min(held, 128))))
    ]
    rights = [
        site.right[scored],
        *(torch.cat(parts).numpy() == site.truth[scored] for parts in zip(*answers, strict=True)),
    ]
    found, changes = _judged(choice, lambda last, earlier: site.gain(scored, rights[last], rights[earlier]), fall)
    return Diagnosis(found, changes, shown)


def _fall(home: Labelled, site: Labelled, classes: np.ndarray) -> Estimate:
    here, there = home.balanced_accuracy(classes), site.balanced_accuracy(classes)
    return Estimate(*(2 * np.array(mean_of_independent([here, there.negated()]))).tolist())


def _judged(choice: Choice, gain: Callable[[int, int], Estimate], fall: Estimate) -> tuple[Explanation, list[Change]]:
    """With the changes that hold. `gain` compares 0, no change; 1, the first; 2, both; and 3, the second alone."""

    def cause(candidate: Candidate, last: int, earlier: int = 0) -> Cause:
        words, after = candidate.correction.description, [choice.first.trait.name] if earlier else []
        return Cause(
            trait=candidate.trait.name,
            recovered=gain(last, earlier),
            description=f"With the {after[0]} matched, {words[0].lower()}{words[1:]}" if after else words,
            after=after,
        )

    first, changes = cause(choice.first, 1), [choice.first.correction.change]
    causes, explained = [first] * (first.recovered.sign > 0), first.recovered
    if choice.second and choice.second_alone:
        added, together, alone = cause(choice.second, 2, 1), cause(choice.second, 2), cause(choice.second_alone, 3)
        if added.recovered.sign > 0 and together.recovered.sign > 0:
            causes.append(alone if alone.recovered.sign > 0 else added)
            explained, changes = together.recovered, [*changes, choice.second.correction.change]
    if not causes:
        is_possible = (first.recovered.value or 0) > (fall.value or 0) / 4
        return Explanation(fall=fall, possible_cause=first if is_possible else None), []
    causes.sort(key=lambda one: -(one.recovered.value or 0))
    return Explanation(causes=causes, explained=explained, fall=fall), changes
