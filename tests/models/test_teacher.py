import huggingface_hub
import pytest
import timm
import torch
from torch import nn

from skindeep import InputError
from skindeep.core.preprocess import Preprocess
from skindeep.cues.sight import Sight
from skindeep.data.imageset import open_data
from skindeep.data.reader import Reader
from skindeep.models.teacher import DEFAULT_TEACHER, NoTeacher, Teacher, open_teacher

CPU = torch.device("cpu")


def test_a_folder_from_timm_gives_its_own_tokens_and_attention_and_sees_each_image_once(tmp_path):
    torch.manual_seed(0)
    arguments = {"img_size": 64, "embed_dim": 16, "depth": 2, "num_heads": 2, "reg_tokens": 2}
    network = timm.create_model("vit_tiny_patch16_224", **arguments).eval()
    network.pretrained_cfg |= {"input_size": (3, 64, 64)}
    for block in network.blocks:
        block.attn.qkv.weight.data *= 30
    timm.models._hub.save_for_hf(network, tmp_path, model_args=arguments, safe_serialization=True)
    teacher, pixels = open_teacher(tmp_path, (64, 64), CPU, False), torch.randint(256, (3, 3, 64, 64)).byte()
    seen, last, weights = teacher.look(pixels), network.blocks[-1].attn, []
    last.fused_attn = False
    last.attn_drop.register_forward_hook(lambda _, __, output: weights.append(output))
    tokens = network.forward_features(teacher.classifier.normalize(pixels / 255))
    expected = tokens[:, 0], tokens[:, 3:], weights[0][:, :, 0, 3:].mean(1)
    for found, wanted in zip(seen, expected, strict=True):
        torch.testing.assert_close(found.float().view_as(wanted), wanted, atol=3e-3, rtol=3e-3)
    teacher._run = None  # any further pass would fail
    assert torch.equal(teacher.look(pixels.flip(0) / 255).patches, seen.patches.flip(0))


def test_a_convolutional_teacher_gives_embeddings_alone():
    network = nn.Sequential(nn.Conv2d(3, 5, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(5, 2))
    teacher = open_teacher(network, (64, 64), CPU)
    assert not teacher.sees_patches and teacher.look(torch.rand(2, 1, 70, 90)).embeddings.shape == (2, 5)


def test_offline_the_default_is_announced_and_left_out_but_a_named_one_is_an_error(monkeypatch, capsys, caplog):
    def offline(*arguments, **options):
        raise OSError("no network")

    monkeypatch.delenv("SKINDEEP_TEACHER")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    assert "64 pixels" in open_teacher(None, (32, 200), CPU).reason and not capsys.readouterr().err
    assert open_teacher(None, (64, 64), CPU) == NoTeacher("the teacher could not be loaded")
    assert "Downloading the teacher" in capsys.readouterr().err and "--teacher FOLDER" in caplog.text
    with pytest.raises(InputError, match="no network"):
        open_teacher(DEFAULT_TEACHER, (64, 64), CPU)


@pytest.mark.hub
def test_the_default_teacher_finds_photos_on_a_table(real_data):
    reader = Reader(open_data(real_data / "pets-test.parquet").limited(12, 0), Preprocess((64, 64)))
    (batch,) = reader.batches(12, "Reading")
    pixels, masks = torch.full((12, 3, 112, 112), 128).byte(), torch.zeros(12, 1, 112, 112, dtype=torch.bool)
    for row, photo in enumerate(batch.pixels):
        place = slice(4 * row, 4 * row + 64)
        pixels[row, :, place, place], masks[row, :, place, place] = photo, True
    teacher = open_teacher(DEFAULT_TEACHER, (112, 112), CPU)
    found = Sight(teacher, pixels, torch.zeros(12).numpy()).objects(pixels)
    assert isinstance(teacher, Teacher) and found[masks].float().mean() > 0.5 > 5 * found[~masks].float().mean()
