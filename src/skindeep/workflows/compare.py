"""`compare`: audits of the same images side by side, with paired differences."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skindeep.core import errors
from skindeep.core.folders import FORMATS, PathLike, as_json, claim, read_result, write_json
from skindeep.core.hardware import derive_seed
from skindeep.core.messages import warn
from skindeep.core.results import Result
from skindeep.core.rules import check_rules, parse_rules
from skindeep.core.version import __version__
from skindeep.measure.comparison import Audited, differences
from skindeep.measure.observations import read_predictions
from skindeep.report.compare import compare_text, write_compare_report
from skindeep.workflows.audit import PREDICTIONS, AuditResult

Audit = PathLike | AuditResult


def compare(*audits: Audit | Iterable[Audit], out: PathLike | None = None, require: Iterable[str] = ()) -> Result:
    """Compare audit folders, or results of `audit`, given one by one or as a list. Differences are last minus first."""
    given = [one for item in audits for one in ([item] if isinstance(item, str | os.PathLike | AuditResult) else item)]
    errors.require(len(given) >= 2, f"compare needs at least two audits, found {len(given)}.")
    rules = parse_rules(require)
    with claim(out, "compare") as output:
        opened = [open_audit(one, name) for one, name in zip(given, _names(given), strict=True)]
        content = comparison(opened)
        check_rules(rules, content)
        content = as_json(content | {"rules": [rule.check(content) for rule in rules]})
        if output:
            output.expect(audits=[derive_seed(audit.summary | {"rules": None}) for audit in opened])
            write_json(output.path / "compare.json", content)
            write_compare_report(output.path)
        return Result(content, output.path if output else None, _text=compare_text)


def open_audit(audit: Audit, name: str) -> Audited:
    if isinstance(audit, AuditResult):
        return Audited(name, audit.to_dict(), audit._sets)
    folder = Path(audit).expanduser()
    return Audited(name, read_result(folder, "audit"), read_predictions(folder / PREDICTIONS))


def _names(audits: list[Any]) -> list[str]:
    """The shortest tails of the paths that tell the audits apart."""
    paths = [Path((a.out or a.to_dict()["model"]["name"]) if isinstance(a, AuditResult) else a) for a in audits]
    for depth in range(1, 1 + max(len(path.parts) for path in paths)):
        if len(set(names := ["/".join(path.parts[-depth:]) or "." for path in paths])) == len(paths):
            return names
    return [f"{path.name} ({number})" for number, path in enumerate(paths, 1)]


def comparison(audits: list[Audited]) -> dict[str, Any]:
    first, last = audits[0], audits[-1]
    against_first = [None, *(differences(first, audit) for audit in audits[1:])]
    warnings = [f"{audit.name}: {warning}" for audit in audits for warning in audit.summary["warnings"]]
    for audit, other in ((first, last), (last, first)):
        lone = [spec for spec, entry in audit.summary["probes"].items() if other.spelling_of(entry) is None]
        lone += [name for name in audit.summary["shifts"] if name not in other.summary["shifts"]]
        if lone:
            warnings.append(warn(f"Only {audit.name} has {errors.some(lone)}, so there is no difference for that."))
    return {
        "format": FORMATS["compare"],
        "version": __version__,
        "differences": against_first[-1],
        "warnings": warnings,
        "audits": [
            {"name": audit.name, **{k: v for k, v in audit.summary.items() if k != "samples"}, "differences": found}
            for audit, found in zip(audits, against_first, strict=True)
        ],
    }
