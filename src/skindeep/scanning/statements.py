"""Single statements, such as "is 1024×1024", that hold for one class and not for the others.

A statement's effect is the share of its class for which it holds, less twice the share of the other classes. Twice,
since classes overlap in what the object does to a picture, while a camera or a script sets a class cleanly apart.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from skindeep.core.estimate import Estimate
from skindeep.cues.features import Feature
from skindeep.cues.finding import CLASS_THRESHOLD, Effect, Status
from skindeep.display.wording import listing
from skindeep.measure.statistics import wilson
from skindeep.scanning.sample import ScanSample

_FALSE_HIT = 2
_VERBS = {"is": (("is", "are"), ("is", "are")), "has": (("has", "have"), ("does", "do"))}


class Statement(NamedTuple):
    owner: int  # the class that it sets apart
    feature: Feature
    cut: object
    within: bool  # the side of the cut on which that class lies
    effect: float  # on the images that chose it, so too high


class ClassEffect(NamedTuple):
    """Of a class's statement, on images that did not choose it."""

    owner: int
    effect: Effect
    bearing: Status


def least_effect(is_fact: bool, least: float) -> float:
    """An object's own color or shape can set half of a class apart, so one about the pixels must be strong."""
    return CLASS_THRESHOLD if is_fact else (1 + least) / 2


def judged(owner: int, measured: Estimate, strength: float, least: float, is_fact: bool = False) -> ClassEffect:
    """A statement that is too weak to count leaves its class clear."""
    threshold = (CLASS_THRESHOLD if is_fact else least) if strength >= least_effect(is_fact, least) else math.inf
    return ClassEffect(owner, effect := Effect.of(measured, threshold), effect.bearing(threshold, threshold))


def _few_with_it(shares: np.ndarray) -> np.ndarray:
    """The classes for which it mostly holds, if they are a minority. They are not held against each other."""
    has = shares > 0.5
    return has & (2 * has.sum(-1, keepdims=True) <= shares.shape[-1])


def _elsewhere(shares: np.ndarray) -> np.ndarray:
    """For each class, the mean share of those that it is held against."""
    few, count = _few_with_it(shares), shares.shape[-1]
    others = (shares.sum(-1, keepdims=True) - shares) / (count - 1)
    return np.where(few, shares.mean(-1, keepdims=True, where=~few), others)


def choose_statements(features: Iterable[Feature], sample: ScanSample, rows: np.ndarray) -> dict[int, Statement]:
    """The best statement of each class among these rows."""
    owners, classes, sizes = np.unique(sample.classes[rows], return_inverse=True, return_counts=True)
    statements, merits = dict[int, Statement](), np.full(len(owners), -np.inf)
    for feature in features if len(owners) > 1 else ():
        cuts, counts = feature.cuts(rows, classes, len(owners))
        for within in (True, False) if len(cuts) else ():
            shares = ((counts if within else sizes - counts) / sizes).astype(np.float32)
            effects = shares - _FALSE_HIT * _elsewhere(shares)
            best = effects.argmax(0)
            for code in np.flatnonzero(effects.max(0) > merits).tolist():
                merits[code] = effect = float(effects[best[code], code])
                statements[int(owners[code])] = Statement(int(owners[code]), feature, cuts[best[code]], within, effect)
    return statements


def class_effects(features: list[Feature], sample: ScanSample, least: float) -> Iterator[ClassEffect]:
    """Each fold gets the statements that the other folds chose. `least` is the cue's threshold."""
    folds = range(sample.folds.max() + 1)
    for is_fact in (True, False):
        if kind := [
            feature for feature in features if feature.is_fact == is_fact and len(np.unique(feature.values)) > 1
        ]:
            has, chosen = (
                np.zeros((len(sample.class_names), len(sample.classes)), bool),
                np.zeros(len(sample.class_names)),
            )
            for asked in (sample.folds == fold for fold in folds):
                for statement in choose_statements(kind, sample, (sample.folds >= 0) & ~asked).values():
                    has[statement.owner] |= asked & (statement.feature.within(statement.cut) == statement.within)
                    chosen[statement.owner] += statement.effect / len(folds)
            for owner in sample.tested.tolist():
                measured = measure_statement(owner, has[owner], sample)
                # It looks too strong where it was chosen, and too weak elsewhere if few images chose it.
                yield judged(owner, measured, (chosen[owner] + measured.value) / 2, least, is_fact)


def measure_statement(owner: int, has: np.ndarray, sample: ScanSample) -> Estimate:
    """With Newcombe's interval for a difference of two shares."""
    shares, units = _shares(has, sample)[sample.tested], sample.class_units[sample.tested]
    is_own = sample.tested == owner
    others = ~few if (few := _few_with_it(shares))[is_own].any() else ~is_own
    own, other = float(shares[is_own][0]), float(_elsewhere(shares)[is_own][0])
    low, high = wilson(own, units[is_own][0])
    # Each class weighs the same, so the small ones limit what is known.
    least, most = wilson(other, others.sum() ** 2 / (1 / units[others]).sum())
    value = own - _FALSE_HIT * other
    down, up = math.hypot(own - low, _FALSE_HIT * (most - other)), math.hypot(high - own, _FALSE_HIT * (other - least))
    return Estimate(value, value - down, value + up)


def _shares(has: np.ndarray, sample: ScanSample) -> np.ndarray:
    return np.bincount(sample.classes, has) / np.bincount(sample.classes)


def class_list(classes: Iterable[int], sample: ScanSample) -> str:
    names = [sample.class_names[number] for number in classes]
    return listing([f"class {name}" if name.isdecimal() else name for name in names], 3)


def sentence(statement: Statement, sample: ScanSample) -> tuple[str, list[int]]:
    """As in "Every Normal image is 1024×1024, and no Covid image is.", and the classes that it tells apart."""
    predicate, has = statement.feature.statement(statement.cut, statement.within)
    shares = _shares(has, sample)
    mostly = shares > (shares[statement.owner] + np.median(np.delete(shares, statement.owner))) / 2
    fewer, more = sorted([np.flatnonzero(mostly), np.flatnonzero(~mostly)], key=len)
    verb, complement = predicate.split(" ", 1)
    clauses = []
    for side in (fewer, more):
        holds, names = has[np.isin(sample.classes, side)], class_list(side, sample)
        start, end = (f"{names} ", "") if len(side) == 1 else ("other ", "") if side is more else ("", f" of {names}")
        if holds.all() or not holds.any():
            clauses.append((f"{'every' if holds.all() else 'no'} {start}image{end}", 0))
        else:
            clauses.append((f"{np.clip(holds.mean(), 0.01, 0.99):.0%} of the {start}images{end}", 1))
    (first, number), (second, other_number) = clauses
    full, echo = _VERBS[verb]
    text = f"{first[0].upper()}{first[1:]} {full[number]} {complement}, and {second} {echo[other_number]}."
    return text, [statement.owner, *fewer, *(more if len(fewer) == len(more) else ())]
