"""`--method head`."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

import skindeep
from skindeep.learn.head import PENALTY
from tests.learn.tiny import MODEL, make_loop, network, pictures, weights


@pytest.mark.parametrize(("method", "class_weight"), [("head", None), ("head+balanced", "balanced")])
def test_it_is_scikit_learns_linear_probe_on_one_pass_through_the_frozen_backbone(method, class_weight):
    start, data = network().eval(), [item for row, item in enumerate(pictures()) if row < 9 or row % 3]
    loop, seen = make_loop(start, data, method=method, steps=None), []
    loop.trainer.classifier.network[0].register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0]))
    model = loop.run()
    images, labels = torch.stack([image for image, _ in data]) / 255, [label for _, label in data]
    assert torch.equal(torch.stack(seen), images) and torch.equal(weights(model.network[:-1]), weights(start[:-1]))
    assert all(weight.requires_grad for weight in model.parameters())
    features = start[:-1](images).detach().double().numpy()
    probe = LogisticRegression(C=1 / PENALTY / features.var(0).mean(), class_weight=class_weight, tol=1e-9)
    expected = probe.fit(features, labels).predict_proba(features)
    np.testing.assert_allclose(model(images).softmax(1).detach(), expected, atol=3e-3)
    assert loop.metrics[-1]["loss"] == pytest.approx(-np.log(expected[range(len(data)), labels]).mean(), abs=0.01)


def test_its_run_audits_and_exports_like_any_other(tmp_path):
    options = {"method": "head", "val": pictures(seed=1), "out": tmp_path / "run"}
    result = skindeep.train(MODEL, pictures(), **options)
    assert "Fitted the head on 48 images" in str(result) and not result.to_dict()["warnings"]
    assert skindeep.train(MODEL, pictures(), **options).to_dict() == result.to_dict()
    skindeep.export(tmp_path / "run", tmp_path / "model.pt2")
    for model in (tmp_path / "run", tmp_path / "model.pt2"):
        accuracy = skindeep.audit(model, pictures(seed=1), probes=[]).to_dict()["clean"]["accuracy"]
        assert accuracy == result.to_dict()["result"]["val_accuracy"] > 0.9


def test_steps_train_a_head_that_is_more_than_one_layer():
    start = nn.Sequential(network(), nn.Hardtanh(-0.05, 9))
    start[0][-1].bias.data = torch.tensor([3.0, -3, 1])
    found = skindeep.train(start, pictures(), method="head", steps=3).model.network[0]
    assert torch.equal(weights(found[:-1]), weights(start[0][:-1]))
    assert not torch.equal(found[-1].weight, start[0][-1].weight)


def test_it_says_that_it_has_no_use_for_steps():
    run = skindeep.train(MODEL, pictures(), method="head", steps=50).to_dict()
    assert run["settings"]["steps"] == 1 and "no use for: steps" in run["warnings"][0]
