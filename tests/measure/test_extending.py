"""The cue and the probe in docs/extending.md, run as they stand there."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

import skindeep
from skindeep.cues import CUES
from skindeep.measure.probes import PROBES
from tests.measure import known

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text()
CUE, PROBE, *_ = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def surprise(weights):
    pixels, labels = known.arrays()
    clean, mirrored = (log_softmax(known.logits(x / 255, weights), 1) for x in (pixels, pixels[..., ::-1]))
    return np.median((clean - mirrored)[np.arange(len(labels)), labels])


def test_a_new_probe_with_a_new_figure_reaches_rules_comparisons_and_reports(tmp_path, monkeypatch):
    exec(PROBE, names := {"__name__": __name__})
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


def test_a_cue_of_the_users_own_reaches_scans_audits_rules_comparisons_and_reports(tmp_path):
    exec(CUE, names := {"__name__": __name__})
    cues = [names["side_light"]]
    title, labels, ramp = "the direction of the light", torch.arange(160) % 2, torch.linspace(-1, 1, 12)
    noise = torch.rand(160, 1, 12, 12, generator=torch.Generator().manual_seed(0))
    images = (0.25 + 0.5 * noise + 0.1 * ramp * (2 * labels.view(-1, 1, 1, 1) - 1)).expand(-1, 3, -1, -1)
    train, val = (list(zip(images[rows], labels[rows].tolist(), strict=True)) for rows in (slice(80), slice(80, None)))
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 12 * 12, 2, bias=False))
    model[1].weight.data = torch.stack([-ramp, ramp]).repeat(1, 3 * 12)

    scan = skindeep.scan(train, cues=cues, require="cues.side_light.flagged<=0", out=tmp_path / "scan")
    assert scan.to_dict()["cues"]["side_light"]["flagged"] and not scan.passed
    asked = {"cues": cues, "probes": ["reliance"], "require": "reliance.side_light.flagged<=0"}
    audit = skindeep.audit(model, val, **asked, out=tmp_path / "a")
    assert audit.to_dict()["reliance"]["side_light"]["pull"] == 1 and not audit.passed
    assert audit.to_dict()["scan"]["cues"]["side_light"]["flagged"]
    for result in (scan, audit):
        assert title in str(result).lower() and title in (result.out / "report.html").read_text().lower()
    assert pickle.loads(pickle.dumps(audit.record)).findings == audit.record.findings

    kept = skindeep.audit(model, val, **asked, keep="side_light")
    assert kept.to_dict()["shortcuts"]["flagged"] != audit.to_dict()["shortcuts"]["flagged"]
    assert skindeep.compare(audit.out, kept).to_dict()["differences"]["reliance"]["side_light"]["pull"]["value"] == 0
    assert "side_light" not in skindeep.audit(model, val, probes=["reliance"]).to_dict()["reliance"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"name": "color", "swap": torch.maximum}, "is built in"),
        ({"name": "a.b", "swap": torch.maximum}, "one word"),
        ({}, "needs a function"),
        ({"swap": lambda images, donors: images[:, :1]}, "floats of the shape that it got"),
        ({"swap": lambda images, donors: images / 0}, "NaN or infinite"),
        ({"swap": lambda images: images}, "The swap of the cue own failed"),
        ({"features": lambda images: images.mean()}, "numbers for each of"),
    ],
)
def test_a_faulty_cue_is_refused_with_its_fault(given, message):
    with pytest.raises(skindeep.InputError, match=message):
        skindeep.audit(
            known.linear(), known.dataset(), probes="reliance", cues=[skindeep.cue(**{"name": "own"} | given)]
        )


def test_a_swap_of_the_users_own_that_changes_nothing_passes_no_gate():
    idle = skindeep.cue("idle", swap=lambda images, donors: images)
    found = skindeep.audit(known.linear(), known.dataset(), probes="reliance", cues=[idle], keep=list(CUES)).to_dict()
    assert found["shortcuts"]["flagged"] is None and "Idle was not tested" in found["shortcuts"]["needs"]
