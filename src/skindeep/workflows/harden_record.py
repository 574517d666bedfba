"""`harden.json`: its content, and the outline of it that rules are checked against."""

from collections.abc import Sequence

from skindeep.core.estimate import Estimate
from skindeep.core.folders import FORMATS, Json
from skindeep.core.rules import COUNT, SHARE, SIGNED_SHARE
from skindeep.core.version import __version__
from skindeep.measure.catalog import catalog
from skindeep.measure.comparison import NamedAudit, difference_outline, differences
from skindeep.measure.metrics import Scope
from skindeep.measure.verdict import judge
from skindeep.workflows.audit import AuditPlan, audit_outline

_GAINS = ("difference", "after_vs_before", "control_vs_before")


def harden_content(audits: Sequence[NamedAudit], cure: Json, warnings: Sequence[str]) -> Json:
    before, control, after = audits
    verdict, against_before = judge(before, control, after), differences(before, after)[0]
    gains = zip(_GAINS, (verdict.over_control, verdict.over_before, verdict.control_over_before), strict=True)
    losses = [loss._asdict() | {"difference": loss.difference.to_json()} for loss in verdict.losses]
    return {
        "format": FORMATS["harden"],
        "version": __version__,
        "recommended": verdict.recommended,
        "beat_control": verdict.beat_control,
        "evidence": {"kind": verdict.kind, "names": verdict.names} | {key: gain.to_json() for key, gain in gains},
        "clearly_worse": {"count": len(losses), "figures": losses},
        "clean_cost": Estimate.from_json(against_before["clean"]["accuracy"]).negated().to_json(),
        "cure": cure,
        "differences": {"after_vs_control": differences(control, after)[0], "after_vs_before": against_before},
        "warnings": list(dict.fromkeys([*before.summary["warnings"], *warnings])),
        **{audit.name: audit.summary for audit in audits},
    }


def harden_outline(scope: Scope, exam: AuditPlan) -> Json:
    gain, changes = SIGNED_SHARE.with_interval(), difference_outline(catalog(scope, exam.probes))
    return {
        "recommended": "",
        "beat_control": SHARE,
        "evidence": dict.fromkeys(_GAINS, gain),
        "clearly_worse": {"count": COUNT},
        "clean_cost": gain,
        "cure": {"steps": COUNT, "views": COUNT},
        "differences": {"after_vs_control": changes, "after_vs_before": changes},
        **dict.fromkeys(("before", "control", "after"), audit_outline(scope, exam)),
    }
