"""The report of `harden`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from skindeep.core.estimate import Estimate
from skindeep.display.blocks import Bar, Block, Card, Cell, Paragraph, Table, figure_cell
from skindeep.display.figures import COLORS, MUTED
from skindeep.display.wording import change, counted, listing, one_line, percent, points, span
from skindeep.measure.observations import MAIN
from skindeep.report.findings import faults
from skindeep.report.first_screen import Advice, FirstScreen, Highlight
from skindeep.report.page import write_page
from skindeep.report.shortcuts import untested
from skindeep.report.side_by_side import Contrast, SideBySide, merged_warnings
from skindeep.results.hardening import MODELS, Alternative, Evidence, HardenRecord, Regression, SiteRecord, Training
from skindeep.results.scores import Scores

_MOST_LOSSES, _MOST_NAMES = 5, 5
_STAGES = {"safe": "Needs no trial", "check": "Check", "vote": "Vote", "trial": "Trial", "average": "Average"}
_HOW_CHOSEN = (
    "No shift chose anything here. Bars compare only within a stage. In the vote, a bar is the agreement between like "
    "images. In a trial or an average it joins the accuracies beside it, from chance to 100%. A trial is short, and "
    "has the chosen remedies above it too."
)
_ADD_SITE = "Five labelled images of each class from the site, as --site DATA, help most."
_ADD_UNLABELLED = "Unlabelled images from the site help too: add --unlabelled DATA."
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
        warnings=merged_warnings(stored.warnings, {name: one.tree for name, one in stored.audits.items()}),
        scores=_scores(stored),
        remedies=_remedies(stored),
        table=table,
        rules=stored.rules,
        in_folder=record is None,
    )


def harden_text(verdict: HardenRecord) -> str:
    table = _table(verdict)
    screen = _opening(verdict, table)
    return "\n\n".join(filter(None, [screen.text, _remedies_text(verdict), table.text(), "\n".join(screen.details)]))


def _table(verdict: HardenRecord) -> SideBySide:
    differences = verdict.differences
    contrasts = [Contrast(2, 0, differences["after_vs_before"]), Contrast(2, 1, differences["after_vs_control"])]
    return SideBySide(list(MODELS), [*verdict.audits.values()], contrasts)


def _opening(verdict: HardenRecord, table: SideBySide, folder: Path | None = None) -> FirstScreen:
    """The audits' pictures are shown if they lie in `folder`."""
    losses = verdict.clearly_worse.figures
    name = verdict.recommended or "before"
    findings = [Highlight(_headline(verdict), f"{verdict.reason} {_harm(verdict)}".strip())]
    details = [*_evidence(verdict.evidence), _cost(verdict.clean_cost, table), *_cure(verdict.cure)]
    details += [*_worse_conditions(table), *map(_loss, losses[:_MOST_LOSSES])]
    if more := len(losses[_MOST_LOSSES:]):
        details.append(f"harden.json lists {more:,} more such losses. Among many, some are chance.")
    if (alternative := verdict.alternative) and alternative.better:
        findings.append(
            Highlight("Another backbone does clearly better.", _alternative(alternative), topic="a backbone")
        )
    elif alternative:
        details.append(f"Another backbone did not do clearly better. {_alternative(alternative)}")

    audit = verdict.audits[name]  # what is still wrong with the model to ship
    is_pictured = folder is not None and (folder / "audits" / name / "samples").is_dir()
    for fault in faults(audit):
        cards = [_moved(card, f"audits/{name}") for card in fault.cards if is_pictured]
        headline = f"What remains: {fault.headline[0].lower()}{fault.headline[1:]}"
        findings.append(fault._replace(headline=headline, cards=cards))

    summary = [*_more_from_site(verdict.site)] if verdict.site else []
    if seen := verdict.cure.shifts_not_held_out:
        summary.append(f"Not held out, since training saw its images or their look-alikes: {listing(seen)}.")
    return FirstScreen(findings, " ".join(summary), untested(audit), _advice(verdict), details)


def _figures(verdict: HardenRecord) -> dict[str, list[Estimate]]:
    """By place, the balanced accuracy of each model; or the plain one, where a set has none."""

    def score(own: Scores) -> Estimate:
        return own.accuracy if own.balanced_accuracy.value is None else own.balanced_accuracy

    places = {f"on the shift {name}": name for name in verdict.before.shifts} | {"at home": MAIN}
    return {place: [score(one.sets[name]) for one in verdict.audits.values()] for place, name in places.items()}


def _headline(verdict: HardenRecord) -> str:
    figures, name = _figures(verdict), verdict.recommended
    if name is None or name == "before":
        lead = "Recommended: the starting model. It" if name else "No model is recommended. The starting model"
        return f"{lead} scores {listing([f'{percent(own[0].value)} {place}' for place, own in figures.items()])}."
    own = [*MODELS].index(name)
    moves = [f"from {percent(row[0].value)} to {percent(row[own].value)} {place}" for place, row in figures.items()]
    return f"Recommended: {MODELS[name]}. It goes {listing(moves)}."


def _harm(verdict: HardenRecord) -> str:
    worse = dict.fromkeys(loss.where for loss in verdict.clearly_worse.figures if loss.than == "before")
    return f"It is clearly worse than before on {listing([*worse], 3)}." * bool(
        worse and verdict.recommended == "after"
    )


def _scores(verdict: HardenRecord) -> Table:
    rows: list[list[Cell | Bar]] = []
    for place, figures in _figures(verdict).items():
        for (name, title), figure in zip(MODELS.items(), figures, strict=True):
            is_best = name == verdict.recommended
            cells = Cell(place * (name == "before")), Cell(title, tone="strong" if is_best else "")
            rows.append([*cells, Bar(figure, COLORS[0] if is_best else MUTED), figure_cell(figure, is_strong=is_best)])
    return Table("scores", ["", "", None, "Balanced accuracy"], rows)


def _remedies(verdict: HardenRecord) -> list[Block]:
    rows: list[list[Cell | Bar]] = [
        [
            Cell(one.name, _STAGES[one.stage], "strong" if one.chosen else "faint"),
            Cell("chosen" * one.chosen, tone="good"),
            Bar(Estimate(one.score), COLORS[0] if one.chosen else MUTED),
            Cell(one.evidence),
        ]
        for one in verdict.remedies
    ]
    return [Table("remedies", ["Remedy", "", None, "Evidence"], rows), Paragraph(_HOW_CHOSEN, True)] if rows else []


def _remedies_text(verdict: HardenRecord) -> str:
    lines = [f"  {'+' if one.chosen else '-'} {one.name}: {one_line(one.evidence)}" for one in verdict.remedies]
    return "\n".join(["Remedies, chosen (+) and not (-):", *lines]) if lines else ""


def _more_from_site(site: SiteRecord) -> Iterator[str]:
    if len(site.learning_curve) > 1:
        steps = [f"{percent(score)} with {count}" for count, score in site.learning_curve.items()]
        yield f"On the site's other labelled images, a quick head scores {listing(steps)} of each class to learn from."
    if site.label_first:
        names = listing(site.label_first, _MOST_NAMES)
        yield f"Label these first, since their class is most in doubt: {names} (site.label_first in harden.json)."


def _moved(card: Card, folder: str) -> Card:
    return replace(card, pictures=[picture._replace(file=f"{folder}/{picture.file}") for picture in card.pictures])


def _alternative(found: Alternative) -> str:
    weights, seconds = found.weights, found.seconds_per_image
    sample = " These figures are from a sample, on which it promised no gain." * found.sampled
    where = f"on {listing(found.names)}" if found.names else "on the clean images"
    return (
        f"Against the recommended model, a head on the frozen {found.teacher} changes balanced accuracy {where} by "
        f"{change(found.gain)}. It has {weights['alternative'] / 1e6:.3g} million weights and "
        f"takes {1000 * seconds['alternative']:.3g} ms for an image, where yours has "
        f"{weights['recommended'] / 1e6:.3g} million and takes {1000 * seconds['recommended']:.3g} ms. Its run is the "
        f"folder alternative.{sample}"
    )


def _advice(verdict: HardenRecord) -> Advice:
    alternative = verdict.alternative
    if verdict.evidence.kind != "shifts" or not verdict.evidence.names:
        return Advice(_ADD_SHIFT, notes=[_UNPROVEN] * bool(alternative))
    notes = [_ADD_SITE] if not (verdict.site and verdict.site.labelled) else []
    notes += [] if verdict.cure.unlabelled else [_ADD_UNLABELLED]
    if alternative and alternative.better:
        notes.append("If you can afford the alternative, run skindeep audit on it first: its cues were not tested.")
    if verdict.recommended is None:
        return Advice("Next, get more images of every class from the site, and harden again.", notes=notes)
    if verdict.recommended == "before":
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
            yield f"For the hardened model against the control, {score} {where} changed by {change(gain)}.{meaning}"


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
        f"The hardened model's {kind} in clean accuracy is {points(shown.value)} points "
        f"(95% interval {span(shown.interval)}): it {verb} from {percent(before)} to {percent(after)}."
    )


def _cure(cure: Training) -> list[str]:
    how = "plainly" if cure.control == "erm" else "with stock augmentation"
    helps = [f"{counted(cure.unlabelled, 'unlabelled image')}"] if cure.unlabelled else []
    helps += [f"the teacher {cure.teacher}"] if cure.teacher else []
    return [
        f"The cure was {cure.method}, for {counted(cure.steps, 'step')} with {counted(cure.views, 'view')} "
        f"of each image. The control is the same model, fine-tuned {how} on an equal budget.",
        *cure.reasons,
        *([f"The cure also learned from {listing(helps)}, and the control did not."] if helps else []),
        *([f"Left alone, as you asked: {listing(cure.kept)}."] if cure.kept else []),
    ]
