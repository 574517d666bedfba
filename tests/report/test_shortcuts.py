"""The audit's first lines, which join the data's scan and the model's findings."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import skindeep
from skindeep.cues.finding import Finding
from skindeep.report.shortcuts import shortcut_sentences
from skindeep.transforms.regions import depth
from tests.cues.test_finding import effect, of_class
from tests.measure.test_regions import audit, noise, painted


@pytest.mark.parametrize(
    ("color", "lead"),
    [
        ({"overall": effect(0.5)}, "The model leans on color."),
        ({"per_class": of_class(0.9, 0.1)}, "The model leans on color for some classes."),
        ({"overall": effect(0.1, 0.3)}, "The model may lean on color: these images do not settle it."),
        ({"changed": 0}, "The audit finds no reliance on texture. Other cues were not tested."),
        ({}, "The audit finds no reliance on color or texture. Other cues were not tested."),
    ],
)
def test_the_lead_says_no_more_than_was_measured(color, lead):
    findings = [replace(Finding("color", 0.05, effect(0)), **color), Finding("texture", 0.05, effect(0))]
    found = list(shortcut_sentences(findings, {"data": {}, "shifts": {}}))
    assert found[0] == lead and ("not always a fault" in found[-1]) == ("The model leans" in lead)
    (untested,) = [line for line in found if line.startswith("Not tested")]
    assert "--shift" in untested and ("color, since these images hardly differ" in untested) == ("changed" in color)


def test_a_cue_that_the_data_offers_and_the_model_takes_comes_first():
    labels, frame = torch.arange(96) % 2, depth(24, 24) < 0.2
    lead, border, color, *_ = str(audit(painted(noise(96, (24, 24)), labels, frame), labels, frame)).splitlines()
    assert lead.startswith("The model leans on the border and color. The data offers a shortcut: the border tells")
    assert "In the data, the border alone gives 100.0%" in border and color.endswith("That may be the object itself.")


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
