import pytest
import torch

import skindeep
from skindeep.measure.probes import PROBES
from tests.learn.tiny import network, pictures, weights

pytestmark = pytest.mark.gpu


def test_an_audit_equals_the_cpus(gpu):
    torch.manual_seed(0)
    model, data = network().eval(), pictures(120)
    with torch.no_grad():  # so that the answers vary
        model[-1].bias -= model(torch.stack([image for image, _ in data]) / 255).mean(0)
    before = weights(model)
    probes = [{"heatmap": "heatmap:cells=3"}.get(name, name) for name in PROBES if name != "shape-bias"]
    on_cpu, on_gpu = (skindeep.audit(model, data, probes=probes, device=d, batch_size=50) for d in ("cpu", gpu))
    assert on_gpu.to_dict()["device"] == "cuda"
    expected, found = (result.predictions.to_pandas() for result in (on_cpu, on_gpu))
    assert found[["condition", "row"]].equals(expected[["condition", "row"]])
    assert expected.query("condition == 'clean'").prediction.nunique() == 3
    assert (found.prediction != expected.prediction).groupby(found.condition).sum().max() <= 1
    assert not next(model.parameters()).is_cuda and torch.equal(weights(model), before)
