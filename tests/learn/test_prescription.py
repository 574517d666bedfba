from dataclasses import replace

import pytest
from torch import nn

from skindeep.learn.findings import CUES
from skindeep.learn.methods import parse_method
from skindeep.learn.methods.cure import Cure
from skindeep.learn.prescription import Situation, fine_tuning, is_uneven, prescribe
from tests.learn.tiny import make_loop

SMALL, PRETRAINED = Situation(), Situation(pretrained=True)
NOTHING = Cure(color=False, texture=False, light=True)
STRONG = {"spare": False, "resurface": False}
BOX = (0.0, 0.75, 0.125, 1.0)


def audit(**pulls):
    """A tuple is the pull over all images, and then that in each class."""

    def entry(pull):
        pull, *own = pull if isinstance(pull, tuple) else (pull, 0)
        classes = {str(i): {"pull": x, "interval": [x - 0.2, 1], "flagged": x > 0.3} for i, x in enumerate(own)}
        return {"pull": pull, "flagged": pull and pull > 0.15, "per_class": classes}

    entries = {cue: entry(pulls.get(cue, 0)) for cue in (*CUES, "grain")}
    entries["texture"]["grain"], entries["patch"]["box"] = entries.pop("grain"), BOX
    return {"reliance": entries}


def cure(found, situation, keep=(), scan=None):
    return parse_method(prescribe(found, scan, keep, situation).method).methods[0]


@pytest.mark.parametrize(
    ("pulls", "keep", "expected"),
    [
        ({"color": 0.9}, [], Cure(color=True, texture=False)),
        ({"texture": 0.9}, [], Cure(color=False, texture=True)),
        ({"color": 0.2, "texture": 0.9}, [], Cure(color=True, texture=True)),
        ({"color": 0.2}, [], Cure(color=True, texture=False, gentle=True)),
        ({}, [], Cure(color=False, texture=True, gentle=True)),
        ({"color": None, "texture": None}, [], Cure(color=False, texture=True, gentle=True)),
        ({"color": 0.9, "texture": 0.2}, ["color"], Cure(color=False, texture=True, gentle=True)),
        ({"texture": 0.9}, ["texture"], Cure(color=True, texture=False, gentle=True)),
        ({"color": 0.9, "border": 0.3, "texture": (0, 0.5)}, [], Cure(color=True, texture=False)),
        ({"border": 0.6}, [], Cure(color=False, texture=False, border=True)),
        ({"patch": (0.1, 0.6)}, [], Cure(color=False, texture=False, patch=BOX)),
        ({}, ["color", "texture"], NOTHING),
    ],
)
def test_a_small_networks_cure_follows_the_findings_and_spares_a_kept_cue(pulls, keep, expected):
    found = cure(audit(**pulls), SMALL, keep)
    assert found == expected and not found.perturbs() & set(keep)


@pytest.mark.parametrize(
    ("pulls", "situation", "expected"),
    [
        ({"patch": (0.05, 0.4)}, PRETRAINED, STRONG | {"patch": BOX}),
        ({"border": 0.2}, PRETRAINED, {"border": True, "resurface": False}),
        ({"border": (0.05, 0.8, 0)}, PRETRAINED, STRONG | {"border": True}),  # in a rare class, one of two
        ({"border": (0.2, 0.8, 0.6, *[0.1] * 10)}, PRETRAINED, {"border": True, "resurface": False}),
        ({"border": (0.1, 1, *[0] * 11)}, PRETRAINED, STRONG | {"border": True}),
        ({"border": 0.9, "color": 0.7}, PRETRAINED, STRONG | {"border": True}),
        ({"grain": 0.6}, PRETRAINED, STRONG | {"grain": True}),
        ({"background": 0.6}, PRETRAINED, STRONG | {"border": True}),
        ({"background": 0.6}, replace(PRETRAINED, masks=True), STRONG | {"background": True}),
        ({"color": 0.3}, PRETRAINED, {"cast": True}),
        ({"color": 0.9}, PRETRAINED, STRONG | {"color": True, "cast": True}),
        ({}, replace(PRETRAINED, gray=True), {"tint": False}),
    ],
)
def test_each_finding_adds_its_own_cure_to_that_of_a_sound_pretrained_model(pulls, situation, expected):
    usual = cure(audit(), PRETRAINED)
    assert cure(audit(**pulls), situation) == replace(usual, **expected) != usual


@pytest.mark.parametrize("kept", CUES)
def test_no_kept_cue_is_changed_whatever_is_flagged(kept):
    everything = audit(**dict.fromkeys((*CUES, "grain"), 0.9))
    assert kept in cure(everything, replace(PRETRAINED, masks=True)).perturbs()
    assert kept not in cure(everything, replace(PRETRAINED, masks=True), [kept]).perturbs()


@pytest.mark.parametrize(("cue", "swap"), [("file", "grain"), ("border", "border")])
def test_a_finding_of_the_scan_is_cured_even_for_one_class(cue, swap):
    cues = {
        key: {"flagged": False, "flagged_classes": ["cat"] * (key == cue), "title": key} for key in ("file", "border")
    }
    assert getattr(cure(audit(), PRETRAINED, scan={"cues": cues}), swap) and not getattr(
        cure(audit(), PRETRAINED), swap
    )


def test_only_the_cure_evens_out_groups_and_both_even_out_classes():
    grouped, uneven = (
        prescribe(audit(), None, [], replace(PRETRAINED, **given))
        for given in ({"groups": ("site",)}, {"uneven": True})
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
