"""The audit's first lines, which join the data's scan and the model's pulls."""

import numpy as np
import pytest
from PIL import Image
from torch import nn

import skindeep
from skindeep.core.estimate import Estimate
from skindeep.measure.probes.base import Cue
from skindeep.report.shortcuts import shortcut_sentences


def cue(name, pull=0.0, flagged=False, classes=(), undecided=False, **more):
    return Cue(name, Estimate(pull), flagged, classes, undecided, f"<{name}>", False, **more)


def lines(cues, **offered):
    entries = {
        name: {"title": f"the {name}", "carries_object": carries, "cause": f"[{name}]", "flagged": True}
        | {"status": "flagged", "balanced_accuracy": {"value": 0.9}}
        for name, carries in offered.items()
    }
    audit = {"scan": {"chance": 0.5, "cues": entries, "groups": {}}, "data": {}, "shifts": {}}
    return list(shortcut_sentences(cues, audit))


@pytest.mark.parametrize(
    ("color", "lead"),
    [
        ({"flagged": True}, "The model leans on color."),
        ({"classes": ["cat"]}, "The model leans on color for some classes."),
        ({"undecided": True}, "The model may lean on color: these images do not settle it."),
        ({"untested": "the images are gray"}, "These images cannot show whether the model leans on color."),
        ({}, "There is no strong sign that the model tells classes apart by color or texture."),
    ],
)
def test_the_lead_says_no_more_than_was_measured(color, lead):
    found = lines([cue("color", 0.1, **color), cue("texture")])
    assert found[0] == lead and ("not always a fault" in found[-1]) == ("The model leans" in lead)
    (untested,) = [line for line in found if line.startswith("Not tested")]
    assert "--shift" in untested and ("color, as the images are gray" in untested) == ("untested" in color)


def test_a_cue_that_the_data_offers_and_the_model_takes_comes_first():
    cues = [cue("color", 0.6, True, scanned_as=["color"]), cue("the border", 0.3, True, scanned_as=["border"])]
    lead, border, color, *_ = lines(cues, color=True, border=False)
    assert (
        lead == "The model leans on the border and color. The data offers a shortcut: the border tells classes apart."
    )
    assert border.startswith("<the border> In the data, the border alone gives 90.0%") and border.endswith("[border]")
    assert color.endswith("[color] That may be the object itself.")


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
    assert lead.startswith("The data offers a shortcut: the file") and "no strong sign" not in lead
    assert not result.passed and "image is 24×24" in str(result)
