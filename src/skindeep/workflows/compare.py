"""`compare`: audits of the same images side by side, with paired differences."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from skindeep.core import errors
from skindeep.core.folders import FORMATS, Json, PathLike, as_json, claim, write_json
from skindeep.core.hardware import derive_seed
from skindeep.core.messages import warn
from skindeep.core.privacy import without_paths
from skindeep.core.results import Result
from skindeep.core.rules import Rule, check_rules, parse_rules
from skindeep.core.version import __version__
from skindeep.measure.predictions_file import PREDICTIONS, read_predictions
from skindeep.report.compare import compare_text, write_compare_report
from skindeep.results.audit import AuditRecord
from skindeep.results.comparison import NamedAudit, differences, mismatches
from skindeep.results.ranking import rank
from skindeep.workflows.audit import AuditResult

Audit = PathLike | AuditResult


def compare(*audits: Audit | Iterable[Audit], out: PathLike | None = None, require: Iterable[str] = ()) -> Result:
    """Set audits of the same images side by side, and rank them. Paired differences are each minus the first.

    Args:
        audits: Two or more audit folders or results of `audit`, one by one or as a list.
        out: The folder for `compare.json` and `report.html`. Without it, nothing is written.
        require: Rules such as "differences.shifts.night.accuracy.low>=0". `result.passed` says whether all held.

    Example:
        >>> import skindeep, torch
        >>> data = [(torch.eye(2)[label].view(1, 1, 2) / level, label) for label in (0, 1) for level in range(1, 9)]
        >>> right, wrong = torch.nn.Flatten(), torch.nn.Sequential(torch.nn.Softmin(3), torch.nn.Flatten())
        >>> audits = [skindeep.audit(model, data, probes=[]) for model in (wrong, right)]
        >>> skindeep.compare(audits).to_dict()["differences"]["clean"]["accuracy"]["value"]
        1.0
    """
    given = [one for item in audits for one in ([item] if isinstance(item, str | os.PathLike | AuditResult) else item)]
    errors.require(len(given) >= 2, f"compare needs at least two audits, found {len(given)}.")
    rules = parse_rules(require)
    with claim(out, "compare") as output:
        opened = [open_audit(one, name) for one, name in zip(given, _names(given), strict=True)]
        content = without_paths(as_json(_comparison(opened, rules)))
        if output:
            output.expect(audits=[derive_seed(audit.record.tree | {"rules": None}) for audit in opened])
            _write(content, output.path)
        return Result(
            content,
            output.path if output else None,
            _text=partial(compare_text, content),
            _report=partial(_write, content),
        )


def _write(content: Json, folder: Path) -> None:
    write_json(folder / "compare.json", content)
    write_compare_report(folder)


def open_audit(audit: Audit, name: str) -> NamedAudit:
    if isinstance(audit, AuditResult):
        return NamedAudit(name, audit.record, audit.observations)
    folder = Path(audit).expanduser()
    record = AuditRecord.read(folder)
    return NamedAudit(name, record, read_predictions(folder / PREDICTIONS, record.threshold))


def _names(audits: list[Any]) -> list[str]:
    """The shortest tails of the paths that tell the audits apart."""
    paths = [Path((a.out or a.record.model.name) if isinstance(a, AuditResult) else a) for a in audits]
    paths = [path.relative_to(path.anchor) for path in paths]
    for depth in range(1, 1 + max(len(path.parts) for path in paths)):
        if len(set(names := ["/".join(path.parts[-depth:]) or "." for path in paths])) == len(paths):
            return names
    return [f"{path.name} ({number})" for number, path in enumerate(paths, 1)]


def _comparison(audits: list[NamedAudit], rules: list[Rule]) -> Json:
    against_first = [differences(audits[0], audit) for audit in audits[1:]]
    warnings = [f"{audit.name}: {warning}" for audit in audits for warning in audit.record.warnings]
    unlike = dict.fromkeys(warning for audit in audits[1:] for warning in mismatches(audits[0], audit))
    content: Json = {
        "format": FORMATS["compare"],
        "version": __version__,
        "ranking": rank(audits).to_json(),
        "differences": against_first[-1][0],
        "warnings": [*warnings, *map(warn, unlike)],
        "audits": [
            {"name": audit.name, **{k: v for k, v in audit.record.tree.items() if k != "samples"}, "differences": found}
            for audit, found in zip(audits, [None, *(found for found, _ in against_first)], strict=True)
        ],
    }
    outlines = [None, *(ranges for _, ranges in against_first)]
    entries = [
        entry | audit.outline() | {"differences": ranges}
        for entry, audit, ranges in zip(content["audits"], audits if rules else (), outlines, strict=False)
    ]
    check_rules(rules, content | {"differences": outlines[-1], "audits": entries})
    return content | {"rules": [rule.check(content) for rule in rules]}
