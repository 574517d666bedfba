"""What to run after an audit. It names only what works for that model."""

import shlex
from collections.abc import Sequence

from skindeep.report.first_screen import Advice
from skindeep.results.audit import AuditRecord

_ADD_SHIFT = "Next, add --shift NAME=DATA, with labelled images from another camera, site or season."
_CURE = "Next, train that out, and test the cure against a control:"
_LEARN = "Next, let harden learn from half of the site's images, and test the gain on the rest:"


def advice(audit: AuditRecord, has_fault: bool, fallen: Sequence[str] = ()) -> Advice | None:
    """`fallen` names the shifts on which the model falls, the worst first."""
    asked = audit.request
    if not (has_fault and asked.advice):
        return None if audit.shifts else Advice(_ADD_SHIFT)
    if not asked.trainable:
        return Advice("This form of the model cannot be trained. To cure it, start from the network's own code.")
    purpose, notes = _LEARN if fallen else _CURE, []
    if any(finding.counted_status.flagged for finding in audit.findings):
        notes.append("If a cue is real evidence in your task, leave it alone with --keep CUE.")
    if not audit.shifts:
        notes.append("The best proof is --shift NAME=DATA, with images from another camera, site or season.")
    if asked.flags is None:
        elsewhere = [f"site=shifts[{fallen[0]!r}]"] if fallen else ["shifts=shifts"] * bool(audit.shifts)
        notes.insert(0, "Add the keywords that described the model to this audit. Flags are keywords in Python.")
        return Advice(purpose, f"skindeep.harden(model, training_data, {', '.join(['val=data', *elsewhere])})", notes)
    words = ["skindeep", "harden", audit.model.name, "TRAINING_DATA", "--val", audit.main.source]
    if fallen:
        words += ["--site", audit.shifts[fallen[0]].source]
    else:
        words += [word for name, shift in audit.shifts.items() for word in ("--shift", f"{name}={shift.source}")]
    words += [word for finding in audit.findings if finding.kept for word in ("--keep", finding.cue)]
    return Advice(purpose, shlex.join([*words, *asked.flags, "--out", "hardened"]), notes)
