"""The report of `scan`."""

from collections.abc import Iterator
from pathlib import Path

from skindeep.core.estimate import Estimate
from skindeep.core.folders import read_result
from skindeep.core.privacy import short_path, without_paths
from skindeep.cues.finding import Status
from skindeep.cues.wording import capitalized
from skindeep.display.wording import MISSING, counted, listing, one_line, percent, span, text_table
from skindeep.report.page import write_page
from skindeep.scanning.results import CueRow, OtherSet, ScannedSet, ScanRecord

VAL = "val"
_BEYOND = "A scan does not show whether a model uses a cue. skindeep audit does."


def _acting(rows: list[CueRow], verb: str) -> str:
    return f"{listing([row.cue.title for row in rows])} {verb.format('s' if len(rows) == 1 else '')}"


def _sets(scan: ScanRecord) -> dict[str, ScannedSet]:
    return {"": scan.data} | dict(scan.sets)


def _set_title(name: str) -> str:
    return {"": "the data", VAL: "the validation set"}.get(name, f"the shift {name}")


def _lead(scan: ScanRecord) -> str:
    if flagged := scan.rows(Status.FLAGGED):
        if all(row.cue.carries_object for row in flagged):
            return f"{capitalized(_acting(flagged, 'tell{}'))} classes apart. That may be the object, or a shortcut."
        return f"The data offers a shortcut: {_acting(flagged, 'tell{}')} classes apart."
    if all(row.cue.status is Status.UNTESTED for row in scan.rows()):
        return "No cue could be tested."
    if unsettled := scan.rows(Status.UNDECIDED, Status.UNTESTED):
        return f"No cue is flagged, but these images cannot clear {listing([row.cue.title for row in unsettled], 9)}."
    return (
        "No cue is flagged" + ", but for those that are kept" * any(row.cue.status.flagged for row in scan.rows()) + "."
    )


def overlap_sentences(scan: ScanRecord) -> Iterator[str]:
    for name, other in scan.sets.items():
        counts = {"image": other.equal, "subject": len(other.shared_subjects or ())}
        title, alike = capitalized(_set_title(name)), len(other.copies) - other.equal
        if shared := listing([counted(count, noun) for noun, count in counts.items() if count]):
            yield f"{title} shares {shared} with the data, so accuracy there will be too high."
        if alike:
            yield f"{title} has look-alikes of the data: {counted(alike, 'image')}. Copies among them inflate accuracy."
        if other.crowded:
            yield (
                f"{title} has {counted(other.crowded, 'image')} like much of the data, as under one fixed camera. "
                "Those were taken for distinct."
            )


def _copy_sentences(scan: ScanRecord) -> Iterator[str]:
    yield from overlap_sentences(scan)
    for name, other in scan.sets.items():
        if other.conflicts:
            yield f"For {counted(other.conflicts, 'image')} of {_set_title(name)}, the data's match has another label."
    if shifts := [name for name, other in scan.sets.items() if name != VAL and (other.copies or other.shared_subjects)]:
        yield f"Take what is shared out of {listing([*map(_set_title, shifts)])}, or out of the data."
    for name, part in _sets(scan).items():
        if (found := part.duplicates) and found.images:
            distinct = counted(found.searched - found.images, "picture")
            yield f"{capitalized(_set_title(name))} holds look-alikes: its {found.searched:,} images may be {distinct}."
            if found.disagreeing:
                pictures = counted(len(found.disagreeing), "picture")
                yield f"In {_set_title(name)}, the look-alikes of {pictures} have labels that disagree."


def _split_advice(scan: ScanRecord) -> str:
    """It is followed by the command. No split of the data mends a shift."""
    val, own = scan.sets.get(VAL), scan.data.duplicates
    is_leaking = val is not None and bool(val.copies or val.shared_subjects)
    if not scan.split_command or not (is_leaking or (own and own.images)):
        return ""
    start = "Put the data and the validation set in one folder or manifest, and split" if is_leaking else "Split"
    return f"{start} it so that copies, look-alikes and subjects stay together:"


def _transfer_sentences(scan: ScanRecord) -> Iterator[str]:
    for name, other in scan.sets.items():
        if other.chance is None:
            yield f"In {_set_title(name)}, no cue was tested: it shares fewer than two tested classes with the data."
        for works, verb, meaning in (
            (False, "stop{} working", "a model that relies on that will fail there"),
            (True, "still work{}", "a good score there does not clear a model"),
        ):
            if rows := [row for row in scan.rows(*Status) if (there := other.transfer(row)) and there.works is works]:
                yield f"In {_set_title(name)}, {_acting(rows, verb)}, so {meaning}."


def _sentences(scan: ScanRecord) -> Iterator[str]:
    """The first is the lead."""
    copies, rows = list(_copy_sentences(scan)), scan.rows(*Status)
    yield " ".join([_lead(scan), *copies[:1]])
    for row in scan.rows(Status.FLAGGED):
        yield capitalized(row.cue.telling(scan.chance))
    yield from (*copies[1:], *_transfer_sentences(scan))
    for row in rows:
        if row.cue.cause and not row.cue.status.flagged:
            yield f"{capitalized(row.cue.title)} is not flagged, but deserves a look. {row.cue.cause}"
    for status, needs in dict.fromkeys((row.cue.status, row.cue.needs) for row in rows):
        if needs and needs not in " ".join(scan.sample.notes):
            titles = [row.cue.title for row in rows if (row.cue.status, row.cue.needs) == (status, needs)]
            yield f"{capitalized(listing(titles))} {'are' if titles[1:] else 'is'} {status}. {needs}"
    yield from (*scan.sample.notes, *(note for row in rows for note in row.cue.notes), _BEYOND)


def _span(estimate: Estimate) -> str:
    """A cue that never varies is exactly at chance, with no interval to show."""
    return "" if estimate.low == estimate.high else span(estimate.interval)


def _overlap_cells(other: OtherSet) -> list[str]:
    subjects = "not counted" if other.shared_subjects is None else f"{len(other.shared_subjects):,}"
    return [f"{len(other.copies):,}", subjects]


def scan_text(scan: ScanRecord) -> str:
    sets = scan.sets.values()
    table = [["", "balanced accuracy", "95% interval", *(f"in {name}" for name in scan.sets), ""]]
    for row in scan.rows():
        own = row.cue.balanced_accuracy
        there = [
            percent(entry.balanced_accuracy.value) if entry else MISSING for entry in (x.transfer(row) for x in sets)
        ]
        table.append([row.cue.title, percent(own.value), _span(own), *there, row.cue.status + ", kept" * row.cue.kept])
    table.append(["chance", percent(scan.chance), "", *(percent(other.chance) for other in sets), ""])
    overlap = [[name, *_overlap_cells(other)] for name, other in scan.sets.items()]
    parts = [
        "\n".join(map(one_line, _sentences(scan))),
        text_table(table),
        text_table([["also in the data", "images", "subjects"], *overlap]) if overlap else "",
        *(
            one_line(" ".join([f"{capitalized(row.cue.title)}:", *row.cue.further_causes, row.cue.advice or ""]))
            for row in scan.rows(Status.FLAGGED)
        ),
        f"{advice}\n  {one_line(scan.split_command or '')}" if (advice := _split_advice(scan)) else "",
    ]
    return "\n\n".join(filter(None, parts))


def write_scan_report(folder: Path) -> None:
    scan = ScanRecord.model_validate(without_paths(read_result(folder, "scan")))  # format 1 kept them
    (lead, *details), rows = _sentences(scan), scan.rows()
    tables = [row.cue.per_class for row in rows]
    write_page(
        folder,
        "scan.html",
        rules=scan.rules,
        samples=scan.samples,
        scan=scan,
        title=Path(short_path(scan.data.source)).name or scan.data.source,
        finding={"lead": lead, "details": details},
        warnings=[warning for warning in scan.warnings if warning not in " ".join([lead, *details])],
        rows=rows,
        classes=sorted(tables[0], key=lambda name: -sum(bool(table[name].flagged) for table in tables)),
        sets=_sets(scan),
        split_advice=_split_advice(scan),
        capitalized=capitalized,
        set_title=_set_title,
        overlap_cells=_overlap_cells,
        span=_span,
    )
