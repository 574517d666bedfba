import copy

import pytest
import torch
from torch import nn

from skindeep import InputError
from tests.data.pictures import CLASSES, SIZE, accuracy, audit, ink_finder, pictures
from tests.models.loading import load

DATA = pictures()


class Wrapped(nn.Module):
    def __init__(self, network, after=lambda scores: scores, before=lambda images: images):
        super().__init__()
        self.network, self.after, self.before = network, after, before

    def forward(self, images):
        return self.after(self.network(self.before(images)))


class WithLogits:
    def __init__(self, logits):
        self.logits = logits


FORMS = {
    "probabilities": lambda: Wrapped(ink_finder(), lambda scores: scores.softmax(1)),
    "log-probabilities": lambda: Wrapped(ink_finder(), lambda scores: scores.log_softmax(1)),
    "tuple": lambda: Wrapped(ink_finder(), lambda scores: (scores, -scores)),
    "attribute": lambda: Wrapped(ink_finder(), WithLogits),
    "dict": lambda: Wrapped(ink_finder(), lambda scores: {"features": -scores, "logits": scores}),
    "feature map": lambda: Wrapped(ink_finder(), lambda scores: scores[..., None, None]),
    "training mode": lambda: nn.Sequential(ink_finder(), nn.Dropout(0.9)).train(),
    "squeezed": lambda: Wrapped(ink_finder(), torch.squeeze),
    "half": lambda: ink_finder().half(),
    "one channel": lambda: ink_finder(1),
    "repeats its channel": lambda: Wrapped(ink_finder(), before=lambda images: images.repeat(1, 3, 1, 1)),
    "calls view": lambda: Wrapped(ink_finder(), before=lambda images: images.view(len(images), -1).view(images.shape)),
    "works in place": lambda: Wrapped(ink_finder(), before=lambda images: images.sub_(0.5)),
    "compiled": lambda: torch.compile(ink_finder(), backend="eager"),
    "data parallel": lambda: nn.DataParallel(ink_finder()),
    "traced": lambda: torch.jit.trace(nn.Sequential(ink_finder(), nn.BatchNorm1d(3)).eval(), torch.rand(2, 3, *SIZE)),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_figures_of_the_plain_one(form):
    options = {"classes": CLASSES, "probes": ["radial:r=0.9"], "batch_size": 11}
    plain, found = audit(ink_finder(), DATA, **options), audit(FORMS[form](), DATA, **options)
    assert plain["clean"]["accuracy"] == 1
    assert found["clean"].pop("ece") == pytest.approx(plain["clean"].pop("ece"), abs=1e-5)
    assert [found[key] for key in ("gap", "warnings")] == [plain[key] for key in ("gap", "warnings")]
    assert all(found["clean"][key] == plain["clean"][key] for key in ("accuracy", "balanced_accuracy", "auroc"))


def one_logit(scale=10.0, bias=0.0):
    model = ink_finder()
    model[3] = nn.Linear(3, 1)
    model[3].weight.data, model[3].bias.data = torch.tensor([[scale, -scale, 0]]), torch.tensor([bias])
    return model


def bounded_logit():
    """Its logits are about -0.5 and 0.4 on the data, but lie in [0, 1] for any noise, as after a LayerNorm."""
    model = one_logit(0.7, 0.01)
    model.insert(3, nn.Hardtanh(0, 1))
    return Wrapped(model, before=lambda images: torch.where(images.std(2, keepdim=True) < 0.13, images, 0))


@pytest.mark.parametrize(
    "build", [one_logit, lambda: Wrapped(one_logit(), torch.sigmoid), lambda: Wrapped(one_logit(), torch.squeeze)]
)
def test_a_single_output_scores_the_second_class(build):
    assert accuracy(build(), DATA[:8], classes=CLASSES[:2], batch_size=7) == 1


def test_a_logit_that_looks_like_a_probability():
    assert accuracy(bounded_logit(), DATA[:8], classes=CLASSES[:2]) == 1


@pytest.mark.parametrize(
    ("after", "cause"),
    [
        (lambda scores: scores / 0, "non-finite"),
        (lambda scores: scores.softmax(1) * torch.nan, "non-finite"),
        (lambda scores: scores.argmax(1), "float score"),
        (lambda scores: {"a": scores, "b": -scores}, "returns a, b.*--output"),
        (lambda scores: scores[:, :, None].expand(-1, -1, 5), "float score"),
    ],
)
def test_outputs_that_are_no_scores_are_refused(after, cause):
    with pytest.raises(InputError, match=cause):
        audit(Wrapped(ink_finder(), after), DATA, classes=CLASSES)


def test_near_chance_is_a_warning_everywhere(tmp_path, caplog):
    (warning,) = audit(ink_finder(), DATA, classes=sorted(CLASSES), out=tmp_path)["warnings"]
    assert all(cause in warning for cause in ("near chance", "labels", "preprocessing", "weights"))
    assert "near chance" in caplog.text
    assert "near chance" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("options", [{}, {"mean": (0.1, 0.2, 0.3), "std": 0.5}])
def test_a_bare_module_is_normalized_only_if_asked(options):
    seen = []
    audit(Wrapped(ink_finder(), before=lambda x: seen.append(x.clone()) or x), DATA[:1], classes=CLASSES, **options)
    mean = torch.tensor(options.get("mean", (0, 0, 0))).view(3, 1, 1)
    torch.testing.assert_close(seen[-1][0], (torch.tensor(DATA[0][0]) / 255 - mean) / options.get("std", 1))


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.merged = False

    def train(self, mode=True):
        self.merged = not mode
        return super().train(mode)

    def forward(self, images):
        self.calls += 1
        return images


def state(model):
    tensors = [*model.parameters(), *model.buffers()]
    return (
        [(part.training, getattr(part, "merged", None), len(part._forward_hooks)) for part in model.modules()],
        [(id(t), t.data_ptr(), t.device, t.dtype, t.stride(), t.requires_grad, t.tolist()) for t in tensors],
        [None if weight.grad is None else (weight.grad.dtype, weight.grad.tolist()) for weight in model.parameters()],
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("classes", [CLASSES, ["a", "b", "c"]], ids=["success", "failure"])
def test_a_module_comes_back_as_it_went_in(classes, device):
    model = nn.Sequential(Counting(), nn.Conv2d(3, 3, 3), nn.BatchNorm2d(3), ink_finder()).double()
    model(torch.rand(2, 3, *SIZE).double()).sum().backward()
    model[2].eval().requires_grad_(False)
    before, random = copy.deepcopy(state(model)), torch.get_rng_state()
    try:
        audit(model, DATA, classes=classes, probes=None, device=device)
    except InputError:
        assert classes != CLASSES
    assert state(model) == before
    assert torch.equal(torch.get_rng_state(), random)


def test_convnet7_has_seven_convolutions_and_ten_outputs():
    classifier = load("convnet7")
    assert sum(isinstance(layer, nn.Conv2d) for layer in classifier.modules()) == 7
    assert (classifier.outputs, classifier.preprocess.size, classifier.trained) == (10, (32, 32), False)
