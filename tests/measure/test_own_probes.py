import json

import pytest
import torch

import skindeep
from tests.measure import known

PIXELS, LABELS = known.arrays()


def audit(probes, **options):
    return skindeep.audit(known.linear(), known.dataset(), probes=probes, **options).to_dict()["probes"]


def test_a_function_is_a_probe_beside_the_others_and_cannot_spoil_their_images():
    found = audit([{"negative": lambda images: images.neg_().add_(1)}, "radial"])
    assert found["negative"]["accuracy"] == pytest.approx((known.answers(1 - PIXELS / 255) == LABELS).mean())
    assert found["radial"]["accuracy"] == audit("radial")["radial"]["accuracy"]


def test_its_random_numbers_do_not_depend_on_the_batch_size():
    probes = {"grain": lambda images: images + 0.5 * torch.randn_like(images)}
    first, second = (audit(probes, batch_size=size)["grain"] for size in (7, 64))
    assert first["accuracy"] == second["accuracy"] < 0.8
    assert first["auroc"] == pytest.approx(second["auroc"])


def test_a_file_names_one_and_its_audit_is_read_without_it(tmp_path, cli):
    (tmp_path / "mine.py").write_text("def flip(images):\n    return images.flip(-1)\n")
    spec = f"{tmp_path}/mine.py:flip"
    command = ["audit", f"{known.__file__}:linear", known.save(tmp_path / "a.npz"), "--probe", spec]
    assert cli(*command, "--out", tmp_path / "a", "--require", f"probes.{spec}.drop<=0.1").returncode == 3
    found = json.loads((tmp_path / "a/audit.json").read_text())["probes"][spec]
    assert found["accuracy"] == pytest.approx((known.answers(PIXELS[..., ::-1] / 255) == LABELS).mean())
    (tmp_path / "mine.py").write_text("def flip(images):\n    return images.flip(-2)\n")
    assert "another function" in cli(*command, "--out", tmp_path / "a").stderr
    (tmp_path / "mine.py").unlink()
    compared = skindeep.compare(tmp_path / "a", tmp_path / "a", out=tmp_path / "c").to_dict()
    assert compared["differences"]["probes"][spec]["accuracy"]["value"] == 0


@pytest.mark.parametrize(
    ("probes", "message"),
    [
        ({"fog": lambda images: images[..., 1:]}, "shape that it got"),
        ({"fog": lambda images: (255 * images).byte()}, "must give floats"),
        ({"fog": lambda images: images / 0}, "NaN or infinite"),
        ({"fog": lambda images: images.blur()}, "The probe fog failed"),
        ({"fog": 3}, "must be a function"),
        ({"clean": abs}, "cannot be called"),
        ([abs], "by name"),
        (["mine.py"], "FUNCTION"),
        (["reliance", "reliance:images=9"], "only one"),
    ],
)
def test_a_faulty_one_is_named(probes, message):
    with pytest.raises(skindeep.InputError, match=message):
        audit(probes)
