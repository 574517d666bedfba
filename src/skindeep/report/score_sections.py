"""The parts of an audit's page that every audit has: scores, groups, classes, confusions and calibration."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.ticker import PercentFormatter

from skindeep.display.blocks import Bar, Block, Cards, Cell, Chart, Heading, Paragraph, Section, Table, figure_cell
from skindeep.display.figures import color_of, figure, png_bytes
from skindeep.display.wording import MISSING, counted, percent, points
from skindeep.measure.conditions import SCORES
from skindeep.measure.groups import LEAST_IMAGES
from skindeep.measure.observations import CLEAN, MOST_SCORED_CLASSES
from skindeep.report.findings import group_sentences, largest_drop
from skindeep.report.first_screen import errors_card
from skindeep.report.readings import Readings
from skindeep.results.audit import AuditRecord
from skindeep.results.scores import CellScores

_LARGEST_MATRIX, _LONGEST_HEADING = 24, 10
Confusion = Mapping[str, Mapping[str, int]]


def accuracy_section(readings: Readings, notes: list[str]) -> Section:
    has_drops, rows = bool(readings.named("drop")), list[list[Cell | Bar]]()
    for row in readings.conditions:
        found, drop = row["accuracy"], row.get("drop")
        rows.append([found.heading, Bar(found.estimate, hatched=bool(found.metric.trained_on)), found.cell(True)])
        rows[-1] += [Cell(points(drop.estimate.value), drop.span) if drop else Cell()] * has_drops
    headings = ["Images", None, "Accuracy", *["Drop, in points"] * has_drops]
    intervals = f"Small figures are 95% intervals{', paired by image for a drop' * has_drops}."
    blocks: list[Block] = [Table("accuracy", headings, rows), Paragraph(" ".join([intervals, *notes]), is_note=True)]
    blocks += map(Paragraph, largest_drop(readings))
    if scored := [row for row in readings.conditions if SCORES.keys() <= row.keys()]:
        cells = [[Cell(row["accuracy"].title), *(row[name].cell() for name in SCORES)] for row in scored]
        note = (
            "Balanced accuracy is the mean of the classes' recalls. AUROC is each class against the rest, averaged, "
            f"for up to {MOST_SCORED_CLASSES} classes. Calibration error is how far the top probability is from the "
            "accuracy."
        )
        titles = [name[0].upper() + name[1:] for name in SCORES.values()]
        blocks += [Table("scores", ["Images", *titles], cells), Paragraph(note, is_note=True)]
    if others := [[reading.heading, reading.cell()] for reading in readings.others]:
        blocks.append(Table("figures", ["Other figures", ""], others))
    return Section("Accuracy", blocks)


def group_sections(audit: AuditRecord) -> Iterator[Section]:
    def row(value: str, label: str, group: CellScores) -> list[Cell | Bar]:
        images = Cell(f"{group.images:,}", "few" * group.too_small)
        accuracy = figure_cell(group.accuracy, is_strong=True)
        return [Cell(value, label), images, Bar(group.accuracy, hatched=group.too_small), accuracy]

    note = (
        f"The weakest come first. Those with fewer than {LEAST_IMAGES} images are hatched, and count like any other. "
        "With many pairs, expect the weakest to look worse than it is."
    )
    for shift, scores in audit.sets.items():
        for column, grouping in scores.groups.items():
            by_value = [
                [*row(*cell), figure_cell(grouping.values[cell.value].balanced_accuracy)]
                for cell in grouping.weakest_values
            ]
            pairs = [row(*cell) for cell in grouping.weakest_cells]
            blocks = (
                Paragraph(" ".join(group_sentences(column, grouping))),
                Table("groups", [column, "Images", None, "Accuracy", "Balanced"], by_value),
                Heading(f"Pairs of {column} and class"),
                Table("pairs", [f"{column} and class", "Images", None, "Accuracy"], pairs, shown=8),
                Paragraph(note, is_note=True),
            )
            yield Section(f"By {column}" + (f", on the shift {shift}" if shift else ""), blocks)


def slice_sections(audit: AuditRecord) -> Iterator[Section]:
    note = (
        "A slice is a group of like images of one class on which the model does clearly worse than on the rest of that "
        "class. Whether an image belongs to it was decided from the answers to other images alone. The column slice of "
        "predictions.parquet lists them."
    )
    rows = [
        [
            Cell(f"{one.label} in {one.shift}" if one.shift else one.label, one.description or ""),
            *(Cell(f"{one.images:,}"), figure_cell(one.accuracy, is_strong=True), figure_cell(one.others.accuracy)),
        ]
        for one in audit.slices or ()
    ]
    table = Table("slices", ["Class, and the model's description", "Images", "Accuracy", "Rest of the class"], rows)
    if audit.slices is not None:
        yield Section("Slices", [Paragraph(note, is_note=True), table if rows else Paragraph("The audit found none.")])


def class_section(audit: AuditRecord) -> Section:
    note = (
        "The least accurate classes come first; with many, expect a few extremes by chance. Recall is the accuracy on "
        "the class, precision the share of answers of that class that are right, and specificity the share of other "
        "images that do not get it. Under a probe stands the recall."
    )
    blocks: list[Block] = [Paragraph(note, is_note=True)]
    for shift, scores in audit.sets.items():
        classes = sorted(scores.per_class.items(), key=lambda item: item[1].accuracy.value or 0)
        rows = [
            [
                *(Cell(name), Cell(f"{own.images:,}")),
                *map(figure_cell, (own.accuracy, own.precision, own.specificity)),
                *(figure_cell(probed.accuracy) for probed in (own.probes or {}).values()),
            ]
            for name, own in classes
        ]
        headings = ["Class", "Images", "Recall", "Precision", "Specificity", *(classes[0][1].probes or ())]
        blocks += [Heading(f"shift {shift}")] if shift else []
        blocks.append(Table("shifted-classes" if shift else "classes", headings, rows))
        if scores.worst_class and (wrong := errors_card(scores.worst_class.wrong)):
            blocks += [Paragraph(f"Errors in the class {scores.worst_class.label}:"), Cards(wrong, is_row=True)]
    return Section("By class", blocks)


def confusion_sections(audit: AuditRecord) -> Iterator[Section]:
    for shift, scores in audit.sets.items():
        if confusion := scores.confusion:
            table = _matrix(confusion) if len(confusion) <= _LARGEST_MATRIX else _commonest_errors(confusion)
            yield Section("Confusion matrix", [Heading(f"shift {shift}" if shift else CLEAN), table])


def _matrix(confusion: Confusion) -> Table:
    labels = list(confusion)
    are_long = max(map(len, labels)) > _LONGEST_HEADING
    counts = np.array([[row[label] for label in labels] for row in confusion.values()])
    totals = np.array([sum(row.values()) for row in confusion.values()])
    headings = [str(number) for number in range(1, len(labels) + 1)] if are_long else labels
    if (outside := totals - counts.sum(1)).any():
        counts, headings = np.column_stack([counts, outside]), [*headings, "other"]
    rows = [
        [
            Cell(f"{number}. {label}" if are_long else label),
            *(Cell(f"{count:,}", tone="" if count else "faint", shade=count / total) for count in row.tolist()),
        ]
        for number, (label, row, total) in enumerate(zip(labels, counts, totals.tolist(), strict=True), 1)
    ]
    return Table("confusion", ["Label ↓, answer →", *headings], rows, shown=_LARGEST_MATRIX)


def _commonest_errors(confusion: Confusion) -> Table:
    errors = [
        (n, label, answer) for label, row in confusion.items() for answer, n in row.items() if n and answer != label
    ]
    rows = [
        [Cell(f"{label} → {answer}"), Cell(f"{count:,} of {sum(confusion[label].values()):,}")]
        for count, label, answer in sorted(errors, key=lambda error: -error[0])[:20]
    ]
    return Table("confusion", ["The commonest errors; audit.json has all", "Images"], rows or [[Cell(MISSING), Cell()]])


def calibration_sections(audit: AuditRecord) -> Iterator[Section]:
    sets = {f"shift {name}" if name else CLEAN: scores for name, scores in audit.sets.items() if scores.reliability}
    if not sets:
        return
    with figure(4.6, 3.6, dpi=150) as drawing:
        axes = drawing.subplots()
        axes.plot([0, 1], [0, 1], color="gray", linestyle="--", linewidth=1)
        for number, scores in enumerate(sets.values()):
            bins = [(one.images, one.confidence, one.accuracy) for one in scores.reliability if one.images]
            images, confidence, accuracy = np.array(bins).T
            axes.plot(confidence, accuracy, color=color_of(number), linewidth=1, alpha=0.5)
            axes.scatter(confidence, accuracy, 6 + 200 * images / images.sum(), color_of(number), clip_on=False)
        axes.set(xlabel="Top probability", ylabel="Share that is right", xlim=(0, 1.03), ylim=(0, 1.04))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        axes.grid()
        png = png_bytes(drawing)
    legend = [
        (color_of(number), Cell(f"{name}: error {percent(scores.ece.value)}, {counted(scores.images, 'image')}"))
        for number, (name, scores) in enumerate(sets.items())
    ]
    caption = (
        "Below the diagonal, the model is surer than it should be. A dot's area grows with its share of the images."
    )
    yield Section("Reliability diagram", [Chart(png, "Accuracy against the top probability", caption, 480, legend)])
