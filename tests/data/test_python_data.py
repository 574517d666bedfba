"""DataFrames, DataLoaders and Hugging Face Datasets."""

import io
import shutil
from collections import namedtuple

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data as torch_data
from torch.utils.data import DataLoader
from torchvision.transforms.functional import normalize

from skindeep import InputError
from skindeep.core.options import ModelOptions
from skindeep.data.imageset import open_data
from tests.data.pictures import CLASSES, contents, encode, expected, pictures, read, write_folder
from tests.data.test_images import turned

PIXELS, NAMES = map(list, zip(*pictures(), strict=True))
INDICES, SITES = [CLASSES.index(name) for name in NAMES], ["Oslo", "Lima"] * 6
PAIRS = pictures()
CELLS = {"arrays": lambda pixels: pixels, "PIL": Image.fromarray, "bytes": encode, "tensors": torch.tensor}


def paths_in(folder):
    return sorted(write_folder(folder).glob("*/*.png"), key=lambda path: path.name)


@pytest.mark.parametrize("form", [*CELLS, "paths"])
def test_a_data_frame_is_read_by_position_not_by_its_index(tmp_path, form):
    pandas = pytest.importorskip("pandas")
    images = paths_in(tmp_path) if form == "paths" else list(map(CELLS[form], PIXELS))
    cells = np.empty(12, object)
    for row, image in enumerate(images):
        cells[row] = image
    ages = pandas.array([7, None] * 6, "Int64")
    frame = pandas.DataFrame({"image": cells, "label": pandas.Categorical(NAMES), "age": ages}).iloc[:2:-1]
    assert contents(frame) == expected(PAIRS[3:])
    assert open_data(frame).labels == NAMES[:2:-1]
    assert open_data(frame).column("age").tolist() == (["7", ""] * 6)[:2:-1]


def test_a_data_frame_with_findings_or_without_a_label():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"image": PIXELS[:3], "labels": [["a", "b"], [], np.array(["b"])]})
    assert open_data(frame, "b").labels == ["b", "no b", "b"]
    with pytest.raises(InputError, match="--finding"):
        open_data(frame)
    with pytest.raises(InputError, match="Rename one of 'kind' to 'label'"):
        open_data(frame.rename(columns={"labels": "kind"}))


Sample = namedtuple("Sample", "target site img")
ITEMS = {
    "img and target": lambda image, label, site: {"img": image, "target": label, "site": site},
    "transformers": lambda image, label, site: {"pixel_values": image[None, None], "labels": label, "site": site},
    "longer tuple": lambda image, label, site: (image, label, 7, {"site": site}),
    "named tuple": lambda image, label, site: Sample(label, site, image),
}


@pytest.mark.parametrize("form", ITEMS)
def test_items_of_other_shapes(form):
    items = list(map(ITEMS[form], PIXELS, NAMES, SITES))
    assert contents(items) == expected()
    assert open_data(items).column("site").tolist() == SITES


class Findings(torch_data.TensorDataset):
    classes = CLASSES


def test_a_dataset_with_a_vector_of_findings():
    dataset = Findings(torch.tensor(np.array(PIXELS[:3])), torch.tensor([[1.0, 1, 0], [0, 0, 0], [0, 1, 1]]))
    assert read(open_data(dataset, "cat"))[1].labels == ["cat", "no cat", "cat"]
    with pytest.raises(InputError, match="--finding"):
        read(dataset)
    with pytest.raises(InputError, match="Did you mean 'cat'"):
        open_data(dataset, "cats")


def test_a_limit_on_a_list_ignores_its_order():
    assert contents(open_data(PAIRS).limited(6, 0)) == contents(open_data(PAIRS[::-1]).limited(6, 0))


class Stream(torch_data.IterableDataset):
    def __iter__(self):
        return iter(PAIRS)


def inverted(items):
    return {"pixel_values": 255 - torch.tensor(np.array([i for i, _ in items])), "labels": [n for _, n in items]}


LOADERS = {
    "shuffled": (lambda: DataLoader(PAIRS, 5, shuffle=True), PAIRS),
    "subset": (lambda: DataLoader(PAIRS, 5, sampler=torch_data.SubsetRandomSampler([9, 2, 4])), [2, 4, 9]),
    "listed": (lambda: DataLoader(PAIRS, None, sampler=[9, 2]), [2, 9]),
    "own batches": (lambda: DataLoader(PAIRS, batch_sampler=[[9, 2], [1]]), [1, 2, 9]),
    "stream": (lambda: DataLoader(Stream(), 5), PAIRS),
    "collated": (lambda: DataLoader([(255 - i, n) for i, n in PAIRS], 5, collate_fn=inverted), PAIRS),
}


@pytest.mark.parametrize("form", LOADERS)
def test_a_loader_gives_the_rows_that_it_would_yield(form):
    loader, wanted = LOADERS[form]
    state = torch.get_rng_state()
    assert contents(loader()) == expected(wanted if wanted is PAIRS else [PAIRS[row] for row in wanted])
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "sampler",
    [
        torch_data.WeightedRandomSampler([1] * 12, 12),
        torch_data.WeightedRandomSampler([1] * 12, 11, replacement=False),
        torch_data.RandomSampler(PAIRS, num_samples=5),
        torch_data.DistributedSampler(PAIRS, 2, 0),
        [1, 1],
    ],
)
def test_a_loader_whose_rows_are_not_fixed_is_refused(sampler):
    with pytest.raises(InputError, match=r"\.dataset"):
        open_data(DataLoader(PAIRS, sampler=sampler))


def test_a_loader_that_drops_its_last_batch_is_read_whole():
    assert contents(DataLoader(PAIRS, 5, drop_last=True)) == expected()


def test_a_loader_that_normalizes_is_turned_back_with_its_mean_and_std():
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    pairs = [(np.full_like(PIXELS[0], 150), "owl"), *PAIRS]  # the first stays in [0, 1] when normalized
    plain = [(torch.tensor(pixels / 255).float().expand(3, -1, -1), name) for pixels, name in pairs]
    loader = DataLoader([(normalize(image, mean, std), name) for image, name in plain], 4)
    for data in (loader, plain):
        assert contents(open_data(data, options=ModelOptions(mean=mean, std=std))) == expected(pairs)
    for options in (None, ModelOptions(mean=0.5, std=0.5)):
        with pytest.raises(InputError, match="mean= and std="):
            read(open_data(loader, options=options))


def test_pil_images_are_turned_upright_and_left_as_they_were():
    images = [Image.open(io.BytesIO(turned("PNG")(pixels))) for pixels in PIXELS]
    frame = pytest.importorskip("pandas").DataFrame({"image": images, "label": NAMES})
    assert contents(list(zip(images, NAMES, strict=True))) == contents(frame) == expected()
    assert images[0].size == PIXELS[0].shape


def test_a_hugging_face_dataset_from_a_zip_or_with_selected_columns(tmp_path):
    datasets = pytest.importorskip("datasets")
    paths = paths_in(tmp_path / "set")
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    columns = {"image": [f"zip://{path.parent.name}/{path.name}::{archive}" for path in paths], "label": NAMES}
    zipped = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
    assert contents(zipped) == expected()
    both = zipped.add_column("pixel_values", (255 - np.array(PIXELS)).tolist()).add_column("labels", INDICES)
    inverse = [(255 - pixels, index) for pixels, index in zip(PIXELS, INDICES, strict=True)]
    assert contents(both.with_format("torch", columns=["pixel_values", "labels"])) == expected(inverse)


def test_hugging_face_datasets(tmp_path):
    datasets = pytest.importorskip("datasets")
    columns = {"img": list(map(str, paths_in(tmp_path))), "label": INDICES, "site": SITES}
    of_paths = datasets.Dataset.from_dict(columns).cast_column("label", datasets.ClassLabel(names=CLASSES))
    whole = of_paths.cast_column("img", datasets.Image())
    some = whole.select([9, 2, 4])
    assert contents(of_paths) == contents(whole) == contents(whole.to_iterable_dataset()) == expected()
    assert contents(whole.with_format("torch")) == contents(DataLoader(whole, 4)) == expected()
    of_lists = datasets.Dataset.from_dict({"pixel_values": np.array(PIXELS).tolist(), "labels": NAMES})
    assert contents(of_lists) == expected()
    assert (open_data(some).labels, open_data(some).source.order) == (["dog", "owl", "cat"], CLASSES)

    def invert(batch):
        return {"pixel_values": [255 - np.asarray(image) for image in batch["img"]], "labels": batch["label"]}

    transformed = some.with_transform(invert)
    assert contents(transformed) == expected([(255 - PIXELS[row], NAMES[row]) for row in (9, 2, 4)])
    assert open_data(transformed).column("site").tolist() == ["Lima", "Oslo", "Oslo"]
    with pytest.raises(InputError, match="changes the label"):
        read(some.with_transform(lambda batch: batch | {"label": [0]}))
    with pytest.raises(InputError, match=r"data\['test'\]"):
        open_data(datasets.DatasetDict(test=whole))

    lists = whole.remove_columns("label").add_column("labels", [[0, 2], [1]] * 6)
    lists = lists.cast_column("labels", datasets.Sequence(datasets.ClassLabel(names=CLASSES)))
    lists.to_parquet(tmp_path / "a.parquet")
    for data in (lists, tmp_path / "a.parquet"):
        assert open_data(data, "dog").labels == ["dog", "no dog"] * 6
