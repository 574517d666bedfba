from dataclasses import replace

import pytest
from torch import nn

from skindeep.cues import CUES
from skindeep.cues.finding import CLASS_THRESHOLD
from skindeep.learn.methods import parse_method
from skindeep.learn.prescription import Situation, fine_tuning, is_uneven, prescribe
from tests.cues.test_finding import effect
from tests.cues.test_finding import finding as measured
from tests.learn.tiny import make_loop

SMALL, PRETRAINED = Situation(), Situation(pretrained=True)
CURABLE = [name for name, cue in CUES.items() if cue.cure]
PATCH = "patch=0-0.75-0.125-1"


def audit(**effects):
    """A tuple is the effect over all images, and then that in each class."""

    def finding(name, sizes):
        overall, *own = sizes if isinstance(sizes, tuple) else (sizes,)
        classes = {str(label): effect(size, 0.2, CLASS_THRESHOLD) for label, size in enumerate(own)}
        details = {"box": (0.0, 0.75, 0.125, 1.0), "pictures": ["", ""], "surroundings": {"pull": 0}, "map": [[0]]}
        own = details if name == "patch" else {}
        return measured(name, overall, threshold=CUES[name].swap.threshold, per_class=classes, details=own)

    return [finding(name, effects.get(name, 0)) for name in CURABLE]


def keys(found, situation, keep=(), in_data=()):
    method = prescribe(found, in_data, keep, situation).method
    assert not parse_method(method).perturbs & set(keep)
    return {pair.removesuffix("=true") for pair in method.removeprefix("cure:").split(",") if "false" not in pair}


@pytest.mark.parametrize(
    ("effects", "keep", "expected"),
    [
        ({"color": 0.9}, [], {"color"}),
        ({"texture": 0.9}, [], {"texture"}),
        ({"color": 0.25, "texture": 0.9}, [], {"color", "texture"}),
        ({"color": 0.25}, [], {"color", "gentle"}),
        ({}, [], {"texture", "gentle"}),
        ({"color": 0.9, "texture": 0.2}, ["color"], {"texture", "gentle"}),
        ({"texture": 0.9}, ["texture"], {"color", "gentle"}),
        ({"color": 0.9, "border": 0.3}, [], {"color", "border"}),
        ({"color": 0.9, "texture": (0, 0.5, 0)}, [], {"color"}),
        ({"color": 0.5, "border": 0.6}, [], {"border"}),
        ({"patch": (0.1, 0.6, 0)}, [], {PATCH}),
        ({}, ["color", "texture"], {"light", "gentle"}),
    ],
)
def test_a_small_networks_cure_follows_the_findings_and_spares_a_kept_cue(effects, keep, expected):
    assert keys(audit(**effects), SMALL, keep) == expected


@pytest.mark.parametrize(
    ("effects", "masks", "expected"),
    [
        ({}, False, {"resurface", "spare"}),
        ({"patch": (0.05, 0.45, 0)}, False, {PATCH}),
        ({"border": 0.2}, False, {"border", "resurface", "spare"}),
        ({"border": (0.05, 0.8, 0)}, False, {"border"}),  # in a rare class, one of two
        ({"border": (0.2, 0.8, 0.6, *[0.1] * 10)}, False, {"border", "resurface", "spare"}),
        ({"border": (0.1, 1, *[0] * 11)}, False, {"border"}),
        ({"border": 0.9, "color": 0.7}, False, {"border"}),
        ({"grain": 0.6}, False, {"grain"}),
        ({"background": 0.6}, False, {"border"}),
        ({"background": 0.6}, True, {"background"}),
        ({"color": 0.3}, False, {"cast", "resurface", "spare"}),
        ({"color": 0.9}, False, {"color", "resurface"}),
        ({"tone": 0.25}, False, {"tone", "resurface"}),
    ],
)
def test_each_finding_adds_its_own_cure_to_the_general_changes_of_a_pretrained_model(effects, masks, expected):
    assert keys(audit(**effects), replace(PRETRAINED, masks=masks)) == expected | {"tint", "light", "focus"}


def test_gray_images_get_no_change_of_color():
    found = audit(background=0.3)
    assert keys(found, PRETRAINED) - keys(found, replace(PRETRAINED, gray=True)) == {"tint", "gray"}


@pytest.mark.parametrize("kept", CURABLE)
def test_no_kept_cue_is_changed_whatever_is_flagged(kept):
    everything, situation = audit(**dict.fromkeys(CURABLE, 0.8) | {kept: 0.9}), replace(PRETRAINED, masks=True)
    for keep in ([], [kept]):
        assert (kept in parse_method(prescribe(everything, [], keep, situation).method).perturbs) == (not keep)


def test_the_scan_adds_only_a_cue_that_cannot_be_the_object_and_a_flag_on_the_file_is_no_grain():
    usual = keys(audit(), PRETRAINED)
    assert keys(audit(), PRETRAINED, in_data=["file", "color", "spectrum"]) == usual
    assert keys(audit(), PRETRAINED, in_data=["border"]) - usual == {"border"}
    assert keys(audit(color=0.9), SMALL, in_data=["border"]) == {"color"}  # a cast tints the border too


def test_only_the_cure_evens_out_groups_and_both_even_out_classes():
    grouped, uneven = (
        prescribe(audit(), [], [], replace(PRETRAINED, **given)) for given in ({"groups": ("site",)}, {"uneven": True})
    )
    assert grouped.method.endswith("+balanced") and grouped.control == "trivialaugment"
    assert uneven.method.endswith("+balanced") and uneven.control == "trivialaugment+balanced"
    assert is_uneven("aaab") and not is_uneven("aab")


@pytest.mark.parametrize(("width", "rate"), [(10, 3e-3), (1000, 1e-3), (10_000, 1e-4)])
def test_larger_models_get_lower_rates_and_only_a_gentle_cure_goes_back(width, rate):
    model = make_loop().trainer.classifier
    model.network.append(nn.Linear(width, width, device="meta"))
    assert fine_tuning(model, gentle=False, pretrained=False)["lr"] == rate
    assert ["keep_start" in fine_tuning(model, gentle, False) for gentle in (True, False)] == [True, False]


def test_a_tone_of_the_whole_picture_gets_another_exposure_unless_tone_is_kept():
    found = [one.replacing(details={"surroundings": True}) for one in audit(tone=0.5)]
    assert keys(found, PRETRAINED) == {"exposure", "tint", "light", "focus"}
    assert "exposure" not in keys(found, PRETRAINED, keep=["tone"])


def test_a_found_background_gets_the_mild_cure_of_the_border_and_yields_to_tone():
    def flagged(cue, size, **details):
        return measured(cue, size, 0.05, 0.1, details=details)

    background, pretrained = flagged("background", 0.9, masks=["a picture"]), Situation(pretrained=True)
    alone, both = (
        prescribe(found, (), (), pretrained) for found in ([background], [background, flagged("tone", 0.95)])
    )
    assert alone.gentle and "border=true" in alone.method and "background" not in alone.method
    beside_border = prescribe([background, flagged("border", 0.2)], (), (), pretrained)
    assert "gray=true" in alone.method and beside_border.gentle and "gray=true" in beside_border.method
    assert not both.gentle and "tone=true" in both.method and "border" not in both.method
