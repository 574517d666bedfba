"""One HTML file from a template. Whatever a template prints is escaped, and holds no absolute path."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from skindeep.core.errors import require
from skindeep.core.folders import write_file
from skindeep.core.messages import printable
from skindeep.core.privacy import without_paths
from skindeep.display import wording
from skindeep.display.blocks import Paragraph, Section
from skindeep.display.figures import color_of, data_uri

_TEMPLATES = Environment(
    loader=PackageLoader("skindeep.report"),
    autoescape=True,
    # A macro's output is Markup, and has been through here already.
    finalize=lambda value: without_paths(value) if type(value) is str and not value.startswith("data:") else value,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"words": wording, "color_of": color_of, "data_uri": data_uri}
_TEMPLATES.filters["kind"] = lambda block: type(block).__name__


def write_page(folder: Path, template: str, **context: object) -> None:
    def picture(name: str) -> str:
        require((folder / name).resolve().is_relative_to(folder.resolve()), f"The picture {name} is not in {folder}.")
        return data_uri((folder / name).read_bytes())

    page = _TEMPLATES.get_template(template).render({"picture": picture} | context)
    write_file(folder / "report.html", printable(page))


def joined(sections: Iterable[Section]) -> list[Section]:
    by_title: dict[tuple[str, bool | None], Section] = {}
    for section in sections:
        key = section.title, section.trained_on
        if earlier := by_title.get(key):
            repeats = isinstance(section.blocks[0], Paragraph) and section.blocks[0] == earlier.blocks[0]
            section = replace(earlier, blocks=[*earlier.blocks, *section.blocks[repeats:]])
        by_title[key] = section
    return list(by_title.values())
