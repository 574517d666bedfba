"""The report of `harden`."""

from pathlib import Path

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json, read_result
from skindeep.display.wording import change, counted, listing, percent, points, span
from skindeep.report.findings import Finding
from skindeep.report.page import write_page
from skindeep.report.side_by_side import Contrast, SideBySide, merged_warnings

_COLUMNS = ("before", "control", "after")
_MOST_LOSSES = 5
_NEXT = "To go further, give it more --steps, or try the broader skindeep train --method skindeep."


def write_harden_report(folder: Path) -> None:
    content = read_result(folder, "harden")
    table = _table(content)
    warnings = merged_warnings(content["warnings"], {name: content[name] for name in _COLUMNS})
    context = {"finding": _finding(content), "cure": _cure(content["cure"]), "warnings": warnings}
    write_page(
        folder,
        "harden.html",
        version=content["version"],
        table=table,
        examples={},
        rules=content.get("rules", []),
        **context,
    )


def harden_text(content: Json) -> str:
    return "\n\n".join([_finding(content).text, "\n".join(_cure(content["cure"])), _table(content).text()])


def _table(content: Json) -> SideBySide:
    differences = content["differences"]
    contrasts = [Contrast(2, 0, differences["after_vs_before"]), Contrast(2, 1, differences["after_vs_control"])]
    return SideBySide(_COLUMNS, [content[name] for name in _COLUMNS], contrasts)


def _finding(content: Json) -> Finding:
    lead = "The cure beat the control." if content["beat_control"] else "The cure did not beat the control."
    worse = content.get("clearly_worse", {}).get("figures", [])
    if names := list(dict.fromkeys(_where(loss) for loss in worse if loss["than"] == "before")):
        lead += f" The hardened model is clearly worse than before on {listing(names, 3)}."
    details = [
        *_recommendation(content),
        *_evidence(content["evidence"]),
        *_not_held_out(content["cure"]),
        *_losses(_table(content)),
    ]
    details += [*map(_loss, worse[:_MOST_LOSSES]), _cost(content)]
    if worse[_MOST_LOSSES:]:
        details.append(
            f"harden.json lists {len(worse) - _MOST_LOSSES:,} more such losses. Among many, some are chance."
        )
    return Finding(lead, details if content["beat_control"] else [*details, _NEXT])


def _recommendation(content: Json) -> list[str]:
    reasons = {
        "after": "the hardened model. It beat the control, and is not clearly worse than the one you started with",
        "control": "the control, in control/. It is clearly better than the model that you started with",
        "before": "the model that you started with. Neither fine-tuning is a proven gain",
    }
    return (
        [f"Recommended: {reasons[content['recommended']]}, on the evidence below."] if "recommended" in content else []
    )


def _where(loss: Json) -> str:
    return f"{loss['name']} in the shift {loss['shift']}" if loss["shift"] else str(loss["name"])


def _loss(loss: Json) -> str:
    other = "before" if loss["than"] == "before" else "for the control"
    return (
        f"On {_where(loss)}, accuracy is {percent(loss['now'])}, against {percent(loss['earlier'])} {other}: "
        f"{change(Estimate.from_json(loss['difference']))}."
    )


def export_warning(folder: Path) -> str | None:
    """For the folder of a cure that lost."""
    content = read_result(folder, "harden")
    better = content.get("recommended", "after" if content["beat_control"] else "control")
    choices = {
        "control": f"Its control did as well or better: export {folder / 'control'}.",
        "before": f"Keep the model that it started from, {content['before']['model']['name']}.",
    }
    return None if better == "after" else f"The cure in {folder} was no proven gain. {choices[better]}"


def _evidence(evidence: Json) -> list[str]:
    names, difference = evidence["names"], Estimate.from_json(evidence["difference"])
    advice = "For proof on real data, add --shift NAME=DATA, with images from another camera, site or season."
    if not names or difference.value is None:
        return [f"Nothing here is independent of the cure, so there is no evidence either way. {advice}"]
    plural = "s" if len(names) > 1 else ""
    on_shifts = evidence["kind"] == "shifts"
    where = f"on the shift{plural}" if on_shifts else f"under the untrained probe{plural}"
    meaning = {1: "", 0: " That could be chance.", -1: " The control did better."}[difference.sign]
    sentence = f"Against the control, {'mean ' if plural else ''}accuracy {where} {listing(names)} changed by"
    return [f"{sentence} {change(difference)}.{meaning}", *([] if on_shifts else [advice])]


def _not_held_out(cure: Json) -> list[str]:
    names = cure.get("shifts_not_held_out")
    return [f"The cure saw images of {listing(names)} as --unlabelled, so that gain is not held out."] if names else []


def _losses(table: SideBySide) -> list[str]:
    """A mean can hide a loss, and a cure can beat a control that itself did harm."""
    sentences = []
    for contrast, other in enumerate(("it did before", "the control")):
        pairs = [*table.pairs(contrast, "shift"), *table.pairs(contrast, "probe")]
        if names := [pair.name for pair in pairs if pair.verdict < 0]:
            sentences.append(f"The hardened model does clearly worse than {other} on {listing(names)}.")
    return sentences


def _cost(content: Json) -> str:
    cost = Estimate.from_json(content["clean_cost"])
    before, after = (content[name]["clean"]["accuracy"] for name in ("before", "after"))
    verb = "fell" if after < before else "rose" if after > before else "went"
    kind, shown = ("gain", cost.negated()) if (cost.value or 0) < 0 else ("cost", cost)
    return (
        f"The {kind} in clean accuracy is {points(shown.value)} points (95% interval {span(shown.interval)}): "
        f"it {verb} from {percent(before)} to {percent(after)}."
    )


def _cure(cure: Json) -> list[str]:
    control = cure.get("control", "erm")
    how = "plainly" if control == "erm" else "with crops and TrivialAugment"
    helps = [f"{counted(cure['unlabelled'], 'unlabelled image')}"] if cure.get("unlabelled") else []
    helps += [f"the teacher {cure['teacher']}"] if cure.get("teacher") else []
    return [
        f"The cure was {cure['method']}, for {counted(cure['steps'], 'step')} with {counted(cure['views'], 'view')} "
        f"of each image. The control is the same model, fine-tuned {how} on an equal budget.",
        *cure["reasons"],
        *([f"The cure also learned from {listing(helps)}, and the control did not."] if helps else []),
        *([f"Left alone, as you asked: {listing(cure['kept'])}."] if cure["kept"] else []),
    ]
