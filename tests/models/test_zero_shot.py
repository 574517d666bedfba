import string

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, processors

import skindeep
from skindeep import InputError
from skindeep.core.options import ModelOptions
from skindeep.models.load import load_model
from tests.data.pictures import CLASSES, audit, pictures, write_folder
from tests.models.hub_folders import TINY_VIT
from tests.models.loading import load, noise

NAMES = ["owl", "tabby cat", "dog"]  # of different lengths, so that padding matters


def image_text_folder(folder, kind):
    torch.manual_seed(0)
    vocabulary = {token: index for index, token in enumerate([*string.ascii_letters, " ", ".", "<pad>", "<end>"])}
    end, letters = vocabulary["<end>"], Tokenizer(models.BPE(vocabulary, []))
    letters.post_processor = processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", end)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=letters, pad_token="<pad>").save_pretrained(folder)
    tower = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = tower | {"vocab_size": end + 1, "max_position_embeddings": 64, "eos_token_id": end, "bos_token_id": 0}
    config = getattr(transformers, f"{kind}Config")(text_config=text, vision_config=tower | TINY_VIT)
    model = getattr(transformers, f"{kind}Model")(config)
    model.logit_scale.data.fill_(2)
    if kind == "Siglip":
        model.logit_bias.data.fill_(-1)
    model.save_pretrained(folder)
    sides = {"height": 16, "width": 16}
    sizes = {"size": sides} if kind == "Siglip" else {"size": {"shortest_edge": 16}, "crop_size": sides}
    getattr(transformers, f"{kind}ImageProcessor")(**sizes).save_pretrained(folder)
    return f"hf:{folder}"


@pytest.fixture(scope="module", params=["CLIP", "Siglip"])
def model(request, tmp_path_factory):
    return image_text_folder(tmp_path_factory.mktemp("model"), request.param)


@pytest.mark.parametrize("classes", [None, ["yak", *NAMES]])
def test_an_audit_agrees_with_the_pipeline(model, tmp_path, classes):
    colors = np.random.default_rng(0).integers(0, 256, (12, 2, 2, 3), np.uint8)
    pairs = [(pixels.repeat(8, 0).repeat(8, 1), NAMES[row % 3]) for row, pixels in enumerate(colors)]
    folder = write_folder(tmp_path / "data", pairs)
    audit(model, folder, classes=classes, out=tmp_path / "audit")
    pipeline = transformers.pipeline("zero-shot-image-classification", model.removeprefix("hf:"), device="cpu")
    rows = pq.read_table(tmp_path / "audit/predictions.parquet").to_pylist()
    assert len(rows) == len(pairs)
    for row in rows:
        answers = pipeline(Image.open(folder / row["path"]), candidate_labels=classes or NAMES)
        scores = np.array([answer["score"] for answer in answers])
        odds = scores / (1 - scores) if pipeline.model.config.model_type == "siglip" else scores  # it gives sigmoids
        assert (row["prediction"], row["score"]) == (answers[0]["label"], pytest.approx(odds[0] / odds.sum(), 1e-4))


def test_labels_that_are_no_words_are_refused(model):
    with pytest.raises(InputError, match="names in words.*--classes"):
        audit(model, pictures(classes=[0, 1, 2]))
    assert audit(model, pictures(classes=[0, 1, 2]), classes=CLASSES)["model"]["classes"] == 3


def test_a_folder_without_a_tokenizer_is_refused(tmp_path):
    name = image_text_folder(tmp_path, "CLIP")
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match="tokenizer"):
        load(name, classes=NAMES)


def test_it_can_be_fine_tuned_and_opened_again(model, tmp_path):
    start = load_model(model, ModelOptions(), torch.device("cpu"), tuple, to_train=True, data_classes=lambda: CLASSES)
    result = skindeep.train(start, pictures(), out=tmp_path / "run", steps=1, method="erm", precision="fp32")
    torch.testing.assert_close(load(result.out)(noise(start)), result.model(noise(start)))
    assert load(model, to_train=True).headless


def test_a_fine_tuned_clip_keeps_its_own_head(tmp_path):
    name = image_text_folder(tmp_path, "CLIP")
    theirs = transformers.CLIPForImageClassification.from_pretrained(tmp_path, id2label=dict(enumerate(CLASSES)))
    theirs.save_pretrained(tmp_path)
    ours = load(name)
    assert ours.classes == CLASSES
    torch.testing.assert_close(ours(noise(ours)), theirs(ours.normalize(noise(ours))).logits)


def test_capitals_and_underscores_in_a_name_change_nothing(model):
    plain, spelled = (load(model, classes=names) for names in (NAMES, ["OWL", "Tabby_Cat", "Dog"]))
    assert torch.equal(plain(noise(plain)), spelled(noise(plain))) and spelled.classes[1] == "Tabby_Cat"
    with pytest.raises(InputError, match="cannot tell Owl, owl apart"):
        load(model, classes=["Owl", *NAMES])
