from dataclasses import replace
from pathlib import Path

import onnxruntime
import pyarrow.parquet as pq
import pytest
import torch
from torch import nn

import skindeep
from skindeep.core.options import ModelOptions
from skindeep.models.load import load_model
from skindeep.workflows.export import export
from tests.data.pictures import CLASSES, SIZE, audit, pictures
from tests.models.loading import load, noise
from tests.workflows.test_finetune import MODELS, NEW, QUICK, model_file


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    options = QUICK | {"steps": 30, "lr": 0.05, "size": "8x12", "mean": 0.6, "std": 0.3}
    return skindeep.train(model_file(folder), pictures(), out=folder / "run", **options)


@pytest.mark.parametrize("name", ["model.onnx", "model.pt2"])
def test_an_export_is_the_run_in_one_file(tmp_path, cli, run, name):
    path = tmp_path / name
    done = cli("export", run.out, "--out", path)
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (0, f"Export: {path}\n", [path])

    assert not [
        part
        for part in (run.out.parent, Path(torch.__file__).parent, Path(skindeep.__file__).parent)
        if bytes(part) in path.read_bytes()
    ]

    for images in (torch.rand(1, 1, 8, 12), torch.rand(7, 1, 8, 12)):
        if path.suffix == ".onnx":
            logits = torch.tensor(onnxruntime.InferenceSession(path).run(["logits"], {"images": images.numpy()})[0])
        else:
            logits = torch.export.load(path).module()(images)
        torch.testing.assert_close(logits, run.model(images), atol=1e-4, rtol=1e-4)

    data = [(pixels.repeat(2, 1), label) for pixels, label in pictures(seed=1)]
    before, after = (audit(m, data, probes=None, out=tmp_path / out) for m, out in ((run.out, "a"), (path, "b")))
    assert before["model"]["history"] == after["model"]["history"]
    assert before["model"]["history"]["perturbs"]
    tables = [pq.read_table(tmp_path / out / "predictions.parquet") for out in "ab"]
    exact = ["condition", "digest", "label", "prediction"]
    assert tables[0].select(exact).equals(tables[1].select(exact))
    assert tables[1]["score"].to_pylist() == pytest.approx(tables[0]["score"].to_pylist(), abs=1e-4)
    assert len(set(tables[0]["prediction"])) == 3

    with pytest.raises(skindeep.InputError, match="Drop --mean and --std"):
        audit(path, data, mean=0.6)
    with pytest.raises(skindeep.InputError, match="neither be trained"):
        skindeep.train(path, data)
    with pytest.raises(skindeep.InputError, match="Nothing was overwritten"):
        export(run.out, path)


@pytest.mark.parametrize("name", ["model.onnx", "model.pt2"])
@pytest.mark.parametrize("form", ["timm", "transformers"])
def test_a_fine_tuned_hub_model_exports_with_its_preprocessing(tmp_path, form, name):
    result = skindeep.train(MODELS[form][0](tmp_path / "source"), NEW, out=tmp_path / "run", **QUICK)
    opened = load_model(export(result.out, tmp_path / name), ModelOptions(), torch.device("cpu"), tuple)
    assert opened.preprocess == replace(result.model.preprocess, mean=(0.0,), std=(1.0,))
    assert (opened.classes, opened.network.batch) == (["left", "middle"], None)
    assert b"site-packages" not in (tmp_path / name).read_bytes()
    images = torch.rand(5, *opened.preprocess.shape)
    torch.testing.assert_close(opened(images), result.model(images), atol=1e-4, rtol=1e-4)


def test_a_result_exports_and_blue_first_travels(tmp_path):
    options = {"bgr": True, "mean": (0.1, 0.2, 0.3), "size": SIZE}
    result = skindeep.train("preact-resnet11", pictures(), out=tmp_path / "run", **QUICK, **options)
    images = noise(result.model)
    expected = result.model.network(result.model.normalize(images).flip(1))
    for source in (result.out, export(result, tmp_path / "a.pt2")):
        torch.testing.assert_close(load(source)(images), expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(skindeep.InputError, match="Drop --bgr"):
        load(tmp_path / "a.pt2", bgr=True)


def test_a_module_exports_and_comes_back_as_it_went_in(tmp_path):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 2, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(2, 3), nn.Sigmoid()
    model = nn.Sequential(*layers).double()
    with pytest.raises(skindeep.InputError, match="Give size="):
        export(model, out=tmp_path / "model.pt2")
    opened = load(export(model, out=tmp_path / "model.pt2", size=8, resize=10, std=0.5, classes=CLASSES))
    assert model.training and model[0].weight.dtype == torch.float64 and model[0].weight.is_contiguous()
    assert (opened.classes, opened.multi_label, opened.preprocess.resize) == (CLASSES, True, (10,))
    expected = model.eval()(noise(opened).double() * 2)[:, 1].float()
    torch.testing.assert_close(opened.for_finding(CLASSES[1])(noise(opened)).softmax(1)[:, 1], expected)


def test_weights_too_large_for_one_onnx_file_lie_beside_it(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("torch.onnx._internal.exporter._onnx_program._LARGE_MODEL_THRESHOLD", 100)
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 3))
    opened = load(export(model, tmp_path / "model.onnx", size=8))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]
    assert "Keep model.onnx.data beside model.onnx" in caplog.text
    torch.testing.assert_close(opened(noise(opened)), model(noise(opened)))


def test_bad_requests(tmp_path, run):
    with pytest.raises(skindeep.InputError, match=r"must end in \.onnx or \.pt2"):
        export(run.out, tmp_path / "model.pt")
    with pytest.raises(skindeep.InputError, match="not a finished run"):
        export(tmp_path, tmp_path / "model.pt2")


def test_an_export_that_answers_otherwise_is_not_written(tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.head = torch.nn.Linear(288, 3)\n"
        "    def forward(self, x):\n"
        "        return self.head(x.flatten(1)) * (-9 if torch.compiler.is_exporting() else 9)\n"
    )
    result = skindeep.train(f"{tmp_path}/net.py:Net", pictures(), out=tmp_path / "run", mean="0,0,0", **QUICK)
    with pytest.raises(skindeep.InputError, match="answers differently"):
        export(result.out, tmp_path / "out/model.pt2")
    assert not list((tmp_path / "out").iterdir())


def test_logits_that_stay_between_zero_and_one_are_still_logits_in_an_export(tmp_path):
    model = nn.Sequential(nn.Flatten(), nn.Tanh(), nn.Linear(12, 2))
    model[2].weight.data, model[2].bias.data = torch.eye(2, 12) / 10, torch.tensor([0.2, 0.6])
    opened = load_model(export(model, tmp_path / "model.pt2", size=2), ModelOptions(), torch.device("cpu"), tuple)
    images = torch.rand(3, 3, 2, 2)
    torch.testing.assert_close(opened(images), model(images))


class Decomposes(nn.Module):
    def forward(self, images):
        return torch.linalg.svdvals(images).flatten(1)


def test_what_onnx_lacks_is_named_in_plain_text(tmp_path):
    with pytest.raises(skindeep.InputError, match="Export it as .pt2.*svd") as refusal:
        export(Decomposes(), tmp_path / "model.onnx", size=4)
    assert str(refusal.value).isprintable()
