"""Corrections are fitted and chosen on some of the site's images, and what they win back is measured on others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from skindeep.causes.explanation import Cause, Explanation
from skindeep.causes.samples import Labelled
from skindeep.causes.search import Search, Step
from skindeep.causes.trait import Change, changed
from skindeep.core.estimate import Estimate
from skindeep.measure.statistics import Average, mean_of_independent

BUDGET = 2800  # images through the model
_SEARCHED, _SCORED, _SHOWN = 96, 600, 6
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
    if not (steps := list(search.steps(site.images(searched), fall.value or 0))):
        return Diagnosis(Explanation(fall=fall), shown=shown)

    chains = [[step.chained.change for step in steps[: at + 1]] for at in range(len(steps))]
    trials = [*chains, *([step.alone.change] for step in steps[1:])]
    scored = site.typical(others, min(_SCORED, (BUDGET - spent) // len(trials)))
    answers = [
        [choose(logits(changed(images, changes))).cpu() for changes in trials]
        for images in map(site.images, np.array_split(scored, -(-len(scored) // min(held, 128))))
    ]
    rights = (torch.cat(parts).numpy() == site.truth[scored] for parts in zip(*answers, strict=True))
    scores = [site.balanced_accuracy(scored), *(site.balanced_accuracy(scored, right) for right in rights)]
    found, kept = _judged(steps, scores, site.subjects, fall)
    return Diagnosis(found, chains[kept - 1] if kept else (), shown)


def _fall(home: Labelled, site: Labelled, classes: np.ndarray) -> Estimate:
    here, there = (part.balanced_accuracy(part.rows_of(classes)).estimate(part.subjects) for part in (home, site))
    return Estimate(*(2 * np.array(mean_of_independent([here, there.negated()]))).tolist())


def _judged(steps: list[Step], scores: list[Average], subjects: np.ndarray, fall: Estimate) -> tuple[Explanation, int]:
    """With the number of steps that hold. `scores` are: before, after each step, and under each later step alone."""
    chain, alone = scores[: len(steps) + 1], [scores[1], *scores[len(steps) + 1 :]]

    def gain(after: Average, before: Average = scores[0]) -> Estimate:
        return after.minus(before).estimate(subjects)

    causes, kept = [], 0
    for at, step in enumerate(steps):
        added, own = gain(chain[at + 1], chain[at]), gain(alone[at])
        if added.sign > 0 and gain(chain[at + 1]).sign > 0:
            after = [] if own.sign > 0 else [earlier.trait.name for earlier in steps[:at]]
            recovered, correction = (added, step.chained) if after else (own, step.alone)
            causes.append(
                Cause(trait=step.trait.name, recovered=recovered, description=correction.description, after=after)
            )
            kept = at + 1
    if causes:
        causes.sort(key=lambda cause: -(cause.recovered.value or 0))
        return Explanation(causes=causes, explained=gain(chain[kept]), fall=fall), kept
    first = Cause(trait=steps[0].trait.name, recovered=gain(chain[1]), description=steps[0].alone.description)
    is_possible = (first.recovered.value or 0) > (fall.value or 0) / 4
    return Explanation(fall=fall, possible_cause=first if is_possible else None), 0
