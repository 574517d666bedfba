"""The audit's first lines: which cues the data offers, and which the model takes, the gravest first."""

from collections.abc import Iterator, Sequence

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.display.blocks import Cell, Paragraph, Section, Table, figure_cell
from skindeep.display.wording import counted, listing, percent
from skindeep.measure.probes.base import Cue
from skindeep.scanning.results import Status

_JUDGE = "Reliance is not always a fault: ripe fruit is told by color. Whether it is one here is for you to judge."


def _scanned(audit: Json) -> dict[str, Json]:
    """The scan's entries, with those first that cannot be the object."""
    scan = audit.get("scan") or {"cues": {}, "groups": {}}
    entries = scan["cues"] | {f"column {name}": entry for name, entry in scan["groups"].items()}
    return dict(sorted(entries.items(), key=lambda item: item[1]["carries_object"]))


def _is_taken(cue: Cue) -> bool:
    return bool(cue.flagged or cue.flagged_classes)


def shortcut_sentences(cues: Sequence[Cue], audit: Json) -> Iterator[str]:
    """The first is the lead."""
    if not cues:
        return
    offered = {name: entry for name, entry in _scanned(audit).items() if entry["flagged"]}

    def gravity(cue: Cue) -> tuple[bool, bool, bool, float]:
        is_planted = any(name in offered and not offered[name]["carries_object"] for name in cue.scanned_as)
        return _is_taken(cue), _is_taken(cue) and is_planted, bool(cue.flagged), cue.pull.value or 0

    ranked = sorted(cues, key=gravity, reverse=True)
    taken = [cue for cue in ranked if _is_taken(cue)]
    yield _lead(ranked, [entry["title"] for entry in offered.values() if not entry["carries_object"]])
    for cue in taken:
        yield " ".join(
            [cue.evidence, *(_offer(offered.pop(name), audit) for name in cue.scanned_as if name in offered)]
        )
    for name, entry in offered.items():
        swaps = [cue.name for cue in cues if name in cue.scanned_as and not cue.untested]
        outcome = f"Swapping {listing(swaps)} does not show that the model takes it" if swaps else "No swap tests that"
        yield f"{_offer(entry, audit)} {outcome}; only a shift can clear the model."
    yield from (cue.evidence for cue in ranked if not _is_taken(cue) and not cue.untested)
    if trained := [cue.name for cue in cues if cue.trained_on and not cue.flagged]:
        yield f"The model was trained on changes of {listing(trained)}, so a low pull is no independent evidence."
    yield f"Not tested: {'; '.join(_untested(cues, audit))}."
    if taken:
        yield _JUDGE


def _lead(ranked: Sequence[Cue], planted: Sequence[str]) -> str:
    flagged = [cue.name for cue in ranked if cue.flagged]
    by_class = [cue.name for cue in ranked if cue.flagged_classes and not cue.flagged]
    untested = [cue.name for cue in ranked if cue.untested and not _is_taken(cue)]
    undecided = [cue.name for cue in ranked if cue.is_undecided and not cue.untested]
    sentences = []
    if flagged or by_class:
        parts = [f"on {listing(flagged)}"] * bool(flagged) + [f"on {listing(by_class)} for some classes"] * bool(
            by_class
        )
        sentences.append(f"The model leans {', and '.join(parts)}.")
    if planted:
        sentences.append(
            f"The data offers a shortcut: {listing(planted)} tell{'s' * (len(planted) == 1)} classes apart."
        )
    if not flagged and not by_class and undecided:
        sentences.append(f"The model may lean on {listing(undecided)}: these images do not settle it.")
    if untested and not flagged and not by_class:
        sentences.append(f"These images cannot show whether the model leans on {listing(untested, word='or')}.")
    names = listing([cue.name for cue in ranked], word="or")
    return " ".join(sentences) or f"There is no strong sign that the model tells classes apart by {names}."


def _offer(entry: Json, audit: Json) -> str:
    title, accuracy = entry["title"], entry["balanced_accuracy"]["value"]
    told = f"gives {percent(accuracy)} balanced accuracy, where chance is {percent(audit['scan']['chance'])}"
    doubt = " That may be the object itself." * entry["carries_object"]
    return f"In the data, {title} alone {'sets a class apart' if accuracy is None else told}. {entry['cause']}{doubt}"


def _untested(cues: Sequence[Cue], audit: Json) -> Iterator[str]:
    yield from (f"{cue.name}, as {cue.untested}" for cue in cues if cue.untested and not _is_taken(cue))
    open_ = [e["title"] for e in _scanned(audit).values() if e["status"] in (Status.UNTESTED, Status.UNDECIDED)]
    if open_:
        yield f"whether {listing(open_, word='or')} gives the label away in the data"
    if not audit["data"].get("masks"):
        yield "the background as a whole, which needs #mask="
    yield "marks and objects that change their place"
    if not audit["shifts"]:
        yield "any other camera or site, which needs --shift"


def scan_sections(audit: Json) -> Iterator[Section]:
    if not (entries := _scanned(audit).values()):
        return
    scan = audit["scan"]
    rows = [
        [
            Cell(entry["title"], entry["cause"] or ""),
            figure_cell(Estimate.from_json(entry["balanced_accuracy"]), is_strong=entry["flagged"]),
            Cell(entry["status"], tone="bad" if entry["flagged"] else ""),
        ]
        for entry in entries
    ]
    method = (
        "How well a small learner tells the label from each of these alone, on a sample of "
        f"{counted(scan['sample']['images'], 'image')}. Chance is {percent(scan['chance'])}."
    )
    notes = [*scan["sample"]["notes"], *(note for entry in entries for note in entry["notes"])]
    note = " ".join([*notes, "For pictures and advice, run skindeep scan on the training data."])
    table = Table("scan", ["Cue", "Balanced accuracy", "Flag"], rows)
    yield Section("What the data offers", [Paragraph(method), table, Paragraph(note, is_note=True)])
