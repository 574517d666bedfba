"""From the fitted models to `harden.json`."""

from skindeep.core.estimate import Estimate
from skindeep.core.folders import FORMATS, Json
from skindeep.core.rules import Rule
from skindeep.core.version import __version__
from skindeep.hardening.alternative import try_alternative
from skindeep.hardening.audit import audit
from skindeep.hardening.choose import Choice
from skindeep.hardening.prepare import Case
from skindeep.measure.observations import MAIN
from skindeep.measure.probes import hardening_probes
from skindeep.results.comparison import NamedAudit, differences
from skindeep.results.hardening import MODELS, HardenRecord, Training
from skindeep.results.verdict import decide
from skindeep.workflows.train import TrainResult


def judge(case: Case, before: NamedAudit, choice: Choice, cured: TrainResult) -> tuple[HardenRecord, list[NamedAudit]]:
    stock, treatment, run = choice.control, choice.treatment, cured.to_dict()
    treated = [finding.cue for finding in treatment.treated]
    control = audit(case, "control", stock.model, probes=hardening_probes(treated), explains=False)
    after = audit(case, "after", cured.model, probes=hardening_probes(treated), explains=False)
    audits, models = [before, control, after], [case.start, stock.model, cured.model]

    shifts = before.record.shifts
    seen = [name for name, own in shifts.items() if own.seen_in_training or own.look_alikes.images >= own.images]
    held_out = [*[MAIN] * case.is_held_out, *(name for name in shifts if name not in seen)]
    verdict = decide(audits, held_out, case.classes, treated)
    best, names = [*MODELS].index(verdict.recommended or "before"), verdict.evidence.names
    against_before = differences(before, after)[0]
    record = HardenRecord(
        format=FORMATS["harden"],
        version=__version__,
        **verdict.field_values(),
        clean_cost=Estimate.from_json(against_before["clean"]["accuracy"]).negated(),
        cure=Training(
            method=run["settings"]["method"],
            control=stock.to_dict()["settings"]["method"],
            reasons=[*treatment.reasons],
            unlabelled=(treatment.site and treatment.site.unlabelled) or None,
            teacher=run["teacher"] and run["teacher"]["name"],
            steps=run["settings"]["steps"],
            views=run["views"],
            kept=case.kept,
            shifts_not_held_out=seen,
        ),
        remedies=[*choice.log.trials.values()],
        site=treatment.advice,
        differences={"after_vs_control": differences(control, after)[0], "after_vs_before": against_before},
        warnings=list(dict.fromkeys([*before.record.warnings, *run["warnings"], *case.warnings])),
        before=before.record,
        control=control.record,
        after=after.record,
        alternative=try_alternative(
            case, treatment, audits[best], models[best], names, bool(names) or case.is_held_out
        ),
    )
    return record.replacing(rules=[_outcome(rule, record, case.is_held_out) for rule in case.rules]), audits


def _outcome(rule: Rule, record: HardenRecord, is_held_out: bool) -> Json:
    """To a rule, `recommended` is 1 if the hardened model is the one to ship."""
    judged = record.to_json() | {"recommended": record.recommended == "after"}
    if rule.path != "beat_control":
        judged.pop("needs", None)
    if rule.path.startswith(("clean_cost", "clearly_worse")):
        judged["seen_in_training"] = not is_held_out
    return rule.check(judged)
