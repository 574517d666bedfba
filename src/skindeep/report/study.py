"""A study's report, tables and figures, all made from `study.json` alone."""

from pathlib import Path
from typing import cast

from skindeep.core.folders import Json, read_result, write_file
from skindeep.core.messages import printable
from skindeep.display.figures import data_uri
from skindeep.display.wording import counted
from skindeep.report.page import write_page
from skindeep.report.study_figures import pictures
from skindeep.report.study_summary import StudySummary
from skindeep.report.study_table import as_csv, as_latex, as_markdown, as_text, caption, lines


def write_study_report(folder: Path) -> None:
    content = cast(StudySummary, read_result(folder, "study"))
    for name, render in (("table.md", as_markdown), ("table.tex", as_latex), ("table.csv", as_csv)):
        write_file(folder / name, render(content))
    drawn = pictures(content)
    for picture in drawn:
        write_file(folder / "figures" / f"{picture.name}.png", picture.png)
    write_page(
        folder,
        "study.html",
        study=content,
        counted=counted,
        lines=list(lines(content)),
        caption=[part for part in caption(content) if part != content["caveat"]],
        pictures=[(picture, data_uri(picture.png)) for picture in drawn],
        hardware=sorted({f"{run['device']} in {run['precision']}" for run in content["runs"].values()}),
    )


def study_text(stored: Json) -> str:
    content = cast(StudySummary, stored)
    failures = [f"Failed: {failure['title']}. {failure['reason']}" for failure in content["failures"]]
    return printable("\n".join([content["title"], "", as_text(content), *failures]))
