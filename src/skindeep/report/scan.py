"""The report of `scan`."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from skindeep.core.folders import Json, read_result
from skindeep.display.wording import MISSING, counted, listing, one_line, percent, span, text_table
from skindeep.report.audit import short_name
from skindeep.report.findings import Finding
from skindeep.report.page import write_page
from skindeep.scanning.results import Status

VAL = "val"
_BEYOND = (
    "Not tested: marks inside the picture, and whether a model takes any of these cues. skindeep audit measures both."
)


class _Row(NamedTuple):
    kind: str  # "cues" or "groups"
    name: str
    entry: Json

    @property
    def title(self) -> str:
        return self.entry["title"]

    @property
    def heading(self) -> str:
        return _capitalized(self.title)

    def elsewhere(self, other: Json) -> Json | None:
        return other[self.kind].get(self.name)


def _capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def _acting(titles: list[str], verb: str) -> str:
    return f"{listing(titles)} {verb.format('s' if len(titles) == 1 else '')}"


def _rows(scan: Json) -> list[_Row]:
    rows = [_Row(kind, name, entry) for kind in ("cues", "groups") for name, entry in scan[kind].items()]
    return sorted(rows, key=lambda row: row.entry["carries_object"])


def _titles(scan: Json, status: Status) -> list[str]:
    return [row.title for row in _rows(scan) if row.entry["status"] == status]


def _lead(scan: Json) -> str:
    if flagged := _titles(scan, Status.FLAGGED):
        if all(row.entry["carries_object"] for row in _rows(scan) if row.entry["flagged"]):
            return f"{_capitalized(_acting(flagged, 'tell{}'))} classes apart. That may be the object, or a shortcut."
        return f"The data offers a shortcut: {_acting(flagged, 'tell{}')} classes apart."
    if len(_titles(scan, Status.UNTESTED)) == len(_rows(scan)):
        return "No cue could be tested."
    if undecided := _titles(scan, Status.UNDECIDED):
        return f"No cue is flagged, but the images are too few to clear {listing(undecided)}."
    if weak := _titles(scan, Status.WEAK):
        return f"No cue is flagged, though {_acting(weak, 'tell{}')} something of the label."
    return "No cue is flagged among those tested."


def _figure(row: _Row, scan: Json) -> str:
    accuracy = row.entry["balanced_accuracy"]["value"]
    if accuracy is None:
        return f"{row.heading} sets a class apart."
    return (
        f"{row.heading} alone gives {percent(accuracy)} balanced accuracy, where chance is {percent(scan['chance'])}."
    )


def overlap_sentences(scan: Json) -> Iterator[str]:
    for name, shared in scan["overlap"].items():
        parts = [counted(shared[f"{noun}s"], noun) for noun in ("image", "subject") if shared[f"{noun}s"]]
        if parts:
            yield f"{_set_title(name)} shares {listing(parts)} with the data, so accuracy there will be too high."


def _set_title(name: str) -> str:
    return "The validation set" if name == VAL else f"The shift {name}"


def _transfer_sentences(scan: Json) -> Iterator[str]:
    for name, other in scan["sets"].items():
        where = _set_title(name).replace("The", "In the", 1)
        if other["chance"] is None:
            yield f"{where}, no cue was tested: it shares fewer than two tested classes with the data."
        for works, verb, meaning in (
            (False, "stop{} working", "a model that took the cue will fail there"),
            (True, "still work{}", "a good score there does not clear a model"),
        ):
            if titles := [row.title for row in _rows(scan) if (row.elsewhere(other) or {}).get("works") is works]:
                yield f"{where}, {_acting(titles, verb)}, so {meaning}."


def scan_finding(scan: Json) -> Finding:
    rows, lead = _rows(scan), _lead(scan)
    leaks = list(overlap_sentences(scan))
    details = [f"{_figure(row, scan)} {row.entry['cause']}" for row in rows if row.entry["flagged"]]
    details += [*leaks[1:], *_transfer_sentences(scan)]
    details += [
        f"{row.heading} is not flagged, but deserves a look. {row.entry['cause']}"
        for row in rows
        if row.entry["cause"] and not row.entry["flagged"]
    ]
    if (undecided := _titles(scan, Status.UNDECIDED)) and _titles(scan, Status.FLAGGED):
        details.append(f"The images are too few to flag or clear {listing(undecided)}.")
    details += [*scan["sample"]["notes"], *(note for row in rows for note in row.entry["notes"]), _BEYOND]
    return Finding(" ".join([lead, *leaks[:1]]), details)


def _span(estimate: Json) -> str:
    """A cue that never varies is exactly at chance, with no interval to show."""
    return "" if estimate["low"] == estimate["high"] else span([estimate["low"], estimate["high"]])


def _overlap_text(shared: Json) -> list[str]:
    return [f"{shared['images']:,}", "not counted" if shared["subjects"] is None else f"{shared['subjects']:,}"]


def scan_text(scan: Json) -> str:
    rows, sets, finding = _rows(scan), scan["sets"], scan_finding(scan)
    table = [["", "balanced accuracy", "95% interval", *(f"in {name}" for name in sets), ""]]
    for row in rows:
        accuracy, there = row.entry["balanced_accuracy"], [row.elsewhere(other) for other in sets.values()]
        figures = [percent(entry["balanced_accuracy"]["value"]) if entry else MISSING for entry in there]
        table.append([row.title, percent(accuracy["value"]), _span(accuracy), *figures, row.entry["status"]])
    table.append(["chance", percent(scan["chance"]), "", *(percent(other["chance"]) for other in sets.values()), ""])
    overlap = [[name, *_overlap_text(shared)] for name, shared in scan["overlap"].items()]
    parts = [
        "\n".join(map(one_line, [finding.lead, *finding.details])),
        text_table(table),
        text_table([["also in the data", "images", "subjects"], *overlap]) if overlap else "",
        *(
            one_line(" ".join([f"{row.heading}:", *row.entry["further_causes"], row.entry["advice"]]))
            for row in rows
            if row.entry["flagged"]
        ),
    ]
    return "\n\n".join(filter(None, parts))


def _classes(scan: Json) -> list[str]:
    """Those with the most flags first."""
    tables = [row.entry["per_class"] for row in _rows(scan)]
    return sorted(tables[0], key=lambda name: -sum(table[name]["flagged"] for table in tables))


def write_scan_report(folder: Path) -> None:
    scan = read_result(folder, "scan")
    finding, sets = scan_finding(scan), {"": scan["data"]} | scan["sets"]
    write_page(
        folder,
        "scan.html",
        scan=scan,
        title=short_name(scan["data"]["source"]),
        finding=finding,
        warnings=[warning for warning in scan["warnings"] if warning not in finding.text],
        rows=_rows(scan),
        classes=_classes(scan),
        overlap_text=_overlap_text,
        span=_span,
        skipped=[entry | {"set": name} for name, part in sets.items() for entry in part["skipped"]],
    )
