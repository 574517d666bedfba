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
from skindeep.measure.statistics import Average, mean_of_independent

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
    if not len(rows := site.rows_of(classes)):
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
    rights = (torch.cat(parts).numpy() == site.truth[scored] for parts in zip(*answers, strict=True))
    scores = [site.balanced_accuracy(scored), *(site.balanced_accuracy(scored, right) for right in rights)]
    found, changes = _judged(choice, scores, site.subjects, fall)
    return Diagnosis(found, changes, shown)


def _fall(home: Labelled, site: Labelled, classes: np.ndarray) -> Estimate:
    here, there = (part.balanced_accuracy(part.rows_of(classes)).estimate(part.subjects) for part in (home, site))
    return Estimate(*(2 * np.array(mean_of_independent([here, there.negated()]))).tolist())


def _judged(
    choice: Choice, scores: list[Average], subjects: np.ndarray, fall: Estimate
) -> tuple[Explanation, list[Change]]:
    """With the changes that hold. `scores` are: before, with the first, with both, and with the second alone."""

    def cause(candidate: Candidate, last: int, earlier: int = 0) -> Cause:
        return Cause(
            trait=candidate.trait.name,
            recovered=scores[last].minus(scores[earlier]).estimate(subjects),
            description=candidate.correction.description,
            after=[choice.first.trait.name] if earlier else [],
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
