"""A likeness to a training image is a guess. It drops no image, and may only make a gate stricter."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from torch import nn

import skindeep

TRAINED, NEW = np.arange(40), np.arange(40, 100)


def scenes(rows, side=48):
    blobs = (np.random.default_rng(row).integers(0, 256, (6, 6, 3), np.uint8) for row in rows)
    return [np.array(Image.fromarray(each).resize((side, side), Image.Resampling.BICUBIC)) for each in blobs]


def labelled(rows, side=48, wrong=()):
    """The label is whether the picture is more red than green, but for the rows in `wrong`."""
    truth = [int(image[..., 0].mean() > image[..., 1].mean()) for image in scenes(rows)]
    return [
        (image, label ^ int(row in wrong)) for row, image, label in zip(rows, scenes(rows, side), truth, strict=True)
    ]


def red_or_green():
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2, bias=False))
    model[2].weight.data = 100 * torch.eye(3)[[1, 0]]
    return model


def trained(data, **options):
    return skindeep.train(red_or_green(), data, method="erm", steps=1, lr=1e-9, precision="fp32", size=48, **options)


@pytest.fixture(scope="module")
def run():
    return trained(labelled(TRAINED)).model


def outcomes(result):
    return [(rule["passed"], rule.get("look_alikes")) for rule in result.to_dict()["rules"]]


@pytest.mark.parametrize(("wrong", "counted"), [(NEW[:30], False), (TRAINED[:30], True)])
def test_the_lower_figure_leads_and_a_rule_must_hold_on_both(run, tmp_path, wrong, counted):
    data = labelled(TRAINED, 40, wrong) + labelled(NEW, 48, wrong)
    rules = ["clean.accuracy>=0.45", "clean.accuracy>=0.75", "clean.accuracy<=0.7", "shifts.b.accuracy<=0.69"]
    result = skindeep.audit(run, data, shifts={"b": data}, probes=["noise"], require=rules, out=tmp_path)
    found, without = result.to_dict(), 1.0 if counted else 0.5
    alike = found["look_alikes"]
    assert (found["data"]["left_out"], found["data"]["images"], alike["images"]) == (0, 100, 40)
    assert [alike[way]["clean"]["accuracy"] for way in ("with", "without")] == [0.7, without]
    assert found["clean"]["accuracy"] == found["shifts"]["b"]["accuracy"] == min(0.7, without)
    assert alike["counted"] == counted and f"70.0% with them and {without:.1%} without" in str(result)
    last_two = [(False, "without"), (False, None)] if counted else [(True, None), (False, "with")]
    assert outcomes(result) == [(True, None), (False, None), *last_two]
    rows = pq.read_table(tmp_path / "predictions.parquet", filters=[("condition", "=", "clean"), ("shift", "=", "")])
    assert rows["look_alike"].to_pylist() == [True] * 40 + [False] * 60


def test_a_rule_on_a_probe_holds_on_both_too(run):
    def mirror_colors(images):
        return images[:, [1, 0, 2]]

    data, rule = labelled(TRAINED, 40) + labelled(NEW, 48, NEW[:30]), "probes.swap.accuracy>=0.4"
    for probes in ({"swap": mirror_colors}, ["sweep:images=50", {"swap": mirror_colors}]):
        result = skindeep.audit(run, data, probes=probes, require=rule)
        assert result.to_dict()["probes"]["swap"]["accuracy"] == 0.5
        assert outcomes(result) == [(False, "with")] and result.to_dict()["rules"][0]["value"] == 0.3


def test_look_alikes_alone_are_measured_and_pass_no_gate(run):
    result = skindeep.audit(run, labelled(TRAINED, 40), probes=[], require="clean.accuracy>=0.5")
    assert result.to_dict()["clean"]["accuracy"] == 1 and outcomes(result) == [(False, "without")]


def test_a_gain_on_look_alikes_alone_is_no_gain(run, tmp_path):
    data, blind = labelled(TRAINED, 40) + labelled(NEW, 48, NEW[:30]), red_or_green()
    blind[2].weight.data *= -1
    skindeep.audit(run, data, probes=["sweep"], out=tmp_path / "run")
    rules = ["differences.clean.accuracy>=0.1", "differences.clean.accuracy<=0.1"]
    result = skindeep.compare(skindeep.audit(blind, data, probes=["sweep"], size=48), tmp_path / "run", require=rules)
    found = result.to_dict()["differences"]
    assert found["clean"]["accuracy"]["value"] == 0
    assert found["look_alikes"]["with"]["clean"]["accuracy"]["value"] == pytest.approx(0.4)
    assert outcomes(result) == [(False, None), (False, "with")]


def of_patients(rows, patients):
    pairs = zip(labelled(rows), patients, strict=True)
    return [{"image": image, "label": label, "patient": f"P{patient}"} for (image, label), patient in pairs]


def test_subjects_that_a_run_was_trained_on_are_left_out(tmp_path):
    first = trained(of_patients(TRAINED, TRAINED // 4), subject="patient", out=tmp_path / "run")
    tuned = skindeep.train(first.model, labelled([200, 201, 202, 203]), method="erm", steps=1, out=tmp_path / "tuned")
    data = of_patients(NEW, NEW % 30)

    def audited(model, **options):
        return skindeep.audit(model, data, probes=[], subject="patient", require="clean.accuracy>=0.1", **options)

    for result in (
        *(audited(model) for model in (first.model, tuned.model)),
        *(audited(red_or_green(), weights=tmp_path / name / "model.safetensors") for name in ("run", "tuned")),
    ):
        assert (result.to_dict()["data"]["left_out"], result.to_dict()["data"]["subjects"]) == (20, 20)

    # An earlier release listed the validation subjects among the others, so each is only suspected.
    key = tmp_path / "run/subjects.json"
    key.write_text(json.dumps({name: json.loads(key.read_text())[name] for name in ("subjects", "files")}))
    found = audited(red_or_green(), weights=tmp_path / "run/model.safetensors").to_dict()
    assert (found["data"]["left_out"], found["look_alikes"]["images"]) == (0, 20)
