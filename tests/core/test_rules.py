import pytest

from skindeep import InputError
from skindeep.core.rules import COUNT, SHARE, SIGNED_SHARE, Range, check_rules, parse_rules

RESULT = {
    "gap": 0.1,
    "clean": {"accuracy": 0.9, "interval": [0.85, 0.95]},
    "probes": {"radial:r=4": {"drop": 0.5, "25": {"drop": 0.7}}, "radial:r=4.25": {"drop": 0.2}},
    "reliance": None,
    "flagged": True,
    "auroc": {"value": 0.7, "low": 0.6, "high": 0.8},
    "device": "cpu",
}


@pytest.mark.parametrize(
    ("rule", "value", "passed"),
    [
        ("gap<=0.1", 0.1, True),
        ("gap>=0.1", 0.1, True),
        ("gap <= 0.09", 0.1, False),
        ("gap>=-1e-3", 0.1, True),
        ("clean.interval.0>=0.9", 0.85, False),
        ("probes.radial:r=4.25.drop<=0.2", 0.2, True),
        ("probes.radial:r=4.drop<=0.2", 0.5, False),
        ("reliance.color.pull<=1", None, False),
        ("reliance.color.pull>=-1", None, False),
        ("flagged<=0", True, False),
        ("auroc>=0.7", 0.7, True),
        ("auroc.low>=0.7", 0.6, False),
        ("clean.absent>=0", None, False),
    ],
)
def test_a_rule_finds_its_value(rule, value, passed):
    outcome = parse_rules(rule)[0].check(RESULT)
    assert ("needs" in outcome) == (value is None)
    assert (outcome["rule"], outcome["value"], outcome["passed"]) == (rule, value, passed)


def test_a_rule_without_evidence_gives_the_nearest_need():
    result = {"needs": "far", "a": {"needs": "near", "x": None, "y": 0}, "b": {"x": None, "needs": {"x": 1}}}
    outcomes = [rule.check(result) for rule in parse_rules(["a.x<=0", "a.absent<=0", "b.x<=0", "a.y<=0"])]
    assert [outcome.get("needs") for outcome in outcomes] == ["near", "near", "far", None]


def test_a_figure_on_training_images_proves_nothing():
    result = {"seen_in_training": True, "clean": {"x": 1}, "shift": {"seen_in_training": False, "x": 1}}
    seen, unseen = (rule.check(result) for rule in parse_rules(["clean.x>=1", "shift.x>=1"]))
    assert not seen["passed"] and "trained on" in seen["needs"] and unseen["passed"]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("gap", "in quotes"),
        ("gap<0.1", "PATH<=NUMBER"),
        ("gap<=10%", "a number"),
        ("gap<=nan", "a number"),
        ("clean.acuracy>=0", "Did you mean 'accuracy'"),
        ("clean>=0", "Add one of: accuracy, interval"),
        ("gap.value<=1", "drop 'value'"),
        ("device<=1", "does not end at a number"),
    ],
)
def test_a_bad_rule_names_its_fault(rule, message):
    with pytest.raises(InputError, match=message):
        check_rules(parse_rules([rule]), RESULT)


OUTLINE = {"drop": SIGNED_SHARE, "auroc": SHARE.with_interval(), "images": COUNT, "errors": Range(0, 1, nested=True)}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("drop<=20", "can never fail, since drop lies from -1 to 1. Figures are fractions"),
        ("auroc.low>=90", "can never hold"),
        ("auroc>=-0.1", "can never fail"),
        ("images>=-1", "images is at least 0"),
        ("errors.0.2<=5", "can never fail"),
    ],
)
def test_a_bound_outside_the_figures_range_is_refused(rule, message):
    with pytest.raises(InputError, match=message):
        check_rules(parse_rules(rule), OUTLINE)


def test_a_bound_at_the_end_of_the_range_is_allowed_only_if_it_can_fail():
    check_rules(parse_rules(["drop<=0", "auroc>=1", "images>=500"]), OUTLINE)
    for rule in ("drop<=1", "auroc.low>=0", "images>=0"):
        with pytest.raises(InputError, match="can never fail"):
            check_rules(parse_rules(rule), OUTLINE)
