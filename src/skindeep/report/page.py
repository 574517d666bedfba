"""One HTML file from a template. Whatever a template prints is escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from skindeep.core.folders import write_file
from skindeep.core.messages import printable

_TEMPLATES = Environment(
    loader=PackageLoader("skindeep.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(folder: Path, template: str, **context: Any) -> None:
    write_file(folder / "report.html", printable(_TEMPLATES.get_template(template).render(context)))
