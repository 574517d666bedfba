"""`--unlabelled` and `--teacher`."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import log_softmax
from torch import nn

import skindeep
from skindeep.core.hardware import seeded
from skindeep.data.imageset import open_unlabelled
from tests.learn.tiny import MODEL, make_loop, network, pictures, save_table, weights

TEACHER = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 5))  # its features are the mean color


def reddened(count=30, seed=1, by=120):
    """From 45 on, red is the brightest channel of each."""
    return [
        ((image / 2 + torch.tensor([by, 0, 0]).view(3, 1, 1)).byte(), label)
        for image, label in pictures(count, seed=seed)
    ]


def accuracy(model, data):
    return skindeep.audit(model, data, probes=[]).to_dict()["clean"]["accuracy"]


def test_pseudo_labels_survive_an_offset_that_all_images_share_and_skip_an_absent_class():
    model = nn.Sequential(*TEACHER[:2], nn.Linear(3, 5))
    home, site = ([(image, 2 * label) for image, label in data] for data in (pictures(), reddened()))
    assert not any(image.float().mean((1, 2)).argmax() for image, _ in site)  # uncorrected, all look like class 0
    trainer = make_loop(model, data=home, method="erm", unlabelled=site).trainer
    guidance = trainer.objective.guidance
    guidance.run_round(0, trainer.objective.classifier, None)
    assert guidance.guesses.argmax(1).tolist() == [label for _, label in site]
    assert not guidance.guesses[:, [1, 3]].any() and torch.allclose(guidance.guesses.sum(1), torch.ones(30))


def test_the_teachers_loss_is_the_divergence_between_likenesses():
    trainer = make_loop(teacher=TEACHER, method="erm").trainer
    trainer.advance()
    own, colors = torch.rand(6, 4), torch.stack([image.float().mean((1, 2)) for image, _ in pictures()])

    def likeness(rows):
        rows = (rows / rows.norm(dim=1, keepdim=True)).numpy()
        return log_softmax((rows @ rows.T / 0.2)[~np.eye(6, dtype=bool)].reshape(6, 5), 1)

    taught, learned = likeness((colors - colors.mean(0))[:6]), likeness(own - own.mean(0))
    found = trainer.objective.guidance.distillation_loss(own, torch.arange(6))
    assert float(found) == pytest.approx((np.exp(taught) * (taught - learned)).sum() / 6, rel=1e-3)


@pytest.mark.parametrize(("teacher", "by"), [(None, 60), (TEACHER, 120)])
def test_unlabelled_images_win_back_a_shift(teacher, by):
    with seeded(0):
        hidden = nn.Sequential(*TEACHER[:2], nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 3))
    options, tested = {"method": "erm", "steps": 150, "lr": 0.03, "batch_size": 16}, reddened(seed=2, by=by)
    alone = skindeep.train(hidden, pictures(), **options).model
    guided = skindeep.train(
        hidden, pictures(), unlabelled=[image for image, _ in reddened(by=by)], teacher=teacher, **options
    ).model
    assert accuracy(alone, tested) < 0.7 and accuracy(guided, tested) == accuracy(guided, pictures(seed=3)) == 1
    assert guided.network.state_dict().keys() == hidden.state_dict().keys()


@pytest.mark.parametrize(("teacher", "stop"), [(None, 1), (None, 4), (TEACHER, 3)])
def test_a_careful_guided_run_resumes_exactly(tmp_path, teacher, stop):
    start, options = network(), {"method": "skindeep", "careful": True, "unlabelled": reddened(), "teacher": teacher}
    whole, stopped, resumed = (make_loop(start, **options) for _ in range(3))
    for _ in range(stop):
        stopped.take_step()
    stopped._save(tmp_path)
    resumed.folder = tmp_path
    assert torch.equal(weights(whole.run()), weights(resumed.run()))


def test_any_form_gives_the_same_run_and_other_images_are_refused(tmp_path):
    images = [image for image, _ in reddened()]
    (tmp_path / "flat").mkdir()
    for row, image in enumerate(images):
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(tmp_path / f"flat/{row:02}.png")
    np.save(tmp_path / "a.npy", torch.stack(images).permute(0, 2, 3, 1).numpy())
    (tmp_path / "a.csv").write_text("path\n" + "".join(f"flat/{row:02}.png\n" for row in range(30)))
    forms = [tmp_path / "flat", tmp_path / "a.npy", tmp_path / "a.csv", reddened()]
    forms.append(save_table(tmp_path / "a.parquet", images, [-1, None] * 15))
    for form in forms:
        assert open_unlabelled(form).labels == [""] * 30
        run = skindeep.train(MODEL, pictures(), method="erm", steps=3, unlabelled=form, out=tmp_path / "run")
    assert "30 unlabelled images" in str(run)
    for other in (None, reddened(seed=5)):
        with pytest.raises(skindeep.InputError, match="another unlabelled"):
            skindeep.train(MODEL, pictures(), method="erm", steps=3, unlabelled=other, out=tmp_path / "run")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unlabelled": reddened(5)}, "at least 20 images"),
        ({"teacher": "digits"}, "untrained"),
        ({"teacher": "a.onnx"}, "hides"),
        ({"teacher": TEACHER, "method": "gud"}, "do not go with"),
        ({"teacher": TEACHER, "method": "head"}, "do not go with"),
        ({"teacher": TEACHER, "batch_size": 1}, "at least 2"),
    ],
)
def test_bad_guides_name_their_fault(options, message):
    with pytest.raises(skindeep.InputError, match=message):
        skindeep.train(MODEL, pictures(), steps=1, **options)
