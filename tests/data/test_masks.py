import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

from skindeep import InputError
from skindeep.core.preprocess import Preprocess
from skindeep.data.imageset import open_data
from skindeep.data.reader import Reader
from tests.data.pictures import contents, encode, expected, pictures, write_folder

# Each object is white on black, so a right mask equals its image.
OBJECTS = [np.pad(np.ones((8, 8), bool), ((4, 4), (4 * row, 16 - 4 * row))) for row in range(4)]
IMAGES = [mask * np.uint8(255) for mask in OBJECTS]
LABELS = ["cat", "cat", "dog", "dog"]
CROP = Preprocess((6, 6), 1, resize=(8,))


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_set(root, image="{label}/{row}.png", mask="masks/{label}/{row}.png", write=lambda m: encode(m * np.uint8(1))):
    for row, label in enumerate(LABELS):
        put(root / image.format(label=label, row=row), encode(IMAGES[row]))
        put(root / mask.format(label=label, row=row), write(OBJECTS[row]))


def check(data):
    images = open_data(data)
    reader = Reader(images, CROP, with_masks=True)
    batches = list(reader.batches(3, ""))
    masks, pixels = (torch.cat([getattr(batch, part) for batch in batches]) for part in ("masks", "pixels"))
    assert images.has_masks and reader.labels == LABELS and not reader.warnings
    assert masks.dtype == torch.bool and masks.any() and torch.equal(masks, pixels >= 128)
    assert next(Reader(images, CROP).batches(3, "")).masks is None


def with_palette(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette)
    return encode(image)


MASKS = {
    "one bit": encode,
    "16 bits": lambda mask: encode(mask * np.uint16(2)),
    "dark palette": lambda mask: with_palette(mask, [0, 0, 0, 0, 0, 0]),
    "white first": lambda mask: with_palette(~mask, [255, 255, 255, 0, 0, 0]),
    "blue": lambda mask: encode(np.uint8([0, 0, 1]) * mask[..., None]),
    "alpha": lambda mask: encode(np.uint8([0, 0, 0, 255]) * mask[..., None]),
    "opaque": lambda mask: encode(np.uint8([9, 0, 0, 0]) * mask[..., None] + np.uint8([0, 0, 0, 255])),
    "JPEG": lambda mask: encode(mask * np.uint8(255), "JPEG"),
    "trimap": lambda mask: encode(np.where(mask, 1 + 2 * np.eye(*mask.shape), 2).astype(np.uint8)),
    "class numbers on 255": lambda mask: encode(np.where(mask, 3, 255).astype(np.uint8)),
    "black on white": lambda mask: encode(~mask),
    "red on green": lambda mask: encode(np.where(mask[..., None], np.uint8([200, 0, 0]), np.uint8([0, 200, 0]))),
    "half the size": lambda mask: encode(mask[::2, ::2]),
}


@pytest.mark.parametrize("form", MASKS)
def test_masks_of_any_kind_are_cropped_as_their_images(tmp_path, form):
    write_set(tmp_path, write=MASKS[form])
    check(f"{tmp_path}#mask=masks")


@pytest.mark.parametrize(
    ("image", "mask", "option"),
    [
        ("{label}/{row}.jpg", "../outlines/{label}/{row}.png", "outlines"),
        ("{label}/{row}.png", "../outlines/{row}_segmentation.gif", "../outlines"),
        ("{label}/images/{row}.png", "{label}/masks/{row}.png", "masks"),
        ("{label}/{row}.png", "{label}/{row}_mask.png", "."),
        ("{label}/with_mask_{row}.png", "{label}/with_mask_{row}_gt.png", "."),
        ("{label}/img_{row}.png", "{label}/mask_{row}.png", "."),
        ("{label}/case_{row}.png", "{label}/case_mask_{row}.png", "."),
        ("{label}/{row}.jpg", "{label}/{row}.png", "."),
        ("{label}/{row}.png", "gt/all/{row}.png", ".\\gt\\all"),
    ],
)
def test_masks_in_folders_are_neither_images_nor_classes(tmp_path, image, mask, option):
    write_set(tmp_path / "set", image, mask)
    check(f"{tmp_path}/set#mask={option}")


@pytest.mark.parametrize("name", ["list.csv", "metadata.csv"])
@pytest.mark.parametrize("option", ["outline", "masks"])
def test_masks_of_a_table_of_paths(tmp_path, name, option):
    write_set(tmp_path, "images/{row}.png", "masks/{row}.png")
    rows = "".join(f"images/{row}.png,{label},masks/{row}.png\n" for row, label in enumerate(LABELS))
    (tmp_path / name).write_text("file_name,label,outline\n" + rows)
    check(f"{tmp_path / name.replace('metadata.csv', '')}#mask={option}")


def test_masks_stored_beside_the_images(tmp_path):
    columns = {"image": list(map(encode, IMAGES)), "mask": list(map(encode, OBJECTS)), "label": LABELS}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    check(f"{tmp_path}/a.parquet#mask=mask")
    np.savez(tmp_path / "a.npz", x=IMAGES, outline=OBJECTS, y=LABELS)
    check(f"{tmp_path}/a.npz#mask=outline")


def test_a_missing_shared_or_turned_mask_is_an_error(tmp_path):
    write_set(tmp_path, mask="masks/{row}.png")
    with pytest.raises(InputError, match="neither a column nor a folder"):
        open_data(f"{tmp_path}#mask=msks")
    put(tmp_path / "masks/2.png", encode(OBJECTS[2].T))
    with pytest.raises(InputError, match="Turn the mask"):
        check(f"{tmp_path}#mask=masks")
    (tmp_path / "masks/2.png").unlink()
    with pytest.raises(InputError, match="dog/2.png has no mask"):
        open_data(f"{tmp_path}#mask=masks")
    (tmp_path / "dog/2.png").rename(tmp_path / "dog/1.png")
    with pytest.raises(InputError, match="fits both cat/1.png and dog/1.png"):
        open_data(f"{tmp_path}#mask=masks")


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{label}/case ({row}).png", "{label}/case ({row})_mask.png"),
        ("{label}/{row}.jpg", "{label}/{row}_Segmentation_2.png"),
        ("{label}/images/{row}.png", "{label}/masks/{row}.png"),
        ("{label}/{row}.png", "masks/{label}/{row}.png"),
        ("{label}/{row}.png", "masks/{row}.png"),
    ],
)
def test_masks_that_nobody_named_are_no_images(tmp_path, image, mask):
    write_set(tmp_path, image, mask)
    assert [item.name for item in open_data(tmp_path)] == [image.format(label=n, row=r) for r, n in enumerate(LABELS)]


def test_photos_of_masks_are_images(tmp_path):
    for name in ("mask/1.png", "no_mask/1.png", "worn badly/1.png", "no_mask/face_mask_2.png"):
        put(tmp_path / name, encode(IMAGES[0]))
    for name in ("mask/image_2.png", "mask/mask_2.png"):
        put(tmp_path / name, encode(pictures()[0][0]))
    assert len(open_data(tmp_path)) == 6


def test_several_masks_of_an_image_are_joined(tmp_path):
    rows = np.arange(16)[:, None]
    write_set(tmp_path, mask="{label}/{row}_mask.png", write=lambda mask: encode(mask & (rows < 8)))
    write_set(tmp_path, mask="{label}/{row}_mask_1.png", write=lambda mask: encode(mask & (rows >= 8)))
    check(f"{tmp_path}#mask=.")
    rows = [f"{n}/{row}.png,{n},{n}/{row}_mask.png|{n}/{row}_mask_1.png" for row, n in enumerate(LABELS)]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,parts", *rows]))
    check(f"{tmp_path}/list.csv#mask=parts")


def test_the_background_is_settled_for_the_set_or_asked_for(tmp_path):
    write_set(tmp_path)
    put(tmp_path / "masks/cat/0.png", encode(np.ones((16, 24), np.uint8)))  # a close-up, all object
    assert next(Reader(open_data(f"{tmp_path}#mask=masks"), CROP, with_masks=True).batches(1, "")).masks.all()
    write_set(tmp_path, write=lambda mask: encode(np.ones((16, 24), np.uint8)))
    with pytest.raises(InputError, match="cover the whole image"):
        open_data(f"{tmp_path}#mask=masks")
    put(tmp_path / "masks/cat/0.png", encode(~OBJECTS[0] * np.uint8(1)))
    with pytest.raises(InputError, match="#mask_background="):
        open_data(f"{tmp_path}#mask=masks")
    most = np.tile(np.arange(24) > 3, (16, 1))
    write_set(tmp_path, write=lambda mask: encode(most))
    with pytest.raises(InputError, match="#mask_background="):
        open_data(f"{tmp_path}#mask=masks")
    for value, wanted in ((0, most), (255, ~most)):
        reader = Reader(open_data(f"{tmp_path}#mask=masks#mask_background={value}"), Preprocess((16, 24)), True)
        assert np.array_equal(next(reader.batches(1, "")).masks[0, 0], wanted)


def test_a_parquet_file_with_an_image_and_a_mask_needs_no_choice(tmp_path):
    pairs = pictures()
    masks = [encode(pixels < 100) for pixels, _ in pairs]
    columns = {"mask": masks, "image": [encode(pixels) for pixels, _ in pairs], "label": [name for _, name in pairs]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert contents(tmp_path / "a.parquet") == expected()
    assert open_data(f"{tmp_path}/a.parquet#mask=mask#mask_background=0").has_masks


def test_a_drawing_that_only_shares_a_photos_number_is_no_mask(tmp_path):
    write_folder(tmp_path, suffix=".jpg")
    write_folder(tmp_path, [(np.pad(np.zeros((9, 9), np.uint8), 20, constant_values=255), "owl")] * 4)
    assert len(open_data(tmp_path)) == 16
