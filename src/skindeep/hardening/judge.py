"""From the fitted models to `harden.json`."""

from collections.abc import Sequence

from skindeep.core.estimate import Estimate
from skindeep.core.folders import FORMATS, Json
from skindeep.core.rules import Rule
from skindeep.core.version import __version__
from skindeep.hardening.alternative import try_alternative
from skindeep.hardening.audit import audit
from skindeep.hardening.prepare import Case
from skindeep.learn.prescription import Prescription
from skindeep.measure.observations import MAIN
from skindeep.measure.probes import hardening_probes
from skindeep.results.comparison import NamedAudit, differences
from skindeep.results.hardening import MODELS, HardenRecord, Training
from skindeep.results.verdict import decide
from skindeep.workflows.train import Plan, TrainResult


def judge(
    case: Case, before: NamedAudit, plan: Plan, cure: Prescription, fitted: Sequence[TrainResult]
) -> HardenRecord:
    (cured, stock), treated = fitted, [finding.cue for finding in cure.findings]
    models, probes = (case.start, stock.model, cured.model), hardening_probes(treated)
    control, after = (
        audit(case, "control", stock.model, probes=probes),
        audit(case, "after", cured.model, probes=probes),
    )
    audits, run = [before, control, after], cured.to_dict()
    seen = [name for name, scores in before.record.shifts.items() if scores.seen_in_training]
    held_out = [name for name in case.exam.sets if (case.is_held_out if name == MAIN else name not in seen)]
    verdict = decide(audits, held_out, case.classes, treated)
    best, against_before = [*MODELS].index(verdict.recommended or "before"), differences(before, after)[0]
    record = HardenRecord(
        format=FORMATS["harden"],
        version=__version__,
        **dict(verdict),
        clean_cost=Estimate.from_json(against_before["clean"]["accuracy"]).negated(),
        cure=Training(
            method=run["settings"]["method"],
            control=cure.control,
            reasons=cure.reasons,
            unlabelled=run["unlabelled"] and run["unlabelled"]["images"],
            teacher=run["teacher"] and run["teacher"]["name"],
            steps=run["settings"]["steps"],
            views=run["views"],
            kept=case.kept,
            shifts_not_held_out=seen,
        ),
        differences={"after_vs_control": differences(control, after)[0], "after_vs_before": against_before},
        warnings=list(dict.fromkeys([*before.summary["warnings"], *run["warnings"], *case.warnings])),
        **{one.name: one.summary for one in audits},
        alternative=try_alternative(case, plan, audits[best], models[best], verdict.evidence.names),
    )
    return record.model_copy(update={"rules": [_outcome(rule, record, case.is_held_out) for rule in case.rules]})


def _outcome(rule: Rule, record: HardenRecord, is_held_out: bool) -> Json:
    """To a rule, `recommended` is 1 if the hardened model is the one to ship."""
    judged = record.to_json() | {"recommended": record.recommended == "after"}
    if rule.path != "beat_control":
        judged.pop("needs", None)
    if rule.path.startswith(("clean_cost", "clearly_worse")):
        judged["seen_in_training"] = not is_held_out
    return rule.check(judged)
