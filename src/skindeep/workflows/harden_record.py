"""`harden.json`: its content, its rules, and what it says against shipping a model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skindeep.core.estimate import Estimate
from skindeep.core.folders import FORMATS, Json, read_result
from skindeep.core.rules import COUNT, SHARE, SIGNED_SHARE, Rule
from skindeep.core.version import __version__
from skindeep.measure.catalog import catalog
from skindeep.measure.comparison import NamedAudit, difference_outline, differences
from skindeep.measure.metrics import Scope
from skindeep.measure.verdict import GAINS, MODELS, Choice, Verdict
from skindeep.workflows.audit_content import audit_outline
from skindeep.workflows.audit_plan import AuditPlan


def harden_content(audits: Sequence[NamedAudit], verdict: Verdict, cure: Json, warnings: Sequence[str]) -> Json:
    before, control, after = audits
    against_before = differences(before, after)[0]
    return {
        "format": FORMATS["harden"],
        "version": __version__,
        **verdict.to_json(),
        "clean_cost": Estimate.from_json(against_before["clean"]["accuracy"]).negated().to_json(),
        "cure": cure,
        "differences": {"after_vs_control": differences(control, after)[0], "after_vs_before": against_before},
        "warnings": list(dict.fromkeys([*before.summary["warnings"], *warnings])),
        **{audit.name: audit.summary for audit in audits},
    }


def harden_outline(scope: Scope, exam: AuditPlan) -> Json:
    gain, changes = SIGNED_SHARE.with_interval(), difference_outline(catalog(scope, exam.probes))
    gains = dict.fromkeys(GAINS, gain)
    return {
        "recommended": SHARE,
        "beat_control": SHARE,
        "evidence": gains | {"worst_group": dict.fromkeys(exam.columns.groups, gains)},
        "clearly_worse": {"count": COUNT},
        "clean_cost": gain,
        "alternative": {"better": SHARE, "gain": gain, "audit": audit_outline(scope, replace(exam, probes={}))},
        "cure": {"steps": COUNT, "views": COUNT},
        "differences": {"after_vs_control": changes, "after_vs_before": changes},
        **dict.fromkeys(MODELS, audit_outline(scope, exam)),
    }


def outcome_of(rule: Rule, content: Json, is_held_out: bool) -> Json:
    """To a rule, `recommended` is 1 if the hardened model is the one to ship."""
    judged = content | {"recommended": content["recommended"] == "after"}
    if rule.path != "beat_control":
        judged.pop("needs", None)
    if rule.path.startswith(("clean_cost", "clearly_worse")):
        judged["seen_in_training"] = not is_held_out
    return rule.check(judged)


def objection(content: Json, model: Choice, folder: Path | None) -> str | None:
    """Why `model` must not ship, and which one should. None for the recommended model."""
    verdict = Verdict.from_json(content)
    if verdict.recommended is None:
        return _no_verdict(folder)
    instead = {
        "before": f"Keep the starting model, {content['before']['model']['name']}.",
        "control": f"Export the control instead: {folder / 'control' if folder else 'result.control'}.",
        "after": f"Export the hardened model instead: {folder or 'result.model'}.",
    }
    sentences = [f"harden did not recommend {MODELS[model]}.", verdict.reason, instead[verdict.recommended]]
    return None if model == verdict.recommended else " ".join(filter(None, sentences))


def stored_objection(folder: Path) -> str | None:
    """For any folder. Only those of `harden`, and their controls, can have one."""
    places: dict[Choice, Path] = {"after": folder}
    if folder.resolve().name == "control":
        places["control"] = folder.resolve().parent
    for model, place in places.items():
        if (place / "harden.json").exists():
            return objection(read_result(place, "harden"), model, place)
        if _began_as_hardening(place):
            return _no_verdict(place)
    return None


def _began_as_hardening(folder: Path) -> bool:
    if (request := folder / ".request.json").is_file():
        return b'"command": "harden"' in request.read_bytes()
    return (folder / "run.json").exists() and (folder / "audits" / "before").is_dir()  # copied without hidden files


def _no_verdict(folder: Path | None) -> str:
    return f"{folder} holds no verdict. Repeat its harden command to get one, and until then keep the starting model."
