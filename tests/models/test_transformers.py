import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import skindeep
from skindeep import InputError
from skindeep.models.load import require_single_label
from skindeep.models.transformers_names import under_own_names
from tests.data.pictures import CLASSES, pictures
from tests.models.hub_folders import TINY_VIT, transformers_folder
from tests.models.loading import load, noise

QUICK = {"steps": 2, "batch_size": 4, "method": "erm", "precision": "fp32"}


def assert_same_answers(found, expected):
    torch.testing.assert_close(found(noise(expected)), expected(noise(expected)), rtol=0, atol=1e-7)


def test_a_run_from_a_bf16_checkpoint_reopens_unrounded(tmp_path):
    name = transformers_folder(tmp_path)
    transformers.ViTForImageClassification.from_pretrained(tmp_path, dtype=torch.bfloat16).save_pretrained(tmp_path)
    result = skindeep.train(name, pictures(), out=tmp_path / "run", **QUICK)
    for opened in (load(result.out), load(name, weights=result.out / "model.safetensors")):
        torch.testing.assert_close(opened.state_dict(), result.model.state_dict(), rtol=0, atol=0)


def test_a_run_opens_under_published_names_and_under_those_in_memory(tmp_path):
    name = transformers_folder(tmp_path / "source")
    result = skindeep.train(name, pictures(classes=["a", "b"]), out=tmp_path / "run", **QUICK)
    path = result.out / "model.safetensors"
    assert load_file(path).keys() == load_file(tmp_path / "source/model.safetensors").keys()
    for _ in range(2):
        assert_same_answers(load(result.out), result.model)
        assert_same_answers(load(name, weights=path), result.model)
        save_file({key: value.contiguous() for key, value in result.model.network.state_dict().items()}, path)


def test_an_older_version_reads_the_names_of_a_newer_one(tmp_path):
    network = load(transformers_folder(tmp_path)).network
    published = load_file(tmp_path / "model.safetensors")
    torch.testing.assert_close(under_own_names(network, network.state_dict(), list(published)), published)


def test_tensors_that_the_library_splits(tmp_path):
    config = transformers.Dinov2Config(**TINY_VIT, use_swiglu_ffn=True, num_labels=3)
    (theirs := transformers.Dinov2ForImageClassification(config).eval()).save_pretrained(tmp_path / "theirs")
    config.num_labels = 5
    config.save_pretrained(tmp_path / "bare")
    ours = load(f"hf:{tmp_path}/bare", weights=tmp_path / "theirs/model.safetensors", size=16, mean=0)
    torch.testing.assert_close(ours(noise(ours)), theirs(noise(ours)).logits)


@pytest.mark.parametrize("built", [{"image_size": 24}, {"num_channels": 1}])
def test_weights_for_another_input(tmp_path, built):
    theirs = transformers.ViTForImageClassification(
        transformers.ViTConfig(**TINY_VIT | built, intermediate_size=8)
    ).eval()
    theirs.save_pretrained(tmp_path / "theirs")
    options = {"weights": tmp_path / "theirs/model.safetensors", "size": theirs.config.image_size, "mean": 0, "std": 1}
    ours = load(transformers_folder(tmp_path / "source"), **options)
    torch.testing.assert_close(ours(noise(ours)), theirs(noise(ours)).logits)


def test_problem_type_marks_a_multi_label_model(tmp_path):
    name, config = transformers_folder(tmp_path), tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"problem_type": "multi_label_classification"}))
    classifier = load(name, weights=tmp_path / "model.safetensors")
    images = noise(classifier)
    expected = classifier.network(classifier.normalize(images)).logits[:, 1].sigmoid()
    torch.testing.assert_close(classifier.for_finding(CLASSES[1])(images).softmax(1)[:, 1], expected)
    for refused in (lambda: require_single_label(classifier), lambda: skindeep.train(name, pictures(), **QUICK)):
        with pytest.raises(InputError, match=r"multi-label.*--finding"):
            refused()

    with_new_head = skindeep.train(name, pictures(classes=["a", "b"]), out=tmp_path / "run", **QUICK)
    with pytest.raises(InputError, match="chooses one class"):
        load(with_new_head.out).for_finding("a")


def test_a_folder_without_its_processor_needs_the_normalization(tmp_path):
    name = transformers_folder(tmp_path)
    whole, live = load(name), transformers.ViTForImageClassification.from_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").unlink()
    for model in (name, live):
        with pytest.raises(InputError, match="no preprocessor_config.json.*--mean and --std"):
            load(model, size=16)
        assert_same_answers(load(model, size=16, mean=0.5, std=0.5), whole)
        assert not load(model, to_train=True, size=16, from_scratch=True).trained


@pytest.mark.parametrize("wrap", [lambda model: model, torch.nn.DataParallel])
def test_a_model_in_memory_brings_its_names_and_its_processor(tmp_path, wrap):
    stored = load(transformers_folder(tmp_path))
    live = load(wrap(transformers.ViTForImageClassification.from_pretrained(tmp_path)))
    assert (live.classes, live.preprocess) == (CLASSES, stored.preprocess)
    assert_same_answers(live, stored)


def test_a_model_built_from_a_config_brings_only_names_that_fit():
    config = transformers.ViTConfig(**TINY_VIT, intermediate_size=8, id2label={2: "dog", 0: "owl", 1: "cat"})
    model = transformers.ViTForImageClassification(config)
    assert (load(model, size=16).classes, load(model, size=16, classes=list("abc")).classes) == (CLASSES, list("abc"))
    model.classifier = torch.nn.Linear(8, 2)
    assert load(model, size=16).classes is None
