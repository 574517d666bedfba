import json
from collections import Counter
from copy import deepcopy

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from torch import nn

import skindeep
from skindeep.data import reader
from tests.learn import tiny
from tests.measure import known

LINEAR = f"{known.__file__}:linear"


def audit(model=None, data=None, **options):
    return skindeep.audit(model or known.linear(), data or known.dataset(), **{"probes": []} | options).to_dict()


def test_the_shared_resnet_gives_the_known_errors(real_data, tmp_path, cli):
    model = [f"{real_data}/resnet20/model.py:resnet20", real_data / "cifar10-test.parquet"]
    flags = ["--weights", real_data / "resnet20/resnet20.th", "--size", 32]
    flags += ["--mean", "0.485,0.456,0.406", "--std", "0.229,0.224,0.225"]
    assert cli("audit", *model, *flags, "--probe", "radial:r=11", "--out", tmp_path).returncode == 0
    result = json.loads((tmp_path / "audit.json").read_text())
    errors = [100 * (1 - entry["accuracy"]) for entry in (result["clean"], result["probes"]["radial:r=11"])]
    assert errors == pytest.approx([8.27, 25.50], abs=0.05)
    assert (result["data"]["images"], result["data"]["matched_by"]) == (10_000, "index")


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    shifts = {"other": known.save(folder / "b.npz", 20, seed=1, classes=["eel", "cat", "dog"])}
    return skindeep.audit(known.linear(), known.save(folder / "a.npz"), out=folder / "out", shifts=shifts)


def test_the_folder_holds_what_the_result_does(default):
    result = default.to_dict()
    assert {path.name for path in default.out.glob("[!.]*")} == {
        "audit.json",
        "predictions.parquet",
        "samples",
        "report.html",
    }
    assert result == json.loads((default.out / "audit.json").read_text())
    assert list(result["probes"]) == ["radial", "random", "sweep", "reliance"]
    assert (result["format"], result["clean"]["accuracy"], result["warnings"]) == (4, 0.9, [])
    assert {"pull", "interval", "flagged"} <= result["reliance"]["color"].keys() & result["reliance"]["texture"].keys()


def test_the_gap_leaves_the_sweep_out(default):
    result = default.to_dict()
    accuracies = [0.9, result["probes"]["radial"]["accuracy"], result["probes"]["random"]["accuracy"]]
    assert result["gap"] == pytest.approx(np.ptp(accuracies))
    assert min(entry["accuracy"] for entry in result["probes"]["sweep"]["cutoffs"].values()) < min(accuracies)
    assert audit(probes=["sweep"])["gap"] is None


def test_predictions_and_figures_per_class_are_the_models(default):
    pixels, labels = known.arrays()
    expected = known.answers(known.low_pass(pixels / 255, 11 / 32))
    table = pq.read_table(default.out / "predictions.parquet", filters=[("condition", "=", "radial")]).to_pydict()
    assert table["prediction"] == [known.CLASSES[output] for output in expected]
    assert table["label"] == [known.CLASSES[label] for label in labels]
    for label, name in enumerate(known.CLASSES):
        entry = default.to_dict()["per_class"][name]
        assert entry["images"] == (labels == label).sum()
        assert entry["probes"]["radial"]["accuracy"] == pytest.approx((expected[labels == label] == label).mean())


def test_a_nameless_model_borrows_the_datas_numbering_and_a_shift_is_matched_to_it_by_name(default):
    result = default.to_dict()
    shift = result["shifts"]["other"]
    assert (result["data"]["matched_by"], shift["matched_by"]) == ("index", "name")
    assert (shift["images"], shift["accuracy"]) == (20, 0.9)


def test_the_flipped_images_were_right_and_became_wrong(default):
    pixels, labels = known.arrays()
    flipped = default.to_dict()["samples"]["radial"]["flipped"]
    rows = [int(entry["path"].removeprefix("row ")) for entry in flipped]
    assert rows and (known.answers(pixels[rows] / 255) == labels[rows]).all()
    assert (known.answers(known.low_pass(pixels[rows] / 255, 11 / 32)) != labels[rows]).all()
    assert all((default.out / entry["altered"]).is_file() for entry in flipped)


def test_each_image_is_decoded_once_for_all_probes(monkeypatch):
    counts, decode = Counter(), reader.decode

    def counting(item, **keywords):
        counts[item.name] += 1
        return decode(item, **keywords)

    monkeypatch.setattr(reader, "decode", counting)
    audit(probes=None, size=12)
    assert list(counts.values()) == [1] * 90


def test_a_probe_acts_before_normalization():
    seen, model = [], known.linear()
    model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].clone()))
    audit(model, probes=["random:p=1,protect_mean=false"], mean=0.5, std=0.25)
    np.testing.assert_allclose(seen[-2], (known.arrays()[0] / 255 - 0.5) / 0.25, atol=1e-6)
    assert seen[-1].unique().tolist() == [-2]


@pytest.mark.parametrize("fails", [False, True])
def test_a_module_comes_back_as_it_went_in(fails):
    model = tiny.network().double()
    model(torch.rand(2, 3, 16, 16).double()).sum().backward()
    model[6].eval()
    before, gradient, state = deepcopy(model), model[0].weight.grad, torch.get_rng_state()
    if fails:
        with pytest.raises(skindeep.InputError, match="3 outputs"):
            audit(model, [*tiny.pictures(), (tiny.pictures()[0][0], 7)])
    else:
        audit(model, tiny.pictures(), probes=["radial"])
    assert [part.training for part in model.modules()] == [part.training for part in before.modules()]
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0, check_stride=True)
    assert model[0].weight.grad is gradient and torch.equal(torch.get_rng_state(), state)


def test_a_limit_takes_a_seeded_sample_across_classes(tmp_path):
    pixels, labels = known.arrays()
    order = np.argsort(labels)
    np.savez(path := tmp_path / "sorted.npz", images=pixels[order].transpose(0, 2, 3, 1), labels=labels[order])

    def sample(seed):
        return skindeep.audit(known.linear(), path, probes=[], limit=np.int64(12), seed=seed, shifts={"b": path})

    result = sample(0).to_dict()
    assert (result["data"]["images"], result["shifts"]["b"]["images"], len(result["per_class"])) == (12, 12, 3)
    assert sample(0).predictions["path"] == sample(np.int64(0)).predictions["path"] != sample(1).predictions["path"]


@pytest.mark.parametrize(
    ("method", "expected"),
    [("erm", [False, False, False]), ("greyscale", [False, True, False]), ("randconv", [True, True, False])],
)
def test_probes_that_resemble_the_training_are_marked(method, expected):
    model = skindeep.train("preact-resnet11", tiny.pictures(6), method=method, steps=1, batch_size=2, size=8).model
    result = audit(model, tiny.pictures(6), probes=["radial", "reliance", "jpeg"])
    entries = (result["probes"]["radial"], result["reliance"]["color"], result["probes"]["jpeg"])
    assert [entry["trained_on"] for entry in entries] == expected


def test_an_unknown_history_gives_null_and_a_fine_tune_inherits_what_is_known(tmp_path):
    assert audit(probes=["radial"])["probes"]["radial"]["trained_on"] is None
    skindeep.train(tiny.MODEL, tiny.pictures(), method="randconv", steps=1, out=tmp_path / "a")
    skindeep.train(tmp_path / "a", tiny.pictures(), method="erm", steps=1, out=tmp_path / "b")
    probes = audit(tmp_path / "b", tiny.pictures(), probes=["radial", "jpeg"])["probes"]
    assert [entry["trained_on"] for entry in probes.values()] == [True, None]


def test_a_failed_rule_gives_status_3_with_all_results_written(tmp_path, cli):
    command = ["audit", LINEAR, known.save(tmp_path / "a.npz"), "--probe", "radial:r=4.25", "--out", tmp_path / "out"]
    done = cli(*command, "--require", "clean.accuracy>=0.9", "--require", "probes.radial:r=4.25.drop<=0")
    assert done.returncode == 3
    assert "Passed: clean.accuracy>=0.9" in done.stdout and "FAILED: probes.radial:r=4.25.drop<=0" in done.stdout
    assert (tmp_path / "out/report.html").is_file()
    assert cli(*command, "--require", "gap<=0.99").returncode == 0
    assert cli(*command, "--require", "reliance.color.pull<=0.99").returncode == 3


def rules_that_just_hold(node, path=()):
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from rules_that_just_hold(child, (*path, str(key)))
    elif isinstance(node, int | float):
        yield f"{'.'.join(path)}{'>=' if node > 0 else '<='}{float(node)}"


def test_a_rule_can_name_every_figure(default):
    result = default.to_dict()
    figures = {key: result[key] for key in ("clean", "probes", "gap", "reliance", "shifts", "per_class")}
    rules = ["data.images>=90", "data.classes>=3", *rules_that_just_hold(figures)]
    shifts = {"other": default.out.parent / "b.npz"}
    assert skindeep.audit(known.linear(), default.out.parent / "a.npz", shifts=shifts, require=rules).passed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": ["probes.radial.dorp<=1"], "probes": ["radial"]}, "Did you mean 'drop'"),
        ({"require": ["shifts.nihgt.accuracy>=0"], "shifts": {"night": known.dataset()}}, "Did you mean 'night'"),
        ({"require": ["probes.radial.drop<=20"], "probes": ["radial"]}, "can never fail"),
        ({"require": ["clean.auroc.low>=90"]}, "can never hold"),
        ({"probes": ["radail"]}, "Did you mean 'radial'"),
        ({"shifts": {"night": "absent"}}, "does not exist"),
        ({"limit": 0}, "at least 1"),
        ({"batch_size": 0}, "at least 1"),
        ({"seed": 2**64}, "below 2"),
        ({"precision": "fp8"}, "precision"),
    ],
)
def test_bad_input_is_refused_before_any_image_is_decoded(monkeypatch, tmp_path, options, message):
    monkeypatch.setattr(reader, "decode", None)
    with pytest.raises(skindeep.InputError, match=message):
        audit(out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_folder_of_another_audit_is_refused(tmp_path):
    audit(out=tmp_path)
    before = (tmp_path / "audit.json").read_bytes()
    for other in ({"model": known.linear(known.matrix(1))}, {"probes": ["radial"]}, {"data": known.dataset(seed=1)}):
        with pytest.raises(skindeep.InputError, match="Nothing was overwritten"):
            audit(out=tmp_path, **other)
    assert (tmp_path / "audit.json").read_bytes() == before


def test_accuracy_near_chance_is_a_warning(caplog):
    (warning,) = audit(known.linear(known.matrix(1)), known.dataset(300))["warnings"]
    assert "near chance" in warning and warning in caplog.text


def test_filters_on_sparse_images_are_a_warning():
    data = [(image * (torch.arange(12) < 3), label) for image, label in known.dataset()]
    assert any("sparse" in warning for warning in audit(data=data, probes=["radial"])["warnings"])


def test_non_finite_outputs_are_refused():
    with pytest.raises(skindeep.InputError, match="non-finite"):
        audit(nn.Sequential(known.linear(), nn.Threshold(-8, float("nan"))))


def test_tiny_images_are_named_as_a_cause_and_are_not_called_sparse():
    model = nn.Sequential(nn.Flatten(), nn.Linear(3, 2), nn.Threshold(99, 0))
    data = [(torch.full((3, 1, 1), row / 20), row % 2) for row in range(20)]
    (warning,) = audit(model, data, probes=["radial"])["warnings"]
    assert warning.startswith("The images have only 1×1 pixels")


def test_a_finding_of_a_multi_label_model_is_a_question_of_yes_or_no(tmp_path):
    pixels, _ = known.arrays()
    present = known.logits(pixels / 255) > 0
    present[::9, 1] ^= True
    np.savez(
        tmp_path / "a.npz", images=pixels.transpose(0, 2, 3, 1), **dict(zip(known.CLASSES, present.T * 1, strict=True))
    )
    model, data = nn.Sequential(known.linear(), nn.Sigmoid()), tmp_path / "a.npz"
    result = skindeep.audit(model, data, probes=[], classes=known.CLASSES, finding="dog", shifts={"again": data})
    found = result.to_dict()
    assert list(found["per_class"]) == ["no dog", "dog"] and "harden" not in str(result)
    assert found["clean"]["accuracy"] == found["shifts"]["again"]["accuracy"] == pytest.approx(8 / 9)
    with pytest.raises(skindeep.InputError, match="--finding"):
        audit(model)
