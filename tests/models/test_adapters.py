import json

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import skindeep
from skindeep import InputError
from tests.data.pictures import CLASSES, pictures
from tests.models.hub_folders import transformers_folder
from tests.models.loading import load, noise


def adapter(tmp_path, classes=None, head=True, **settings):
    """Returns peft's own model. With `classes`, the adapter brings a head for them."""
    transformers_folder(tmp_path / "base", head=head)
    labels = {"id2label": dict(enumerate(classes)), "ignore_mismatched_sizes": True} if classes else {}
    base = transformers.AutoModelForImageClassification.from_pretrained(tmp_path / "base", **labels)
    layers = [name for name, _ in base.named_modules() if name.endswith(("query", "value", "q_proj", "v_proj"))]
    config = peft.LoraConfig(
        r=2, target_modules=layers, modules_to_save=classes and ["classifier"], init_lora_weights=False, **settings
    )
    model = peft.get_peft_model(base, config).eval()
    model.save_pretrained(tmp_path / "adapter")
    return model


def change_config(tmp_path, **changes):
    path = tmp_path / "adapter/adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def assert_answers_as(classifier, theirs):
    images = noise(classifier)
    torch.testing.assert_close(classifier(images), theirs(2 * images - 1).logits, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"use_dora": True, "use_rslora": True}])
def test_an_adapter_answers_as_in_peft(tmp_path, settings):
    theirs, ours = adapter(tmp_path, **settings), load(f"hf:{tmp_path}/adapter")
    assert_answers_as(ours, theirs)
    assert ours.classes == CLASSES
    assert not torch.allclose(ours(noise(ours)), load(f"hf:{tmp_path}/base")(noise(ours)), atol=1e-4)
    assert_answers_as(live := load(theirs), theirs)
    assert live.classes == CLASSES


@pytest.mark.parametrize(("classes", "head"), [(["a", "b"], True), (["a", "b", "c"], True), (list("abcd"), False)])
def test_a_new_head_does_not_take_the_names_of_the_base_model(tmp_path, classes, head):
    theirs, ours = adapter(tmp_path, classes, head), load(f"hf:{tmp_path}/adapter")
    assert_answers_as(ours, theirs)
    assert (ours.classes, ours.headless) == (None, False)
    theirs.config.save_pretrained(tmp_path / "adapter")
    assert_answers_as(ours := load(f"hf:{tmp_path}/adapter"), theirs)
    assert ours.classes == classes


def test_a_backbone_stays_without_a_head(tmp_path):
    adapter(tmp_path, head=False)
    assert load(f"hf:{tmp_path}/adapter").headless


def test_an_adapter_from_before_the_layers_were_renamed(tmp_path):
    theirs, path = adapter(tmp_path, ["a", "b"]), tmp_path / "adapter/adapter_model.safetensors"
    state = load_file(path)
    for new, old in ((".layers.", ".encoder.layer."), ("q_proj", "attention.query"), ("v_proj", "attention.value")):
        state = {key.replace(new, old): value for key, value in state.items()}
    save_file(state, path)
    change_config(tmp_path, target_modules=["query", "value"], base_model_name_or_path="base")
    assert_answers_as(load(f"hf:{tmp_path}/adapter"), theirs)


def test_a_run_from_an_adapter_opens_without_it(tmp_path):
    adapter(tmp_path, ["a", "b"])
    result = skindeep.train(f"hf:{tmp_path}/adapter", pictures(), out=tmp_path / "run", steps=1, method="erm")
    assert all(weight.requires_grad for weight in result.model.parameters())
    torch.testing.assert_close(load(result.out).state_dict(), result.model.state_dict())


def test_an_adapter_that_does_not_fit_is_refused(tmp_path):
    adapter(tmp_path)
    path = tmp_path / "adapter/adapter_model.safetensors"
    save_file(dict(list(load_file(path).items())[1:]), path)
    with pytest.raises(InputError, match="does not fit.*merge_and_unload"):
        load(f"hf:{tmp_path}/adapter")
    change_config(tmp_path, base_model_name_or_path=str(tmp_path / "gone"))
    with pytest.raises(InputError, match="an adapter for .*gone, which does not exist"):
        load(f"hf:{tmp_path}/adapter")


@pytest.mark.parametrize("file", ["", "/adapter_model.safetensors"])
def test_an_adapter_given_as_weights_is_named_as_one(tmp_path, file):
    adapter(tmp_path)
    with pytest.raises(InputError, match=f"LoRA adapter.*give hf:{tmp_path}/adapter as the MODEL"):
        load(f"hf:{tmp_path}/base", weights=f"{tmp_path}/adapter{file}")
