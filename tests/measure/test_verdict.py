"""Three models whose every answer is scripted, so that the right verdict is known."""

import pytest
import torch
from torch import nn

import skindeep
from skindeep.results.hardening import MODELS, Verdict
from skindeep.results.verdict import decide
from skindeep.workflows.compare import open_audit


class Scripted(nn.Module):
    """An image's number is in its pixels."""

    def __init__(self, answers, classes):
        super().__init__()
        self.scores = 5 * torch.eye(classes)[answers]

    def forward(self, images):
        high, low = (255 * images[:, :2, 0, 0]).round().long().unbind(1)
        return self.scores[(256 * high + low) % len(self.scores)]


def verdict(clean, shifted=None, sizes=(100, 100), shift_sizes=None, held_out=("", "site"), classes=None, **options):
    """For each model, how many images of each class it gets right: the first ones. The rest go to the next class."""
    parts = [(sizes, clean), *([(shift_sizes or sizes, shifted)] if shifted else [])]
    count, sets, first = len(sizes), [], 0
    for own, _ in parts:
        places = [(label, rank) for label, size in enumerate(own) for rank in range(size)]
        sets.append([item(first + row, *place) for row, place in enumerate(places)])
        first += len(places)
    audits = []
    for model, name in enumerate(MODELS):
        answers = [
            label if rank < right[model][label] else (label + 1) % count
            for own, right in parts
            for label, size in enumerate(own)
            for rank in range(size)
        ]
        shifts = {"site": sets[1]} if shifted else {}
        result = skindeep.audit(Scripted(answers, count), sets[0], probes=[], shifts=shifts, **options)
        audits.append(open_audit(result, name))
    return decide(audits, held_out, classes or count, [])


def item(number, label, rank):
    pixels = torch.tensor([*divmod(number, 256), 0], dtype=torch.uint8).view(3, 1, 1).expand(3, 2, 2)
    return {"image": pixels, "label": label, "scanner": "a" if rank < 80 else "b"}


SAME = [(100, 100)] * 3


@pytest.mark.parametrize(
    ("right", "beat_control", "recommended"),
    [
        ((50, 50, 80), True, "after"),
        ((50, 80, 81), False, "control"),
        ((70, 71, 72), False, "before"),
        ((50, 51, 52), False, None),
        ((0, 0, 40), True, None),
        ((93, 10, 23), True, "before"),
    ],
)
def test_the_recommended_model_is_clearly_better_than_the_start(right, beat_control, recommended):
    found = verdict(SAME, [(count, count) for count in right])
    assert (found.beat_control, found.recommended) == (beat_control, recommended)
    assert found.evidence.after_vs_before.value == pytest.approx((right[2] - right[0]) / 100)
    assert Verdict.model_validate(found.to_json()) == found


def test_a_model_that_never_finds_the_rare_class_loses_though_its_accuracy_doubles():
    found = verdict([(90, 10), (90, 10), (90, 0)], [(37, 10), (37, 10), (90, 0)], sizes=(90, 10))
    assert (found.beat_control, found.recommended) == (False, "before")
    assert "lost most of the class 1 (100.0% before, 0.0% now)" in found.reason
    assert {(loss.than, loss.where) for loss in found.clearly_worse.figures} >= {
        ("before", "the class 1 in the shift site")
    }


@pytest.mark.parametrize("rare", [2, 40])
def test_a_gain_on_the_shift_does_not_pay_for_a_lost_class(rare):
    clean = [(40, 40, rare), (40, 40, rare), (40, 40, 0)]
    found = verdict(clean, [(10, 10, 0), (25, 25, 0), (40, 40, 0)], (40, 40, rare), (40, 40, 0))
    assert (found.beat_control, found.recommended) == (True, "control")


def test_a_control_that_lost_a_class_gives_way_to_a_cure_that_only_ties_with_it():
    found = verdict([(100, 100), (100, 20), (100, 100)], [(50, 50), (90, 50), (72, 72)])
    assert (found.beat_control, found.recommended) == (False, "after")


def test_a_class_that_only_the_shortcut_found_is_not_lost():
    assert verdict([(100, 100), (100, 100), (90, 45)], [(10, 10), (10, 10), (90, 45)]).recommended == "after"


@pytest.mark.parametrize(("right", "recommended"), [((45, 400), "after"), ((10, 380), None)])
def test_nor_is_one_that_was_the_answer_to_every_image_unless_its_f1_fell(right, recommended):
    assert verdict(SAME, [(100, 0), (100, 0), right], shift_sizes=(100, 400)).recommended == recommended


@pytest.mark.parametrize(("groups", "recommended"), [([], "after"), (["scanner"], "before")])
def test_a_gain_on_average_does_not_pay_for_the_worst_group(groups, recommended):
    """Past the first 80 of a class, images are from the other scanner. Its worst class falls from 55% to 30%."""
    found = verdict(SAME, [(256, 124), (256, 124), (400, 104)], shift_sizes=(400, 160), groups=groups)
    assert found.recommended == recommended


@pytest.mark.parametrize(("right", "recommended"), [(99, "after"), (96, "before"), (0, "before")])
def test_without_a_shift_nothing_is_proven_and_only_a_cheap_cure_ships(right, recommended):
    found = verdict([(100, 100), (100, 100), (right, right)])
    assert (found.beat_control, found.evidence.names, found.recommended) == (None, [], recommended)


def test_a_shift_that_is_not_held_out_takes_no_part():
    found = verdict([(100, 100), (100, 100), (90, 90)], [(50, 50), (50, 50), (100, 100)], held_out=[""])
    assert (found.beat_control, found.recommended) == (None, "before")


@pytest.mark.parametrize("options", [{"held_out": []}, {"classes": 3}])
def test_a_cure_does_not_ship_untested(options):
    found = verdict(SAME, **options)
    assert found.recommended == "before" and "was not tested" in found.reason


@pytest.mark.parametrize(("right", "recommended"), [(100, "after"), (60, "before")])
def test_a_shift_of_one_class_can_show_harm_but_no_gain(right, recommended):
    found = verdict(SAME, [(80, 0), (80, 0), (right, 0)], shift_sizes=(100, 0))
    assert (found.beat_control, found.recommended) == (None, recommended)


def test_without_a_shift_a_small_clear_loss_for_no_gain_does_not_ship():
    found = verdict([(1000, 1000), (1000, 1000), (985, 985)], sizes=(1000, 1000))
    assert found.recommended == "before" and "better in nothing" in found.reason


def test_a_large_loss_is_called_one():
    assert (
        "clearly worse than the starting model on site, by -29.0"
        in verdict(SAME, [(90, 90), (90, 90), (61, 61)]).reason
    )
