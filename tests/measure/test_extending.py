"""The cue and the probe in docs/extending.md, run as they stand there."""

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


def test_a_new_cue_reaches_the_scan_the_audit_rules_and_the_reports(tmp_path, monkeypatch):
    exec(CUE, names := {"__name__": __name__})
    monkeypatch.setitem(CUES, "side_light", names["CUE"])
    title, labels, ramp = "the direction of the light", torch.arange(160) % 2, torch.linspace(-1, 1, 12)
    noise = torch.rand(160, 1, 12, 12, generator=torch.Generator().manual_seed(0))
    images = (0.25 + 0.5 * noise + 0.1 * ramp * (2 * labels.view(-1, 1, 1, 1) - 1)).expand(-1, 3, -1, -1)
    train, val = (list(zip(images[rows], labels[rows].tolist(), strict=True)) for rows in (slice(80), slice(80, None)))
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 12 * 12, 2, bias=False))
    model[1].weight.data = torch.stack([-ramp, ramp]).repeat(1, 3 * 12)

    scan = skindeep.scan(train, require="cues.side_light.flagged<=0", out=tmp_path / "scan")
    assert scan.to_dict()["cues"]["side_light"]["flagged"] and not scan.passed
    audit = skindeep.audit(
        model, val, probes=["reliance"], require="reliance.side_light.flagged<=0", out=tmp_path / "a"
    )
    assert audit.to_dict()["reliance"]["side_light"]["pull"] == 1 and not audit.passed
    for result in (scan, audit):
        assert title in str(result).lower() and title in (result.out / "report.html").read_text().lower()
