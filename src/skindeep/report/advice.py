"""What to run after an audit. It names only what works for that model."""

import shlex

from skindeep.report.first_screen import Advice
from skindeep.results.audit import AuditRecord

_PURPOSE = "Next, train that out, and test the cure against a control:"
_ADD_SHIFT = "Next, add --shift NAME=DATA, with labelled images from another camera, site or season."


def advice(audit: AuditRecord, has_fault: bool) -> Advice | None:
    asked = audit.request
    if not (has_fault and asked.advice):
        return None if audit.shifts else Advice(_ADD_SHIFT)
    if not asked.trainable:
        return Advice("This form of the model cannot be trained. To cure it, start from the network's own code.")
    notes = ["If a cue is real evidence in your task, leave it alone with --keep CUE."]
    if not audit.shifts:
        notes.append("The best proof is --shift NAME=DATA, with images from another camera, site or season.")
    if asked.flags is None:
        keywords = ["val=data", *(["shifts=shifts"] if audit.shifts else [])]
        notes.insert(0, "Add the keywords that described the model to this audit. Flags are keywords in Python.")
        return Advice(_PURPOSE, f"skindeep.harden(model, training_data, {', '.join(keywords)})", notes)
    words = ["skindeep", "harden", audit.model.name, "TRAINING_DATA", "--val", audit.main.source]
    for name, shift in audit.shifts.items():
        words += ["--shift", f"{name}={shift.source}"]
    return Advice(_PURPOSE, shlex.join([*words, *asked.flags, "--out", "hardened"]), notes)
