import io

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import skindeep
from skindeep.core.imagenet import synsets
from skindeep.measure.probes import PROBES, parse_probes
from skindeep.measure.probes.heatmap import basis_wave
from skindeep.measure.probes.shape_bias import CATEGORIES
from tests.learn.tiny import CPU
from tests.measure import known

# Shape bias needs its own model and images.
GENERAL = [{"heatmap": "heatmap:cells=3"}.get(name, name) for name in PROBES if name != "shape-bias"]
PIXELS, LABELS = known.arrays()
IMAGES = PIXELS / 255


def figures(spec, **options):
    return skindeep.audit(known.linear(), known.dataset(), probes=[spec], **options).to_dict()["probes"][spec]


def accuracy(images):
    return (known.answers(images) == LABELS).mean()


def altered(spec, images):
    return parse_probes(spec)[spec].prepare(images.shape[1:], CPU)(images, np.arange(len(images)))


@pytest.mark.parametrize("spec", GENERAL)
def test_every_probe_ignores_the_order_of_images_and_the_batch_size(spec):
    data = known.dataset()
    first = skindeep.audit(known.linear(), data, probes=[spec])
    second = skindeep.audit(known.linear(), data[::-1], probes=[spec], batch_size=7)
    for key in ("clean", "probes", "gap", "reliance", "per_class"):
        assert leaves(first.to_dict()[key]) == pytest.approx(leaves(second.to_dict()[key]), abs=1e-6)
    found = skindeep.compare(first, second).to_dict()["differences"]
    assert (found["probes"] or found["reliance"]) and max(map(abs, values_in(found))) < 1e-6


def leaves(node, path=()):
    if not isinstance(node, dict | list):
        return {path: node}
    children = node.items() if isinstance(node, dict) else enumerate(node)
    return {key: leaf for name, child in children for key, leaf in leaves(child, (*path, name)).items()}


def values_in(tree):
    for key, node in (tree or {}).items():
        yield from [node] if key == "value" else () if key in ("low", "high") else values_in(node)


@pytest.mark.parametrize("shape", [(1, 7, 13), (3, 1, 1)])
def test_every_probe_takes_any_shape_and_reaches_the_report(tmp_path, shape):
    model = nn.Sequential(nn.Conv2d(shape[0], 2, 1), nn.AdaptiveAvgPool2d(1))
    data = [(torch.rand(shape), row % 2) for row in range(6)]
    result = skindeep.audit(model, data, probes=GENERAL, out=tmp_path).to_dict()
    assert list(result["probes"]) == GENERAL and (tmp_path / "report.html").is_file()


@pytest.mark.parametrize(("spec", "frequency"), [("radial", 11 / 32), ("radial:r=3", 3 / 12), ("radial:f=0.2", 0.2)])
def test_radial(spec, frequency):
    found, expected = figures(spec), accuracy(known.low_pass(IMAGES, frequency))
    assert (found["accuracy"], found["drop"]) == pytest.approx((expected, 0.9 - expected)) and expected < 0.8


def test_the_papers_random_probe_is_the_public_transform():
    expected = accuracy(skindeep.RandomMask(0.4, seed=5)(torch.from_numpy(IMAGES)).numpy())
    assert figures("random:p=0.4,seed=5,masks=1,protect_mean=false")["accuracy"] == pytest.approx(expected)
    assert expected < 0.8


def test_the_default_random_probe_spreads_16_masks_that_keep_the_mean():
    images = torch.rand(1, 3, 8, 8).expand(40, -1, -1, -1)
    found = altered("random", images)
    assert len(found.round(decimals=2).unique(dim=0)) == 16
    torch.testing.assert_close(found.mean((2, 3)), images.mean((2, 3)))


@pytest.mark.parametrize("spec", [spec for spec in GENERAL if spec != "reliance"])
def test_a_gray_image_stays_gray(spec):
    seen, model = [], known.linear()
    model.register_forward_pre_hook(lambda _, inputs: seen.extend((inputs[0] - inputs[0][:, :1]).abs().amax((1, 2, 3))))
    data = [(image[:1].expand(3, -1, -1), label) for image, label in known.dataset(12)]
    skindeep.audit(model, data, probes=[])
    loading = len(seen) - 12
    seen.clear()
    skindeep.audit(model, data, probes=[spec])
    assert len(seen) > loading + 12 and max(seen[loading:]) < 1e-5


def test_a_color_image_still_gets_a_mask_for_each_channel():
    images = torch.rand(1, 1, 8, 8) + torch.tensor([0, 0.1, 0.2]).view(3, 1, 1)
    assert (altered("random:p=0.5", images).diff(dim=1) - 0.1).abs().max() > 0.05


def test_too_many_masks_for_their_size_are_refused():
    with pytest.raises(skindeep.InputError, match="at most 85"):
        parse_probes("random:masks=100")["random:masks=100"].prepare((3, 4096, 4096), CPU)


def test_the_sweep():
    found = {float(cutoff): entry["accuracy"] for cutoff, entry in figures("sweep")["cutoffs"].items()}
    assert len(found) == 6 and found == pytest.approx({f: accuracy(known.low_pass(IMAGES, f)) for f in found})


def test_a_sampled_probe_measures_its_drop_on_its_own_images():
    found = figures("sweep:images=23")
    assert found["images"] == 23 and found["clean"]["accuracy"] != 0.9
    for entry in found["cutoffs"].values():
        assert entry["drop"] == pytest.approx(found["clean"]["accuracy"] - entry["accuracy"])


def test_noise_has_its_strength_and_differs_between_images():
    noise = altered("noise:std=0.05", torch.full((2, 3, 40, 40), 0.5)) - 0.5
    assert noise.std() == pytest.approx(0.05, rel=0.03) and not torch.equal(noise[0], noise[1])


def test_jpeg_is_what_pillow_saves():
    Image.fromarray(PIXELS[0].transpose(1, 2, 0)).save(file := io.BytesIO(), "JPEG", quality=20)
    found = altered("jpeg:quality=20", torch.from_numpy(IMAGES[:1]).float())[0]
    np.testing.assert_allclose(found.permute(1, 2, 0) * 255, np.asarray(Image.open(file)), atol=1e-3)


def test_a_wave_of_the_heat_map_is_one_mode_with_unit_norm():
    wave = basis_wave(9, 14, -2, 3).numpy()
    assert np.linalg.norm(wave) == pytest.approx(1)
    assert np.argwhere(np.abs(np.fft.fft2(wave)) > 1e-3).tolist() == [[2, 11], [7, 3]]


def test_the_heat_map_finds_the_one_frequency_that_a_model_reads():
    class Stripes(nn.Module):
        def forward(self, images):
            strength = torch.fft.fft2(images)[:, :, 2, 1].abs().sum(1)
            return torch.stack([1 - strength, strength], 1)

    data = [(torch.full((3, 8, 8), 0.4 + row / 100), 0) for row in range(5)]
    found = skindeep.audit(Stripes(), data, probes=["heatmap:cells=9"]).to_dict()["probes"]["heatmap:cells=9"]
    expected = np.zeros((9, 9))
    expected[4 + 2, 4 + 1] = expected[4 - 2, 4 - 1] = 1
    assert found["errors"] == expected.tolist() and found["images"] == 5


@pytest.mark.parametrize(("side", "norm"), [(32, 4.0), (224, 15.7)])
def test_the_heat_maps_strength_is_the_papers(side, norm):
    assert PROBES["heatmap"]()._norm(side, side) == pytest.approx(norm)


def test_two_heat_maps_with_like_names_stay_apart():
    specs = ["heatmap:cells=3,norm=9", "heatmap:cells=3,norm=9/100"]
    both = skindeep.audit(known.linear(), known.dataset(), probes=specs).to_dict()["probes"]
    assert both[specs[0]] == figures(specs[0])


class ByBrightness(nn.Module):
    """For ImageNet: black is a tabby, gray an elephant and white a knife. All dogs together outweigh each."""

    def forward(self, images):
        shares = torch.full((len(images), 1000), 1e-6)
        shares[:, CATEGORIES["dog"]] = 0.005
        shares[range(len(images)), torch.tensor([281, 385, 499])[(images.mean((1, 2, 3)) * 2).round().long()]] = 0.4
        return shares.log()


def stimuli(folder, names):
    for name, brightness in names.items():
        (folder / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (4, 4), (brightness,) * 3).save(folder / name)
    return folder


def test_shape_bias_counts_only_conflicts_that_end_in_the_shape_or_the_texture(tmp_path):
    by_shape = {"cat/cat1-elephant1.png": 0, "cat/cat2-knife3.png": 0, "knife/knife1-cat2.png": 255}
    others = {"cat/cat3-elephant2.png": 128, "cat/cat4-oven1.png": 255, "knife/knife2-knife1.png": 255}
    rule = "probes.shape-bias.shape_bias>=0.7"
    result = skindeep.audit(ByBrightness(), stimuli(tmp_path, by_shape | others), probes=["shape-bias"], require=[rule])
    found = result.to_dict()["probes"]["shape-bias"]
    assert [found[key] for key in ("shape_bias", "images", "shape_share", "texture_share")] == [0.75, 5, 0.6, 0.2]
    assert result.passed and found["per_class"] == pytest.approx({"cat": 2 / 3, "knife": 1})


def test_shape_bias_refuses_other_models_and_other_images(tmp_path):
    folder = stimuli(tmp_path, {"cat/a.png": 0, "knife/b.png": 255})
    with pytest.raises(skindeep.InputError, match="cue-conflict images"):
        skindeep.audit(ByBrightness(), folder, probes=["shape-bias"])
    with pytest.raises(skindeep.InputError, match="ImageNet's 1,000 classes"):
        skindeep.audit(known.linear(), known.dataset(), probes=["shape-bias"])


def test_the_16_categories_hold_207_of_imagenets_classes():
    names, outputs = list(synsets().values()), [index for group in CATEGORIES.values() for index in group]
    assert (len(CATEGORIES), len(outputs), len(set(outputs))) == (16, 207, 207)
    for category in ("bear", "cat", "clock", "elephant", "keyboard"):
        assert all(category in names[index] for index in CATEGORIES[category])


@pytest.mark.parametrize(
    "spec",
    [
        "radial:r=1,f=0.1",
        "radial:f=11",
        "radial:r=-1",
        "random:p=2",
        "random:masks=0",
        "sweep:images=0",
        "heatmap:cells=4",
    ],
)
def test_values_out_of_range_are_refused(spec):
    with pytest.raises(skindeep.InputError):
        parse_probes(spec)
