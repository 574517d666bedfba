"""The audit's first lines, which join the data's scan and the model's findings."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import skindeep
from skindeep.report.findings import first_screen
from skindeep.report.shortcuts import no_flag
from skindeep.results.audit import AuditRecord
from skindeep.transforms.regions import depth
from tests.cues.test_finding import finding
from tests.measure.test_regions import audit, noise, painted


@pytest.mark.parametrize(
    ("color", "lead"),
    [
        ({"value": 0.1, "reach": 0.3}, "The model may lean on color: these images do not settle it."),
        ({"changed": 0}, "The audit finds no reliance on texture."),
        ({}, "The audit finds no reliance on color or texture."),
    ],
)
def test_the_lead_says_no_more_than_was_measured(color, lead):
    assert no_flag([finding("color", **color), finding("texture")]) == lead


def test_a_flag_for_one_class_and_an_untested_cue_are_named_as_such(full_audit):
    content = full_audit.to_dict() | {"shifts": {}}
    content["reliance"]["color"] |= {"overall_status": "clear"}
    content["reliance"]["texture"] |= {"changed": 0}
    screen = first_screen(AuditRecord.from_json(content))
    assert "The model leans on color for some classes." in [finding.headline for finding in screen.findings]
    assert "--shift" in screen.untested and "texture, since these images have hardly any" in screen.untested
    assert any("not always a fault" in line for line in screen.details)


def test_a_cue_that_cannot_be_the_object_comes_first():
    labels, frame = torch.arange(96) % 2, depth(24, 24) < 0.2
    result = audit(painted(noise(96, (24, 24)), labels, frame), labels, frame)
    border, color, *_ = str(result).splitlines()
    assert border.startswith("The model leans on the border.") and color.startswith("The model leans on color.")
    details = " ".join(first_screen(AuditRecord.from_json(result.to_dict())).details)
    assert "In the data, the border alone gives 100.0%" in details and "That may be the object itself." in details


def test_a_class_stored_at_another_size_is_never_an_all_clear(tmp_path):
    random = np.random.default_rng(0)
    for label, side in (("covid", 24), ("normal", 32)):
        (tmp_path / label).mkdir()
        for row in range(30):
            Image.fromarray(random.integers(256, size=(side, side, 3), dtype=np.uint8)).save(
                tmp_path / label / f"{row}.png"
            )
    blind = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 2), nn.Threshold(99, 0))
    options = {"probes": ["reliance"], "size": 8, "classes": ["covid", "normal"]}
    result = skindeep.audit(blind, tmp_path, require="scan.cues.file.flagged<=0", **options)
    lead = str(result).splitlines()[0]
    assert lead.startswith("The data offers a shortcut: the file") and "no reliance" not in lead
    assert not result.passed and "image is 24×24" in str(result)
