"""The report of `harden`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from skindeep.core.estimate import Estimate
from skindeep.display.blocks import Card
from skindeep.display.wording import change, counted, listing, percent, points, span
from skindeep.report.findings import faults
from skindeep.report.first_screen import Advice, FirstScreen, Highlight
from skindeep.report.page import write_page
from skindeep.report.shortcuts import untested
from skindeep.report.side_by_side import Contrast, SideBySide, merged_warnings
from skindeep.results.audit import AuditRecord
from skindeep.results.hardening import MODELS, Alternative, Evidence, HardenRecord, Regression, Training

_MOST_LOSSES = 5
_OUTCOMES = {
    True: "The cure beat the control.",
    False: "The cure did not beat the control.",
    None: "Without a held-out shift, no gain is proven.",
}
_NEXT = "To go further, give it more --steps, or try the broader skindeep train --method skindeep."
_UNPROVEN = "That also tests the alternative, a head on a stronger backbone. Its gain seldom shows on clean images."
_ADD_SHIFT = "To measure the gain, add --shift NAME=DATA, with images from another camera, site or season."


def write_harden_report(folder: Path, record: HardenRecord | None = None) -> None:
    """From the folder's own `harden.json`, unless `record` is given."""
    stored = record or HardenRecord.read(folder)
    table = _table(stored)
    write_page(
        folder,
        "harden.html",
        version=stored.version,
        screen=_opening(stored, table, folder),
        warnings=merged_warnings(stored.warnings, stored.audits),
        table=table,
        examples={},
        rules=stored.rules,
        in_folder=record is None,
    )


def harden_text(verdict: HardenRecord) -> str:
    table = _table(verdict)
    screen = _opening(verdict, table)
    return "\n\n".join([screen.text, table.text(), "\n".join(screen.details)])


def _table(verdict: HardenRecord) -> SideBySide:
    differences = verdict.differences
    contrasts = [Contrast(2, 0, differences["after_vs_before"]), Contrast(2, 1, differences["after_vs_control"])]
    return SideBySide(list(MODELS), [*map(AuditRecord.from_json, verdict.audits.values())], contrasts)


def _opening(verdict: HardenRecord, table: SideBySide, folder: Path | None = None) -> FirstScreen:
    """The audits' pictures are shown if they lie in `folder`."""
    losses = verdict.clearly_worse.figures
    lead = [_OUTCOMES[verdict.beat_control]]
    if verdict.recommended:
        lead.append(f"Recommended: {MODELS[verdict.recommended]}.")
    if worse := list(dict.fromkeys(loss.where for loss in losses if loss.than == "before")):
        lead.append(f"The hardened model is clearly worse than before on {listing(worse, 3)}.")
    findings = [Highlight(" ".join(lead), " ".join([verdict.reason, *_evidence(verdict.evidence)]).strip())]
    details = [*_cure(verdict.cure), *_worse_conditions(table), *map(_loss, losses[:_MOST_LOSSES])]
    if more := len(losses[_MOST_LOSSES:]):
        details.append(f"harden.json lists {more:,} more such losses. Among many, some are chance.")
    if (alternative := verdict.alternative) and alternative.better:
        findings.append(
            Highlight("Another backbone does clearly better.", _alternative(alternative), topic="a backbone")
        )
    elif alternative:
        details.append(f"Another backbone did not do clearly better. {_alternative(alternative)}")

    # What is still wrong with the model to ship.
    name = verdict.recommended or "before"
    audit = table.audits[[*MODELS].index(name)]
    is_pictured = folder is not None and (folder / "audits" / name / "samples").is_dir()
    for fault in faults(audit):
        cards = [_moved(card, f"audits/{name}") for card in fault.cards if is_pictured]
        headline = f"What remains: {fault.headline[0].lower()}{fault.headline[1:]}"
        findings.append(fault._replace(headline=headline, cards=cards))

    summary = [_cost(verdict.clean_cost, table)]
    if seen := verdict.cure.shifts_not_held_out:
        summary.append(f"Not held out, since training saw its images or had them as --unlabelled: {listing(seen)}.")
    return FirstScreen(findings, " ".join(summary), untested(audit), _advice(verdict), details)


def _moved(card: Card, folder: str) -> Card:
    return replace(card, pictures=[picture._replace(file=f"{folder}/{picture.file}") for picture in card.pictures])


def _alternative(found: Alternative) -> str:
    weights, seconds = found.weights, found.seconds_per_image
    where = f"on {listing(found.names)}" if found.names else "on the clean images"
    return (
        f"Against the recommended model, a head on the frozen {found.teacher} changes balanced accuracy {where} by "
        f"{change(found.gain)}. It has {weights['alternative'] / 1e6:.3g} million weights and "
        f"takes {1000 * seconds['alternative']:.3g} ms for an image, where yours has "
        f"{weights['recommended'] / 1e6:.3g} million and takes {1000 * seconds['recommended']:.3g} ms. Its run is the "
        "folder alternative."
    )


def _advice(verdict: HardenRecord) -> Advice:
    alternative = verdict.alternative
    if verdict.evidence.kind != "shifts" or not verdict.evidence.names:
        return Advice(_ADD_SHIFT, notes=[_UNPROVEN] * bool(alternative))
    notes = [_NEXT] * (verdict.beat_control is False)
    if alternative and alternative.better:
        notes.append("If you can afford the alternative, run skindeep audit on it first: its cues were not tested.")
    if verdict.recommended in (None, "before"):
        return Advice("Next, keep the starting model.", notes=notes)
    place = "the folder control" if verdict.recommended == "control" else "this folder"
    return Advice(f"Next, run skindeep export on {place}.", notes=notes)


def _evidence(found: Evidence) -> Iterator[str]:
    if (names := found.names) and found.difference.value is not None:
        where = f"{'averaged over' if names[1:] else 'on'} {listing(names)}"
        gains = {found.score: found.difference}
        gains |= {f"the worst group of {key}": own.difference for key, own in found.worst_group.items()}
        for score, gain in gains.items():
            meaning = {1: "", 0: " That could be chance.", -1: " The control did better."}[gain.sign]
            yield f"Against the control, {score} {where} changed by {change(gain)}.{meaning}"


def _worse_conditions(table: SideBySide) -> Iterator[str]:
    """A mean can hide a loss, and a cure can beat a control that itself did harm."""
    for contrast, other in enumerate(("before", "the control")):
        pairs = [*table.pairs(contrast, "shift"), *table.pairs(contrast, "probe")]
        if names := [pair.name for pair in pairs if pair.verdict < 0]:
            yield f"The hardened model does clearly worse than {other} on {listing(names)}."


def _loss(loss: Regression) -> str:
    other = f"{percent(loss.earlier)} {'before' if loss.than == 'before' else 'for the control'}"
    return f"On {loss.where}, accuracy is {percent(loss.now)}, against {other}: {change(loss.difference)}."


def _cost(cost: Estimate, table: SideBySide) -> str:
    before, _, after = (audit.main.accuracy.value or 0 for audit in table.audits)
    verb = "fell" if after < before else "rose" if after > before else "went"
    kind, shown = ("gain", cost.negated()) if (cost.value or 0) < 0 else ("cost", cost)
    return (
        f"The {kind} in clean accuracy is {points(shown.value)} points (95% interval {span(shown.interval)}): "
        f"it {verb} from {percent(before)} to {percent(after)}."
    )


def _cure(cure: Training) -> list[str]:
    how = "plainly" if cure.control == "erm" else "with crops and TrivialAugment"
    helps = [f"{counted(cure.unlabelled, 'unlabelled image')}"] if cure.unlabelled else []
    helps += [f"the teacher {cure.teacher}"] if cure.teacher else []
    return [
        f"The cure was {cure.method}, for {counted(cure.steps, 'step')} with {counted(cure.views, 'view')} "
        f"of each image. The control is the same model, fine-tuned {how} on an equal budget.",
        *cure.reasons,
        *([f"The cure also learned from {listing(helps)}, and the control did not."] if helps else []),
        *([f"Left alone, as you asked: {listing(cure.kept)}."] if cure.kept else []),
    ]
