"""What the probe stores under `reliance` in audit.json."""

from collections.abc import Iterator, Sequence
from functools import partial

from skindeep.core.folders import Json
from skindeep.core.rules import COUNT, SHARE
from skindeep.cues.base import Cue, Swap
from skindeep.cues.finding import Finding, Shortcuts
from skindeep.display.units import POINTS
from skindeep.measure import scores
from skindeep.measure.metrics import Fact, Figure, Metric, Scope, merge_at
from skindeep.measure.probes.reliance.trials import pull_of
from skindeep.models.classifier import History

ROOT, SHORTCUTS = "reliance", "shortcuts"


def path_of(cue: Cue) -> tuple[str, ...]:
    return ROOT, *filter(None, [cue.part_of]), cue.name


def blank_finding(cue: Cue, swap: Swap, history: History) -> Finding:
    return Finding(
        cue=cue.name,
        title=cue.title,
        kept=cue.kept,
        threshold=swap.threshold,
        class_threshold=swap.class_threshold,
        trained_on=history.trained_on(frozenset({cue.part_of or cue.name})),
        details=dict.fromkeys(swap.details),
    )


def figures_of(cues: Sequence[tuple[Cue, Swap]], spec: str, scope: Scope) -> Iterator[Figure]:
    """The findings as they are, and the metrics within them on which audits can be compared."""
    outline: Json = {}
    counted, metrics = {"flagged": SHARE, "images": COUNT}, list[Metric]()
    for cue, swap in cues:
        blank, path, condition = blank_finding(cue, swap, scope.history), path_of(cue), f"{spec}/{cue.name}"
        merge_at(outline, path, blank.to_json() | counted | {"changed": SHARE, **swap.details})
        if not swap.is_possible(scope.has_masks, scope.finds_objects):
            continue
        pull, meaning = (
            partial(pull_of, condition=condition),
            f"how far the answer follows {cue.title} of another class",
        )
        metrics += [
            Metric((*path, "pull"), pull, POINTS, -1, f"{cue.name} effect", meaning, trained_on=blank.trained_on)
        ]
        for donor in ("same", "other"):
            accuracy = partial(scores.accuracy, condition=f"{condition}/{donor}")
            metrics.append(Metric((*path, f"{donor}_class_accuracy"), accuracy))
        for label in scope.labels:
            merge_at(outline, (*path, "per_class", label), counted)
            metrics.append(Metric((*path, "per_class", label, "pull"), partial(pull, label=label), POINTS, -1))
    yield Fact((ROOT,), lambda seen: {name: one.to_json() for name, one in seen.notes[spec].items()}, outline[ROOT])
    yield Fact((SHORTCUTS,), lambda seen: Shortcuts.of(seen.notes[spec].values()).to_json(), Shortcuts.outline())
    yield from metrics
