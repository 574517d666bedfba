"""The report of `audit`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skindeep.core.folders import read_result
from skindeep.display import wording
from skindeep.display.figures import data_uri
from skindeep.display.wording import points, span, text_table
from skindeep.report.charts import heatmap_chart, sweep_chart
from skindeep.report.findings import advice, audit_finding, is_undecided
from skindeep.report.measures import Audit, label_notes, mark_notes, meaning_of, measures, probes_of
from skindeep.report.page import write_page


def write_audit_report(folder: Path) -> None:
    audit = read_result(folder, "audit")
    found, samples = list(measures(audit)), audit["samples"]
    swaps = {
        cue: samples.get(f"{spec}/{cue}/other") for spec in probes_of(audit, "reliance") for cue in audit["reliance"]
    }
    write_page(
        folder,
        "audit.html",
        words=wording,
        audit=audit,
        title=short_name(audit["model"]["name"]),
        source=short_name(audit["data"]["source"]),
        finding=audit_finding(audit),
        advice=advice(audit),
        measures=[measure for measure in found if measure.is_accuracy],
        notes=mark_notes(found) + label_notes(audit),
        is_undecided=is_undecided,
        swaps=swaps,
        altered=[
            (spec, meaning_of(entry), samples[spec]) for spec, entry in audit["probes"].items() if spec in samples
        ],
        sweeps=[(entry, sweep_chart({0: entry})) for entry in probes_of(audit, "sweep").values()],
        heatmaps=[(entry, heatmap_chart(entry["errors"])) for entry in probes_of(audit, "heatmap").values()],
        shape_biases=probes_of(audit, "shape-bias").values(),
        classes=_classes(audit),
        skipped=_skipped(audit),
        picture=lambda name: data_uri((folder / name).read_bytes()),
    )


def audit_text(content: dict[str, Any]) -> str:
    found, step = list(measures(content)), advice(content)
    rows = [
        [m.title, m.text, m.span, *(("", "") if m.drop is None else (points(m.drop), span(m.drop_interval))), m.mark]
        for m in found
    ]
    table = text_table([["", "result", "95% interval", "drop", "95% interval", ""], *rows])
    notes = "\n".join(mark_notes(found) + label_notes(content))
    next_step = ["\n".join([step.purpose, f"  {step.command}", *step.notes])] if step else []
    return "\n\n".join([audit_finding(content).text, *next_step, table, notes])


def short_name(name: str) -> str:
    """A MODEL or DATA string without the folders that lead to it."""
    path, mark, options = name.partition("#")
    is_hub = path.startswith(("hf:", "timm:", "torchvision:"))
    return name if is_hub else (Path(path).name or path) + mark + options


def _classes(audit: Audit) -> list[tuple[str, Mapping[str, Any] | None]]:
    """The least accurate first, since a page shows only the first few of a thousand. Then those of shifts alone."""
    own = audit["per_class"]
    others = {name: None for shift in audit["shifts"].values() for name in shift["per_class"] if name not in own}
    return [*sorted(own.items(), key=lambda item: item[1]["accuracy"]), *others.items()]


def _skipped(audit: Audit) -> list[dict[str, str]]:
    sets = {"": audit["data"]} | audit["shifts"]
    return [entry | {"shift": name} for name, part in sets.items() for entry in part["skipped"]]
