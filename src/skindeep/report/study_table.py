"""The table of a study, as plain text, Markdown, LaTeX and CSV."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from skindeep.core.messages import printable
from skindeep.display.wording import counted
from skindeep.report.study_summary import MeanAndStd, RowSummary, StudyCell, StudySummary

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "λ": r"$\lambda$",
    "†": r"\dag{}",
}


class Line(NamedTuple):
    group: str  # only on the first line of its group
    name: str
    seeds: str  # or "published"
    cells: list[str]

    @property
    def is_published(self) -> bool:
        return self.seeds == "published"


def row_title(row: RowSummary) -> str:
    return f"{row['group']} / {row['name']}" if row["group"] else row["name"]


def _figure(entry: MeanAndStd | None) -> str:
    if entry is None or entry["mean"] is None:
        return "-"
    return f"{100 * entry['mean']:.2f}" + ("" if entry["std"] is None else f" ({100 * entry['std']:.2f})")


def _ours(cell: StudyCell, seeds: int) -> str:
    if cell["mean"] is None:
        return "missing" if cell["missing"] else "failed"
    fewer = f" n={len(cell['seeds'])}" if len(cell["seeds"]) < seeds else ""
    return _figure(cell) + "†" * cell["trained_on"] + fewer


def lines(content: StudySummary) -> Iterator[Line]:
    previous = ""
    for row in content["rows"]:
        cells = [row["cells"][column["name"]] for column in content["columns"]]
        seeds = max(len(cell["seeds"]) for cell in cells)
        group, previous = "" if row["group"] == previous else row["group"], row["group"]
        yield Line(group, row["name"], str(seeds), [_ours(cell, seeds) for cell in cells])
        if any(cell["published"] for cell in cells):
            yield Line("", "", "published", [_figure(cell["published"]) for cell in cells])


def caption(content: StudySummary) -> list[str]:
    """All that a reader needs beside the figures, so it goes with every form of the table."""
    cells = [cell for row in content["rows"] for cell in row["cells"].values()]
    parts = [
        f"{content['metric'].capitalize()} in percent: the mean over seeds, with the standard deviation in brackets."
    ]
    if content["source"] and any(cell["published"] for cell in cells):
        parts.append(f"Published figures: {content['source']}.")
    if content["caveat"]:
        parts.append(content["caveat"])
    if missing := [name for name, entry in content["data"].items() if entry["missing"]]:
        parts.append(f"Missing: {', '.join(missing)}. A cell that needs one, even for a mean, has no figure.")
    if resized := [
        f"{name} has {entry['images']:,} images, not {entry['published_images']:,}"
        for name, entry in content["data"].items()
        if entry["images"] and entry["published_images"] not in (None, entry["images"])
    ]:
        parts.append(f"The data differs from the published: {'; '.join(resized)}.")
    for name in dict.fromkeys(filter(None, (row.get("val") for row in content["rows"]))):
        titles = [row_title(row) for row in content["rows"] if row.get("val") == name]
        which = "every row" if len(titles) == len(content["rows"]) else "; ".join(titles)
        parts.append(
            f"Without {name} to choose weights on, the last were kept for {which}."
            if content["data"][name]["missing"]
            else f"Weights were chosen on {name}, which is thus not held out, for {which}."
        )
    for column in content["columns"]:
        if column.get("cut"):
            parts.append(
                "For {}, images of {} pixels a side are cut to their central {}.".format(column["name"], *column["cut"])
            )
    if any(cell["trained_on"] for cell in cells):
        parts.append("† Training resembled the probe behind this figure, so it is no evidence of general robustness.")
    if content["failures"]:
        parts.append(
            f"{counted(len(content['failures']), 'run')} failed. n= marks a figure from fewer seeds than its row has."
        )
    return parts


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _grid(content: StudySummary) -> list[list[str]]:
    grid = [["", "", "Seeds", *(column["name"] for column in content["columns"])]]
    grid += [[line.group, line.name, line.seeds, *line.cells] for line in lines(content)]
    start = 0 if any(row["group"] for row in content["rows"]) else 1
    return [[_one_line(text) for text in line[start:]] for line in grid]


def as_text(content: StudySummary) -> str:
    grid = _grid(content)
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in grid]
    return "\n".join([*table, "", *map(_one_line, caption(content))])


def as_markdown(content: StudySummary) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~#])", r"\\\1", _one_line(text))

    head, *body = (f"| {' | '.join(map(escaped, line))} |" for line in _grid(content))
    rule = "|---" * len(_grid(content)[0]) + "|"
    return "\n".join([head, rule, *body, "", escaped(" ".join(caption(content))), ""])


def as_latex(content: StudySummary) -> str:
    def escaped(text: str) -> str:
        return "".join(_LATEX.get(char, char) for char in _one_line(text))

    grid, figures = _grid(content), len(content["columns"])
    head, *body = (" & ".join(map(escaped, line)) + r" \\" for line in grid)
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{escaped(' '.join([content['title'] + '.', *caption(content)]))}}}",
            rf"\begin{{tabular}}{{{'l' * (len(grid[0]) - figures)}{'r' * figures}}}",
            *(r"\hline", head, r"\hline", *body, r"\hline"),
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    )


def as_csv(content: StudySummary) -> str:
    """A line for each cell. Figures are fractions."""

    def inert(value: object) -> object:
        # A spreadsheet would run such text as a formula.
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value

    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    header = "group row column metric mean std seeds published_mean published_std missing trained_on scale caveat"
    writer.writerow(header.split())
    for row in content["rows"]:
        for name, cell in row["cells"].items():
            published = cell["published"] or MeanAndStd(mean=None, std=None)
            values = [row["group"], row["name"], name, content["metric"], cell["mean"], cell["std"], len(cell["seeds"])]
            values += [published["mean"], published["std"], " ".join(cell["missing"]), cell["trained_on"]]
            writer.writerow(map(inert, [*values, content["scale"], content["caveat"]]))
    return printable(file.getvalue())
