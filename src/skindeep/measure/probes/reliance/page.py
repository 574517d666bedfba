"""The probe's sections of the report."""

from collections.abc import Iterator

from skindeep.core.folders import Json
from skindeep.display.blocks import Bar, Card, Cards, Cell, Heading, Paragraph, Picture, Section, Table
from skindeep.display.figures import COLORS
from skindeep.display.wording import MISSING, counted, percent, points, span
from skindeep.measure.gallery import flipped_cards
from skindeep.measure.probes.reliance.picture import LEAST_FULL_SCALE
from skindeep.measure.probes.reliance.wording import is_object, is_undecided, is_untested, place_of, pull_in

_FEW = 4  # examples for a cue that is not flagged, since pictures make the page heavy
_METHOD = (
    "Each image takes one cue from a donor. The pull is the accuracy with a donor of the same class minus that with a "
    "donor of another class. The damage of swapping is in both, and cancels, so this shows reliance and not mere "
    "sensitivity."
)
_FLAGS = (
    "A cue is flagged when the whole interval of its pull lies above the threshold (the dotted line). A patch must "
    "also stand out from its surroundings, and a flag for grain (sharpness, noise and compression) counts for texture. "
    "A swap shows only cues that differ between the classes of these images: a model with no pull can still fail when "
    "all of them change. A cue with few images may have stopped once more of them were unlikely to flag it."
)
_SWAPS = (
    "From left to right: the original, which the model got right; a donor of another class; and the result, which it "
    "got wrong."
)


def all_sections(spec: str, audit: Json) -> Iterator[Section]:
    cues: Json = {}
    for name, entry in audit["reliance"].items():
        cues |= {name: entry} | ({"grain": entry["grain"]} if "grain" in entry else {})
    headings = ["Cue", "Same class", "Other class", None, "Pull, in points", "Flag"]
    table = Table("reliance", headings, [_row(name, entry) for name, entry in cues.items()])
    by_class = Table("pulls", ["Class", *(f"{name} pull" for name in cues)], _class_rows(cues), shown=12)
    blocks = (Paragraph(_METHOD), table, Paragraph(_FLAGS, is_note=True), Heading("By class"), by_class)
    yield Section("What the model leans on", blocks)
    if cues.get("patch", {}).get("box"):
        yield _map_section(cues["patch"])
    for name, entry in cues.items():
        if shown := audit["samples"].get(f"{spec}/{name}/other"):
            flipped = shown["flipped"] if _flag(entry).startswith("flagged") else shown["flipped"][:_FEW]
            cards = flipped_cards(shown | {"flipped": flipped}, ("original", "donor", "altered"))
            heading = Heading(f"With the donor's {name}")
            yield Section("Swaps that changed its mind", [Paragraph(_SWAPS, is_note=True), heading, cards])


def _map_section(patch: Json) -> Section:
    deepest = max(LEAST_FULL_SCALE, *map(max, patch["map"]))
    note = (
        f"The map is a rough guide from a few images; full orange stands for a pull of {points(deepest)} points on the "
        "label's probability. The box is the patch in the table above, which was measured on other images."
    )
    around = patch["surroundings"]["pull"]
    caption = f"The patch at the {place_of(patch['box'])} pulls by {points(patch['pull'])} points"
    caption += "." if around is None else f", and its surroundings by {points(around)}."
    image, pull_map = patch["pictures"]
    cards = [
        Card([Picture(image, "an image, with the patch's box")], caption),
        Card([Picture(pull_map, "the map of pull over that image")], "The map of pull."),
    ]
    return Section("Where the model looks", [Cards(cards), Paragraph(note, is_note=True)])


def _flag(entry: Json) -> str:
    if entry["pull"] is None:
        return "not measured"
    if entry["flagged"]:
        return "flagged"
    if any(own["flagged"] for own in entry["per_class"].values()):
        return "flagged by class"
    if is_untested(entry):
        return "too little changed"
    return "undecided" if is_undecided(entry) else "does not stand out" if is_object(entry) else "not flagged"


def _row(name: str, entry: Json) -> list[Cell | Bar]:
    pull, flag, threshold = pull_in(entry), _flag(entry), entry["threshold"]
    second = next((f"by its {key}" for key in ("grain", "tint") if entry.get(key, {}).get("flagged")), "")
    return [
        Cell(name, counted(entry["images"], "image"), trained_on=entry["trained_on"]),
        Cell(percent(entry["same_class_accuracy"])),
        Cell(percent(entry["other_class_accuracy"])),
        Bar(pull, COLORS[bool(entry["flagged"])], entry["trained_on"], threshold),
        Cell(points(pull.value), span(pull.interval), "strong"),
        Cell(flag, second or f"threshold {points(threshold)}", "bad" if flag.startswith("flagged") else ""),
    ]


def _class_rows(cues: Json) -> list[list[Cell]]:
    """Flagged classes first, then by their highest pull."""

    def cell(own: Json) -> Cell:
        if own["pull"] is None:
            return Cell(MISSING)
        text = points(own["pull"])
        return Cell(f"⚑ {text}" if own["flagged"] else text, span(own["interval"]), "bad" if own["flagged"] else "")

    classes = {label: [cue["per_class"][label] for cue in cues.values()] for label in cues["color"]["per_class"]}
    order = sorted(classes, key=lambda label: max((bool(e["flagged"]), e["pull"] or 0) for e in classes[label]))
    return [[Cell(label), *map(cell, classes[label])] for label in reversed(order)]
