import pytest

from skindeep.causes import Cause, Explanation
from skindeep.core.estimate import Estimate
from skindeep.report.causes import why


def about(value, reach=0.04):
    return Estimate(value, value - reach, value + reach)


def told(**fields):
    highlight = why(Explanation(**{"fall": about(0.5)} | fields))
    return f"{highlight.headline} {highlight.evidence}".strip()


def backdrop(value, reach=0.04):
    return Cause(trait="backdrop", recovered=about(value, reach), description="It is black.")


@pytest.mark.parametrize(
    ("gain", "words"),
    [(0.37, "37 of the 50 points."), (0.52, "all 50 points."), (0.1, "10 of the 50 points. The rest lies deeper")],
)
def test_a_gain_is_set_against_the_fall(gain, words):
    text = told(causes=[backdrop(gain)], explained=about(gain))
    assert text.startswith(f"It is black. Repainting it wins back {words}")
    assert ("deeper" in text) == (gain < 0.2)


def test_a_cause_that_needs_another_comes_after_it():
    later = Cause(trait="scale", recovered=about(0.3), description="It is small.", after=["backdrop"])
    assert told(causes=[later, backdrop(0.1)], explained=about(0.4)) == (
        "It is black. Repainting it wins back 10 of the 50 points. "
        "It is small. Zooming wins back 30 more. "
        "Together they win back 40 of the 50 points."
    )


def test_only_a_search_that_could_tell_says_that_the_difference_is_deep():
    assert "deeper than the surface" in told()
    assert told(fall=None) == ""
    unsure = told(possible_cause=backdrop(0.2, 0.3))
    assert "too few to tell" in unsure
    assert "deeper" not in unsure
