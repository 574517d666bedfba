import pytest

from skindeep import InputError
from skindeep.core.rules import parse_rules

RESULT = {
    "gap": 0.1,
    "clean": {"accuracy": 0.9, "interval": [0.85, 0.95]},
    "probes": {"radial:r=4": {"drop": 0.5, "25": {"drop": 0.7}}, "radial:r=4.25": {"drop": 0.2}},
    "reliance": None,
    "flagged": True,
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
    ],
)
def test_a_rule_finds_its_value(rule, value, passed):
    assert parse_rules(rule)[0].check(RESULT) == {"rule": rule, "value": value, "passed": passed}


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
        parse_rules([rule])[0].check(RESULT)
