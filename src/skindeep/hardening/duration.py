"""Saying how long a hardening will take, before it does."""

import sys

from skindeep.core.hardware import pick_precision
from skindeep.hardening.choose import trial_steps
from skindeep.hardening.prepare import Case
from skindeep.learn.duration import estimate_seconds, roughly
from skindeep.models.teacher import Teacher

# An audit shows the model each image about so often, and those of its sample so much more often.
_PASSES, _SAMPLE_PASSES, _SAMPLE = 5, 12, 1000
_USUAL_TRIALS = 3


def announce_duration(case: Case) -> None:
    exam, views = case.exam, (2 * case.steps + _USUAL_TRIALS * trial_steps(case)) * case.batch_size
    held_out, *shifted = (min(len(images), exam.limit or len(images)) for images in exam.sets.values())
    audited = sum(shifted) + (1 + _PASSES) * held_out + _SAMPLE_PASSES * min(held_out, _SAMPLE)
    precision = pick_precision(case.settings.get("precision", "auto"), exam.device, training=True)
    duration = roughly(estimate_seconds(case.student, precision, views, 3 * audited))
    more = ", and the teacher's pass over the images" * isinstance(case.teacher, Teacher)
    print(f"Three audits and two fine-tunings will take {duration} on this {exam.device.type}{more}.", file=sys.stderr)
