"""The probe in docs/extending.md, run as it stands there."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.special import log_softmax

import skindeep
from skindeep.measure.probes import PROBES
from tests.measure import known

SOURCE = re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/extending.md").read_text(), re.DOTALL)[1]


def surprise(weights):
    pixels, labels = known.arrays()
    clean, mirrored = (log_softmax(known.logits(x / 255, weights), 1) for x in (pixels, pixels[..., ::-1]))
    return np.median((clean - mirrored)[np.arange(len(labels)), labels])


def test_a_new_probe_with_a_new_figure_reaches_rules_comparisons_and_reports(tmp_path, monkeypatch):
    exec(SOURCE, names := {"__name__": __name__})
    monkeypatch.setitem(PROBES, "mirror", names["Mirror"])
    weights, rule = [known.matrix(), known.matrix() / 4], "probes.mirror.surprise.high<=0.5"
    first, last = (
        skindeep.audit(known.linear(w), known.dataset(), probes=["mirror"], require=rule, out=tmp_path / str(number))
        for number, w in enumerate(weights)
    )
    found = first.to_dict()["probes"]["mirror"]["surprise"]
    assert found["low"] < found["value"] == pytest.approx(surprise(weights[0]), abs=1e-4) and not first.passed
    for text in (str(first), (first.out / "report.html").read_text()):
        assert "mirror surprise" in text and f"{found['value']:.3f} nats" in text

    rule = "differences.probes.mirror.surprise.high<=0"
    compared = skindeep.compare(first.out, last.out, require=rule, out=tmp_path / "compare")
    change = compared.to_dict()["differences"]["probes"]["mirror"]["surprise"]["value"]
    assert change == pytest.approx(surprise(weights[1]) - surprise(weights[0]), abs=1e-4) and compared.passed
    for text in (str(compared), (compared.out / "report.html").read_text()):
        assert "mirror surprise" in text and f"{change:.3f}" in text
    with pytest.raises(skindeep.InputError, match="Did you mean 'surprise'"):
        skindeep.audit(known.linear(), known.dataset(), probes=["mirror"], require="probes.mirror.suprise<=1")
