import socket

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torch import nn
from torchvision.models import VisionTransformer
from torchvision.transforms.functional import pil_to_tensor

from skindeep import InputError
from skindeep.core.preprocess import Preprocess
from skindeep.cues.sight import Sight
from skindeep.data.imageset import open_data
from skindeep.data.reader import Reader
from skindeep.models import downloads
from skindeep.models.teacher import DEFAULT_TEACHER, NoTeacher, Teacher, open_teacher

CPU = torch.device("cpu")
PIXELS = torch.randint(256, (3, 3, 64, 64), generator=torch.Generator().manual_seed(0)).byte()
TINY = {"img_size": 64, "embed_dim": 32, "depth": 2, "num_heads": 2}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SKINDEEP_CACHE", str(tmp_path / "cache"))


def saved(folder, name="vit_tiny_patch16_224", seed=0, **arguments):
    torch.manual_seed(seed)
    network = timm.create_model(name, **TINY | arguments).eval()
    network.pretrained_cfg |= {"input_size": (3, 64, 64)}
    for key, weight in network.named_parameters():
        weight.data += torch.randn_like(weight) * (1 if "relative" in key else 0.3 * ("attn" in key))
    timm.models._hub.save_for_hf(network, folder, model_args=TINY | arguments, safe_serialization=True)
    return network


def assert_sees(teacher, *expected):
    for found, wanted in zip(teacher.look(PIXELS), expected, strict=True):
        torch.testing.assert_close(found.float(), wanted.reshape(found.shape), atol=3e-3, rtol=3e-3)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("vit_tiny_patch16_224", {"reg_tokens": 4}),
        ("eva02_tiny_patch14_224", {"patch_size": 16, "scale_mlp": True}),
        ("beit_base_patch16_224", {}),
    ],
)
def test_timm_gives_its_own_tokens_and_attention(tmp_path, name, arguments):
    network, weights = saved(tmp_path, name, **arguments), []
    teacher, last = open_teacher(tmp_path, (64, 64), CPU, "fp32"), network.blocks[-1].attn
    last.fused_attn = False
    last.attn_drop.register_forward_hook(lambda _, __, output: weights.append(output))
    tokens, (maps,) = network.forward_intermediates(teacher.classifier.normalize(PIXELS / 255), 1, norm=True)
    embeddings = network.forward_head(tokens, pre_logits=True)
    assert_sees(teacher, embeddings, maps.movedim(1, 3), weights[0][:, :, 0, -16:].mean(1))


def test_a_register_is_no_class_token(tmp_path):
    saved(tmp_path, "vit_medium_patch16_reg4_gap_256")
    assert not open_teacher(tmp_path, (64, 64), CPU).sees_patches


def test_torchvision_gives_its_own_tokens_and_attention():
    network, heard = VisionTransformer(64, 16, 2, 2, 32, 64).eval(), []
    nn.init.normal_(network.heads.head.weight)
    teacher, last = open_teacher(network, (64, 64), CPU, "fp32"), network.encoder.layers[-1]
    for layer in (last.ln_1, network.encoder):
        layer.register_forward_hook(lambda _, __, output: heard.append(output))
    network(PIXELS / 255)
    entering, tokens = heard
    assert_sees(teacher, tokens[:, 0], tokens[:, 1:], last.self_attention(*[entering] * 3)[1][:, 0, 1:])


def test_transformers_gives_its_own_tokens_and_attention():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 64, "patch_size": 16}
    config = transformers.Dinov2WithRegistersConfig(**sizes, initializer_range=0.3)
    network = transformers.Dinov2WithRegistersForImageClassification(config).eval()
    teacher = open_teacher(network, (64, 64), CPU, "fp32")
    network.set_attn_implementation("eager")
    returned = network.base_model(PIXELS / 255, output_attentions=True)
    embeddings = teacher.classifier.features(PIXELS / 255)[0]
    assert_sees(teacher, embeddings, returned.last_hidden_state[:, 5:], returned.attentions[-1][:, :, 0, 5:].mean(1))


def test_an_image_is_seen_once_by_a_teacher_and_by_later_ones_with_its_weights(tmp_path):
    saved(tmp_path / "one"), saved(tmp_path / "other", seed=1)
    large = Image.fromarray(np.random.default_rng(0).integers(256, size=(90, 120, 3), dtype=np.uint8))
    first, later, other = (open_teacher(tmp_path / name, (64, 64), CPU) for name in ("one", "one", "other"))
    seen, whole = first.look(PIXELS), first.look(pil_to_tensor(large.resize((64, 64), Image.Resampling.BILINEAR))[None])
    first._run = first._cache = later._run = None  # any further pass would fail
    for teacher in (first, later):
        assert all(map(torch.equal, teacher.look(PIXELS.flip(0) / 255), (x.flip(0) for x in seen)))
    assert torch.equal(later.embed(pil_to_tensor(large)[None]), whole.embeddings.float())
    assert not torch.equal(other.look(PIXELS).embeddings, seen.embeddings)


def test_modules_with_the_same_weights_and_other_code_share_no_features():
    def module(activation):
        torch.manual_seed(0)
        return nn.Sequential(nn.Conv2d(3, 5, 3), activation, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(5, 2))

    first, second = (open_teacher(module(kind), (64, 64), CPU).embed(PIXELS) for kind in (nn.ReLU(), nn.Tanh()))
    assert not torch.equal(first, second)


def test_a_convolutional_teacher_gives_embeddings_alone():
    network = nn.Sequential(nn.Conv2d(3, 5, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(5, 2))
    teacher = open_teacher(network, (64, 64), CPU)
    assert not teacher.sees_patches and teacher.look(torch.rand(2, 1, 70, 90)).embeddings.shape == (2, 5)


@pytest.fixture(params=["hangs", "refuses"])
def dead_hub(request, tmp_path, monkeypatch):
    """A port of our own, and the list of what is asked of it."""
    asked, session = [], huggingface_hub.get_session()
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if request.param == "hangs":
            server.listen()
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        for name, value in {"ENDPOINT": address, "HUGGINGFACE_CO_URL_TEMPLATE": template}.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setitem(session.event_hooks, "request", [*session.event_hooks["request"], asked.append])
        monkeypatch.setattr(downloads, "PATIENCE", 0.1)
        yield asked


def test_a_dead_hub_is_asked_once_and_only_the_default_is_left_out(dead_hub, monkeypatch, capsys, caplog):
    monkeypatch.delenv("SKINDEEP_TEACHER")
    assert "64 pixels" in open_teacher(None, (32, 200), CPU).reason and not capsys.readouterr().err
    assert open_teacher(None, (64, 64), CPU) == NoTeacher("the teacher could not be loaded")
    assert "Downloading the teacher" in capsys.readouterr().err and "--teacher FOLDER" in caplog.text
    assert len(dead_hub) == 1
    for count, name in enumerate((DEFAULT_TEACHER, "timm:test_vit.r160_in1k", "hf:facebook/dinov2-small"), 2):
        with pytest.raises(InputError, match="hub does not answer"):
            open_teacher(name, (64, 64), CPU)
        assert len(dead_hub) == count and not huggingface_hub.constants.HF_HUB_OFFLINE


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
