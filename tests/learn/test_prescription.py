import pytest
from torch import nn

from skindeep.learn.methods import parse_method
from skindeep.learn.methods.cure import Cure
from skindeep.learn.prescription import fine_tuning, prescribe


@pytest.mark.parametrize(
    ("color", "texture", "keep", "expected"),
    [
        (0.9, 0.0, [], Cure(color=True, texture=False)),
        (0.0, 0.9, [], Cure(color=False, texture=True)),
        (0.2, 0.9, [], Cure(color=True, texture=True)),
        (0.2, 0.0, [], Cure(color=True, texture=False, gentle=True)),
        (0.0, 0.0, [], Cure(color=False, texture=True, gentle=True)),
        (None, None, [], Cure(color=False, texture=True, gentle=True)),
        (0.9, 0.2, ["color"], Cure(color=False, texture=True, gentle=True)),
        (0.0, 0.9, ["texture"], Cure(color=True, texture=False, gentle=True)),
    ],
)
def test_the_cure_follows_the_findings_and_spares_a_kept_cue(color, texture, keep, expected):
    pulls = {"color": color, "texture": texture}
    audit = {"reliance": {cue: {"pull": pull, "flagged": pull and pull > 0.15} for cue, pull in pulls.items()}}
    recipe = parse_method(prescribe(audit, keep).method)
    assert list(recipe.methods) == [expected] and not recipe.perturbs & set(keep)


@pytest.mark.parametrize(("width", "rate"), [(10, 3e-3), (1000, 1e-3), (10_000, 1e-4)])
def test_larger_models_get_lower_rates(width, rate):
    assert fine_tuning(nn.Linear(width, width, device="meta"), 32, gentle=False)["lr"] == rate


def test_only_a_gentle_cure_goes_back_toward_the_start():
    assert ["keep_start" in fine_tuning(nn.Linear(2, 2), 32, gentle) for gentle in (True, False)] == [True, False]
