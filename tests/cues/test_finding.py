import pytest

from skindeep.core.estimate import Estimate
from skindeep.cues.finding import CLASS_THRESHOLD, Effect, Finding, Shortcuts, Status, read_finding, status_of
from skindeep.cues.wording import with_needs


def effect(value, reach=0.02, threshold=0.05):
    return Effect.of(Estimate(value, value - reach, value + reach), threshold, 100)


def finding(cue, value=0, reach=0.02, threshold=0.05, **given):
    own = effect(value, reach, threshold)
    measured = {"pull": own.pull, "interval": own.interval, "images": own.images, "overall_status": own.status}
    return with_needs(Finding(cue=cue, threshold=threshold, **{"title": cue} | measured | given))


def of_class(value, reach):
    return {"cat": effect(value, reach, CLASS_THRESHOLD), "dog": effect(0, 0.1, CLASS_THRESHOLD)}


@pytest.mark.parametrize(
    ("low", "high", "status", "flagged"),
    [
        (0.06, 0.3, "flagged", True),
        (-0.1, 0.09, "clear", False),
        (-0.1, 0.11, "undecided", None),
        (0.04, 1, "undecided", None),
        (None, None, "not tested", None),
    ],
)
def test_the_interval_against_the_margin_gives_the_status(low, high, status, flagged):
    found = status_of(Estimate(low, low, high), 0.05)
    assert (found, found.flagged) == (status, flagged)


@pytest.mark.parametrize(
    ("given", "status", "needed"),
    [
        ({"per_class": of_class(0.1, 0.3)}, Status.CLEAR, ""),
        ({"per_class": of_class(0.9, 0.1)}, Status.FLAGGED, ""),
        ({"per_class": of_class(0.9, 0.8)}, Status.UNDECIDED, "too few images show cat"),
        ({"per_class": {"cat": Effect()}}, Status.UNDECIDED, "too few images show cat"),
        ({"changed": 0.1}, Status.UNTESTED, "no backdrop or frame that differs"),
        ({"changed": 0.1, "per_class": of_class(0.9, 0.1)}, Status.FLAGGED, ""),
        ({"changed": 0.1, "per_class": of_class(0.9, 0.8)}, Status.UNDECIDED, "too few images show cat"),
        ({"parts": (finding("grain", 0.5),)}, Status.FLAGGED, ""),
        ({"parts": (finding("grain", 0.1, 0.2),)}, Status.UNDECIDED, "Give more images"),
    ],
)
def test_a_cue_without_an_overall_effect_is_clear_only_if_nothing_else_speaks_against_it(given, status, needed):
    found = finding("border", **given)
    assert found.status is status and needed in (found.needs or "") and bool(found.needs) == bool(needed)
    assert read_finding("border", found.to_json()) == found


@pytest.mark.parametrize(
    ("others", "flagged"),
    [
        ([], 0),
        ([finding("color", 0.5), finding("tone", 0.1, 0.2)], 1),
        ([finding("color", 0.5), finding("texture", 0.5, parts=(finding("grain", 0.5),))], 2),
        ([finding("color", 0.5, kept=True), finding("tone", 0.1, 0.2, kept=True)], 0),
        ([finding("texture", parts=(finding("grain", 0.5, kept=True),))], 0),
        ([finding("color", changed=0, applies=False)], 0),
        ([finding("tone", 0.1, 0.2)], None),
        ([finding("texture", 0.1, 0.2, parts=(finding("grain", 0.5, kept=True),))], None),
        ([finding("mark", images=0, overall_status=Status.UNTESTED)], None),
        ([finding("color", title="")], None),  # from an earlier release
    ],
)
def test_the_count_of_shortcuts_is_zero_only_if_every_cue_that_counts_is_clear(others, flagged):
    found = Shortcuts.of([finding("border"), *others])
    assert found.flagged == flagged and bool(found.needs) == (flagged is None)


@pytest.mark.parametrize(
    ("low", "high", "images", "status"),
    [
        (0.045, 0.11, 1000, "clear"),
        (0.045, 0.11, 500, "undecided"),
        (0.051, 0.11, 1000, "flagged"),
        (0, 0.13, 1000, "undecided"),
    ],
)
def test_a_thousand_independent_images_settle_an_effect_that_lies_near_the_threshold(low, high, images, status):
    assert Effect.of(Estimate((low + high) / 2, low, high), 0.05, images).status == status


@pytest.mark.parametrize(
    ("value", "images", "bearing"), [(0.23, 90, "clear"), (0.23, 30, "undecided"), (0.27, 90, "undecided")]
)
def test_a_class_of_many_images_has_the_tolerance_of_its_cue(value, images, bearing):
    found = Effect.of(Estimate(value, value - 0.11, value + 0.11), CLASS_THRESHOLD, images)
    assert (found.status, found.bearing(0.05, CLASS_THRESHOLD)) == ("undecided", bearing)
