import json
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat
from torch.utils.data import ConcatDataset, Subset, TensorDataset

from skindeep import InputError
from skindeep.data.imageset import ImageSet, open_data
from skindeep.data.sources import base
from tests.data.pictures import CLASSES, accuracy, contents, encode, expected, ink_finder, pictures, read, write_folder

IMAGES = np.stack([pixels for pixels, _ in pictures()])
INDICES = np.repeat(range(3), 4)
NUMBERED = list(zip(IMAGES, INDICES, strict=True))


def test_clutter_is_neither_a_class_nor_a_skipped_image(tmp_path):
    write_folder(tmp_path)
    junk = [".DS_Store", "README.md", "cat/README", "cat/Thumbs.db", "cat/._004.png", "__MACOSX/cat/._004.png"]
    for name in [*junk, "dog/.ipynb_checkpoints/a.png", ".ipynb_checkpoints/a.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(encode(IMAGES[0]) if "checkpoints" in name else b"\0\5\26\7")
    assert contents(tmp_path) == expected()
    assert not read(tmp_path)[1].warnings


def test_subfolders_and_links_give_each_image_once(tmp_path):
    root = write_folder(tmp_path / "set #1")
    (lot := root / "cat/lot 1 été/deeper").mkdir(parents=True)
    (root / "cat/004.png").rename(lot / "a b.png")
    (root / "dog").rename(tmp_path / "elsewhere")
    links = {"dog": tmp_path / "elsewhere", "cat/up": root, "cat/across": root / "owl", "cat/again": lot}
    for name, target in (links | {"cat/000 twin.png": root / "cat/005.png"}).items():
        (root / name).symlink_to(target)
    assert contents(root) == expected()
    assert len(open_data(f"{root}#rows=2:5")) == 3


def test_accents_match_composed_or_not(tmp_path):
    names = ["été", "hiver", "crème brûlée"]
    write_folder(tmp_path, pictures(classes=[unicodedata.normalize("NFD", name) for name in names]))
    assert accuracy(ink_finder(), tmp_path, classes=names) == 1
    (tmp_path / "list.csv").write_text("path,label\nété/000.png,été\n", "utf-8")
    assert accuracy(ink_finder(), tmp_path / "list.csv", classes=names) == 1


def test_images_outside_any_class_are_reported(tmp_path):
    (write_folder(tmp_path) / "stray.png").write_bytes(encode(IMAGES[0]))
    assert "stray.png" in read(tmp_path)[1].warnings[0]


@pytest.mark.parametrize(
    "splits", [["train", "val"], ["Training", "Testing"], ["seg_train", "seg_test"], ["train2017", "val2017"], ["test"]]
)
def test_a_root_of_splits_names_the_folders_to_pass(tmp_path, splits):
    for split in splits:
        write_folder(tmp_path / split, pictures(1))
    with pytest.raises(InputError, match="splits") as refusal:
        open_data(tmp_path)
    assert all(str(tmp_path / split) in str(refusal.value) for split in splits)


def test_trains_and_test_tubes_are_classes(tmp_path):
    pairs = pictures(classes=["train", "bullet train", "test tube"])
    assert contents(write_folder(tmp_path, pairs)) == expected(pairs)


def write_parquet(path, names=CLASSES, image="image", rows=slice(None), **columns):
    columns = columns or {"label": INDICES}
    table = pa.table({image: [{"bytes": encode(pixels), "path": None} for pixels in IMAGES], **columns})
    features = {column: {"names": names} for column in columns if names and "label" in column}
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table[rows], path, row_group_size=5)
    return path


def test_parquet_shards_with_other_column_names(tmp_path):
    write_parquet(tmp_path / "data/test-0.parquet", image="img", rows=slice(7), fine_label=INDICES)
    write_parquet(tmp_path / "data/test-1.parquet", CLASSES[::-1], "img", slice(7, None), fine_label=2 - INDICES)
    assert contents(tmp_path) == contents(tmp_path / "data/test-*.parquet") == expected()
    write_parquet(tmp_path / "data/train-0.parquet", image="img", fine_label=INDICES)
    with pytest.raises(InputError, match="several splits"):
        open_data(tmp_path)


def test_parquet_options(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", fine_label=INDICES, coarse_label=[0] * 12, domain=["art", "photo"] * 6)
    with pytest.raises(InputError, match="#label=fine_label or #label=coarse_label"):
        open_data(path)
    assert contents(f"{path}#label=fine_label#domain=photo#rows=1:4") == expected(pictures()[1::2][1:4])
    for option, nearest in (("domain=foto", "'photo'"), ("domian=art", "'domain'"), ("row=0:1", "'rows'")):
        with pytest.raises(InputError, match=nearest):
            open_data(f"{path}#label=fine_label#{option}")


@pytest.mark.parametrize(("label", "cause"), [(-1, "unlabelled"), (3, "only 3 classes"), (None, "one class name")])
def test_parquet_labels_that_name_no_class(tmp_path, label, cause):
    with pytest.raises(InputError, match=cause):
        open_data(write_parquet(tmp_path / "a.parquet", label=[*INDICES[1:].tolist(), label]))


def test_a_hub_data_set_reads_the_downloaded_shards_of_one_split(tmp_path, monkeypatch):
    write_parquet(tmp_path / "plain_text/test-00000-of-00001.parquet")
    write_parquet(tmp_path / "plain_text/train-00000-of-00001.parquet", rows=slice(2))
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: tmp_path)
    assert contents("hf:owner/name:test") == expected()
    with pytest.raises(InputError, match="no Parquet files for the split 'val'"):
        open_data("hf:owner/name:val")


MANIFESTS = {
    "plain": ("path,label\n", "{name}/{file},{name}\n"),
    "spreadsheet": ("\ufeffTest images;\r\n;\r\nPath;Label\r\n", "{name}\\{file};{name}\r\n;\r\n"),
    "padded and quoted": ('"id", "Label" , path\n', '"1, 2", "{name}", {root}/{name}/{file} \n\n'),
    "tabs": ("path\tlabel\n", "./{name}/{file}\t{name}\r"),
}


@pytest.mark.parametrize("form", MANIFESTS)
def test_manifests_as_people_save_them(tmp_path, form):
    header, row = MANIFESTS[form]
    files = sorted(write_folder(tmp_path).glob("*/*.png"))
    text = header + "".join(row.format(name=file.parent.name, file=file.name, root=tmp_path) for file in files)
    (tmp_path / "list.csv").write_bytes(text.encode())
    assert contents(tmp_path / "list.csv") == expected()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"photo,kind\na.png,cat\n", "#image=NAME#label=NAME"),
        (b"path,label\na.png,cat\nb.png,\n", "Line 3"),
        (b"path,label\na.png,-1\n", "unlabelled"),
        (b"path,label\na.png,cat\n", "manifest's own folder"),
        (b"path,label\n", "no images"),
        (b"path,label\na.png,cat\n./a.png,dog\n", "'cat' before"),
        (b"path,label\na.png,cat,dog\n", "more cells"),
        (b'path,label\na.png,"cat\nb.png,dog\n', "stray quote"),
        ("path,label\na.png,cat\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_manifests_are_refused(tmp_path, content, cause):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_data(tmp_path / "list.csv")


def test_a_decimal_zero_is_dropped_but_not_a_thousand(tmp_path):
    write_folder(tmp_path)
    (tmp_path / "list.csv").write_text("path;label\nowl/000.png;1.0\nowl/001.png;1.000\n")
    assert open_data(tmp_path / "list.csv").labels == ["1", "1.000"]


@pytest.mark.parametrize(
    "images",
    [IMAGES, IMAGES[:, None], np.stack([IMAGES] * 3, 3), np.stack([IMAGES] * 3, 1), IMAGES / 255, IMAGES.astype(int)],
    ids=["NHW", "N1HW", "NHWC", "NCHW", "floats", "int64"],
)
def test_npz(tmp_path, images):
    np.savez(tmp_path / "a.npz", x=images, y=INDICES[:, None], classes=np.array(CLASSES, "S"))
    assert contents(tmp_path / "a.npz") == expected()


def test_npz_with_two_splits_or_a_pickle(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=IMAGES[:5], y_train=INDICES[:5], x_test=IMAGES, y_test=INDICES)
    with pytest.raises(InputError, match="#image=x_test"):
        open_data(tmp_path / "a.npz")
    assert contents(f"{tmp_path}/a.npz#image=x_test#label=y_test") == expected(NUMBERED)
    np.savez(tmp_path / "b.npz", x=IMAGES, y=INDICES.astype(object))
    with pytest.raises(InputError, match="arrays of numbers"):
        open_data(tmp_path / "b.npz")


def test_a_pair_of_npy_files(tmp_path):
    np.save(tmp_path / "test_images.npy", IMAGES[..., None])
    np.save(tmp_path / "test_labels.npy", INDICES)
    assert contents(tmp_path / "test_images.npy") == expected(NUMBERED)


def test_svhn_has_its_images_last_and_calls_zero_ten(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (32, 32, 3, 32), np.uint8)
    savemat(tmp_path / "a.mat", {"X": images, "y": np.resize([10, 1, 9], (32, 1))})
    pixels, reader = read(tmp_path / "a.mat", (32, 32))
    assert reader.labels[:3] == [0, 1, 9]
    np.testing.assert_array_equal(pixels.round(), np.moveaxis(images, 3, 0))


DATASETS = {
    "PIL": lambda: [(Image.fromarray(pixels), int(label)) for pixels, label in NUMBERED],
    "arrays": lambda: NUMBERED,
    "uint8": lambda: TensorDataset(torch.tensor(IMAGES[:, None]), torch.tensor(INDICES)),
    "floats": lambda: TensorDataset(torch.tensor(IMAGES[:, None] / 255).expand(-1, 3, -1, -1), torch.tensor(INDICES)),
    "records": lambda: [{"image": pixels, "label": label} for pixels, label in NUMBERED],
    "iterable": lambda: iter(NUMBERED),
}


@pytest.mark.parametrize("form", DATASETS)
def test_datasets(form):
    assert contents(DATASETS[form]()) == expected(NUMBERED)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([(IMAGES[0] / 127.5 - 1, 0)], "mean= and std="),
        ([(IMAGES[0] * 1.0, 0)], r"\[0, 1\]"),
        ([(IMAGES[0].astype(int), 0)], "int64"),
        ([(IMAGES[0], 0.5)], "whole number"),
        ([(IMAGES[0], torch.ones(3))], "--finding"),
        ([("a.png", 0)], "PIL image"),
    ],
)
def test_datasets_that_would_mislead_are_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)


def test_a_dataset_brings_its_own_class_names(tmp_path):
    whole = torchvision.datasets.ImageFolder(write_folder(tmp_path / "a"))
    assert accuracy(ink_finder(), ConcatDataset([whole, Subset(whole, [0, 5])]), classes=CLASSES) == 1
    without_cats = torchvision.datasets.ImageFolder(write_folder(tmp_path / "b", pictures()[::8]))
    assert accuracy(ink_finder(), without_cats, classes=CLASSES) == 1
    with pytest.raises(InputError, match="--classes"):
        accuracy(ink_finder(), without_cats)
    with pytest.raises(InputError, match="number their classes differently"):
        open_data(whole + without_cats)


def test_torchvision_reads_files_that_are_already_there(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.hub, "get_dir", lambda: tmp_path / "hub")
    monkeypatch.setattr(torchvision.datasets.MNIST, "download", lambda _: None)
    (folder := tmp_path / "datasets/MNIST/raw").mkdir(parents=True)
    for split, part in (("train", slice(2)), ("t10k", slice(None))):
        for name, values in (("images-idx3", IMAGES[part]), ("labels-idx1", INDICES[part].astype(np.uint8))):
            header = np.array([0x800 + values.ndim, *values.shape], ">u4")
            (folder / f"{split}-{name}-ubyte").write_bytes(header.tobytes() + values.tobytes())
    assert contents("torchvision:mnist:test") == expected(NUMBERED)
    assert len(open_data("torchvision:MNIST:train")) == 2
    with pytest.raises(InputError, match="'test'"):
        open_data("torchvision:MNIST:tset")


@given(st.lists(st.integers(1, 30), min_size=2, max_size=4), st.floats(0.1, 0.9), st.integers(0, 99))
def test_a_limit_samples_each_class_by_its_share(sizes, share, seed):
    labels = np.repeat(range(len(sizes)), sizes).tolist()
    files = base.Files(Path("absent"), list(map(str, labels)), labels)
    images, limit = ImageSet("", files, np.arange(len(labels))), int(share * len(labels)) + 1
    sample = images.limited(limit, seed)
    assert len(set(sample.rows)) == limit
    assert sample.rows.tolist() == images.limited(limit, seed).rows.tolist()
    counts = Counter(sample.labels)
    assert all(abs(counts[label] - size * limit / len(labels)) < 2.5 for label, size in enumerate(sizes))


def test_a_limit_depends_on_the_seed_and_spans_a_sorted_dataset():
    images = open_data([(IMAGES[0], label) for label in np.repeat(range(3), 100)])
    first, second = (read(images.limited(30, seed))[1] for seed in (0, 1))
    assert set(first.labels) == {0, 1, 2}
    assert first.rows != second.rows


def test_too_many_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "MAX_ROWS", 11)
    for data in (write_folder(tmp_path / "a"), write_parquet(tmp_path / "a.parquet"), NUMBERED):
        with pytest.raises(InputError, match="limit of 11 images"):
            open_data(data)


class Lazy(torch.utils.data.Dataset):
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, row):
        return self.items[row]


@pytest.mark.parametrize("container", [list, Lazy])
def test_a_limit_holds_every_class_and_group_or_names_the_class_without_room(container):
    images = open_data(
        container([{"image": IMAGES[0], "label": max(row - 297, 0), "site": row == 5} for row in range(300)])
    )
    for seed in range(3):
        reader = read(images.limited(10, seed, ["site"]))[1]
        assert Counter(reader.labels) == {0: 8, 1: 1, 2: 1} and 5 in reader.rows and not reader.missing_classes
    reader = read(images.limited(2, 0))[1]
    assert sorted([*map(str, reader.labels), *reader.missing_classes]) == ["0", "1", "2"]


def test_a_class_without_a_readable_image_is_named(tmp_path):
    for name in ("fox/1.png", "elk/1.nii"):
        (write_folder(tmp_path) / name).parent.mkdir()
        (tmp_path / name).write_bytes(b"not an image")
    reader = read(tmp_path)[1]
    assert reader.missing_classes == ["fox"] and "fox. Repair" in reader.warnings[-1] and "elk" in reader.warnings[0]
