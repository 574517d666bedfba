import numpy as np
import pytest
import torch

import skindeep
from skindeep.measure.verdict import judge
from skindeep.report.harden import harden_text
from skindeep.workflows.compare import open_audit
from skindeep.workflows.harden_record import harden_content
from tests.measure.test_scores import Says

# 38 images of the rare class and 62 of the common one, then 100 of a shift.
LABELS = np.r_[np.arange(100) < 38, np.arange(100) % 2]
IMAGES = [(torch.full((3, 2, 2), row, dtype=torch.uint8), int(label)) for row, label in enumerate(LABELS)]


def audits(*right):
    """For each model: how many it gets right of the rare class, and of the shift."""
    for name, (rare, shifted) in zip(("before", "control", "after"), right, strict=True):
        is_right = np.r_[np.arange(38) < rare, np.ones(62, bool), np.arange(100) < shifted]
        model = Says(np.eye(2)[np.where(is_right, LABELS, 1 - LABELS)])
        yield open_audit(skindeep.audit(model, IMAGES[:100], probes=[], shifts={"site": IMAGES[100:]}), name)


@pytest.mark.parametrize(
    ("shifted", "recommended"),
    [((50, 50, 80), "after"), ((50, 80, 81), "control"), ((50, 51, 52), "before"), ((90, 40, 70), "before")],
)
def test_the_recommended_model(shifted, recommended):
    assert judge(*audits(*((33, count) for count in shifted))).recommended == recommended


def test_a_class_that_got_clearly_worse_is_named_in_the_first_line():
    cure = {"method": "cure", "steps": 1, "views": 1, "reasons": [], "kept": []}
    content = harden_content(list(audits((33, 50), (29, 50), (28, 80))), cure, [])
    (loss,) = content["clearly_worse"]["figures"]
    assert (loss["than"], loss["name"], loss["earlier"], loss["now"]) == ("before", "the class 1", 33 / 38, 28 / 38)
    assert harden_text(content).splitlines()[0].endswith("clearly worse than before on the class 1.")


def test_the_first_line_says_when_such_a_loss_is_in_a_shift():
    cure = {"method": "cure", "steps": 1, "views": 1, "reasons": [], "kept": []}
    content = harden_content(list(audits((33, 90), (33, 90), (33, 40))), cure, [])
    assert "the class 1 in the shift site" in harden_text(content).splitlines()[0]
