"""What the Python interface returns."""

import html
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skindeep.core.estimate import estimates_in
from skindeep.core.folders import Json
from skindeep.core.messages import printable
from skindeep.core.pseudonyms import pseudonyms

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def _figures(content: Json) -> Iterator[Json]:
    return ({"path": ".".join(path), **estimate.to_json()} for path, estimate in estimates_in(content))


@dataclass(frozen=True, eq=False)
class Result:
    """Print it for the findings. As the last line of a notebook's cell, it shows the whole report."""

    _content: Json = field(repr=False)
    out: Path | None
    _text: Callable[[], str] = field(repr=False, kw_only=True)
    # Writes report.html, and whatever that is drawn from, into an empty folder.
    _report: Callable[[Path], object] | None = field(repr=False, kw_only=True, default=None)
    _rows: Callable[[Json], Iterable[Json]] = field(repr=False, kw_only=True, default=_figures)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_content", pseudonyms().hide(self._content))

    def to_dict(self) -> Json:
        """The same content as the command's JSON file."""
        return deepcopy(self._content)

    def to_arrow(self) -> "pa.Table":
        """A row for each figure: its `path`, as a rule names it, its `value`, and the `low` and `high` of its interval.

        For a training run, a row for each logged step.
        """
        import pyarrow as pa

        rows = list(self._rows(self._content))
        return pa.table({key: [row.get(key) for row in rows] for key in {key: None for row in rows for key in row}})

    def to_pandas(self) -> "pd.DataFrame":
        """The same table as `to_arrow`. It needs pandas."""
        return self.to_arrow().to_pandas()

    @property
    def passed(self) -> bool:
        """Whether every `require` rule held."""
        return all(rule["passed"] for rule in self._content.get("rules", []))

    def __str__(self) -> str:
        """What the command prints: the finding, and the outcome of each rule."""
        outcomes = "\n".join(map(_outcome, self._content.get("rules", [])))
        return printable("\n\n".join(filter(None, [self._text(), outcomes])))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        if self._report is None:
            return _within_notebook(f"<main><pre>{html.escape(str(self))}</pre></main>")
        with tempfile.TemporaryDirectory() as folder:
            self._report(Path(folder))
            return _within_notebook((Path(folder) / "report.html").read_text(encoding="utf-8"))


def _outcome(rule: Json) -> str:
    found = "null" if rule["value"] is None else format(rule["value"], ".6g")
    found += f" {rule['look_alikes']} look-alikes of training images" if "look_alikes" in rule else ""
    lacking = f", for want of evidence. {rule['needs']}" if "needs" in rule else ""
    return f"{'Passed' if rule['passed'] else 'FAILED'}: {rule['rule']} (found {found}){lacking}"


def _within_notebook(page: str) -> str:
    """The page's content, under a style that reaches nothing else. MathJax is told to leave the users' text alone."""

    def scoped(selectors: re.Match[str]) -> str:
        return ", ".join(f".skindeep {one.strip()}" for one in re.split(r",(?![^(]*\))", selectors[0]))

    style = re.sub(r"(?m)^ *[^\s@{}][^{}\n]*(?=\{)", scoped, "".join(re.findall(r"(?s)<style>(.*?)</style>", page)))
    content = page[page.index("<main>") : page.rindex("</main>")]
    return f'<div class="skindeep tex2jax_ignore mathjax_ignore"><style>{style}</style>{content}</main></div>'
