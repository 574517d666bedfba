import json

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from skindeep.core.options import Columns
from skindeep.core.preprocess import Preprocess
from skindeep.cues import CUES
from skindeep.data.imageset import open_data
from skindeep.data.reader import Reader
from skindeep.scanning import sample
from skindeep.scanning.survey import scan_cues, scanned_cues
from tests.scanning.scenes import cues_of, flags, product, scene, scenes, stored, write_manifest

THREE = {"Covid": 20, "Normal": 20, "Viral": 20}
SHAPES = {"wide": 25, "tall": 25, "slanted": 25}


def only(odd, change, usual=lambda image: image):
    return lambda image, label, _: change(image) if label in odd else usual(image)


def tagged(image):
    ImageDraw.Draw(image).rectangle((28, 0, 30, 2), (255, 0, 0))
    return image


def test_unrelated_labels_raise_no_flag():
    def varied(image, _, random):
        return stored(image.resize(random.choice([24, 32], 2).tolist()), quality=int(random.choice([60, 90])))

    assert [flags(cues_of(scenes({"a": 12, "b": 18}, varied, seed))) for seed in range(6)] == [{}] * 6


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda image: stored(image.resize((40, 36)), quality=90), "is 40×36"),
        (lambda image: stored(image, quality=70), "is stored as JPEG at quality 70"),
        (lambda image: stored(image, "PNG"), "is stored as PNG"),
        (lambda image: stored(image.convert("L"), quality=90), "is stored as gray"),
        (lambda image: np.asarray(image).astype(np.uint16) * 257, "has 16-bit pixels"),
    ],
)
def test_a_class_that_is_stored_otherwise_is_named(change, cause):
    found = cues_of(scenes(THREE, only(["Covid"], change, lambda image: stored(image, quality=90)))).cues["file"]
    assert found.flagged_classes == ["Covid"]
    assert f"Every Covid image {cause}, and no other image" in " ".join([found.cause, *found.further_causes])
    assert found.balanced_accuracy.value == pytest.approx(2 / 3)


def test_deep_files_keep_their_format(tmp_path):
    for row, (image, label) in enumerate(scenes({"png": 12, "tiff": 12})):
        (tmp_path / label).mkdir(exist_ok=True)
        Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * 257).save(
            tmp_path / label / f"{row}.{label}"
        )
    found = cues_of(tmp_path).cues["file"]
    assert found.status.flagged
    assert [entry.typical for entry in found.per_class.values()] == [
        f"32×32 16-bit gray {kind} (100%)" for kind in ("PNG", "TIFF")
    ]


def test_a_standard_size_is_named_beside_varied_ones():
    def change(image, label, random):
        return image.resize((64, 64) if label == "Normal" else random.integers(30, 100, 2).tolist())

    found = cues_of(scenes({"Covid": 12, "Normal": 12}, change)).cues["file"]
    assert found.cause == "Every Normal image is 64×64, and no Covid image is."


@pytest.mark.parametrize("odd", [["c3"], ["c0", "c1"], [f"c{n}" for n in range(6)]])
def test_marked_classes_are_found_among_many_though_the_overall_figure_stays_low(odd):
    found = cues_of(scenes({f"c{n}": 12 for n in range(13)}, only(odd, lambda image: image.resize((30, 30))))).cues[
        "file"
    ]
    assert sorted(found.flagged_classes) == odd
    assert found.balanced_accuracy.value < found.threshold


def test_a_rare_class_is_sampled_and_flagged(monkeypatch):
    monkeypatch.setattr(sample, "SIZE", 60)
    found = cues_of(scenes({"usual": 400, "rare": 6}, only(["rare"], lambda image: image.resize((30, 30)))))
    assert found.sample.images == 60
    assert "rare" in flags(found)["file"]


def test_the_shape_of_tight_crops_is_noted_and_not_flagged():
    def crop(image, label, random):
        height = int(random.integers(70, 120))
        return image.resize((int(height * random.uniform(*{"thin": (0.3, 0.5), "round": (0.8, 0.95)}[label])), height))

    found = cues_of(scenes({"thin": 30, "round": 30}, crop)).cues["file"]
    assert not found.status.flagged
    assert "the object's own shape" in found.notes[-1]


@pytest.mark.parametrize(
    ("cue", "change"),
    [
        ("border", lambda image: ImageOps.expand(ImageOps.crop(image, 1), 1, "black")),
        ("border", tagged),
        ("color", lambda image: ImageOps.colorize(image.convert("L"), "black", "orange")),
        ("spectrum", lambda image: image.effect_spread(3).filter(ImageFilter.SHARPEN)),
    ],
)
def test_each_cue_of_the_pixels_names_its_class(cue, change):
    assert flags(cues_of(scenes(THREE, only(["Viral"], change))))[cue][0] == "Viral"


def test_a_mark_on_half_of_a_class_is_told_though_not_flagged():
    def change(image, label, random):
        is_framed = label == "a" and random.random() < 0.45
        return ImageOps.expand(ImageOps.crop(image, 2), 2, "white") if is_framed else image

    found = cues_of(scenes(dict.fromkeys("abcd", 80), change)).cues["border"]
    assert found.status == "clear"
    assert "% of the a images have" in found.cause


def test_a_faint_tint_on_part_of_a_class_counts_among_gray_images():
    def change(image, label, random):
        tint = 5 * (label == "Covid" and random.random() < 0.4)
        return np.asarray(image.convert("L").convert("RGB")) + np.array([tint, 0, 0], np.uint8)

    found = cues_of(scenes({"Covid": 60, "Normal": 60}, change)).cues["color"]
    assert found.status.flagged
    assert found.cause.endswith("of the Covid images have some color, and no Normal image does.")


def test_objects_that_reach_the_edge_of_one_backdrop_are_no_border_cue():
    found = cues_of(scenes(SHAPES, lambda *arguments: stored(product(*arguments), quality=85))).cues["border"]
    assert not found.status.flagged
    assert found.balanced_accuracy.value < 0.45
    assert "plain backdrops" in found.notes[0]


def test_on_a_plain_backdrop_its_shade_and_a_loose_tag_still_count():
    def shaded(image, label, random):
        return product(image, label, random, (249,) * 3 if label == "tall" else (255,) * 3)

    def with_tag(image, label, random):
        return (tagged if label == "tall" else Image.Image.copy)(product(image, label, random))

    assert "tall" in flags(cues_of(scenes(SHAPES, shaded)))["border"]
    assert flags(cues_of(scenes(SHAPES, with_tag)))["border"] == ["tall"]


def test_a_column_that_follows_the_label_is_flagged(tmp_path):
    data = write_manifest(
        tmp_path, scenes(THREE), site=["{x}"] * 20 + ["y", "z"] * 20, day=[1, 2] * 30, serial=range(60)
    )
    found = cues_of(data, ["site", "day", "serial"])
    assert flags(found) == {"site": ["Covid"]}
    assert found.groups["site"].cause == "Every Covid image has site = {x}, and no other image does."
    assert found.groups["serial"].status == "not tested"


def test_subjects_stay_in_one_fold(tmp_path):
    """Each subject has its own frame, which says nothing about a new subject."""
    colors = np.random.default_rng(1).integers(256, size=(20, 3)).repeat(6, 0).tolist()
    pairs = [
        (ImageOps.expand(image, 6, tuple(color)), label)
        for (image, label), color in zip(scenes({"a": 60, "b": 60}), colors, strict=True)
    ]
    data = write_manifest(tmp_path, pairs, patient=np.arange(120) // 6)
    assert cues_of(data).cues["border"].status.flagged
    by_subject = cues_of(data, subject="patient")
    assert (flags(by_subject), by_subject.sample.independent) == ({}, 20)


def test_near_copies_stay_in_one_fold():
    pairs = scenes({"a": 12, "b": 12}, side=64)
    found = cues_of([(stored(image.resize((n, n))), label) for image, label in pairs for n in (40, 48, 56, 64)])
    assert (flags(found), found.sample.independent) == ({}, 24)


def test_a_class_made_of_one_picture_is_not_cleared():
    found = cues_of(scenes(THREE, only(["Covid"], lambda _: scene(np.random.default_rng(5), 40))))
    assert flags(found)["file"] == ["Covid"]
    assert "20 images are near-copies" in found.sample.notes[0]


def test_too_few_subjects_are_undecided_and_the_cause_is_still_told(tmp_path):
    pairs = scenes({"a": 24, "b": 24}, only(["a"], lambda image: image.resize((30, 30))))
    found = cues_of(write_manifest(tmp_path, pairs, patient=np.arange(48) // 8), subject="patient").cues["file"]
    assert (found.status, found.balanced_accuracy.value) == ("undecided", 1)
    assert "30×30" in found.cause or "32×32" in found.cause


@pytest.mark.parametrize(
    "labels", [["a"], ["a"] * 12, list("abcdef"), ["a"] * 12 + ["b"], [f"c{n}" for n in range(1003)]], ids=len
)
def test_too_little_data_is_not_tested(labels):
    random = np.random.default_rng(0)
    found = cues_of([(random.integers(256, size=(4, 4, 3), dtype=np.uint8), label) for label in labels])
    assert {name: entry.status for name, entry in found.cues.items()} == dict.fromkeys(scanned_cues(CUES), "not tested")
    assert sorted(found.sample.untested_classes) == sorted(set(labels))
    json.dumps(found.to_json(), allow_nan=False)


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 90, 1), (9, 9, 2), (9, 9, 4), (9, 9, 7)])
def test_odd_arrays_are_scanned(shape, tmp_path):
    labels = np.arange(40) % 2
    pixels = np.random.default_rng(0).random((40, *shape), np.float32) / 4
    pixels[..., -1] += 0.7 * (shape[2] in (2, 4))
    pixels[..., 0] += 0.7 * labels[:, None, None]
    np.savez(tmp_path / "set.npz", images=pixels, labels=labels)
    found = cues_of(str(tmp_path / "set.npz"))
    assert "color" in flags(found)
    assert "were not tested" in found.cues["file"].notes[0]


def test_the_order_of_rows_changes_nothing(monkeypatch):
    monkeypatch.setattr(sample, "SIZE", 40)
    pairs = scenes({"a": 40, "b": 30}, only(["a"], tagged))

    def after_a_pass(data):
        reader = Reader(images := open_data(data), Preprocess((8, 8)))
        list(reader.batches(64, ""))
        return scan_cues(images, Columns(), 0, reader)

    for scan in (cues_of, after_a_pass):
        first, second = scan(pairs), scan(pairs[::-1])
        assert first.sample.images == 40
        assert first.to_json() == second.to_json()
