"""The audit's first lines: which cues the model takes, strongest first."""

from collections.abc import Iterator, Sequence

from skindeep.core.folders import Json
from skindeep.display.wording import listing
from skindeep.measure.probes.base import Cue


def shortcut_sentences(cues: Sequence[Cue], audit: Json) -> Iterator[str]:
    if not cues:
        return
    ranked = sorted(cues, key=lambda cue: -(cue.pull.value or 0))
    flagged = [cue.name for cue in ranked if cue.flagged]
    by_class = [cue.name for cue in ranked if cue.flagged_classes]
    if flagged:
        yield f"The model leans on {listing(flagged)}."
    elif by_class:
        yield f"The model leans on {listing(by_class)} for some classes."
    elif undecided := [cue.name for cue in ranked if cue.is_undecided]:
        yield f"The model may lean on {listing(undecided)}: these images do not settle it."
    else:
        yield f"There is no strong sign that the model tells classes apart by {' or '.join(cue.name for cue in cues)}."
    yield from (cue.evidence for cue in ranked)
    if trained := [cue.name for cue in cues if cue.trained_on and not cue.flagged]:
        yield f"The model was trained on changes of {listing(trained)}, so a low pull is no independent evidence."
    if flagged or by_class:
        yield "Reliance is not always a fault: ripe fruit is told by color. Whether it is one here is for you to judge."
