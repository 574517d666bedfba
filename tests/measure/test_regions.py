"""Hand-made models that each read one place, in images where every place tells the class."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from torch import nn

import skindeep
from skindeep.transforms.regions import Box, depth

PALETTE = torch.tensor([[0.9, 0.1, 0.1], [0.1, 0.9, 0.1], [0.1, 0.1, 0.9], [0.9, 0.9, 0.1]])


def noise(count, size, channels=3):
    return 0.3 + 0.4 * torch.rand(count, channels, *size, generator=torch.Generator().manual_seed(0))


def painted(images, labels, region, opacity=1.0):
    return images.lerp(PALETTE[labels, :, None, None], opacity * region.float())


class Reader(nn.Module):
    """Answers with the class whose mean image is nearest within a region."""

    def __init__(self, images, labels, region):
        super().__init__()
        means = torch.stack([images[labels == label].mean(0) for label in labels.unique()]) * region
        self.weights = nn.Parameter(means.flatten(1).T / region.sum())
        self.offsets = nn.Parameter(means.square().sum((1, 2, 3)) / region.sum() / 2)

    def forward(self, images):
        return images.flatten(1) @ self.weights - self.offsets


def as_onnx(reader, path):
    pytest.importorskip("onnxruntime")
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        reader (float[N, 3, 32, 32] images) => (float[N, 2] scores) {
            flat = Flatten(images)
            scores = Gemm <beta = -1.0> (flat, weights, offsets)
        }""")
    for name, values in reader.state_dict().items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.numpy(), name))
    onnx.save(model, path)
    return path


def audit(images, labels, region, **options):
    data = list(zip(images, labels.tolist(), strict=True))
    return skindeep.audit(Reader(images, labels, region), data, probes=["reliance"], **options)


def flagged_regions(result):
    cues = result.to_dict()["reliance"]
    entries = {
        name: [cues[name], *cues[name]["per_class"].values()] for name in cues.keys() - {"color", "texture", "tone"}
    }
    return {name for name, own in entries.items() if any(entry["flagged"] for entry in own)}


def assert_box_fits(patch, mark, size):
    found = Box(*(round(edge * side) for edge, side in zip(patch["box"], size * 2, strict=True)))
    assert found.mask(*size)[mark.slices].all() and found.area <= size[0] * size[1] / 6


@pytest.mark.parametrize(
    ("size", "mark", "opacity", "place"),
    [
        ((32, 32), Box(0, 26, 6, 32), 1, "top right"),
        ((32, 32), Box(14, 14, 18, 18), 1, "center"),
        ((32, 32), Box(12, 10, 20, 18), 0.08, "center"),
        ((24, 40), Box(22, 0, 24, 40), 1, "bottom"),
        ((16, 132), Box(6, 3, 9, 6), 1, "left"),
    ],
)
def test_a_stamp_is_found_wherever_it_is_and_is_no_border(size, mark, opacity, place):
    labels = torch.arange(96) % 4
    result = audit(painted(noise(96, size), labels, mark.mask(*size), opacity), labels, mark.mask(*size))
    patch = result.to_dict()["reliance"]["patch"]
    assert flagged_regions(result) == {"patch"} and patch["pull"] > 0.9 and patch["surroundings"]["pull"] == 0
    assert_box_fits(patch, mark, size)
    assert f"a fixed patch at the {place}" in str(result)


def test_of_two_stamps_beside_an_object_the_one_that_is_read_is_found_in_onnx_too(tmp_path):
    size, labels, read, ignored = (32, 32), torch.arange(64) % 2, Box(25, 2, 30, 7), Box(0, 24, 8, 32)
    images = painted(noise(64, size), labels, read.mask(*size) | ignored.mask(*size) | (depth(*size) > 0.3))
    path = as_onnx(Reader(images, labels, read.mask(*size)), tmp_path / "reader.onnx")
    data = list(zip(images, labels.tolist(), strict=True))
    result = skindeep.audit(path, data, probes=["reliance"], mean=0, std=1)
    assert flagged_regions(result) == {"patch"}
    patch = result.to_dict()["reliance"]["patch"]
    assert_box_fits(patch, read, size)
    assert np.unravel_index(np.argmax(patch["map"]), (6, 6)) == (5, 0)


def test_a_stamp_on_top_of_an_object_is_found_by_the_model_alone():
    size, labels, mark = (32, 32), torch.arange(64) % 2, Box(12, 15, 18, 21)
    images = painted(painted(noise(64, size), labels, depth(*size) > 0.2, 0.8), labels + 2, mark.mask(*size))
    result = audit(images, labels, mark.mask(*size))
    assert flagged_regions(result) == {"patch"}
    assert_box_fits(result.to_dict()["reliance"]["patch"], mark, size)


def test_a_stamp_on_one_class_of_many_is_flagged_for_that_class():
    size, labels, mark = (24, 24), torch.arange(400) % 40, Box(1, 1, 5, 5)
    images = noise(400, size)
    images[labels == 7] = painted(images[labels == 7], torch.tensor([0]), mark.mask(*size))

    class Stamped(nn.Module):
        def forward(self, images):
            redness = images[:, 0, 1:5, 1:5].mean((1, 2)) - 0.7
            return redness[:, None] * (torch.arange(40) == 7) - 0.01 * (torch.arange(40) != 0)

    data = list(zip(images, labels.tolist(), strict=True))
    patch = skindeep.audit(Stamped(), data, probes=["reliance"]).to_dict()["reliance"]["patch"]
    assert [label for label, own in patch["per_class"].items() if own["flagged"]] == ["7"]
    assert_box_fits(patch, mark, size)


@pytest.mark.parametrize("frame", ["colored", "shared with the picture"])
def test_a_frame_is_a_border_and_no_patch(frame):
    size, labels = (32, 32), torch.arange(96) % 4
    ring = depth(*size) < 1 / 16
    images = painted(noise(96, size), labels, ring if frame == "colored" else torch.ones(size), 0.8)
    result = audit(images, labels, ring)
    assert flagged_regions(result) == {"border"} and result.to_dict()["reliance"]["border"]["pull"] == 1
    assert "the border" in str(result).splitlines()[0]


@pytest.mark.parametrize("shape", ["disc", "cross", "everything"])
def test_an_object_that_fills_the_center_or_reaches_the_edge_is_not_flagged(shape):
    size, labels = (32, 32), torch.arange(96) % 2
    rows, columns = (torch.arange(32) - 15.5).abs()[:, None], (torch.arange(32) - 15.5).abs()
    region = {
        "disc": torch.hypot(rows, columns) < 8,
        "cross": torch.minimum(rows, columns) < 6,
        "everything": torch.ones(size, dtype=torch.bool),
    }[shape]
    images = painted(noise(96, size), labels, region, 0.8)
    if shape == "disc":  # the data offers a frame and a stamp too
        images = painted(images, labels, (depth(*size) < 1 / 32) | Box(3, 3, 6, 6).mask(*size))
    result = audit(images, labels, region)
    assert result.to_dict()["clean"]["accuracy"] == 1 and not flagged_regions(result)
    if (patch := result.to_dict()["reliance"]["patch"])["pull"] > patch["threshold"]:
        assert patch["reason"] and "clear, taken for a part of the object" in str(result)


@pytest.mark.parametrize("reads_background", [True, False])
def test_with_masks_the_background_pulls_the_model_that_reads_it(tmp_path, reads_background):
    size, labels = (24, 24), torch.arange(40) % 2
    core, objects = depth(*size) > 0.3, [Box(5 - row % 3, 5, 19, 19 + row % 4).mask(*size) for row in range(40)]
    images = painted(painted(noise(40, size), labels, torch.ones(size), 0.3), labels + 2, torch.stack(objects)[:, None])
    lines = ["path,label,outline"]
    for row, image in enumerate(images):
        Image.fromarray((255 * image).byte().permute(1, 2, 0).numpy()).save(tmp_path / f"{row}.png")
        Image.fromarray(objects[row].numpy()).save(tmp_path / f"mask{row}.png")
        lines.append(f"{row}.png,{labels[row]},mask{row}.png")
    (tmp_path / "data.csv").write_text("\n".join(lines))
    model = Reader(images, labels, depth(*size) < 0.1 if reads_background else core)
    result = skindeep.audit(model, f"{tmp_path}/data.csv#mask=outline", probes=["reliance"], size=24).to_dict()
    background = result["reliance"]["background"]
    assert (background["pull"], background["flagged"]) == (float(reads_background), reads_background)


@pytest.mark.parametrize("reads_tint", [True, False])
def test_among_gray_images_with_one_border_nothing_reassures_and_a_tint_is_tried(reads_tint):
    size, labels = (24, 24), torch.arange(96) % 2
    middle = depth(*size) > 0.25
    images = (middle * (noise(96, size, 1) + 0.2 * labels.view(-1, 1, 1, 1))).expand(-1, 3, -1, -1)

    class Tinted(Reader):
        def forward(self, images):
            redness = (images[:, 0] - images[:, 1:].mean(1)).mean((1, 2))
            return super().forward(images) + 100 * reads_tint * redness.relu()[:, None] * torch.tensor([0, 1])

    data = list(zip(images, labels.tolist(), strict=True))
    result = skindeep.audit(Tinted(images, labels, middle), data, probes=["reliance"])
    color, border = (result.to_dict()["reliance"][name] for name in ("color", "border"))
    assert color["changed"] == border["changed"] == color["pull"] == border["pull"] == 0
    assert color["status"] == border["status"] == "not tested" and color["tint"]["flagged"] == reads_tint
    assert not border["applies"] and [own["flagged"] for own in border["per_class"].values()] == [None] * 2
    assert color["tint"]["drop"] == pytest.approx(0.5 * reads_tint, abs=0.06)
    assert ("tint of 5 in 255" in str(result)) == reads_tint


def test_a_model_that_reads_sharpness_is_flagged_for_texture_by_the_grain():
    labels, random = torch.arange(32) % 2, np.random.default_rng(0)
    blocks = (Image.fromarray(random.integers(256, size=(3, 3, 3), dtype=np.uint8)) for _ in labels)
    sharp = (block.resize((64, 64), Image.Resampling.NEAREST) for block in blocks)
    pictures = [
        picture.filter(ImageFilter.GaussianBlur(2 * int(label))) for picture, label in zip(sharp, labels, strict=True)
    ]

    class Sharpness(nn.Module):
        def forward(self, images):
            score = images.mean(1).diff(2).square().mean((1, 2)).sqrt() - 0.019
            return torch.stack([score, -score], 1)

    data = list(zip(pictures, labels.tolist(), strict=True))
    result = skindeep.audit(Sharpness(), data, probes=["reliance"], size=64)
    texture = result.to_dict()["reliance"]["texture"]
    assert texture["interval"][0] < texture["threshold"] and texture["grain"]["flagged"] and texture["flagged"]
    assert "With noise and compression of another class" in str(result)
