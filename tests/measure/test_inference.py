import pytest
import torch
from torch import nn

import skindeep
from skindeep.core.options import ModelOptions
from skindeep.measure.inference import Predictor, _log_odds
from skindeep.models.layers import batch_norms
from skindeep.models.load import load_model


def test_log_odds_are_those_of_the_softmax_and_stay_apart_where_it_saturates():
    logits = torch.randn(20, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(_log_odds(logits), logits.softmax(1).logit())
    steep = torch.tensor([[0.0, 900.0], [0.0, 901.0], [5.0, 5.0]], dtype=torch.float64)
    torch.testing.assert_close(_log_odds(steep), steep - steep.flip(1))


def network_with_norm():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(256, 3)).eval()
    network[1].running_mean.normal_()
    return network


def test_a_quickened_model_is_used_only_if_it_answers_alike():
    images, network = torch.rand(4, 3, 64, 64), network_with_norm()
    usual = Predictor(load_model(network, ModelOptions(), torch.device("cpu"), lambda: (3, 64, 64)), "auto")
    quick = usual.quickened(images)
    assert not batch_norms(quick.route.classifier) and batch_norms(usual.classifier)
    torch.testing.assert_close(quick.logits(images), usual.logits(images), atol=1e-5, rtol=0)
    network[1].register_forward_hook(lambda _, __, output: -output)  # folding would drop this
    assert Predictor(usual.classifier, "auto").quickened(images).route.classifier is usual.classifier


@pytest.mark.parametrize(("native", "precision"), [(True, None), (True, "fp32"), (False, None)])
def test_an_audit_says_whether_its_probes_may_have_run_in_bf16(monkeypatch, tmp_path, native, precision):
    monkeypatch.setattr("skindeep.models.runtime.has_native_bf16", lambda _: native)
    data = torch.utils.data.TensorDataset(torch.rand(6, 3, 64, 64), torch.arange(6) % 3)
    found = skindeep.audit(network_with_norm(), data, probes=["reliance"], precision=precision, out=tmp_path).to_dict()
    assert found["partly_bf16"] == ("used bf16" in (tmp_path / "report.html").read_text()) == (native and not precision)
    assert found["routes"] == {"clean": "fp32", "probes": "bf16" if found["partly_bf16"] else "fp32"}


def test_default_probes_sample_a_large_set_but_reach_every_class(monkeypatch):
    images, labels = torch.rand(200, 3, 8, 8, generator=torch.Generator().manual_seed(0)), torch.arange(200) % 2
    labels[:12] = 2
    network = nn.Sequential(nn.Flatten(), nn.Linear(192, 3))
    data = torch.utils.data.TensorDataset(images, labels)
    whole = skindeep.audit(network, data, probes=["radial", "random"]).predictions.to_pandas()
    monkeypatch.setattr("skindeep.measure.survey.sample_size", lambda shape, images: 30)
    result = skindeep.audit(network, data)
    found = result.to_dict()
    rows = result.predictions.to_pandas().query("condition == 'random'").row.tolist()
    assert 30 <= len(rows) == found["probes"]["random"]["images"] < 200 and (labels[rows] == 2).sum() == 10
    accuracies = [
        whole.query(f"condition == {name!r} and row in {rows}").correct.mean() for name in ("clean", "radial", "random")
    ]
    assert found["probes"]["random"]["accuracy"] == accuracies[2] and found["gap"] == max(accuracies) - min(accuracies)
    assert f"a sample of {len(rows)} images" in str(result)
