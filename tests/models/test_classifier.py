import collections
import copy
from dataclasses import FrozenInstanceError

import pytest
import torch
from PIL import Image
from torch import nn

import skindeep
from skindeep import InputError
from skindeep.core.imagenet import imagenet_offset, synsets
from skindeep.core.preprocess import Preprocess
from skindeep.models.load import require_single_label
from tests.data.pictures import CLASSES, ink_finder, pictures
from tests.models.loading import load, noise
from tests.models.test_modules import Wrapped


class Branching(nn.Module):
    """Neither the layer defined last nor the one that runs last gives the scores."""

    def __init__(self):
        super().__init__()
        self.head, self.body = nn.Linear(5, 3), nn.Sequential(nn.Conv2d(3, 5, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.spare, self.side = nn.Linear(7, 3), nn.Linear(5, 3)

    def forward(self, images):
        features = self.body(images)
        return self.head(features), self.side(features)


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: torch.compile(model, backend="eager")])
def test_features_enter_the_layer_that_gives_the_scores(wrap):
    classifier = load(wrap(model := Branching()), classes=CLASSES)
    features, logits = classifier.features(images := noise(classifier))
    assert classifier.head is model.head
    torch.testing.assert_close((features, logits), (model.body(images), model(images)[0]))


def test_a_change_gives_a_new_classifier():
    old = load(Branching(), classes=CLASSES)
    before = old(noise(old))
    for fact in ("classes", "trained", "outputs", "network", "preprocess"):
        with pytest.raises(FrozenInstanceError):
            setattr(old, fact, None)
    renamed, narrow = old.replacing(classes=["a", "b", "c"]), old.with_new_head(["x", "y"])
    renamed.register_forward_hook(lambda *_: pytest.fail("The hook is shared."))
    assert (renamed.classes, narrow.classes, old.classes) == (["a", "b", "c"], ["x", "y"], CLASSES)
    assert (narrow.outputs, narrow.head.out_features, old.outputs) == (2, 2, 3)
    torch.testing.assert_close(narrow.features(noise(old))[0], old.features(noise(old))[0])
    torch.testing.assert_close((old(noise(old)), copy.deepcopy(old)(noise(old))), (before, before))
    assert list(renamed.state_dict()) == [f"network.{key}" for key in Branching().state_dict()]


Pair = collections.namedtuple("Pair", "embedding out")


@pytest.mark.parametrize(
    ("after", "options"),
    [
        (lambda scores: (scores.repeat(1, 2), scores), {"classes": CLASSES}),
        (lambda scores: (scores.argmax(1), scores), {}),
        (lambda scores: (-scores, scores), {"output": 1}),
        (lambda scores: Pair(-scores, scores), {}),
        (lambda scores: {"aux": -scores, "out": scores}, {}),
        (lambda scores: {"a": -scores, "b": scores}, {"output": "b"}),
    ],
)
def test_scores_among_several_outputs(after, options):
    classifier = load(Wrapped(ink_finder(), after), **options)
    torch.testing.assert_close(classifier(noise(classifier)), ink_finder()(noise(classifier)))


def test_a_masked_class_is_never_chosen_and_can_be_trained_around():
    mask = torch.tensor([0, 0, -torch.inf])
    classifier = load(model := Wrapped(ink_finder(), lambda scores: scores + mask))
    logits = classifier(images := noise(classifier))
    assert logits.isfinite().all()
    torch.testing.assert_close(logits.softmax(1), model(images).softmax(1))
    trained = skindeep.train(model, pictures()[:8], classes=CLASSES, steps=2).model
    assert all(weight.isfinite().all() for weight in trained.parameters())


@pytest.mark.parametrize("row", [[0, 0, torch.inf], [-torch.inf, 0, torch.nan], [-torch.inf] * 3])
def test_other_non_finite_scores_stay_so(row):
    classifier = load(Wrapped(ink_finder(), lambda scores: scores + torch.tensor(row)))
    assert not classifier(noise(classifier)).isfinite().all(1).any()


@pytest.mark.parametrize("after", [lambda scores: scores, torch.sigmoid])
def test_a_finding_is_the_sigmoid_of_one_output(after):
    torch.manual_seed(0)
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3))
    classifier = load(Wrapped(model, after), classes=["Mass", "Pleural_Thickening", "Edema"])
    finding = classifier.for_finding("pleural thickening")
    assert (finding.classes, finding.outputs) == (["no pleural thickening", "pleural thickening"], 2)
    assert (classifier.multi_label, finding.multi_label) == (after is torch.sigmoid, False)
    torch.testing.assert_close(finding(noise(finding)).softmax(1)[:, 1], model(noise(finding))[:, 1].sigmoid())
    with pytest.raises(InputError, match="Did you mean 'Edema'"):
        classifier.for_finding("Oedema")


@pytest.mark.parametrize("after", [lambda scores: scores.softmax(1), lambda scores: scores.log_softmax(1)])
def test_a_softmax_has_no_findings(after):
    with pytest.raises(InputError, match="chooses one class"):
        load(Wrapped(ink_finder(), after), classes=CLASSES).for_finding("cat")


def test_a_model_that_ends_in_sigmoids_is_refused_without_a_finding():
    model = Wrapped(ink_finder(), torch.sigmoid)
    for refused in (lambda: require_single_label(load(model)), lambda: skindeep.train(model, pictures(), steps=1)):
        with pytest.raises(InputError, match=r"--finding NAME.*without their sigmoid"):
            refused()


def test_a_softmax_without_its_background_class_is_not_multi_label():
    classifier = load(model := Wrapped(ink_finder(), lambda scores: scores.softmax(1)[:, 1:]))
    kept = model(images := noise(classifier))
    assert not classifier.multi_label
    torch.testing.assert_close(classifier(images).softmax(1), kept / kept.sum(1, keepdim=True))


def test_layers_left_in_evaluation_mode_are_remembered():
    model = nn.Sequential(nn.BatchNorm2d(3), nn.BatchNorm2d(3).eval(), ink_finder().train())
    assert load(load(model, to_train=True), to_train=True).left_in_eval == {"1"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": (3, 1, 1)}, "1x1 pixels.*the images themselves.*Give --size"),
        ({"size": 1}, "1x1 pixels.*Check --size"),
        ({"shape": (3, 5000, 20)}, "^The model states no size, and the images have 5000x20 pixels"),
        ({"resize": 20}, "Give --size too"),
        ({"size": 8, "resize": 7}, "size of the crop, 8"),
        ({"mean": True}, "a number for --mean"),
    ],
)
def test_a_size_that_fails_names_its_source(options, cause):
    with pytest.raises(InputError, match=cause):
        load(nn.Sequential(nn.Conv2d(3, 3, 3), ink_finder()), **options)


@pytest.mark.parametrize("resize", [(), (8,), (10,), (8, 8), (8, 10)])
def test_crops_again_tells_when_a_frame_is_lost(resize):
    preprocess, framed = Preprocess((8, 8), resize=resize), Image.new("L", (8, 8), 255)
    framed.paste(0, (1, 1, 7, 7))
    assert preprocess.crops_again(8, 8) == (preprocess.fit(framed).tobytes() != framed.tobytes())
    assert not preprocess.crops_again(8, 9)


def test_where_imagenet_starts():
    names = list(synsets().values())
    lists = (names, ["background", *names], [*names, "other"], names[1:], ["a"] * 1001)
    assert list(map(imagenet_offset, lists)) == [0, 1, 0, None, None]
