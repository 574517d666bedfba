"""Which of the three models of `harden` to ship, and why."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from skindeep.core.estimate import Estimate
from skindeep.cues import CUES
from skindeep.display.wording import change, listing, percent, points
from skindeep.measure.metrics import Path
from skindeep.measure.observations import MAIN
from skindeep.measure.probes.reliance.figures import path_of
from skindeep.measure.statistics import mean_of_independent
from skindeep.results.comparison import NamedAudit, changes
from skindeep.results.hardening import Choice, ClearlyWorse, Evidence, Gains, Regression, Verdict

# The balanced accuracy that a cure may cost where no shift shows its gain.
SMALL_COST, LARGE_COST = 0.03, 0.1
_NEEDS_SHIFT = "Add --shift NAME=DATA, with new images from another camera or site for two or more classes."


class Gain(NamedTuple):
    """Of one model over another."""

    balanced: Estimate
    worst_groups: dict[str, Estimate]  # by column

    @property
    def sign(self) -> int:
        """-1 if any of the figures is clearly worse; else 1 if any is clearly better."""
        signs = {figure.sign for figure in (self.balanced, *self.worst_groups.values())}
        return -1 if -1 in signs else max(signs)


class _Duel:
    """A later model against an earlier one, on the same images."""

    def __init__(self, first: NamedAudit, last: NamedAudit) -> None:
        self._first, self.last = first, last
        self._changes = {change.metric.path: change for change in changes(first, last)}

    def _values(self, path: Path) -> tuple[float, float]:
        metric = self._changes[path].metric
        earlier, now = (
            (metric.read(audit.record.tree) or Estimate()).value or 0.0 for audit in (self._first, self.last)
        )
        return earlier, now

    def difference(self, path: Path) -> Estimate:
        return self._changes[path].estimate() if path in self._changes else Estimate()

    def gain(self, sets: Sequence[str]) -> Gain:
        """The mean over `sets`."""
        roots = {name: ("shifts", name) if name else () for name in sets}

        def mean(paths: Sequence[Path]) -> Estimate:
            found = [figure for figure in map(self.difference, paths) if figure.interval]
            return mean_of_independent(found) if found else Estimate()

        worst: dict[str, list[Path]] = {}
        for name, root in roots.items():
            for column in self.last.sets[name].groups:
                worst.setdefault(column, []).append((*root, "groups", column, "worst"))
        balanced = mean([(*(root or ("clean",)), "balanced_accuracy") for root in roots.values()])
        return Gain(balanced, {column: mean(paths) for column, paths in worst.items()})

    def _loss(self, path: Path) -> Regression:
        metric, (earlier, now) = self._changes[path].metric, self._values(path)
        figures: dict[str, Any] = {"earlier": earlier, "now": now, "difference": self.difference(path)}
        return Regression(than=self._first.name, shift=metric.shift, name=metric.population, **figures)

    def _populations(self) -> dict[Path, Regression]:
        return {path: self._loss(path) for path, change in self._changes.items() if change.metric.population}

    def clear_losses(self) -> list[Regression]:
        return [loss for loss in self._populations().values() if loss.difference.sign < 0]

    def collapses(self, shifts: Collection[str]) -> Iterator[Regression]:
        """The classes and worst groups of which the later model has lost more than half."""
        populations = self._populations()
        regained = {loss.name for loss in populations.values() if loss.shift in shifts and loss.difference.sign > 0}
        for path, loss in populations.items():
            if path[-1] not in ("recall", "worst") or loss.shift not in (MAIN, *shifts) or loss.now >= loss.earlier / 2:
                continue
            # On images that carry the shortcut, it was the shortcut that found the class.
            if loss.shift == MAIN and loss.name in regained:
                continue
            # Two images show nothing clearly, but their class may still be a large part of the task.
            weighs = path[-1] == "recall" and loss.earlier - loss.now >= LARGE_COST * self._classes(loss.shift)
            if (loss.difference.sign < 0 or weighs) and not (path[-1] == "recall" and self._was_a_guess(path)):
                yield loss

    def _classes(self, name: str) -> int:
        return len(self.last.sets[name].classes)

    def _was_a_guess(self, recall: Path) -> bool:
        """A model that gives one answer to most images has a high recall there, and a low F1."""
        pairs = zip(self._values(recall), self._values((*recall[:-1], "precision")), strict=True)
        earlier, now = (found * right / (found + right or 1) for found, right in pairs)
        return now > earlier


def decide(audits: Sequence[NamedAudit], held_out: Collection[str], classes: int, treated: Collection[str]) -> Verdict:
    """From the audits of the starting model, the control and the hardened model.

    `held_out` names the sets that count as evidence, `classes` is the number in the training data, and `treated` names
    the flagged cues that the cure changed.
    """
    before, control, after = audits
    unseen = [name for name in after.sets if name != MAIN and name in held_out]
    # A shift that has one class, or lacks one of its own, can show harm but no gain.
    shifts = [name for name in unseen if after.record.sets[name].balanced_accuracy.value is not None]
    untested = classes - len({output for name in (MAIN, *unseen) for output in after.sets[name].truth.tolist()})
    rival, cured, controlled = _Duel(control, after), _Duel(before, after), _Duel(before, control)
    gains = dict(zip(Gains.model_fields, (duel.gain(shifts) for duel in (rival, cured, controlled)), strict=True))
    beat_control, needs = (gains["difference"].sign > 0, None) if shifts else (None, _NEEDS_SHIFT)

    def fault(duel: _Duel) -> str:
        if lost := next(duel.collapses(unseen), None):
            return f"has lost most of {lost.where} ({percent(lost.earlier)} before, {percent(lost.now)} now)"
        if worse := [n for n in unseen if n not in shifts and duel.difference(("shifts", n, "accuracy")).sign < 0]:
            return f"is clearly worse than the starting model on {listing(worse)}"
        if untested >= LARGE_COST * classes:
            return f"was not tested on {untested} of the {classes} classes, since no audited image shows them"
        if shifts and (gain := duel.gain(shifts)).sign < 1:
            how = "clearly worse" if gain.sign else "not clearly better"
            return f"is {how} than the starting model on {listing(shifts)}, by {change(gain.balanced)}"
        if guessed := _no_better_than_chance(duel.last, unseen, classes):
            return f"is not clearly above chance on {listing(guessed)}"
        return ""

    choice: Choice | None
    if not shifts:
        ships, reason = (False, flaw) if (flaw := fault(cured)) else _without_shift(cured, MAIN in held_out, treated)
        choice, reason = "after" if ships else "before", f"The hardened model {reason}."
    elif not (flaw := fault(cured)) and (beat_control or fault(controlled)):
        others = "both other models" if beat_control else f"the starting model, and the control {fault(controlled)}"
        choice, reason = "after", f"On the held-out shifts, the hardened model is clearly better than {others}."
    elif control_flaw := fault(controlled):
        choice, reason = "before", f"The hardened model {flaw}. The control {control_flaw}."
    else:
        flaw = flaw or f"is {'clearly worse' if gains['difference'].sign else 'not clearly better'} than the control"
        choice, reason = "control", f"The control is clearly better than the starting model. The hardened model {flaw}."
    if choice == "before" and (guessed := _no_better_than_chance(before, unseen, classes)):
        choice, reason = None, f"The starting model is not clearly above chance on {listing(guessed)}. {reason}"
    losses = [*cured.clear_losses(), *rival.clear_losses()]
    columns, balanced = gains["difference"].worst_groups, {key: gain.balanced for key, gain in gains.items()}
    worst = {column: Gains(**{key: gain.worst_groups[column] for key, gain in gains.items()}) for column in columns}
    return Verdict(
        recommended=choice,
        reason=reason,
        beat_control=beat_control,
        needs=needs,
        evidence=Evidence(
            names=shifts, kind="shifts", score="balanced accuracy", worst_group=worst, needs=needs, **balanced
        ),
        clearly_worse=ClearlyWorse(count=len(losses), figures=losses),
    )


def _no_better_than_chance(audit: NamedAudit, shifts: Sequence[str], classes: int) -> list[str]:
    """The shifts on which the model is at or under chance; or all of them, if it is clearly above on none."""

    def over_chance(name: str) -> Estimate:
        own = audit.record.sets[name]
        is_balanced = own.balanced_accuracy.value is not None
        score, chance = (own.balanced_accuracy, 1 / len(own.per_class)) if is_balanced else (own.accuracy, 1 / classes)
        return Estimate(*((figure or 0) - chance for figure in score))

    gains = {name: over_chance(name) for name in shifts}
    is_shown = any(gain.sign > 0 for gain in gains.values())
    return [name for name, gain in gains.items() if not is_shown or (gain.value or 0) <= 0]


def gain_over(first: NamedAudit, last: NamedAudit, shifts: Sequence[str]) -> Gain:
    """Averaged over `shifts` or, with none, on the clean images."""
    return _Duel(first, last).gain(shifts or [MAIN])


def _without_shift(cured: _Duel, is_held_out: bool, treated: Collection[str]) -> tuple[bool, str]:
    """No gain can be shown, so the cure ships if it costs little. Also gives the reason."""
    balanced, worst_groups = cured.gain([MAIN])
    if not is_held_out or balanced.value is None:
        return False, "was not tested on held-out images of every class"
    if worse := [column for column, gain in worst_groups.items() if gain.sign < 0]:
        return False, f"is clearly worse than the starting model on the worst group of {listing(worse)}"
    paths = {CUES[cue].title: (*path_of(CUES[cue]), "pull") for cue in treated}
    removed = [title for title, path in paths.items() if cured.difference(path).sign < 0]
    merits = [f"relies clearly less on {listing(removed)}"] if removed else []
    merits += ["is clearly better on the worst group"] if any(gain.sign > 0 for gain in worst_groups.values()) else []
    if not merits and min(balanced.sign, cured.difference(("clean", "accuracy")).sign) < 0:
        return (
            False,
            "is clearly worse than the starting model on the clean images, and was shown to be better in nothing",
        )
    cost, limit = round(-balanced.value, 9), LARGE_COST if merits else SMALL_COST
    price = f"costs {points(cost)} points of" if cost > 0 else "costs no"
    if cost < limit:
        return True, ". It ".join([f"{price} balanced accuracy", *merits])
    return False, f"{price} balanced accuracy, and with no shift to show a gain it must cost under {100 * limit:.0f}"
