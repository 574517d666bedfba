import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from skindeep import InputError
from skindeep.core.preprocess import Levels, Preprocess
from skindeep.data.decode import decode
from skindeep.data.files import MAX_PIXELS, Unreadable
from skindeep.data.sources.base import Item
from tests.data.pictures import (
    CLASSES,
    SIZE,
    audit,
    contents,
    encode,
    expected,
    ink_finder,
    pictures,
    read,
    write_folder,
)


def png(width, height, bits, color_type, rows=b""):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, bits, color_type, 0, 0, 0)]
    chunks += [b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def deep_color_png(values):
    return png(*values.shape[1::-1], 16, 2, b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))


def tiff(values, compress=False, tags=None):
    """A one-strip TIFF in the array's own type and byte order, many of which Pillow cannot write."""
    order, values = values.dtype.str[0].replace("|", "<"), np.atleast_3d(values)
    height, width, channels = values.shape
    strip = zlib.compress(values.tobytes()) if compress else values.tobytes()
    strip += b"\0" * (len(strip) % 2)
    fields = {256: width, 257: height, 258: 8 * values.itemsize, 259: 8 if compress else 1, 262: 1 + (channels == 3)}
    fields |= {273: 8, 277: channels, 278: height, 279: len(strip), 339: 1 + "uif".index(values.dtype.kind)}
    fields |= tags or {}
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in sorted(fields.items()))
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(strip))
    return header + strip + struct.pack(f"{order}H", len(fields)) + entries + bytes(4)


def in_mode(mode, kind, **options):
    return lambda pixels: encode(Image.fromarray(pixels).convert(mode), kind, **options)


def turned(kind):
    tags = Image.Exif()
    tags[0x0112] = 6
    return lambda pixels: encode(np.rot90(pixels), kind, exif=tags, lossless=True)


def ink_on_glass(pixels):
    return np.dstack([np.zeros_like(pixels)] * 3 + [255 - pixels])


FORMS = {
    "gray": (".png", encode),
    "palette in capitals": (".PNG", in_mode("P", "PNG")),
    "CMYK": (".tiff", in_mode("CMYK", "TIFF")),
    "RGBA": (".png", in_mode("RGBA", "PNG")),
    "BMP": (".bmp", in_mode("RGB", "BMP")),
    "WebP": (".webp", in_mode("RGB", "WEBP", lossless=True)),
    "wrong extension": (".JPG", in_mode("RGB", "PNG")),
    "no extension": ("", encode),
    "transparent": (".png", lambda pixels: encode(ink_on_glass(pixels))),
    "transparent gray": (".png", lambda pixels: encode(ink_on_glass(pixels)[..., 2:])),
    "turned PNG": (".png", turned("PNG")),
    "turned WebP": (".webp", turned("WEBP")),
    "turned TIFF": (".tif", lambda pixels: tiff(np.rot90(pixels), tags={274: 6})),
    "16-bit PNG": (".png", lambda pixels: encode(pixels.astype(np.uint16) * 257)),
    "16-bit TIFF": (".tif", lambda pixels: encode(pixels.astype(np.uint16) * 257, "TIFF", compression="tiff_lzw")),
    "float TIFF": (".tif", lambda pixels: encode(pixels / np.float32(255), "TIFF")),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pixels_and_identity(tmp_path, form):
    suffix, write = FORMS[form]
    folder = write_folder(tmp_path / "form", write=write, suffix=suffix)
    assert contents(folder) == expected()
    reader = read(folder)[1]
    assert reader.digests == read(write_folder(tmp_path / "clean"))[1].digests
    assert not reader.warnings


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg(tmp_path, mode):
    pixels, _ = read(write_folder(tmp_path / "a", write=in_mode(mode, "JPEG", quality=100), suffix=".JPG"))
    assert np.abs(pixels - read(write_folder(tmp_path / "b"))[0]).max() <= 3


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("dtype", ["<u2", ">u2", "<i2", ">i2", "<u4", "<i4", ">i4", "<f4", ">f4"])
def test_deep_tiffs_in_any_type_and_byte_order(dtype, compress):
    values = np.random.default_rng(0).integers(0, 4096, (*SIZE, 1))
    found = decode(
        Item("x", tiff(values.astype(dtype), compress), 0), Preprocess(SIZE, 1), Levels(0, 4095, "max")
    ).pixels
    np.testing.assert_allclose(found, values / 4095, atol=1e-6)


@pytest.mark.parametrize("write", [deep_color_png, tiff, lambda values: tiff(values.astype(">u2"), compress=True)])
def test_deep_color_keeps_its_low_bits(write):
    values = np.random.default_rng(0).integers(0, 4096, (*SIZE, 3), np.uint16)
    np.testing.assert_allclose(
        decode(Item("x", write(values), 0), Preprocess(SIZE), Levels(0, 4095, "max")).pixels, values / 4095, 1e-6
    )


@pytest.mark.parametrize(("channels", "tags", "reason"), [(1, {262: 0}, "zero is white"), (3, {284: 2}, "lacks some")])
def test_tiffs_that_would_be_misread_are_not_read(channels, tags, reason):
    with pytest.raises(Unreadable, match=reason):
        decode(Item("x", tiff(np.ones((*SIZE, channels), np.uint16), tags=tags), 0), Preprocess(SIZE), None)


def test_twelve_bits_are_scaled_by_one_rule(tmp_path):
    write_folder(tmp_path, write=lambda pixels: encode(np.round(pixels / 255 * 4095).astype(np.uint16)))
    assert any("#max=4095" in text for text in audit(ink_finder(), tmp_path, classes=CLASSES)["warnings"])
    assert contents(tmp_path) == contents(f"{tmp_path}#max=4095") == expected()
    assert not read(f"{tmp_path}#max=4095")[1].warnings
    with pytest.raises(InputError, match="#max="):
        read(f"{tmp_path}#max=1023")


@pytest.mark.parametrize(("scale", "cause"), [(1, "#max="), (-1, "start at 0"), (np.nan, "NaN")])
def test_floats_out_of_range_are_refused(tmp_path, scale, cause):
    with pytest.raises(InputError, match=cause):
        read(write_folder(tmp_path, write=lambda pixels: encode(pixels * np.float32(scale), "TIFF")))


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([1, 3]))
def test_deep_and_eight_bit_images_resize_alike(height, width, channels):
    pixels = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    shallow, deep = (decode(Item("x", raw, 0), Preprocess(SIZE, channels), None) for raw in (pixels, pixels / 255))
    assert shallow.digest == deep.digest
    np.testing.assert_allclose(deep.pixels * 255, shallow.pixels, atol=1.6)


def test_mixed_sizes_need_a_size_only_if_the_model_has_none(tmp_path):
    write_folder(tmp_path, [(p.repeat(1 + n % 2, 0), name) for n, (p, name) in enumerate(pictures())])
    assert audit(ink_finder(), tmp_path, classes=CLASSES, size="8x12")["clean"]["accuracy"] == 1
    with pytest.raises(InputError, match="--size"):
        audit(ink_finder(), tmp_path, classes=CLASSES)


def test_broken_files_are_skipped_up_to_a_tenth(tmp_path, caplog):
    write_folder(tmp_path, pictures(10))
    broken = {"cat/cut.png": encode(pictures()[0][0])[:80], "cat/empty.png": b"", "dog/page.jpg": b"<html>"}
    for name, content in broken.items():
        (tmp_path / name).write_bytes(content)
    result = audit(ink_finder(), tmp_path, classes=CLASSES)
    assert (result["data"]["images"], result["clean"]["accuracy"]) == (30, 1)
    assert [entry["path"] for entry in result["data"]["skipped"]] == list(broken)
    assert "Skipped 3 " in caplog.text
    (tmp_path / "owl/empty.png").touch()
    with pytest.raises(InputError, match="More than 10%"):
        read(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads its own size from /proc")
def test_an_image_past_the_limit_is_refused_under_a_memory_cap(tmp_path):
    width = 13_000
    for name, height in (("just", MAX_PIXELS // width + 1), ("far", 10**6)):
        (tmp_path / f"{name}.png").write_bytes(png(width, height, 8, 2, bytes(3 * width + 1)))
    script = """
import pathlib, resource, sys
from skindeep.core.errors import InputError
from skindeep.data.files import read_image
cap = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + (64 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        read_image(path, path.name)
    except InputError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert done.stdout.count("the limit is 170,000,000 pixels") == 2


def test_a_placeholder_of_one_pixel_is_named_as_the_cause(tmp_path):
    (write_folder(tmp_path) / "cat/000.png").write_bytes(encode(np.zeros((1, 1), np.uint8)))
    with pytest.raises(InputError, match="first image is 1x1"):
        audit(ink_finder(), tmp_path, classes=CLASSES)
